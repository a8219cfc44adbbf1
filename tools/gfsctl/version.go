package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/tools/internal/cli"
)

func versionCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "version",
		Short: "Print this program's release, and the protocols that it speaks",
		Long: `Print this program's release, and the protocols that it speaks. Two programs work
together if they have a protocol in common. It asks no server; gfsctl doctor does.`,
		Example: `  gfsctl version
  gfsctl version --json | jq -r .release`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := cli.ThisVersion()
			return report(cmd, v, func(w io.Writer) { fmt.Fprintln(w, "gfsctl", v) })
		},
	})
}
