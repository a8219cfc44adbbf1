package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/tools/internal/bench"
	"github.com/gfs/gfs/tools/internal/cli"
)

func benchCommand() *cobra.Command {
	var options bench.Options
	size := cli.Size(1 << 30)
	names := strings.Join(bench.Names(), ", ")
	cmd := reporting(&cobra.Command{
		Use:   "bench DIR",
		Short: "Measure any mounted filesystem",
		Long: `Measure the filesystem that DIR is on, whatever its kind, through plain system calls.
It checks all that it reads, and removes what it makes.

With --second, reads go through another mount, which has nothing cached.`,
		Example: `  gfsctl bench /gfs
  gfsctl bench /mnt/a --second /mnt/b --only seq_write,seq_read --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, name := range options.Only {
				if !slices.Contains(bench.Names(), name) {
					return cli.Usagef("there is no workload %q; choose from %s", name, names)
				}
			}
			if options.Dir, options.Size = args[0], int64(size); size < 1<<20 || size > 64<<30 || options.Time <= 0 {
				return cli.Usagef("--size must be from 1MiB to 64GiB, and --time above zero")
			} else if options.Dir == "" || strings.HasPrefix(options.Dir, scheme) {
				return cli.Usagef("bench needs a directory of a mounted filesystem")
			}
			figures := []bench.Figure{}
			err := bench.Run(cmd.Context(), options, func(f bench.Figure) {
				if figures = append(figures, f); !wantsJSON(cmd) {
					fmt.Fprintf(cmd.OutOrStdout(), "%-14s %-20s %10.1f %s\n", f.Workload, f.Case, f.Value, f.Unit)
				}
			})
			return cmp.Or(err, report(cmd, figures, func(io.Writer) {}))
		},
	})
	f := cmd.Flags()
	f.StringVar(&options.Second, "second", "", "the same `DIR` through another mount")
	f.StringSliceVar(&options.Only, "only", nil, "the `WORKLOADS` to run, from "+names)
	f.DurationVar(&options.Time, "time", 3*time.Second, "how long each measurement goes on")
	f.Var(&size, "size", "the most to write to one file")
	return cmd
}
