package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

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
limit. WITH COPIES is that times each file's number of copies, or what its shards take
for the part that is CODED. Hard links, and data that snapshots and copies share, count
each time. A sum stops at "8.0 EiB+".

Once any data is coded, a master reads the layout of every file below for those two.`,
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
		Coded       int64    `json:"coded"`
		Files       int64    `json:"files"`
		Directories int64    `json:"directories"`
	}
	all := []usage{}
	var failures []error
	for _, t := range orWholeCluster(targets) {
		u, err := client.Usage(cmd.Context(), t.path)
		var coding fs.CodingInfo
		if err == nil {
			coding, err = measureCoding(cmd.Context(), client, t.path, u.Raw)
		}
		if err != nil {
			failures = append(failures, err)
		} else {
			all = append(all, usage{t.name(), u.Length, u.Stored, coding.Raw, coding.Coded, u.Files, u.Directories})
		}
	}
	return errors.Join(append(failures, report(cmd, all, func(w io.Writer) {
		// The column is there only where it says something.
		coded := func(string) string { return "" }
		if slices.ContainsFunc(all, func(u usage) bool { return u.Coded > 0 }) {
			coded = func(text string) string { return text + "\t" }
		}
		if len(all) > 0 {
			fmt.Fprintln(w, "LENGTH\tSTORED\tWITH COPIES\t"+coded("CODED")+"FILES\tDIRECTORIES\tPATH")
		}
		for _, u := range all {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s%d\t%d\t%s\n", sumText(u.Length), sumText(u.Stored), sumText(u.WithCopies), coded(sumText(u.Coded)), u.Files, u.Directories, u.Path)
		}
	}))...)
}
