package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

func upgradeCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "upgrade",
		Short: "Show how far an upgrade has got, and finish it",
		Long: `A cluster has a level, which fixes what its masters do. New programs keep to the old
level, and can be swapped for the old ones again, until the upgrade is finished.`,
	}, reporting(&cobra.Command{
		Use:     "status",
		Short:   "Show the cluster's level, and the daemons that are too old for the newest",
		Example: "  gfsctl upgrade status",
		Args:    cobra.NoArgs,
		RunE:    withAdmin(showUpgrade),
	}), reporting(&cobra.Command{
		Use:   "finish",
		Short: "Raise the cluster to the newest level, for good",
		Long: `Raise the cluster to the newest level, while it serves. Every master, and every
chunkserver that is not dead, must be running the new program. Afterwards no master can
go back to the old one. Old mounts keep working. If it is interrupted, run it again.`,
		Example: "  gfsctl upgrade finish",
		Args:    cobra.NoArgs,
		RunE: withAdmin(func(cmd *cobra.Command, admin *adminClient, _ []string) error {
			if err := finishUpgrade(cmd.Context(), admin); err != nil {
				return err
			}
			return showUpgrade(cmd, admin, nil)
		}),
	}))
}

func finishUpgrade(ctx context.Context, admin *adminClient) error {
	_, err := admin.call(ctx, wire.AdminClient.FinishUpgrade)
	if err != nil && status.Code(err) != codes.Unimplemented {
		return err
	}
	// A leader that is too old itself lacks the call, or has no later level to go to.
	cluster, err := admin.awaitLeader(ctx)
	if err == nil && cluster.Upgrade.Unfinished() {
		return errors.New(cluster.Upgrade.Advice())
	}
	return err
}

func showUpgrade(cmd *cobra.Command, admin *adminClient, _ []string) error {
	cluster, err := admin.awaitLeader(cmd.Context())
	if err != nil {
		return err
	}
	return report(cmd, cluster.Upgrade, func(w io.Writer) { printUpgrade(w, cluster.Upgrade) })
}

func printUpgrade(w io.Writer, u fs.Upgrade) {
	if u.Unfinished() {
		fmt.Fprintf(w, "upgrade: unfinished, at level %d: %s\n", u.Level, cli.Name(u.Advice()))
	} else {
		fmt.Fprintf(w, "the cluster is at level %d, the newest\n", u.Level)
	}
}
