package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/gfs/gfs/tools/internal/inode"
)

// Whoever may write a directory of the destination can put a link to elsewhere in the
// place of one below it. A path therefore serves only to find a handle, whose ID is
// checked, and changes go through the handle.

func replaced(name string) error { return fmt.Errorf("%s was replaced during the copy", name) }

// held calls use with a Place for the same name that stays in p's Parent, whatever
// becomes of the path to that.
func (p Place) held(ctx context.Context, use func(Place) error) error {
	if p.Parent == (ID{}) {
		return use(p)
	}
	dir, name := path.Split(p.Path)
	return p.Store.hold(ctx, dir, func(store Store, prefix string) error {
		if info, err := store.Stat(ctx, prefix); err != nil {
			return rewritePaths(err, prefix, dir)
		} else if idOf(info) != p.Parent {
			return replaced(path.Clean(dir))
		}
		return rewritePaths(use(Place{Store: store, Path: prefix + name}), prefix, dir)
	})
}

// withSame calls use with the inode at p, if that is still the one that info describes.
// name is what the user knows p as.
func (p Place) withSame(ctx context.Context, name string, info fs.FileInfo, use func(inode.Inode) error) error {
	return p.Store.with(ctx, p.Path, info.Mode().Type(), func(file inode.Inode) error {
		if now, err := file.Stat(); err != nil {
			return err
		} else if idOf(now) != idOf(info) || now.Mode().Type() != info.Mode().Type() {
			return replaced(name)
		}
		return use(file)
	})
}

// made describes what has just been made at p.
func (p Place) made(ctx context.Context, name string, kind fs.FileMode) (fs.FileInfo, error) {
	info, err := p.Store.Lstat(ctx, p.Path)
	if err == nil && info.Mode().Type() != kind {
		return nil, replaced(name)
	}
	return info, err
}

// rewritePaths makes the paths in an error start as the user knows them, and not with a handle's prefix.
func rewritePaths(err error, prefix, known string) error {
	var names []*string
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		names = append(names, &failure.Path)
	} else if failure, ok := errors.AsType[*os.LinkError](err); ok {
		names = append(names, &failure.Old, &failure.New)
	}
	for _, name := range names {
		if rest, ok := strings.CutPrefix(*name, prefix); ok {
			*name = known + rest
		}
	}
	return err
}
