package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd"
	"github.com/gfs/gfs/tools/internal/cli"
)

func restoreCommand() *cobra.Command {
	var dirs []string
	var peers cli.Addresses
	var now time.Time
	cmd := reporting(&cobra.Command{
		Use:   "restore FILE --dir DIR... [--peers A,B,C]",
		Short: "Make masters' directories from a backup",
		Long: `Make masters' directories from a backup, after all masters or a majority are lost. Give
one empty --dir for each of --peers, or one alone for a lone master. Run it once for the
whole cluster, and move a directory to each master's machine. It talks to no cluster.

Once a chunkserver has reported to the restored masters it obeys no older one, and any
older master that it reaches exits. So never try a restore out on chunkservers that are
in use. Data that is newer than the backup is kept, until gfsctl delete-unknown.

If a master survives, stop it, and make the newest backup there is from its directory:
gfsctl backup FILE --from-dir DIR.`,
		Example: `  gfsctl restore monday.gfsbackup --dir m1 --dir m2 --dir m3 --peers 127.0.0.1:7301,127.0.0.1:7302,127.0.0.1:7303
  gfsctl restore monday.gfsbackup --dir /srv/gfs/master`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(dirs) != max(len(peers), 1) {
				return cli.Usagef("give one --dir for each of --peers, or one alone")
			}
			info, err := masterd.Restore(args[0], dirs, peers, now)
			if err != nil {
				return err
			}
			return report(cmd, info, func(w io.Writer) {
				fmt.Fprintf(w, "restored %d inodes and %d chunks, as of %s\n", info.Inodes, info.Chunks, info.Time.Local().Format(time.RFC3339))
				fmt.Fprintln(w, "start the masters; once gfsctl status shows every chunkserver up, gfsctl fsck names any file whose data is gone")
			})
		},
	})
	cmd.Flags().StringArrayVar(&dirs, "dir", nil, "an empty or missing `DIR` for one master; give it once for each")
	cmd.Flags().Var(&peers, "peers", "the addresses that the masters will have (default: one, at any address)")
	cmd.Flags().TimeVar(&now, "time", time.Time{}, []string{time.RFC3339}, "use this `TIME` (RFC 3339) for the clock's; it must be later than every other restore's")
	return cmd
}

func deleteUnknownCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "delete-unknown",
		Short: "Delete the data that is newer than a restored backup",
		Long: `Delete the replicas that a restore has spared, as they were written after its backup.
gfsctl status counts them. No file refers to them, but a newer backup, or a lost master's
directory that turns up, would: after this, those cannot be restored whole.`,
		Example: "  gfsctl delete-unknown",
		Args:    cobra.NoArgs,
		RunE: withAdmin(func(cmd *cobra.Command, admin *adminClient, _ []string) error {
			reply, err := admin.call(cmd.Context(), wire.AdminClient.DeleteUnknown)
			if err != nil {
				return err
			}
			return report(cmd, map[string]uint64{"replicas": reply.Replicas}, func(w io.Writer) {
				fmt.Fprintf(w, "gave up the unknown data of %d replicas\n", reply.Replicas)
			})
		}),
	})
}
