package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

func trashCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "trash",
		Short: "List, restore or empty what was deleted",
		Long: `Deleted and replaced files stay in the trash for a day, unless the masters are told
otherwise or space runs short. You see what you deleted or own. Root sees all.`,
	}, reporting(&cobra.Command{
		Use:     "list",
		Short:   "List the trash, oldest first",
		Example: "  gfsctl trash list",
		Args:    cobra.NoArgs,
		RunE:    onPaths(listTrash),
	}), &cobra.Command{
		Use:   "restore PATH",
		Short: "Bring back what was last deleted at a path",
		Long: `Bring back what was last deleted at a path. For a directory, that undoes rm -rf.
Nothing is ever replaced.`,
		Example: "  gfsctl trash restore /gfs/thesis",
		Args:    cobra.ExactArgs(1),
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
			return client.Undelete(cmd.Context(), targets[0].path)
		}, changesName),
	}, reporting(&cobra.Command{
		Use:     "empty",
		Short:   "Delete for good all that list shows",
		Example: "  gfsctl trash empty",
		Args:    cobra.NoArgs,
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, _ []target) error {
			n, err := client.EmptyTrash(cmd.Context())
			if err != nil {
				return err
			}
			return report(cmd, map[string]int{"deleted": n}, func(w io.Writer) { fmt.Fprintln(w, "deleted for good:", n) })
		}),
	}))
}

func listTrash(cmd *cobra.Command, client *fs.Client, _ []target) error {
	type trashed struct {
		Path    cli.Name  `json:"path"`
		Deleted time.Time `json:"deleted"`
		Type    string    `json:"type"`
		Size    int64     `json:"size"`
	}
	all := []trashed{}
	for t, err := range client.Trash(cmd.Context()) {
		if err != nil {
			return err
		}
		all = append(all, trashed{cli.Name(scheme + t.Path), t.Deleted, typeName(t.Info.Mode()), t.Info.Size()})
	}
	return reportTable(cmd, all, "DELETED\tTYPE\tSIZE\tPATH", func(t trashed) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s", timeText(t.Deleted), t.Type, sizeText(t.Size), t.Path)
	})
}
