package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/transport"
)

func drainCommand() *cobra.Command {
	var cancel bool
	cmd := &cobra.Command{
		Use:   "drain ADDRESS",
		Short: "Move all chunks off a chunkserver",
		Long: `Start moving all chunks off a chunkserver. Once gfsctl status shows it as drained,
it can be switched off, and forgotten. That needs enough other chunkservers for
every copy, and it warns if it finds too few.`,
		Example: `  gfsctl drain 127.0.0.1:7312
  gfsctl drain 127.0.0.1:7312 --cancel`,
		Args: cobra.ExactArgs(1),
		RunE: withAdmin(func(cmd *cobra.Command, admin *adminClient, addresses []string) error {
			ctx, address := cmd.Context(), addresses[0]
			return connect(cmd, nil, func(client *fs.Client) error {
				if cancel { // Also for one that no master has heard of since it started.
					return client.SetDraining(ctx, transport.CanonicalAddress(address), false)
				}
				cluster, err := admin.awaitLeader(ctx)
				if err != nil {
					return err
				} else if err := needChunkserver(cluster, address); err != nil {
					return err
				} else if err := client.SetDraining(ctx, address, true); err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "draining %s; it can be switched off once gfsctl status shows it as drained\n", address)
				warnOfEndlessDrain(cmd, client, cluster, address)
				return nil
			})
		}),
	}
	cmd.Flags().BoolVar(&cancel, "cancel", false, "put it back into service")
	return cmd
}

// searchTime bounds the search for data that a drain cannot move.
const searchTime = 3 * time.Second

func warnOfEndlessDrain(cmd *cobra.Command, client *fs.Client, cluster fs.ClusterStatus, address string) {
	others := slices.DeleteFunc(inService(cluster), func(c fs.ChunkserverStatus) bool { return c.Address == address })
	var free uint64
	for _, c := range others {
		free += c.Free
	}
	leaving := cluster.Chunkservers[slices.Index(chunkserverAddresses(cluster), address)]
	ctx, cancel := context.WithTimeout(cmd.Context(), searchTime)
	defer cancel()
	root, err := client.Stat(ctx, "/")
	if err != nil {
		return
	}
	if widest := cluster.Coding.Widest; widest > len(others) {
		warn(cmd, "coded chunks have up to %d shards, and the other chunkservers number %d, so the drain cannot finish; add a chunkserver, choose a narrower code, or give --cancel", widest, len(others))
	} else if f := wantsMoreCopies(ctx, topOf(client, wholeCluster, root), len(others)); f != nil {
		warn(cmd, "%s wants %d copies, and the other chunkservers number %d, so the drain cannot finish while such data is on this one; add a chunkserver, run gfsctl replication, or give --cancel",
			f.target().name(), f.Copies(), len(others))
	} else if leaving.Used > free {
		warn(cmd, "it holds %s, and the other chunkservers have %s free, so the drain cannot finish; add space, or give --cancel", sizeText(leaving.Used), sizeText(free))
	}
}

// wantsMoreCopies returns something in a tree that wants more than so many copies, or nil if it finds nothing.
// It passes over a directory whose totals are those of files that all have its own number of copies.
func wantsMoreCopies(ctx context.Context, f *treeFile, most int) *treeFile {
	if f.Copies() > most && (f.IsDir() || f.Stored() > 0) {
		return f
	} else if !f.IsDir() {
		return nil
	}
	if u, err := f.client.Usage(ctx, f.path); err != nil || u.Stored == 0 || u.Raw == u.Stored*int64(f.Copies()) {
		return nil
	}
	for child, err := range f.children(ctx) {
		if err != nil {
			break
		} else if found := wantsMoreCopies(ctx, child, most); found != nil {
			return found
		}
	}
	return nil
}
