package transfer

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/tools/internal/inode"
)

// A Dir is the copy of a directory while it is being filled.
type Dir struct {
	copier   *Copier
	place    Place
	info     fs.FileInfo // Of the copy, as it was made or found.
	original *attrs      // Nil if the copy keeps its own.
}

// Dir makes a directory, and readies it to be filled. It admits nobody whom the
// original shuts out, but its owner may write it until Finish.
//
// One that exists is changed only by Archive.
func (c *Copier) Dir(ctx context.Context, from, to Place, there fs.FileInfo) (*Dir, error) {
	d := &Dir{copier: c, place: to, info: there}
	return d, to.held(ctx, func(at Place) error { return d.prepare(ctx, from, at) })
}

func (d *Dir) prepare(ctx context.Context, from, at Place) error {
	c, name, existed := d.copier, d.place.Path, d.info != nil
	if existed && !c.Archive {
		return at.withSame(ctx, name, d.info, func(inode.Inode) error { return nil })
	}
	original, err := from.attrs(ctx, fs.ModeDir)
	if err != nil {
		return err
	}
	filling := original
	filling.acl, filling.mtime = original.acl.WithMode(original.acl.Mode()|0o700), time.Time{}
	if !existed {
		if c.Archive && c.uid == 0 { // Nobody else may swap names in it while root gives its files away.
			filling.acl = posix.ACLOfMode(original.acl.SafeMode()&^0o022 | 0o700)
		}
		if err := at.Store.Mkdir(ctx, at.Path, filling.safeMode()); err != nil {
			return err
		}
		if d.info, err = at.made(ctx, name, fs.ModeDir); err != nil {
			return err
		}
	}
	err = at.withSame(ctx, name, d.info, func(dir inode.Inode) error {
		now, err := readAttrs(dir)
		if err != nil {
			return err
		}
		if existed && c.uid != 0 && now.uid != c.uid && now.uid != original.uid {
			return fmt.Errorf("it belongs to user %d: %w", now.uid, fs.ErrPermission)
		}
		filling.special, filling.xattrs = original.special|now.special&fs.ModeSetgid, now.xattrs
		if !existed {
			filling.uid = now.uid
		}
		return c.change(dir, now, filling, func(error) {}) // Finish tries again, and tells.
	})
	if err != nil && existed && refused(err) {
		err = rewritePaths(err, at.Path, name)
		if original.acl.SafeMode()&posix.Search == 0 {
			return fmt.Errorf("nothing is copied into %s, which cannot be made as private as its original: %w", name, err)
		}
		c.Lost(fmt.Errorf("%s keeps its own attributes: %w", name, err))
		return nil
	}
	d.original = &original
	return err
}

// ID is the Parent of the Places in the directory.
func (d *Dir) ID() ID { return idOf(d.info) }

// ShutsOutOwner reports whether nothing below the directory can be reached after Finish.
func (d *Dir) ShutsOutOwner() bool { return d.original != nil && d.original.acl.Mode()&0o100 == 0 }

// Finish gives the directory all its attributes, now that it is full.
func (d *Dir) Finish(ctx context.Context) error {
	if d.original == nil {
		return nil
	}
	return d.place.withSame(ctx, d.place.Path, d.info, func(dir inode.Inode) error {
		return d.copier.apply(d.place.Path, dir, *d.original)
	})
}
