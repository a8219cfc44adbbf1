package main

import (
	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
)

// asOperator is onPaths for a command that looks after the cluster. Whoever has an
// admin's keys runs it as root, as does anyone in a cluster without keys.
func asOperator(work func(*cobra.Command, *fs.Client, []target) error, uses ...use) func(*cobra.Command, []string) error {
	return onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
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
