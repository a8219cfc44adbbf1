package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gfs/gfs/tools/internal/cli"
)

// reporting gives a command the flag --json.
func reporting(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "report as JSON")
	return cmd
}

func wantsJSON(cmd *cobra.Command) bool {
	asJSON, _ := cmd.Flags().GetBool("json")
	return asJSON
}

// report prints value under --json, and else what text writes, with its
// tab-separated columns aligned.
func report(cmd *cobra.Command, value any, text func(w io.Writer)) error {
	if wantsJSON(cmd) {
		out := json.NewEncoder(cmd.OutOrStdout())
		out.SetIndent("", "  ")
		return out.Encode(value)
	}
	return printAligned(cmd.OutOrStdout(), text)
}

// reportTable is report for a list. As text, that is a heading and a line for each row.
func reportTable[T any](cmd *cobra.Command, rows []T, heading string, line func(T) string) error {
	return report(cmd, rows, func(w io.Writer) {
		fmt.Fprintln(w, heading)
		for _, row := range rows {
			fmt.Fprintln(w, line(row))
		}
	})
}

// reportVerdict is report for a command that checks something. Unless ok is set, the
// exit status is 1.
func reportVerdict(cmd *cobra.Command, ok bool, value any, text func(w io.Writer)) error {
	if err := report(cmd, value, text); err != nil || ok {
		return err
	}
	return cli.ErrReported
}

func printAligned(out io.Writer, text func(w io.Writer)) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	text(w)
	return w.Flush()
}

func sizeText[N int64 | uint64 | float64](bytes N) string { return humanize.IBytes(uint64(bytes)) }

func timeText(t time.Time) string { return t.Local().Format(time.DateTime) }

// concat joins lists of rows. The result is never nil, which JSON would print as null.
func concat[T any](lists [][]T) []T { return append([]T{}, slices.Concat(lists...)...) }

// warn tells of something that the user will not expect, and that is no failure.
func warn(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrf("warning: "+format+"\n", args...)
}
