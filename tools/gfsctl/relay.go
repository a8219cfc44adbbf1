package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/discover"
	"github.com/gfs/gfs/tools/internal/mounts"
)

// A user who has no keys has a mount run the everyday commands. The mount is this program too, and
// learns from the kernel who asks. It is given the paths as they lie in the mount, so it touches
// no file of this machine.

// relayed has the commands that a mount runs.
var relayed = []string{
	"du", "info", "rm", "quota list", "trash list", "trash restore", "trash empty",
	"snapshot create", "snapshot list", "snapshot diff", "snapshot restore", "snapshot delete",
}

// relayRequest and relayReply have bytes for text, since JSON would change a name that is not UTF-8.
type relayRequest struct {
	Command     string
	Flags       map[string]string
	Args, Paths [][]byte
}

type relayReply struct {
	Stdout, Stderr []byte
	Failed         bool
}

func commandName(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

// relayingMount returns the mount that is to run a command, or nil if the user can reach the cluster, or has named one.
func relayingMount(cmd *cobra.Command, targets []target) *mounts.Mount {
	if !slices.Contains(relayed, commandName(cmd)) || givenKeys(cmd) != "" {
		return nil
	}
	config, err := findCluster(cmd, targets...)
	if err == nil {
		if _, err = vfs.Network(vfs.Config(config)); err == nil && (config.Keys != "" || cmd.Flag("masters").Changed) {
			return nil
		}
	}
	mount := mounts.Nearest()
	if i := slices.IndexFunc(targets, func(t target) bool { return t.mount != nil }); i >= 0 {
		mount = targets[i].mount
	}
	if mount == nil {
		return nil
	}
	// A cluster that needs no keys, or is not the mount's, is reached directly.
	if masters, keys := mount.Cluster(); err == nil && keys == "" || config.Masters != nil && !discover.Overlap(config.Masters, slices.Concat(masters, mount.Masters)) {
		return nil
	}
	return mount
}

// relay has a mount run a command, and prints what that does.
func relay(cmd *cobra.Command, mount *mounts.Mount, targets []target) error {
	request := relayRequest{Command: commandName(cmd), Flags: map[string]string{}}
	cmd.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) {
		if f.Value.String() != f.DefValue {
			request.Flags[f.Name] = f.Value.String()
		}
	})
	for _, t := range targets {
		if t.mount != nil && t.mount.Dir != mount.Dir || !mounts.Within(t.path, mount.Root) {
			return fmt.Errorf("%s is not under %s; without keys, a command works on one mount", t.arg, mount.Dir)
		}
		request.Args, request.Paths = append(request.Args, []byte(t.arg)), append(request.Paths, []byte("/"+strings.TrimPrefix(strings.TrimPrefix(t.path, mount.Root), "/")))
	}
	dir, err := os.Open(mount.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	message, err := json.Marshal(request)
	if err == nil {
		message, err = ioctl.Command(dir, message)
	}
	var reply relayReply
	if errors.Is(err, syscall.ENOTTY) {
		return fmt.Errorf("you have no keys, and the mount at %s is too old to act for you; have it mounted again, or give --keys", mount.Dir)
	} else if err != nil {
		return err
	} else if err := json.Unmarshal(message, &reply); err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(reply.Stdout)
	if cmd.PrintErr(string(reply.Stderr)); reply.Failed {
		return cli.ErrReported
	}
	return err
}

// relayKey leads, in the context of a command that a mount runs, to its relayedCall.
type relayKey struct{}

type relayedCall struct {
	client  *fs.Client
	targets []target
}

// runRelayed is the mount's end of relay.
func runRelayed(ctx context.Context, client *fs.Client, message []byte) []byte {
	var stdout, stderr bytes.Buffer
	err := runRequest(ctx, client, message, &stdout, &stderr)
	if err != nil && !errors.Is(err, cli.ErrReported) {
		fmt.Fprintln(&stderr, "gfsctl:", cli.Line(err))
	}
	message, _ = json.Marshal(relayReply{stdout.Bytes(), stderr.Bytes(), err != nil}) // Its types always can be.
	return message
}

func runRequest(ctx context.Context, client *fs.Client, message []byte, stdout, stderr *bytes.Buffer) error {
	var request relayRequest
	if err := json.Unmarshal(message, &request); err != nil {
		return err
	} else if !slices.Contains(relayed, request.Command) || len(request.Args) != len(request.Paths) {
		return fmt.Errorf("this mount does not run %q; give --keys", request.Command)
	}
	root := &cobra.Command{}
	root.AddCommand(duCommand(), infoCommand(), rmCommand(), quotaCommand(), trashCommand(), snapshotCommand())
	cmd, _, err := root.Find(strings.Fields(request.Command))
	if err != nil {
		return err
	}
	for name, value := range request.Flags {
		if err := cmd.Flags().Set(name, value); err != nil {
			return err
		}
	}
	call := relayedCall{client: client}
	var args []string
	for i, arg := range request.Args {
		args, call.targets = append(args, string(arg)), append(call.targets, target{arg: string(arg), path: string(request.Paths[i]), inCluster: true})
	}
	if err := cmd.ValidateArgs(args); err != nil {
		return err
	}
	cmd.SetOut(stdout)
	cmd.SetErr(stderr)
	cmd.SetContext(context.WithValue(ctx, relayKey{}, call))
	return cmd.RunE(cmd, args)
}
