package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

// difference is how one name differs between two trees.
type difference struct {
	Path   cli.Name   `json:"path"`
	Change string     `json:"change"` // added, removed, modified or renamed.
	What   []string   `json:"what,omitempty"`
	From   cli.Name   `json:"from,omitempty"`
	Ranges []fs.Range `json:"ranges,omitempty"`
}

// comparison is one run of snapshot diff.
type comparison struct {
	*workers
	renames, ranges bool

	mu    sync.Mutex // Guards found.
	found []difference
}

func diffCommand() *cobra.Command {
	c := &comparison{found: []difference{}}
	cmd := reporting(&cobra.Command{
		Use:   "diff A B",
		Short: "List what was added, removed or modified from A to B",
		Long: `List what was added, removed or modified from A to B, which are any two files or
trees in the cluster. Data that they share is not read. A directory that only one
has takes one line. The exit status is 0 whether or not they differ.

If A and B are two snapshots under one .snapshot, only what has changed is looked at.`,
		Example: "  gfsctl snapshot diff /gfs/db/.snapshot/monday /gfs/db\n  gfsctl snapshot diff /gfs/db/.snapshot/{monday,tuesday} --renames --ranges",
		Args:    cobra.ExactArgs(2),
		RunE:    onPaths(c.run, reads),
	})
	cmd.Flags().BoolVar(&c.renames, "renames", false, "show what was renamed as such, and not as removed and added")
	cmd.Flags().BoolVar(&c.ranges, "ranges", false, "show which bytes of each file were written")
	return cmd
}

func (c *comparison) run(cmd *cobra.Command, client *fs.Client, t []target) error {
	a, errA := client.Stat(cmd.Context(), t[0].path)
	b, errB := client.Stat(cmd.Context(), t[1].path)
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	c.workers = newWorkers(cmd, 16)
	c.do(func() error { return c.compareTops(topOf(client, t[0], a), topOf(client, t[1], b)) })
	if c.wait() != nil {
		return c.finish()
	}
	slices.SortFunc(c.found, func(a, b difference) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.From, b.From)) })
	return cmp.Or(c.finish(), report(cmd, c.found, func(w io.Writer) {
		for _, d := range c.found {
			if fmt.Fprintf(w, "%s\t%s", d.Change, d.Path); d.From != "" {
				fmt.Fprintf(w, " from %s", d.From)
			}
			if d.What != nil {
				fmt.Fprintf(w, " (%s)", strings.Join(d.What, ", "))
			}
			for _, r := range d.Ranges {
				fmt.Fprintf(w, " %d-%d", r.Start, r.End)
			}
			fmt.Fprintln(w)
		}
	}))
}

func (c *comparison) note(d difference) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.found = append(c.found, d)
}

func (c *comparison) add(f *treeFile, change string, what ...string) {
	c.note(difference{Path: cli.Name(f.relative()), Change: change, What: what})
}

func (c *comparison) compare(a, b *treeFile) (err error) {
	if a.Ino() == b.Ino() {
		return nil
	} else if a.Type() != b.Type() {
		c.add(a, "modified", "type")
		return nil
	}
	sameContent := true
	switch a.Type() {
	case os.ModeDir:
		err = c.compareDirs(a, b)
	case os.ModeSymlink:
		one, errA := a.client.Readlink(c.ctx, a.path)
		other, errB := b.client.Readlink(c.ctx, b.path)
		sameContent, err = one == other, cmp.Or(a.explain(errA), b.explain(errB))
	case 0:
		sameContent, err = sameBytes(c.ctx, a, b)
	}
	if err != nil {
		return err
	}
	what, err := c.aspects(a, b, sameContent)
	if what != nil {
		c.add(a, "modified", what...)
	}
	return err
}

// aspects says in what two files of one type differ.
func (c *comparison) aspects(a, b *treeFile, sameContent bool) (what []string, err error) {
	sameXattrs := true
	if a.Type() != os.ModeSymlink {
		one, errA := a.client.Xattrs(c.ctx, a.path)
		other, errB := b.client.Xattrs(c.ctx, b.path)
		sameXattrs, err = maps.EqualFunc(one, other, bytes.Equal), cmp.Or(a.explain(errA), b.explain(errB))
	}
	if err != nil {
		return nil, err
	}
	uidA, gidA := a.Owner()
	uidB, gidB := b.Owner()
	for aspect, same := range map[string]bool{
		"content": sameContent, "mode": a.Mode() == b.Mode(), "owner": uidA == uidB && gidA == gidB, "xattrs": sameXattrs,
		"mtime": !a.Mode().IsRegular() || a.ModTime().Equal(b.ModTime()),
	} {
		if !same {
			what = append(what, aspect)
		}
	}
	slices.Sort(what)
	return what, nil
}

func (c *comparison) compareDirs(a, b *treeFile) error {
	before, errA := collect(a.children(c.ctx))
	after, errB := collect(b.children(c.ctx))
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	for len(before) > 0 || len(after) > 0 {
		switch {
		case len(after) == 0 || len(before) > 0 && before[0].Name() < after[0].Name():
			c.add(before[0], "removed")
			before = before[1:]
		case len(before) == 0 || after[0].Name() < before[0].Name():
			c.add(after[0], "added")
			after = after[1:]
		default:
			one, other := before[0], after[0]
			c.do(func() error { return c.compare(one, other) })
			before, after = before[1:], after[1:]
		}
	}
	return nil
}
