package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/local"
)

func downCommand() *cobra.Command {
	return withClusterDir(&cobra.Command{
		Use:   "down",
		Short: "Unmount and stop the cluster that up started; the data stays",
		Long: `Unmount and stop the cluster that up started. The data stays.

All that was written to its mount is committed first. Programs that still use the
mount get errors from then on. Other clients get a few seconds to commit, and other
mounts stay where they are.`,
		Example: `  gfsctl down
  gfsctl down --dir ~/scratch-data`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := clusterDir(cmd)
			if err != nil {
				return err
			}
			err = local.Down(cmd.Context(), dir, func(warning error) { cmd.PrintErrln("warning:", cli.Line(warning)) })
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "gfs is stopped; its data stays in", cli.Name(dir))
			}
			return err
		},
	})
}
