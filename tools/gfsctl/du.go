package main

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

func duCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "du [PATH...]",
		Short: "Show how much lies below directories, without a walk",
		Long: `Show how much lies below each directory, or in the whole cluster. The masters keep
the totals, so a tree of any size takes one call.

LENGTH adds up the sizes of files. STORED leaves out their holes, and is what quotas
limit. WITH COPIES is that times each file's number of copies. Hard links, and data
that snapshots and copies share, count each time. A sum stops at "8.0 EiB+".`,
		Example: `  gfsctl du
  gfsctl du /gfs/home/*`,
		RunE: onPaths(diskUsage, reads),
	})
}

// sumText marks a sum that has stopped at its largest value.
func sumText(bytes int64) string {
	if bytes == math.MaxInt64 {
		return sizeText(bytes) + "+"
	}
	return sizeText(bytes)
}

func diskUsage(cmd *cobra.Command, client *fs.Client, targets []target) error {
	type usage struct {
		Path        cli.Name `json:"path"`
		Length      int64    `json:"length"`
		Stored      int64    `json:"stored"`
		WithCopies  int64    `json:"with_copies"`
		Files       int64    `json:"files"`
		Directories int64    `json:"directories"`
	}
	all := []usage{}
	var failures []error
	for _, t := range orWholeCluster(targets) {
		if u, err := client.Usage(cmd.Context(), t.path); err != nil {
			failures = append(failures, err)
		} else {
			all = append(all, usage{t.name(), u.Length, u.Stored, u.Raw, u.Files, u.Directories})
		}
	}
	return errors.Join(append(failures, report(cmd, all, func(w io.Writer) {
		if len(all) > 0 {
			fmt.Fprintln(w, "LENGTH\tSTORED\tWITH COPIES\tFILES\tDIRECTORIES\tPATH")
		}
		for _, u := range all {
			fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%d\t%s\n", sumText(u.Length), sumText(u.Stored), sumText(u.WithCopies), u.Files, u.Directories, u.Path)
		}
	}))...)
}
