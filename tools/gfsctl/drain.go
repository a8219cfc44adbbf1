package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

func init() { register(drainCommand) }

func drainCommand() *cobra.Command {
	var cancel bool
	cmd := &cobra.Command{
		Use:   "drain ADDRESS",
		Short: "Move all chunks off a chunkserver",
		Long: `Start moving all chunks off a chunkserver. Once gfsctl status shows it as drained,
it can be switched off, and forgotten. That needs enough other chunkservers for
every copy.`,
		Example: `  gfsctl drain 127.0.0.1:7312
  gfsctl drain 127.0.0.1:7312 --cancel`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := new(cli.Addresses).Set(args[0]); err != nil {
				return cli.Usagef("%w", err)
			}
			return connect(cmd, nil, func(ctx context.Context, client *fs.Client) error {
				config, err := findCluster(cmd)
				if err != nil {
					return err
				}
				cluster, err := fs.Status(ctx, config)
				if err != nil {
					return err
				}
				address, err := wire.MatchAddress(ctx, wire.CanonicalAddress(args[0]), chunkserverAddresses(cluster))
				if err != nil {
					return err
				}
				if cancel { // Also for one that no master has heard of since it started.
					return client.SetDraining(ctx, address, false)
				}
				if err := needChunkserver(cluster, address); err != nil {
					return err
				}
				if err := client.SetDraining(ctx, address, true); err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "draining %s; it can be switched off once gfsctl status shows it as drained\n", address)
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&cancel, "cancel", false, "put it back into service")
	return cmd
}
