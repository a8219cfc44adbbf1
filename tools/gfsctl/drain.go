package main

import (
	"fmt"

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
every copy.`,
		Example: `  gfsctl drain 127.0.0.1:7312
  gfsctl drain 127.0.0.1:7312 --cancel`,
		Args: cobra.ExactArgs(1),
		RunE: withAdmin(func(cmd *cobra.Command, admin *adminClient, addresses []string) error {
			ctx, address := cmd.Context(), addresses[0]
			return connect(cmd, nil, func(client *fs.Client) error {
				if cancel { // Also for one that no master has heard of since it started.
					return client.SetDraining(ctx, transport.CanonicalAddress(address), false)
				}
				if cluster, err := admin.awaitLeader(ctx); err != nil {
					return err
				} else if err := needChunkserver(cluster, address); err != nil {
					return err
				} else if err := client.SetDraining(ctx, address, true); err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "draining %s; it can be switched off once gfsctl status shows it as drained\n", address)
				return nil
			})
		}),
	}
	cmd.Flags().BoolVar(&cancel, "cancel", false, "put it back into service")
	return cmd
}
