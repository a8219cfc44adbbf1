package main

import (
	"cmp"
	"errors"
	"os"
	"path"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

// compareTops asks the masters for the changes between two directory snapshots, and walks any other pair.
func (c *comparison) compareTops(a, b *treeFile) error {
	changes, err := a.client.Diff(c.ctx, a.path, b.path)
	unrelated := errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrNotDir)
	switch {
	case unrelated && (c.renames || c.ranges):
		return errors.New("--renames and --ranges need one directory as two snapshots under .snapshot have it, with no restore between them")
	case !c.renames && !c.ranges && (unrelated || errors.Is(err, os.ErrPermission)): // The walk goes on past what it may not read.
		return c.compare(a, b)
	case err != nil:
		return err
	}
	before, errA := a.client.Sub(c.ctx, a.path)
	after, errB := b.client.Sub(c.ctx, b.path)
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	removed, added := map[string]*treeFile{}, map[string]*treeFile{}
	for _, change := range changes {
		old, now := &treeFile{change.Old, before, change.OldPath, a, a.top}, &treeFile{change.New, after, change.NewPath, b, b.top}
		if old.path == now.path || c.renames && old.path != "" && now.path != "" {
			c.do(func() error { return c.compareVersions(old, now, change) })
			continue
		}
		if old.path != "" && (now.path == "" || change.Moved) {
			removed[old.path] = old
		}
		if now.path != "" && (old.path == "" || change.Moved) {
			added[now.path] = now
		}
	}
	c.listOneSided(removed, added)
	return nil
}

// compareVersions compares one file as the two snapshots have it.
func (c *comparison) compareVersions(old, now *treeFile, change fs.Change) error {
	d := difference{Path: cli.Name(now.path), Change: "modified"}
	if change.Moved && old.path != now.path {
		d.Change, d.From = "renamed", cli.Name(old.path)
	}
	if c.ranges {
		d.Ranges = change.Ranges
	}
	var err error
	if d.What, err = c.aspects(old, now, change.Ranges == nil); d.What != nil || d.From != "" {
		c.note(d)
	}
	return err
}

// listOneSided gives a tree that only one has a single line. Where one file has taken the path of
// another, the two are compared.
func (c *comparison) listOneSided(removed, added map[string]*treeFile) {
	inOther := func(name string, among map[string]*treeFile) bool {
		for name = path.Dir(name); name != "."; name = path.Dir(name) {
			if among[name] != nil {
				return true
			}
		}
		return false
	}
	for name, f := range removed {
		if inOther(name, removed) || !c.renames && inOther(name, added) {
			continue
		} else if added[name] != nil && (!c.renames || !f.IsDir()) {
			c.do(func() error { return c.compare(f, added[name]) })
		} else {
			c.add(f, "removed")
		}
	}
	for name, f := range added {
		if old := removed[name]; !inOther(name, added) && (old == nil || c.renames && old.IsDir() || inOther(name, removed)) {
			c.add(f, "added")
		}
	}
}
