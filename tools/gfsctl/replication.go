package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

func replicationCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "replication N PATH",
		Short: "Set how many copies a file or a tree has",
		Long: `Set how many copies, from 1 to 9, a file or all of a tree has. New files inherit their
directory's number. Read-only snapshots keep theirs.

Replicas are added and removed in the background: gfsctl status shows the progress.`,
		Example: `  gfsctl replication 2 /gfs/scratch
  gfsctl replication 5 gfs:/ledger`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			copies, err := strconv.Atoi(args[0])
			if err != nil || copies < 1 || copies > wire.MaxCopies {
				return cli.Usagef("the number of copies must be from 1 to %d, not %q", wire.MaxCopies, args[0])
			}
			return onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
				return setCopies(cmd, client, targets[0], copies)
			}, writes)(cmd, args[1:])
		},
	})
}

func setCopies(cmd *cobra.Command, client *fs.Client, top target, copies int) error {
	info, err := client.Stat(cmd.Context(), top.path)
	if err != nil {
		return err
	} else if info.ReadOnly() {
		return fmt.Errorf("%s is part of a read-only snapshot", top.arg)
	}
	var changed atomic.Int64
	c := newWorkers(cmd, 64) // They share commits.
	c.visitTree(topOf(client, top, info), func(f *treeFile) error {
		if f.Copies() == copies || f.ReadOnly() || !f.IsDir() && !f.Mode().IsRegular() {
			return nil
		}
		err := f.client.SetCopies(c.ctx, f.path, copies)
		if err == nil {
			changed.Add(1)
		}
		return f.explain(err)
	})
	return cmp.Or(c.finish(), report(cmd, map[string]int64{"changed": changed.Load()}, func(w io.Writer) {
		fmt.Fprintln(w, "files and directories changed:", changed.Load())
	}))
}
