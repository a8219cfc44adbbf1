package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

func replicationCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "replication N PATH...",
		Short: "Set how many copies files or trees have",
		Long: `Set how many copies, from 1 to 9, a file or all of a tree has. New files inherit their
directory's number. Read-only snapshots keep theirs.

Replicas are added and removed in the background: gfsctl status shows the progress.`,
		Example: `  gfsctl replication 2 /gfs/scratch
  gfsctl replication 5 gfs:/ledger`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			copies, err := strconv.Atoi(args[0])
			if err != nil || copies < 1 || copies > wire.MaxCopies {
				return cli.Usagef("the number of copies must be from 1 to %d, not %q", wire.MaxCopies, args[0])
			}
			return onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
				return setCopies(cmd, client, targets, copies)
			}, writes)(cmd, args[1:])
		},
	})
}

func setCopies(cmd *cobra.Command, client *fs.Client, targets []target, copies int) error {
	var changed atomic.Int64
	c := newWorkers(cmd, 64) // They share commits.
	set := func(f *treeFile) error {
		if f.Copies() == copies || f.ReadOnly() || !f.IsDir() && !f.Mode().IsRegular() {
			return nil
		}
		err := f.client.SetCopies(c.ctx, f.path, copies)
		if err == nil {
			changed.Add(1)
		}
		return f.explain(err)
	}
	visited := false
	for _, top := range c.findTops(client, targets) {
		if top.ReadOnly() {
			c.record(fmt.Errorf("%s is part of a read-only snapshot", top.target().arg))
		} else {
			visited = true
			c.visitTree(top, set)
		}
	}
	failure := c.finish()
	if !visited {
		return failure
	} else if failure == nil {
		warnOfTooFewServers(cmd, targets, copies)
	}
	return cmp.Or(failure, report(cmd, map[string]int64{"changed": changed.Load()}, func(w io.Writer) {
		fmt.Fprintln(w, "files and directories changed:", changed.Load())
	}))
}

// warnOfTooFewServers says nothing if the cluster's status cannot be had: the change is made either way.
func warnOfTooFewServers(cmd *cobra.Command, targets []target, copies int) {
	config, err := findCluster(cmd, targets...)
	if err != nil {
		return
	}
	cluster, err := fs.Status(cmd.Context(), config)
	if n := len(inService(cluster)); err == nil && n > 0 && n < copies {
		warn(cmd, "%d copies take %[1]d chunkservers, and those in service number %d; the data is under-replicated until you add more", copies, n)
	}
}

// inService returns the chunkservers that take new replicas, or are expected to again.
func inService(cluster fs.ClusterStatus) []fs.ChunkserverStatus {
	return slices.DeleteFunc(slices.Clone(cluster.Chunkservers), func(c fs.ChunkserverStatus) bool { return c.State != "up" && c.State != "silent" })
}
