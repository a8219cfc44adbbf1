package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

// relocations bounds how often a file is located again because its data has moved.
const relocations = 3

// lastCopy is the problem of a range that lies in what is left of a coded chunk.
const lastCopy = "last copy"

// finding is a range of a file whose chunk is not as it should be.
type finding struct {
	Path    cli.Name `json:"path"`
	Offset  int64    `json:"offset"`
	Length  int64    `json:"length"`
	Chunk   string   `json:"chunk"`
	Problem string   `json:"problem"` // missing, bad replica, last copy or under-replicated.
	Wanted  int      `json:"wanted"`
	Good    []string `json:"good"`
	Bad     []string `json:"bad"`
}

type fsckReport struct {
	Files           int       `json:"files"`
	Chunks          int       `json:"chunks"`
	Damaged         []finding `json:"damaged"`
	UnderReplicated []finding `json:"under_replicated"`
}

// checker is one run of fsck.
type checker struct {
	*workers
	client *fs.Client
	deep   bool

	mu     sync.Mutex // Guards the rest.
	health map[uint64]func() (fs.ChunkRemains, error)
	report fsckReport
}

func fsckCommand() *cobra.Command {
	var deep bool
	cmd := reporting(&cobra.Command{
		Use:   "fsck [PATH...]",
		Short: "Check the replicas of files, and name what is damaged",
		Long: `Check that the replicas of each file under the paths, or in the whole cluster, are there.
With --deep, every replica is read and compared. Bad ones get replaced. A coded chunk's
shards count as its replicas, and none is good once too few are left to decode it.

The exit status is 1 if some range has a bad replica, or no good one in reach. One
that only has too few is listed, but is not damage.`,
		Example: `  gfsctl fsck
  gfsctl fsck /gfs/ledger --deep`,
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
			return fsck(cmd, client, orWholeCluster(targets), deep)
		}, reads),
	})
	cmd.Flags().BoolVar(&deep, "deep", false, "read every replica, and compare them")
	return cmd
}

func fsck(cmd *cobra.Command, client *fs.Client, targets []target, deep bool) error {
	c := &checker{
		workers: newWorkers(cmd, 8), client: client, deep: deep, health: map[uint64]func() (fs.ChunkRemains, error){},
		report: fsckReport{Damaged: []finding{}, UnderReplicated: []finding{}},
	}
	tops := c.findTops(client, targets)
	for _, top := range tops {
		c.visitTree(top, c.visit)
	}
	if c.wait() != nil || len(tops) == 0 {
		return c.finish()
	}
	r := c.report
	r.Chunks = len(c.health)
	for _, findings := range [][]finding{r.Damaged, r.UnderReplicated} {
		slices.SortFunc(findings, func(a, b finding) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Offset, b.Offset)) })
	}
	return cmp.Or(c.finish(), reportVerdict(cmd, len(r.Damaged) == 0, r, r.print))
}

func (c *checker) visit(f *treeFile) error {
	if !f.Mode().IsRegular() {
		return nil
	}
	c.mu.Lock()
	c.report.Files++
	c.mu.Unlock()
	return c.checkFile(f, span{0, math.MaxInt64}, relocations)
}

func (c *checker) checkFile(f *treeFile, within span, tries int) error {
	pieces, err := piecesOf(c.ctx, f.client, f.path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, p := range pieces {
		if p.Offset >= within.end || p.Offset+p.Length <= within.start {
			continue
		}
		c.do(func() error {
			health, err := c.checkChunk(p.handle)
			if errors.Is(err, os.ErrNotExist) && tries > 0 { // It has been compacted, or overwritten.
				return c.checkFile(f, span{p.Offset, p.Offset + p.Length}, tries-1)
			} else if err != nil {
				return fmt.Errorf("check %s: %w", f.target().arg, err)
			}
			c.judge(f, p, health)
			return nil
		})
	}
	return f.explain(err)
}

// checkChunk asks about each chunk once, however many files share it.
func (c *checker) checkChunk(handle uint64) (fs.ChunkRemains, error) {
	c.mu.Lock()
	check := c.health[handle]
	if check == nil {
		check = sync.OnceValues(func() (fs.ChunkRemains, error) { return c.client.CheckRemains(c.ctx, handle, c.deep) })
		c.health[handle] = check
	}
	c.mu.Unlock()
	return check()
}

func (c *checker) judge(f *treeFile, p piece, h fs.ChunkRemains) {
	list, problem := &c.report.Damaged, ""
	switch {
	case slices.ContainsFunc(p.extents, func(e fs.Extent) bool { return !h.Readable(e) }):
		problem = "missing"
	case len(h.Good) == 0:
		list, problem = &c.report.UnderReplicated, lastCopy
	case len(h.Bad) > 0:
		problem = "bad replica"
	case len(h.Good) < h.Wanted:
		list, problem = &c.report.UnderReplicated, "under-replicated"
	default:
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	*list = append(*list, finding{f.target().name(), p.Offset, p.Length, p.Chunk, problem, h.Wanted, append([]string{}, h.Good...), append([]string{}, h.Bad...)})
}

func (r fsckReport) print(w io.Writer) {
	for _, f := range slices.Concat(r.UnderReplicated, r.Damaged) {
		if fmt.Fprintf(w, "%s: bytes %d-%d: %s: ", f.Path, f.Offset, f.Offset+f.Length-1, f.Problem); f.Problem == lastCopy {
			fmt.Fprintf(w, "chunk %s has too few shards to be rebuilt, but this range can be read", f.Chunk)
		} else {
			fmt.Fprintf(w, "%d of %d replicas of chunk %s are good", len(f.Good), f.Wanted, f.Chunk)
		}
		if len(f.Bad) > 0 {
			fmt.Fprint(w, "; bad on ", strings.Join(f.Bad, " "))
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "files: %d, chunks: %d, damaged ranges: %d, under-replicated ranges: %d\n", r.Files, r.Chunks, len(r.Damaged), len(r.UnderReplicated))
}
