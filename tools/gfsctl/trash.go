package main

import (
	"cmp"
	"fmt"
	"io"
	"os/user"
	"slices"
	"strconv"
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
		Use:     "list [PATH...]",
		Short:   "List the trash, or what was deleted at or below the paths, oldest first",
		Example: "  gfsctl trash list\n  gfsctl trash list .",
		RunE:    onPaths(listTrash, use{}),
	}), &cobra.Command{
		Use:   "restore PATH...",
		Short: "Bring back what was last deleted at each path",
		Long: `Bring back what was last deleted at each path. For a directory, that undoes rm -rf.
Nothing is ever replaced.`,
		Example: "  gfsctl trash restore /gfs/thesis",
		Args:    cobra.MinimumNArgs(1),
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
			return eachPath(cmd, targets, func(t target) error { return client.Undelete(cmd.Context(), t.path) })
		}, changesName),
	}, reporting(&cobra.Command{
		Use:     "empty [PATH...]",
		Short:   "Delete for good all that list shows",
		Example: "  gfsctl trash empty /gfs/scratch",
		RunE:    onPaths(emptyTrash, changesName),
	}))
}

func emptyTrash(cmd *cobra.Command, client *fs.Client, targets []target) error {
	empty := func(t target) (int, error) { return client.EmptyTrashAt(cmd.Context(), t.path) }
	return gather(cmd, orWholeCluster(targets), empty, func(counts []int) error {
		n := 0
		for _, count := range counts {
			n += count
		}
		return report(cmd, map[string]int{"deleted": n}, func(w io.Writer) { fmt.Fprintln(w, "deleted for good:", n) })
	})
}

func listTrash(cmd *cobra.Command, client *fs.Client, targets []target) error {
	list := func(t target) ([]fs.Trashed, error) { return collect(client.TrashAt(cmd.Context(), t.path)) }
	return gather(cmd, orWholeCluster(targets), list, func(lists [][]fs.Trashed) error {
		found := slices.Concat(lists...)
		if len(lists) > 1 { // One path may lie in another.
			order := func(a, b fs.Trashed) int {
				return cmp.Or(a.Deleted.Compare(b.Deleted), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Info.Ino(), b.Info.Ino()))
			}
			slices.SortFunc(found, order)
			found = slices.CompactFunc(found, func(a, b fs.Trashed) bool { return order(a, b) == 0 })
		}
		return reportTrash(cmd, found)
	})
}

func reportTrash(cmd *cobra.Command, found []fs.Trashed) error {
	type trashed struct {
		Path    cli.Name  `json:"path"`
		Deleted time.Time `json:"deleted"`
		Type    string    `json:"type"`
		Size    int64     `json:"size"`
		By      *int      `json:"deleted_by"` // Null if the masters are too old to say.
	}
	all := []trashed{}
	for _, t := range found {
		row := trashed{cli.Name(scheme + t.Path), t.Deleted, typeName(t.Info.Mode()), t.Info.Size(), nil}
		if t.By >= 0 {
			row.By = &t.By
		}
		all = append(all, row)
	}
	names := map[int]cli.Name{}
	nameOf := func(uid *int) cli.Name {
		if uid == nil {
			return "-"
		} else if names[*uid] == "" {
			names[*uid] = cli.Name(strconv.Itoa(*uid))
			if u, err := user.LookupId(strconv.Itoa(*uid)); err == nil {
				names[*uid] = cli.Name(u.Username)
			}
		}
		return names[*uid]
	}
	return reportTable(cmd, all, "DELETED\tBY\tTYPE\tSIZE\tPATH", func(t trashed) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", timeText(t.Deleted), nameOf(t.By), t.Type, sizeText(t.Size), t.Path)
	})
}
