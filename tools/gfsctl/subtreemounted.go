package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/mounts"
)

// subtreeMountedCommand is for the package's mount.gfs, which says why it asks.
func subtreeMountedCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "subtree-mounted MOUNTPOINT",
		Short:  "Succeed if these masters are mounted there already, with these keys, which are confined to a subtree",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := mounts.Resolve(args[0], true)
			if err != nil {
				return err
			}
			m, err := mounts.At(dir)
			if err != nil {
				return err
			} else if m == nil || m.Subtree == "" || m.Dead() {
				return cli.ErrReported
			}
			wanted, err := findCluster(cmd)
			if err != nil {
				return err
			}
			if _, keys := m.Cluster(); !slices.Equal(m.Masters, wanted.Masters) || !sameDir(keys, wanted.Keys) {
				return cli.ErrReported
			}
			return nil
		},
	}
}

func sameDir(a, b string) bool {
	one, _ := os.Stat(a)
	other, _ := os.Stat(b)
	return os.SameFile(one, other) // False if either is missing.
}
