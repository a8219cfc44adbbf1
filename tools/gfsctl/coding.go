package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

func codingCommand() *cobra.Command {
	var policy fs.Coding
	cmd := reporting(&cobra.Command{
		Use:   "coding K+M|off|inherit|show PATH...",
		Short: "Have data that is left alone erasure coded, and compressed",
		Long: fmt.Sprintf(`Have data that is left alone rewritten as K data shards and M parity shards, on K+M
chunkservers of which any M may be lost. K is from 1 to %d, and M from 1 to %d. 6+3 takes
1.5 times the data's size, and 1+2 with --compress is three compressed copies.

A directory's policy holds for all that is below it, or is moved there, and has none of
its own. "off" keeps data as copies, "inherit" takes a policy away, and "show" says which
holds. Files stay writable. The work is done in the background: gfsctl status shows the
backlog, and gfsctl du the result.`, fs.MaxDataShards, fs.MaxParityShards),
		Example: `  gfsctl coding 6+3 /gfs/archive
  gfsctl coding 4+2 /gfs/logs --after 2d --compress
  gfsctl coding off /gfs/archive/database`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			set, err := codingChange(cmd, args[0], &policy)
			if err != nil {
				return err
			}
			use := writes
			if set == nil {
				use = reads
			}
			return onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
				return gather(cmd, targets, func(t target) (pathCoding, error) {
					if set != nil {
						if err := set(cmd.Context(), client, t.path); err != nil {
							return pathCoding{}, err
						}
					}
					info, err := client.Coding(cmd.Context(), t.path)
					return pathCoding{t.name(), describeCoding(info)}, err
				}, func(all []pathCoding) error {
					if policy.Data > 0 {
						warnOfNarrowCluster(cmd, targets, policy)
					}
					return reportTable(cmd, all, "CODING\tPATH", func(p pathCoding) string { return fmt.Sprintf("%v\t%s", p.codingPolicy, p.Path) })
				})
			}, use)(cmd, args[1:])
		},
	})
	cmd.Flags().DurationVar(&policy.After, "after", time.Hour, "how long a file must not have changed; 0s is at once")
	cmd.Flags().BoolVar(&policy.Compress, "compress", false, "compress the data first, where that saves space")
	return cmd
}

type pathChange func(ctx context.Context, client *fs.Client, name string) error

var codePattern = regexp.MustCompile(`^([0-9]{1,3})\+([0-9]{1,3})$`)

// codingChange completes the policy, and returns what to do to each path. That is nil for "show".
func codingChange(cmd *cobra.Command, word string, policy *fs.Coding) (pathChange, error) {
	set := func(ctx context.Context, client *fs.Client, name string) error {
		return client.SetCoding(ctx, name, *policy)
	}
	inherit := func(ctx context.Context, client *fs.Client, name string) error {
		return client.InheritCoding(ctx, name)
	}
	if parts := codePattern.FindStringSubmatch(word); parts != nil {
		policy.Data, _ = strconv.Atoi(parts[1])
		policy.Parity, _ = strconv.Atoi(parts[2])
		if policy.Data < 1 || policy.Data > fs.MaxDataShards || policy.Parity < 1 || policy.Parity > fs.MaxParityShards {
			return nil, cli.Usagef("in K+M, K must be from 1 to %d and M from 1 to %d, not %s", fs.MaxDataShards, fs.MaxParityShards, word)
		} else if policy.After < 0 {
			return nil, cli.Usagef("--after cannot be negative")
		}
		return set, nil
	}
	change, known := map[string]pathChange{"off": set, "inherit": inherit, "show": nil}[word]
	if !known {
		return nil, cli.Usagef("give a code such as 6+3, or else off, inherit or show, not %q", word)
	} else if cmd.Flags().Changed("after") || cmd.Flags().Changed("compress") {
		return nil, cli.Usagef("--after and --compress go only with a code; for compressed copies, give 1+2")
	}
	*policy = fs.Coding{}
	return change, nil
}

// codingPolicy is a policy as commands report it. Data is zero if coding is off.
type codingPolicy struct {
	Data      int     `json:"data"`
	Parity    int     `json:"parity"`
	Compress  bool    `json:"compress"`
	After     float64 `json:"after_seconds"`
	Inherited bool    `json:"inherited"`
}

type pathCoding struct {
	Path cli.Name `json:"path"`
	codingPolicy
}

func describeCoding(info fs.CodingInfo) codingPolicy {
	return codingPolicy{info.Data, info.Parity, info.Compress, info.After.Seconds(), !info.Own}
}

func (p codingPolicy) String() string {
	text := "off"
	if p.Data > 0 {
		text = fmt.Sprintf("%d+%d after %v", p.Data, p.Parity, time.Duration(p.After*float64(time.Second)))
	}
	if p.Compress {
		text += ", compressed"
	}
	if p.Inherited && p.Data > 0 {
		text += " (inherited)"
	}
	return text
}

// measureCoding asks nothing of a cluster whose level has no coding.
func measureCoding(ctx context.Context, client *fs.Client, name string, raw int64) (fs.CodingInfo, error) {
	if client.Level() < wire.CodingLevel {
		return fs.CodingInfo{Raw: raw}, nil
	}
	return client.MeasureCoding(ctx, name)
}

// warnOfNarrowCluster says nothing if the cluster's status cannot be had: the policy is set either way.
func warnOfNarrowCluster(cmd *cobra.Command, targets []target, policy fs.Coding) {
	config, err := findCluster(cmd, targets...)
	if err != nil {
		return
	}
	cluster, err := fs.Status(cmd.Context(), config)
	servers, shards := inService(cluster), policy.Data+policy.Parity
	if err != nil || len(servers) == 0 {
		return
	}
	byRack, held := map[string]int{}, 0
	for _, s := range servers {
		if byRack[s.Rack]++; byRack[s.Rack] <= policy.Parity {
			held++
		}
	}
	switch {
	case len(servers) < shards:
		warn(cmd, "%d+%d takes %d chunkservers, and those in service number %d; the data stays as it is until you add more", policy.Data, policy.Parity, shards, len(servers))
	case len(servers) == shards:
		warn(cmd, "%d+%d takes all %d chunkservers, so a lost one's shards cannot be rebuilt, nor one drained, until you add another", policy.Data, policy.Parity, shards)
	}
	if _, unnamed := byRack[""]; len(servers) >= shards && held < shards && (len(byRack) > 1 || !unnamed) {
		warn(cmd, "some rack will hold more than %d of the %d shards, so the data cannot be read while that rack is down; that takes %d racks or more",
			policy.Parity, shards, (shards+policy.Parity-1)/policy.Parity)
	}
	if policy.Parity < wire.DefaultCopies-1 {
		warn(cmd, "%d+%d outlives the loss of only one chunkserver, where %d copies outlive %d", policy.Data, policy.Parity, wire.DefaultCopies, wire.DefaultCopies-1)
	}
}

// printCoding prints nothing for a cluster that codes nothing.
func printCoding(w io.Writer, c fs.CodingStatus) {
	if c.Chunks > 0 || c.Backlog > 0 {
		fmt.Fprintf(w, "coded: %s in %s of shards, which saves %s; backlog: %s\n", sizeText(c.Bytes), sizeText(c.Stored), sizeText(c.Saved), sizeText(c.Backlog))
	}
}
