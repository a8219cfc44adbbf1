// Package transfer copies single files, links and directories into, out of and
// within a cluster.
//
// A destination changes in one step, once its copy is whole. So a copy that fails
// or is interrupted leaves what was there, and no part of a file.
//
// A copy is at no moment open to anybody whom its original shuts out, other than
// the user who makes it. It starts with a mode that gives only what the original
// gives to everybody, and gets the rest when its owner and its ACL are in place.
package transfer

import (
	"context"
	"io/fs"
	"os"
	"path"
	"sync"

	"github.com/gfs/gfs/tools/internal/inode"
)

// A Copier is one run of copies. It is safe for concurrent use.
//
// Its methods take what Lstat says of the destination as there, or nil if it is vacant.
type Copier struct {
	Options
	uid    int
	groups []int
	kept   sync.Map // By ID, the files with several names that Keep has taken for a copy.
}

// Options say what a Copier keeps, and whom it tells.
type Options struct {
	// Archive keeps owners and extended attributes too, as far as the user has the right.
	Archive bool
	// Progress is told of bytes as they are done.
	Progress func(int64)
	// Lost is told of each attribute that Archive should keep and the destination
	// refuses. The copy goes on.
	Lost func(error)
}

// New returns a Copier for the user of this process.
func New(options Options) (*Copier, error) {
	groups, err := os.Getgroups()
	return &Copier{Options: options, uid: os.Geteuid(), groups: append(groups, os.Getegid())}, err
}

// File copies a regular file, with its holes.
func (c *Copier) File(ctx context.Context, from, to Place, there fs.FileInfo) error {
	s, err := from.Store.open(ctx, from.Path)
	if err != nil {
		return err
	}
	defer s.file.Close()
	original, err := readAttrs(s.file)
	if err != nil {
		return err
	}
	original.mtime = s.info.ModTime() // It must not be newer than the size and the holes.
	s.progress = c.Progress
	// Most files need no other mode than this first one, which saves the cluster a commit.
	return to.held(ctx, func(at Place) error {
		return at.Store.put(ctx, s, at.Path, fs.FileMode(original.acl.SafeMode()), there != nil, func(file inode.Inode) error {
			return c.apply(to.Path, file, original)
		})
	})
}

// Symlink copies a symbolic link.
func (c *Copier) Symlink(ctx context.Context, from, to Place, there fs.FileInfo) error {
	target, err := from.Store.Readlink(ctx, from.Path)
	if err != nil {
		return err
	}
	create := func(at Place) error {
		if err := at.Store.Symlink(ctx, target, at.Path); err != nil || !c.Archive {
			return err
		}
		original, err := from.attrs(ctx, fs.ModeSymlink)
		if err != nil {
			return err
		}
		info, err := at.made(ctx, to.Path, fs.ModeSymlink)
		if err != nil {
			return err
		}
		return at.withSame(ctx, to.Path, info, func(link inode.Inode) error { return c.apply(to.Path, link, original) })
	}
	return to.held(ctx, func(at Place) error {
		if there == nil {
			return create(at)
		}
		return swapIn(ctx, at.Store, at.Path, func(temporary string) error { return create(Place{Store: at.Store, Path: temporary}) })
	})
}

// Link makes to another name of first, which is in the same Store.
func Link(ctx context.Context, first, to Place, there fs.FileInfo) error {
	var file fs.FileInfo
	err := first.held(ctx, func(at Place) (err error) {
		file, err = at.Store.Lstat(ctx, at.Path)
		return err
	})
	if err != nil || there != nil && idOf(there) == idOf(file) {
		return err
	}
	// A cluster links only by two paths from one root. So the link gets a name that
	// means nothing wherever it lands, and is checked before it gets its own.
	dir, _ := path.Split(to.Path)
	return to.held(ctx, func(at Place) error {
		return swapIn(ctx, at.Store, at.Path, func(temporary string) error {
			if err := to.Store.Link(ctx, first.Path, dir+path.Base(temporary)); err != nil {
				return err
			}
			link, err := at.Store.Lstat(ctx, temporary)
			if err == nil && idOf(link) != idOf(file) {
				return replaced(first.Path)
			}
			return err
		})
	})
}
