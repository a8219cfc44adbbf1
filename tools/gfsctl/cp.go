package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/transfer"
)

func cpCommand() *cobra.Command {
	var jobs int
	var archive bool
	cmd := &cobra.Command{
		Use:   "cp SRC... DST",
		Short: "Copy files or trees into, out of or within the cluster",
		Long: `Copy files or trees into, out of or within the cluster, many files at a time. Within
it, a copy shares its source's data. If DST is a directory, each SRC goes into it.

Modes, ACLs, modification times, symbolic links and holes are kept. A copy is never
open to someone whom its original shuts out. A file is replaced only once its copy
is whole.

--archive also keeps owners, extended attributes and hard links, and passes over files
whose copies have their size and time.`,
		Example: `  gfsctl cp ~/photos /gfs/photos
  gfsctl cp ~/photos/. gfs:/photos
  gfsctl cp --archive /home/. gfs:/backup/home
  gfsctl cp gfs:/logs/monday gfs:/logs/tuesday .`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if jobs < 1 || jobs > maxJobs {
				return cli.Usagef("--jobs must be from 1 to %d", maxJobs)
			}
			targets, last := make([]target, len(args)), len(args)-1
			for i, arg := range slices.Backward(args) {
				if targets[i], err = locate(arg, use{follows: true, changes: i == last}); err != nil {
					return err
				} else if i < last && !targets[i].inCluster && !targets[last].inCluster {
					return fmt.Errorf("neither %s nor %s is under a gfs mount; for a path inside the cluster, write %s/path", arg, args[last], scheme)
				}
			}
			return connect(cmd, targets, func(client *fs.Client) error {
				c := &copier{workers: newWorkers(cmd, jobs-1), client: client, archive: archive}
				return c.run(targets[:last], targets[last])
			})
		},
	}
	cmd.Flags().IntVarP(&jobs, "jobs", "j", 64, "how many files to copy at a time")
	cmd.Flags().BoolVarP(&archive, "archive", "a", false, "keep owners, extended attributes and hard links, and pass over unchanged files")
	cmd.Flags().BoolP("recursive", "r", true, "changes nothing: trees are always copied whole")
	return cmd
}

const maxJobs = 256

func (c *copier) store(t target) transfer.Store {
	if t.inCluster {
		return transfer.Cluster{Client: c.client}
	}
	return transfer.Local{}
}

func (c *copier) site(t target) site { return site{target: t, store: c.store(t)} }

// destination returns where a source goes.
func (c *copier) destination(from target, info os.FileInfo, to target, several bool) (target, error) {
	there, err := c.store(to).Stat(c.ctx, to.path)
	switch {
	case err == nil && there.IsDir() && from.lastName() == "..":
		to = to.below(".")
	case err == nil && there.IsDir():
		to = to.below(from.lastName())
	case err != nil && !errors.Is(err, os.ErrNotExist):
		return to, err
	case several || strings.HasSuffix(to.arg, "/") && !info.IsDir():
		return to, fmt.Errorf("%s is not a directory", to.arg)
	}
	if from.inCluster && to.inCluster && inside(c.ctx, c.client, to.path, info.(fs.Info).Ino()) {
		return to, fmt.Errorf("cannot copy %s onto or into itself", from.arg)
	}
	return to, nil
}

// inside reports whether a path, which need not exist, is or lies below an inode.
func inside(ctx context.Context, client *fs.Client, name string, ino uint64) bool {
	if info, err := client.Stat(ctx, name); err == nil && info.Ino() == ino {
		return true
	} else if err != nil || !info.IsDir() {
		name = strings.TrimRight(name, "/")
		name = name[:strings.LastIndexByte(name, '/')+1]
	}
	for below := uint64(0); ; name += "/.." { // The root is its own parent.
		info, err := client.Stat(ctx, name)
		if err != nil || info.Ino() == below || info.Ino() == ino {
			return err == nil && info.Ino() == ino
		}
		below = info.Ino()
	}
}
