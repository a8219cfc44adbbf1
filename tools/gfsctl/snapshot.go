package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

func snapshotCommand() *cobra.Command {
	var readOnly bool
	create := &cobra.Command{
		Use:   "create SRC DST",
		Short: "Make DST a copy of the file or tree SRC as it is at one instant",
		Long: `Make DST a copy of the file or tree SRC as it is at one instant.

If DST is SRC/.snapshot/NAME, the snapshot is read-only, and costs the same for a tree of any
size. Each directory in it then shows its part under .snapshot/NAME. Any other DST gets a
tree of its own, which shares the data and takes time and memory by the file.`,
		Example: "  gfsctl snapshot create /gfs/db /gfs/db/.snapshot/monday\n  gfsctl snapshot create /gfs/db /gfs/db-test",
		Args:    cobra.ExactArgs(2),
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, t []target) error {
			return client.Snapshot(cmd.Context(), t[0].path, t[1].path, readOnly)
		}, reads, changesName),
	}
	create.Flags().BoolVar(&readOnly, "read-only", false, "let nothing in it be changed, even by root")
	return group(&cobra.Command{
		Use:   "snapshot",
		Short: "Create, list, compare, restore, delete or schedule snapshots",
		Long:  "A snapshot is a copy of a file or a tree at one instant. Making one copies no data.",
	}, create, reporting(&cobra.Command{
		Use:     "list",
		Short:   "List the snapshots that you can reach, oldest first",
		Long:    "List the snapshots that you can reach, oldest first. For those under .snapshot, EXCLUSIVE is\nwhat deleting that one alone would free, without copies.",
		Example: "  gfsctl snapshot list",
		Args:    cobra.NoArgs,
		RunE:    onPaths(listSnapshots),
	}), diffCommand(), scheduleCommand(), &cobra.Command{
		Use:   "restore SNAPSHOT DST",
		Short: "Put DST back as it is in a snapshot",
		Long: `Make DST a writable copy of a snapshot, in one step. What was at DST goes to the
trash, and the snapshot stays. The directories in DST keep the quotas that they have, and DST
keeps those under its .snapshot.`,
		Example: "  gfsctl snapshot restore /gfs/db/.snapshot/monday /gfs/db",
		Args:    cobra.ExactArgs(2),
		RunE:    onPaths(restoreSnapshot, reads, changesName),
	}, &cobra.Command{
		Use:     "delete SNAPSHOT...",
		Short:   "Delete snapshots: one under .snapshot for good, and any other to the trash",
		Example: "  gfsctl snapshot delete /gfs/db/.snapshot/monday",
		Args:    cobra.MinimumNArgs(1),
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
			return eachPath(cmd, targets, func(t target) error { return client.DeleteSnapshot(cmd.Context(), t.path) })
		}, changesName),
	})
}

// restoreSnapshot refuses what is surely meant as "into DST", and would trash all of DST.
func restoreSnapshot(cmd *cobra.Command, client *fs.Client, t []target) error {
	ctx, from, to := cmd.Context(), t[0], t[1]
	source, err := client.Stat(ctx, from.path)
	if err != nil {
		return err
	}
	if there, err := client.Lstat(ctx, to.path); err == nil && there.IsDir() {
		if !source.IsDir() {
			return fmt.Errorf("will not replace the directory %s with the %s %s; give the path that it is to have", to.arg, typeName(source.Mode()), from.arg)
		} else if !wire.InSnapshot(source.Ino()) && inside(ctx, client, from.path, there.Ino()) {
			return fmt.Errorf("%s lies in %s, and would go to the trash with it; give the path that it is to have", from.arg, to.arg)
		}
	}
	return client.RestoreSnapshot(ctx, from.path, to.path)
}

func listSnapshots(cmd *cobra.Command, client *fs.Client, _ []target) error {
	found, err := client.Snapshots(cmd.Context())
	if err != nil {
		return err
	}
	type snapshot struct {
		Path      cli.Name  `json:"path"`
		Source    cli.Name  `json:"source"`
		Time      time.Time `json:"time"`
		ReadOnly  bool      `json:"read_only"`
		Exclusive *int64    `json:"exclusive"` // Null for a copy, and for one that the user may not read.
	}
	all := []snapshot{}
	for _, s := range found {
		row := snapshot{cli.Name(scheme + s.Path), cli.Name(scheme + s.Source), s.Time, s.ReadOnly, nil}
		if bytes, err := client.ExclusiveBytes(cmd.Context(), s.Path); err == nil {
			row.Exclusive = &bytes
		} else if errors.Is(err, fs.ErrUnavailable) {
			return err
		}
		all = append(all, row)
	}
	return reportTable(cmd, all, "MADE\tREAD-ONLY\tEXCLUSIVE\tPATH\tSOURCE", func(s snapshot) string {
		exclusive := "-"
		if s.Exclusive != nil {
			exclusive = sizeText(*s.Exclusive)
		}
		return fmt.Sprintf("%s\t%t\t%s\t%s\t%s", timeText(s.Time), s.ReadOnly, exclusive, s.Path, s.Source)
	})
}
