package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fuse"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/mounts"
)

// mountSettledCommand lets the mount helpers skip a sync, which needs the cluster even
// to open the mount point.
func mountSettledCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "mount-settled MOUNTPOINT",
		Short:  "Succeed if a mount has nothing to commit",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if _, err := unix.Getxattr(args[0], fuse.SettledXattr, nil); err != nil {
				return fmt.Errorf("%s may have changes to commit: %w", cli.Name(args[0]), err)
			}
			return nil
		},
	}
}

// subtreeMountedCommand is for the package's mount.gfs, which says why it asks.
func subtreeMountedCommand() *cobra.Command {
	var root string
	cmd := &cobra.Command{
		Use:    "subtree-mounted MOUNTPOINT",
		Short:  "Succeed if a part of these masters' cluster is mounted there already, with these keys and this root",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := mounts.Resolve(args[0], true)
			if err != nil {
				return err
			}
			if root, err = rootPath(root); err != nil {
				return err
			}
			m, err := mounts.At(dir)
			if err != nil {
				return err
			} else if m == nil || m.Subtree+m.Given == "" || cmp.Or(m.Given, "/") != root || m.Dead() {
				return cli.ErrReported
			}
			wanted, err := findCluster(cmd)
			if err != nil {
				return err
			}
			if _, keys := m.Cluster(); !slices.Equal(m.Masters, wanted.Masters) || keys != wanted.Keys && !sameDir(keys, wanted.Keys) {
				return cli.ErrReported
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&root, "root", "/", "as for gfsctl mount")
	return cmd
}

func sameDir(a, b string) bool {
	one, _ := os.Stat(a)
	other, _ := os.Stat(b)
	return os.SameFile(one, other) // False if either is missing.
}
