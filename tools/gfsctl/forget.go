package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/wire"
)

func forgetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forget ADDRESS",
		Short: "Dismiss a chunkserver that is gone for good",
		Long: `Dismiss a chunkserver that is gone for good. Until then the masters list it, and unless
it was drained, the cluster is degraded. Its chunks are copied again at once.

This deletes nothing. Chunks that only it had stay missing, and if it does come back,
it joins again with all that it has. One that is running is refused.`,
		Example: "  gfsctl forget 127.0.0.1:7312",
		Args:    cobra.ExactArgs(1),
		RunE:    withAdmin(forget),
	}
}

func forget(cmd *cobra.Command, admin *adminClient, addresses []string) error {
	cluster, err := admin.awaitLeader(cmd.Context())
	if err != nil {
		return err
	} else if err := wire.NeedLevel(cluster.Level, wire.RosterLevel); err != nil { // A leader of the first release lacks the call.
		return err
	} else if err := needChunkserver(cluster, addresses[0]); err != nil {
		return err
	} else if _, err := admin.call(cmd.Context(), wire.AdminClient.Forget, addresses[0]); err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), "forgot", addresses[0])
	if n := cluster.Chunks.Missing; n > 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "chunks with no good replica in reach: %d; keep its disks until gfsctl fsck has named the files\n", n)
	}
	return nil
}
