package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/discover"
	"github.com/gfs/gfs/tools/internal/doctor"
)

func doctorCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "doctor",
		Short: "Check this machine and the cluster, and say what to do",
		Long: `Check FUSE and the keys on this machine, and every server's port, certificate, release,
clock and disks. It changes nothing. The exit status is 1 if it finds a problem, but
not for a warning.`,
		Example: `  gfsctl doctor
  gfsctl doctor --json | jq '.[] | select(.level != "ok")'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := findCluster(cmd)
			if err != nil && !errors.Is(err, discover.ErrNoCluster) {
				return err
			}
			findings := doctor.Examine(cmd.Context(), config)
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			ok := !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Problem })
			return reportVerdict(cmd, ok, findings, func(w io.Writer) {
				for _, f := range findings {
					fmt.Fprintf(w, "%s\t%s\t%s\n", f.Level, f.Check, cli.Name(f.Detail))
					if f.Remedy != "" {
						fmt.Fprintf(w, "\t\tto do: %s\n", f.Remedy)
					}
				}
			})
		},
	})
}
