package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/atomicfile"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd"
	"github.com/gfs/gfs/tools/internal/cli"
)

func backupCommand() *cobra.Command {
	var keep time.Duration
	var fromDir string
	var release bool
	cmd := reporting(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save the metadata of the cluster, as it is at one instant",
		Long: `Save the metadata of the cluster, as it is at one instant, while it serves. FILE has no
file data but the last seconds' small writes, and belongs outside the cluster.
It is replaced only by a whole backup.

For the time of --keep, the chunkservers keep all data that the backup refers to, even
if its files are overwritten or deleted. After that time the newest backup still has the
files that are unchanged. This takes space, which --release frees, for all backups.

--from-dir reads the directory of a stopped master instead, for when a majority of the
masters is lost. See gfsctl restore --help.`,
		Example: `  gfsctl backup monday.gfsbackup
  gfsctl backup weekly.gfsbackup --keep 192h
  gfsctl backup survivor.gfsbackup --from-dir /srv/gfs/master
  gfsctl backup --release`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case release && len(args) == 0:
				return withAdmin(releaseBackups)(cmd, nil)
			case release || len(args) == 0 || args[0] == "":
				return cli.Usagef("give either FILE or --release")
			case args[0] == "-":
				return cli.Usagef("a backup cannot go to standard output, as it is verified once written; name a file")
			case keep < 0:
				return cli.Usagef("--keep cannot be negative")
			}
			info, err := saveBackup(args[0], func(file *os.File) error {
				if cmd.Flags().Changed("from-dir") {
					return masterd.BackUpDir(fromDir, file)
				}
				return fetchBackup(cmd, keep, file)
			})
			if err != nil {
				return err
			}
			return report(cmd, info, func(w io.Writer) {
				fmt.Fprintf(w, "saved %d inodes and %d chunks, as of command %d, in %s\n", info.Inodes, info.Chunks, info.Commands, cli.Name(args[0]))
				if info.KeptUntil.After(info.Time) {
					fmt.Fprintf(w, "their data is kept until %s\n", info.KeptUntil.Local().Format(time.RFC3339))
				}
			})
		},
	})
	cmd.Flags().DurationVar(&keep, "keep", 48*time.Hour, "how long the cluster keeps all the data of this backup")
	cmd.Flags().StringVar(&fromDir, "from-dir", "", "read the `DIR` of a stopped master, and not the cluster")
	cmd.Flags().BoolVar(&release, "release", false, "make no backup, but stop keeping the data of earlier ones")
	cmd.MarkFlagsMutuallyExclusive("keep", "from-dir", "release")
	return cmd
}

func releaseBackups(cmd *cobra.Command, admin *adminClient, _ []string) error {
	if _, err := admin.call(cmd.Context(), wire.AdminClient.ReleaseBackups); err != nil {
		return err
	}
	return report(cmd, struct{}{}, func(w io.Writer) { fmt.Fprintln(w, "data that only backups refer to is being deleted") })
}

func fetchBackup(cmd *cobra.Command, keep time.Duration, file *os.File) error {
	admin, err := openAdmin(cmd)
	if err != nil {
		return err
	}
	return admin.onLeader(cmd.Context(), func(client wire.AdminClient) error {
		stream, err := client.Backup(cmd.Context(), &wire.BackupRequest{Keep: int64(keep)})
		if err == nil {
			err = file.Truncate(0) // An earlier leader may have sent a part.
		}
		for out := io.NewOffsetWriter(file, 0); err == nil; {
			var piece *wire.BackupPiece
			if piece, err = stream.Recv(); err == io.EOF {
				return nil
			} else if err = cmp.Or(err, piece.GetFailure().Err()); err == nil {
				_, err = out.Write(piece.Data)
			}
		}
		return err
	})
}

// saveBackup gives path a file that only its owner can read, once that is whole,
// verified and on disk.
func saveBackup(path string, write func(*os.File) error) (info masterd.BackupInfo, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if old, err := os.Lstat(path); err == nil && !old.Mode().IsRegular() {
		return info, fmt.Errorf("%s is not a regular file; give the backup a name of its own", path)
	}
	err = atomicfile.Replace(path, 0o600, func(file *os.File) (err error) {
		if err = write(file); err == nil {
			info, err = masterd.CheckBackup(file.Name())
		}
		return err
	})
	return info, err
}
