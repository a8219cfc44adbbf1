package transfer

import (
	"context"
	"io/fs"

	"github.com/gfs/gfs/tools/internal/inode"
)

// Keep reports whether what is at to can stand as the copy of a file or a symbolic
// link, and if so brings its attributes up to date. A file can if it has the
// original's size and time. When in doubt the answer is no: a new copy mends that,
// or fails with the cause.
func (c *Copier) Keep(ctx context.Context, from Place, info fs.FileInfo, to Place, there fs.FileInfo) bool {
	if there == nil || !unchanged(ctx, from, info, to, there) {
		return false
	}
	kind := info.Mode().Type()
	original, err := from.attrs(ctx, kind)
	if err != nil || !original.mtime.Equal(info.ModTime()) {
		return false
	}
	id, names := Identify(there)
	kept := false
	update := func(file inode.Inode) error {
		now, err := readAttrs(file)
		if err != nil {
			return err
		}
		want := c.attrsFor(original, now, c.ownerFor(original, now))
		switch {
		case now.uid != original.uid && (c.uid == 0 || now.uid != c.uid):
			// Another user may have written anything into it, and set its time.
		case now.equal(want):
			kept = true
		case names == 1: // Else the change would reach its other names, which may lie anywhere.
			kept, err = true, c.apply(to.Path, file, original)
		}
		return err
	}
	err = to.held(ctx, func(at Place) error { return at.withSame(ctx, to.Path, there, update) })
	if kept = kept && err == nil; kept && names > 1 {
		_, taken := c.kept.LoadOrStore(id, true) // Its names may stand for files that are no longer one.
		return !taken
	}
	return kept
}

func unchanged(ctx context.Context, from Place, info fs.FileInfo, to Place, there fs.FileInfo) bool {
	if info.Mode().Type() != there.Mode().Type() || info.Size() != there.Size() || !info.ModTime().Equal(there.ModTime()) {
		return false
	} else if info.Mode().IsRegular() {
		return true
	}
	want, fromErr := from.Store.Readlink(ctx, from.Path)
	target, toErr := to.Store.Readlink(ctx, to.Path)
	return fromErr == nil && toErr == nil && target == want
}
