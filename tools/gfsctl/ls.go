package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

func lsCommand() *cobra.Command {
	var long bool
	cmd := reporting(&cobra.Command{
		Use:   "ls [PATH...]",
		Short: "List directories, by default the cluster's root",
		Long:  "List directories, by default the cluster's root. With several paths, each name has its directory in front.",
		Example: `  gfsctl ls gfs:/logs
  gfsctl ls -l /gfs/logs /gfs/archive`,
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
			return gather(cmd, orWholeCluster(targets),
				func(t target) ([]entry, error) { return list(cmd, client, t, len(targets) > 1) },
				func(lists [][]entry) error { return reportEntries(cmd, concat(lists), long) })
		}, reads),
	})
	cmd.Flags().BoolVarP(&long, "long", "l", false, "also show the type, mode, owner, copies, size and time")
	return cmd
}

func reportEntries(cmd *cobra.Command, entries []entry, long bool) error {
	return report(cmd, entries, func(w io.Writer) {
		for _, e := range entries {
			if long {
				fmt.Fprintf(w, "%s\t%s\t%d:%d\t%dx\t%s\t%s\t", e.Type, e.Mode, e.UID, e.GID, e.Copies, sizeText(e.Size), timeText(e.Modified))
			}
			if long && e.Target != "" {
				fmt.Fprintln(w, e.Name, "->", e.Target)
			} else {
				fmt.Fprintln(w, e.Name)
			}
		}
	})
}

func list(cmd *cobra.Command, client *fs.Client, t target, wholePaths bool) ([]entry, error) {
	ctx := cmd.Context()
	info, err := client.Stat(ctx, t.path)
	if err != nil {
		return nil, err
	} else if !info.IsDir() {
		return []entry{describe(t.arg, info)}, nil
	}
	entries := []entry{}
	for f, err := range topOf(client, t, info).children(ctx) {
		if err != nil {
			return nil, err
		}
		e := describe(f.Name(), f.Info)
		if wholePaths {
			e.Name = f.target().name()
		}
		if f.Type() == os.ModeSymlink {
			link, err := f.client.Readlink(ctx, f.path)
			if err != nil && !errors.Is(err, os.ErrNotExist) {
				return nil, f.explain(err)
			}
			e.Target = cli.Name(link)
		}
		entries = append(entries, e)
	}
	return entries, nil
}
