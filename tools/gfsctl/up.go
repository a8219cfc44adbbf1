package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/local"
	"github.com/gfs/gfs/tools/internal/mounts"
)

func upCommand() *cobra.Command {
	var port int
	cmd := &cobra.Command{
		Use:   "up [MOUNTPOINT]",
		Short: "Start a cluster on this machine, and mount it",
		Long: `Start three masters and three chunkservers in the background, and mount them at
MOUNTPOINT: by default /gfs, or ~/gfs for a user who cannot have that.

Run again, it restarts whatever has died. It remembers the port and the mountpoint.
It also upgrades a cluster that an older gfs made, which that one cannot open afterwards.`,
		Example: `  gfsctl up
  gfsctl up ~/scratch --dir ~/scratch-data --port 7401`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if last := math.MaxUint16 + 1 - local.Ports; cmd.Flag("port").Changed && (port < 1 || port > last) {
				return cli.Usagef("--port must be from 1 to %d", last)
			}
			dir, err := clusterDir(cmd)
			if err != nil {
				return err
			}
			var mountpoint string
			if len(args) > 0 {
				if mountpoint, err = mounts.Resolve(args[0], true); err != nil {
					return err
				}
			}
			c, status, err := local.Up(cmd.Context(), dir, port, mountpoint)
			if err != nil {
				return err
			}
			if err := remountOutdated(cmd.Context(), c.Mountpoint); err != nil {
				cmd.PrintErrln("warning: the mount keeps its old program:", cli.Line(err))
			}
			if status.Upgrade.Unfinished() {
				admin, err := newAdminClient(c.Config())
				if err == nil {
					err = finishUpgrade(cmd.Context(), admin)
				}
				if err != nil {
					cmd.PrintErrln("warning: the upgrade is unfinished:", cli.Line(err))
				}
			}
			fmt.Fprintf(cmd.OutOrStdout(), "gfs is mounted at %s\nmasters: %s\ndata, keys and logs: %s\n",
				cli.Name(c.Mountpoint), strings.Join(c.Masters(), ","), cli.Name(c.Dir))
			if dashboard, err := c.Dashboard(); err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "dashboard:", dashboard)
			} else {
				cmd.PrintErrln("warning: no token for the dashboard:", cli.Line(err))
			}
			for _, reason := range status.Reasons {
				cmd.PrintErrln("warning:", cli.Name(reason))
			}
			return nil
		},
	}
	cmd.Flags().IntVar(&port, "port", 0, fmt.Sprintf("the `FIRST` of the %d ports that a new cluster may use (default %d)", local.Ports, local.DefaultPort))
	return withClusterDir(cmd)
}

// remountOutdated hands the mount at dir to this program, if that has replaced the one that it runs.
func remountOutdated(ctx context.Context, dir string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	m, err := mounts.At(dir)
	if m != nil {
		_, err = remount(ctx, m, program, true)
	}
	return err
}

func withClusterDir(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("dir", "", "the `DIR` that has the cluster's data and logs (default ~/.local/state/gfs/cluster)")
	return cmd
}

func clusterDir(cmd *cobra.Command) (dir string, err error) {
	if cmd.Flag("masters").Changed {
		return "", cli.Usagef("%s takes --dir, not --masters", cmd.Name())
	}
	if dir = cmd.Flag("dir").Value.String(); !cmd.Flag("dir").Changed {
		if dir, err = local.DefaultDir(); err != nil {
			return "", err
		}
	}
	return mounts.Resolve(dir, true)
}
