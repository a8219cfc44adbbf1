// Command gfsmr runs MapReduce jobs in the style of Hadoop Streaming over
// ordinary paths, on this machine or on Apache Spark.
//
// It exits with 0 when the output is committed, 1 when the job failed, and 2
// for wrong usage. Counters go to standard output, all else to standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/tools/gfsmr/internal/job"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/discover"
)

func main() {
	root := rootCommand()
	root.SetArgs(spreadInputs(os.Args[1:]))
	cli.Main(root)
}

// report prints a task's failure itself, since that has several lines.
func report(err error) error {
	if _, ok := errors.AsType[*job.TaskError](err); ok {
		fmt.Fprintln(os.Stderr, "gfsmr:", err)
		return cli.ErrReported
	}
	return err
}

func rootCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "gfsmr --input PATH... --output DIR --mapper CMD",
		Short: "Run a MapReduce job",
		Long: `Run a MapReduce job. Commands run under sh -c, with lines in and lines out.
A line's key ends at its first tab. A reducer's input is sorted by key, then by value.
After a crash, the same command keeps the tasks that had finished.

A path may be gfs:/path, which stands for that path under a mount of the cluster.
The cluster is found as gfsctl finds it.`,
		Example: `  gfsmr --input /gfs/books --output /gfs/counts --mapper "tr -cs A-Za-z '\n'" --reducer 'uniq -c'
  gfsmr --input /gfs/logs/*.gz --output /gfs/sorted --mapper cat --reducers 8 --partition range
  gfsmr --input /gfs/logs --output /gfs/today --mapper "cut -f 1" --reducer 'uniq -c' --incremental /gfs/kept`,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q: quote a command that has spaces, and put paths after --input", args[0])
			}
			return o.check()
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.locatePaths(discover.Given(cmd.Flags())); err != nil {
				return err
			}
			return report(run(cmd.Context(), &o))
		},
	}
	o.define(cmd.Flags())
	discover.Flags(cmd.Flags())
	cmd.Flags().Lookup("plain-data").Hidden = true // A job's data goes through a mount.
	cmd.AddCommand(taskCommand())
	return cmd
}

func run(ctx context.Context, o *options) error {
	j, err := o.job()
	if err != nil {
		return err
	}
	counters, err := j.Run(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		fmt.Printf("%s\t%d\n", name, counters[name])
	}
	return nil
}

// spreadInputs rewrites "--input a b", as a shell's glob leaves it, to
// "--input a --input b".
func spreadInputs(args []string) []string {
	var spread []string
	listing := false
	for i, arg := range args {
		switch {
		case i > 0 && args[i-1] == "--input":
			listing = true
		case strings.HasPrefix(arg, "-"):
			listing = strings.HasPrefix(arg, "--input=")
		case listing:
			spread = append(spread, "--input")
		}
		spread = append(spread, arg)
	}
	return spread
}
