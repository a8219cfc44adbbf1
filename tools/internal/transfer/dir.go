package transfer

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"github.com/gfs/gfs/fs/wire/posix"
	"github.com/gfs/gfs/tools/internal/inode"
)

// A Dir is the copy of a directory while it is being filled.
type Dir struct {
	copier   *Copier
	place    Place
	original attrs
}

// Dir makes a directory, and readies it to be filled. It admits nobody whom the
// original shuts out, but its owner may write it until Finish.
//
// One that exists is changed only by Archive. If there is nothing to finish, the result is nil.
func (c *Copier) Dir(ctx context.Context, from, to Place, there fs.FileInfo) (*Dir, error) {
	if there != nil && !c.Archive {
		return nil, nil
	}
	original, err := from.attrs(ctx, fs.ModeDir)
	if err != nil {
		return nil, err
	}
	if there == nil {
		if err := to.Store.Mkdir(ctx, to.Path, original.safeMode()); err != nil {
			return nil, err
		}
	}
	err = to.Store.with(ctx, to.Path, fs.ModeDir, func(dir inode.Inode) error {
		now, err := readAttrs(dir)
		if err != nil {
			return err
		}
		if there != nil && c.uid != 0 && now.uid != c.uid && now.uid != original.uid {
			return fmt.Errorf("it belongs to user %d: %w", now.uid, fs.ErrPermission)
		}
		filling := original
		filling.acl, filling.special = original.acl.WithMode(original.acl.Mode()|0o700), original.special|now.special&fs.ModeSetgid
		filling.xattrs, filling.mtime = now.xattrs, time.Time{}
		if there == nil { // Its future owner must not swap names in it while root fills it.
			filling.uid = now.uid
		}
		return c.change(dir, now, filling, func(error) {}) // Finish tries again, and tells.
	})
	if err != nil && there != nil && refused(err) {
		if original.acl.SafeMode()&posix.Search == 0 {
			return nil, fmt.Errorf("nothing is copied into %s, which cannot be made as private as its original: %w", to.Path, err)
		}
		c.Lost(fmt.Errorf("%s keeps its own attributes: %w", to.Path, err))
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &Dir{c, to, original}, nil
}

// ShutsOutOwner reports whether nothing below the directory can be reached after Finish.
func (d *Dir) ShutsOutOwner() bool { return d.original.acl.Mode()&0o100 == 0 }

// Finish gives the directory all its attributes, now that it is full.
func (d *Dir) Finish(ctx context.Context) error {
	return d.place.Store.with(ctx, d.place.Path, fs.ModeDir, func(dir inode.Inode) error {
		return d.copier.apply(d.place.Path, dir, d.original)
	})
}
