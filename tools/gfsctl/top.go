package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

type topReport struct {
	Health  string   `json:"health"`
	Reasons []string `json:"reasons"`
	Leader  string   `json:"leader"`
	traffic
	Reads        callsReport    `json:"reads"`
	Changes      callsReport    `json:"changes"`
	Chunkservers []serverReport `json:"chunkservers"`
	Clients      []clientReport `json:"clients"`
}

type traffic struct {
	ReadBytes    float64 `json:"read_bytes_per_second"`
	WrittenBytes float64 `json:"written_bytes_per_second"`
}

type callsReport struct {
	Rate   float64 `json:"per_second"`
	Median float64 `json:"median_seconds"`
	P99    float64 `json:"p99_seconds"`
}

type serverReport struct {
	Address string `json:"address"`
	State   string `json:"state"`
	Free    uint64 `json:"free"`
	traffic
}

func topCommand() *cobra.Command {
	var once bool
	cmd := reporting(&cobra.Command{
		Use:   "top",
		Short: "Show what the cluster is doing, and for whom",
		Long: `Show throughput, calls and their latency, and the busiest chunkservers and clients,
over the last two seconds. On a terminal it goes on until interrupted; elsewhere, and
with --once or --json, it reports once. It takes an admin's keys.`,
		Example: `  gfsctl top
  gfsctl top --json | jq .changes.p99_seconds`,
		Args: cobra.NoArgs,
		RunE: withAdmin(func(cmd *cobra.Command, admin *adminClient, _ []string) error {
			if !once && !wantsJSON(cmd) && screenSize() != nil {
				return showTop(cmd.Context(), admin)
			}
			top, err := askTop(cmd.Context(), admin)
			if err != nil {
				return err
			}
			return reportVerdict(cmd, top.Health != fs.HealthDown, top, func(w io.Writer) { top.print(w, math.MaxInt) })
		}),
	})
	cmd.Flags().BoolVar(&once, "once", false, "report once, also on a terminal")
	return cmd
}

// askTop leaves the rates at zero, and Leader empty, if no leader answers.
func askTop(ctx context.Context, admin *adminClient) (top topReport, _ error) {
	cluster, err := health.Status(ctx, admin.network, admin.masters)
	if err != nil {
		return top, err
	}
	var activity *wire.ActivityReply
	if cluster.Leader != "" {
		activity, err = admin.activity(ctx, &wire.ActivityRequest{})
	}
	if errors.Is(err, wire.Kind_ACCESS) || ctx.Err() != nil {
		return top, cmp.Or(err, ctx.Err())
	} else if err != nil { // The last leader has just fallen.
		cluster.Health, cluster.Leader, cluster.Reasons = fs.HealthDown, "", []string{err.Error()}
	}
	top = topReport{Health: cluster.Health, Reasons: cluster.Reasons, Leader: cluster.Leader, Chunkservers: []serverReport{}, Clients: reportClients(activity)}
	for _, s := range activity.GetSamples() {
		top.traffic = traffic{s.ReadBytes, s.WrittenBytes}
		top.Reads = callsReport{s.Reads.Rate, s.Reads.Median, s.Reads.P99}
		top.Changes = callsReport{s.Commands.Rate, s.Commands.Median, s.Commands.P99}
	}
	busy := map[string]traffic{}
	for _, s := range activity.GetServers() {
		busy[s.Address] = traffic{s.ReadBytes, s.WrittenBytes}
	}
	for _, c := range cluster.Chunkservers {
		top.Chunkservers = append(top.Chunkservers, serverReport{c.Address, c.State, c.Free, busy[c.Address]})
	}
	slices.SortStableFunc(top.Chunkservers, func(a, b serverReport) int {
		return cmp.Compare(b.ReadBytes+b.WrittenBytes, a.ReadBytes+a.WrittenBytes)
	})
	return top, nil
}

// print shows up to rows of the chunkservers.
func (t topReport) print(w io.Writer, rows int) {
	printHealth(w, t.Health, t.Reasons)
	if t.Leader == "" {
		return
	}
	fmt.Fprintf(w, "data: %s read, %s written\n\nCALLS\tA SECOND\tMEDIAN\t99%%\n", speed(t.ReadBytes), speed(t.WrittenBytes))
	t.Reads.print(w, "reads")
	t.Changes.print(w, "changes")
	fmt.Fprintln(w, "\nCHUNKSERVER\tSTATE\tREAD\tWRITTEN\tFREE")
	for _, c := range t.Chunkservers[:min(len(t.Chunkservers), rows)] {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", cli.Name(c.Address), c.State, speed(c.ReadBytes), speed(c.WrittenBytes), sizeText(c.Free))
	}
	fmt.Fprintln(w)
	printClients(w, t.Clients)
}

func (c callsReport) print(w io.Writer, kind string) {
	if c.Rate == 0 {
		fmt.Fprintf(w, "%s\t0\t-\t-\n", kind)
	} else {
		fmt.Fprintf(w, "%s\t%.0f\t%.2f ms\t%.2f ms\n", kind, math.Ceil(c.Rate), c.Median*1e3, c.P99*1e3)
	}
}

// screenSize returns nil unless standard output is a terminal that can be drawn on.
func screenSize() *unix.Winsize {
	size, err := unix.IoctlGetWinsize(unix.Stdout, unix.TIOCGWINSZ)
	if err != nil || os.Getenv("TERM") == "dumb" {
		return nil
	}
	size.Row = cmp.Or(size.Row, 24)
	return size
}

// showTop redraws the terminal until ctx ends.
func showTop(ctx context.Context, admin *adminClient) error {
	const (
		enter = "\x1b[?1049h\x1b[?7l" // A screen of its own, on which long lines are cut off.
		leave = "\x1b[?7h\x1b[?1049l"
		wipe  = "\x1b[H\x1b[J"
	)
	fmt.Print(enter)
	defer fmt.Print(leave)
	for {
		top, err := askTop(ctx, admin)
		size := screenSize()
		if ctx.Err() != nil || size == nil {
			return nil
		} else if err != nil {
			return err
		}
		var frame bytes.Buffer
		_ = printAligned(&frame, func(w io.Writer) { top.print(w, int(size.Row)/3) })
		lines := strings.Split(frame.String(), "\n")
		fmt.Print(wipe + strings.Join(lines[:min(len(lines), int(size.Row))], "\n"))
		select {
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
		}
	}
}
