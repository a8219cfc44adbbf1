package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/tools/internal/cli"
)

func statusCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "status",
		Short: "Say whether the cluster is healthy, and if not, why",
		Long: `Say whether the cluster is ok, degraded or down, why, and how far repair has got.
It needs no leader. The exit status is 1 if the cluster is down.`,
		Example: `  gfsctl status
  gfsctl status --masters 127.0.0.1:7301 --json | jq -r .health`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := findCluster(cmd)
			if err != nil {
				return err
			}
			status, err := fs.Status(cmd.Context(), config)
			if err != nil {
				return err
			}
			return reportVerdict(cmd, status.Health != fs.HealthDown, status, func(w io.Writer) { printStatus(w, status) })
		},
	})
}

func printHealth(w io.Writer, verdict string, reasons []string) {
	fmt.Fprintln(w, "health:", verdict)
	for _, reason := range reasons {
		fmt.Fprintln(w, "  -", cli.Name(reason))
	}
}

func printMasters(w io.Writer, masters []fs.MasterStatus) {
	fmt.Fprintln(w, "\nMASTER\tSTATE\tMEMORY")
	for _, m := range masters {
		fmt.Fprintf(w, "%s\t%s\t%s\n", cli.Name(m.Address), m.State, cmp.Or(health.MemoryText(m), "-"))
	}
}

func printStatus(w io.Writer, s fs.ClusterStatus) {
	printHealth(w, s.Health, s.Reasons)
	if c := s.Chunks; c.UnderReplicated > 0 || c.Copying > 0 {
		fmt.Fprintf(w, "repair: %d of %d chunks to go, %d being copied, %s copied so far\n",
			c.UnderReplicated, c.Total, c.Copying, sizeText(c.CopiedBytes))
	}
	if s.Upgrade.Unfinished() {
		printUpgrade(w, s.Upgrade)
	}
	printMasters(w, s.Masters)
	if len(s.Chunkservers) == 0 {
		return
	}
	fmt.Fprintln(w, "\nCHUNKSERVER\tSTATE\tRACK\tCHUNKS\tUSED\tFREE")
	for _, c := range s.Chunkservers {
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\t%s\n", cli.Name(c.Address), c.State, cli.Name(cmp.Or(c.Rack, "-")),
			c.Chunks, sizeText(c.Used), sizeText(c.Free))
	}
	fmt.Fprintf(w, "\ninodes: %d, in the trash: %d, chunks: %d, clients: %d\n", s.Inodes, s.Trash, s.Chunks.Total, s.Clients)
	printCoding(w, s.Coding)
}
