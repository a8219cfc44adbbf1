package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/tools/internal/discover"
)

// findCluster says how to reach the cluster that a command is meant for. It refuses
// a path that is under a mount of another.
func findCluster(cmd *cobra.Command, targets ...target) (fs.Config, error) {
	config := discover.Given(cmd.Flags())
	for _, t := range targets {
		if t.mount != nil {
			if err := joinMount(cmd.Context(), &config, t); err != nil {
				return config, err
			}
		}
	}
	return discover.Complete(config)
}

func givenKeys(cmd *cobra.Command) string { return cmd.Flag("keys").Value.String() }

// joinMount fills in what config lacks from the mount that t is under.
func joinMount(ctx context.Context, config *fs.Config, t target) error {
	masters, dir := t.mount.Cluster()
	if config.Keys = cmp.Or(config.Keys, dir); config.Masters == nil {
		config.Masters = masters
	} else if !discover.Overlap(config.Masters, slices.Concat(masters, t.mount.Masters)) {
		one, _ := fs.Status(ctx, *config)
		other, _ := fs.Status(ctx, fs.Config{Masters: masters, Keys: config.Keys})
		if one.Cluster == "" || one.Cluster != other.Cluster {
			return fmt.Errorf("%s is in the cluster at %s, not the one at %s; a command works on one cluster",
				t.arg, strings.Join(masters, ","), strings.Join(config.Masters, ","))
		}
	}
	network, err := vfs.Network(vfs.Config(*config))
	if err == nil && network.Keys != nil && network.Keys.Principal().Subtree != t.mount.Subtree {
		// The path would name another file.
		return fmt.Errorf("%s is under a mount of %s, and these keys are for %s; use the mount's keys, or a %s/path",
			t.arg, cmp.Or(t.mount.Subtree, "/"), cmp.Or(network.Keys.Principal().Subtree, "/"), scheme)
	}
	return err
}

// connect runs work with a client of the targets' cluster. It closes the client
// however work ends, so that nobody has to wait for what that held.
func connect(cmd *cobra.Command, targets []target, work func(*fs.Client) error) error {
	config, err := findCluster(cmd, targets...)
	if err != nil {
		return err
	}
	config.Logger = slog.New(slog.DiscardHandler) // What matters comes back as an error.
	client, err := fs.Dial(cmd.Context(), config)
	if err != nil {
		return err
	}
	return cmp.Or(work(client), client.Close())
}

// onPaths returns a command's RunE, for arguments that are all paths in the
// cluster. uses says what is done to each; the last goes for any more.
func onPaths(work func(*cobra.Command, *fs.Client, []target) error, uses ...use) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if call, ok := cmd.Context().Value(relayKey{}).(relayedCall); ok {
			return work(cmd, call.client, call.targets)
		}
		targets := make([]target, len(args))
		for i, arg := range args {
			var err error
			if targets[i], err = locate(arg, uses[min(i, len(uses)-1)]); err != nil {
				return err
			} else if !targets[i].inCluster {
				return fmt.Errorf("%s is not under a gfs mount; for a path inside the cluster, write %s/path", arg, scheme)
			}
		}
		if mount := relayingMount(cmd, targets); mount != nil {
			return relay(cmd, mount, targets)
		}
		return connect(cmd, targets, func(client *fs.Client) error { return work(cmd, client, targets) })
	}
}

// asOperator is onPaths for a command that looks after the cluster. Whoever has an
// admin's keys runs it as root, as does anyone in a cluster without keys.
func asOperator(work func(*cobra.Command, *fs.Client, []target) error, uses ...use) func(*cobra.Command, []string) error {
	return onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
		if cmd.Context().Value(relayKey{}) != nil { // The keys are the mount's, not the user's.
			return work(cmd, client, targets)
		}
		config, err := findCluster(cmd, targets...)
		if err != nil {
			return err
		}
		if _, err := keys.Load(config.Keys, keys.Admin); err == nil {
			client = client.As(0, 0)
		}
		return work(cmd, client, targets)
	}, uses...)
}
