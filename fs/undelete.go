package fs

import (
	"context"
	"errors"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// parallelRestores is how many names come back at a time, sharing commits.
const parallelRestores = 64

var (
	errNotInTrash = wire.Errorf(wire.Kind_NOT_EXIST, "not in the trash")
	errNameInUse  = wire.Errorf(wire.Kind_EXIST, "the name is in use; move it away first")
)

// Undelete brings back what was last deleted at a path, with any directories
// above it that were deleted too. A directory comes with what was deleted from it
// since it last gained a name, which undoes rm -rf. Nothing is ever replaced: if
// the directory still exists, it and those below it get back the names that they
// lack, which undoes an rm -rf that was interrupted.
func (c *Client) Undelete(ctx context.Context, name string) error {
	if name == "" {
		return pathError("restore", name, errNotInTrash)
	}
	resolved, err := c.resolve(ctx, name)
	if err == nil {
		err = c.undeletePath(ctx, resolved)
	}
	return pathError("restore", name, err)
}

// resolve spells a path as the trash does: from the root, and without ".." or
// symbolic links on the way. Names that no longer exist stay as they are.
func (c *Client) resolve(ctx context.Context, name string) (string, error) {
	var resolved []string
	trail := []uint64{c.root} // The inodes on the way there, with zero for a name that is gone.
	for names, links := components(name), 0; len(names) > 0; {
		step := names[0]
		names = names[1:]
		switch attr, err := c.findIn(ctx, trail[len(resolved)], step); {
		case err != nil && (step == ".." || !errors.Is(err, wire.Kind_NOT_EXIST)):
			return "", err
		case err == nil && posix.IsSymlink(attr) && (len(names) > 0 || wantsDir(name)):
			if links++; links > maxLinks {
				return "", wire.Kind_LOOP
			}
			if names = append(components(string(attr.Target)), names...); attr.Target[0] == '/' {
				resolved = nil
			}
		case step == "..":
			resolved = resolved[:max(len(resolved)-1, 0)]
		case step != ".":
			trail = append(trail[:len(resolved)+1], attr.GetIno())
			resolved = append(resolved, step)
		}
	}
	return "/" + strings.Join(resolved, "/"), nil
}

// findIn takes one step of a path, from a directory that may be zero for none.
func (c *Client) findIn(ctx context.Context, dir uint64, name string) (*wire.Attr, error) {
	if dir == 0 {
		return nil, wire.Kind_NOT_EXIST
	}
	below := *c
	below.root = dir
	return below.find(ctx, name, false)
}

func (c *Client) undeletePath(ctx context.Context, name string) error {
	newest := map[int]*wire.TrashEntry{} // For the path and each directory above it, by the path's length.
	swept := map[uint64]string{}         // The directories from there down that have lost names.
	inside := strings.TrimSuffix(name, "/") + "/"
	for e, err := range c.trash(ctx, 0) {
		if err != nil {
			return err
		}
		if deleted := string(e.Path); strings.HasPrefix(inside, deleted+"/") {
			newest[len(deleted)] = e
		} else if e.LastSweep && strings.HasPrefix(deleted, inside) {
			swept[e.Parent] = path.Dir(deleted)
		}
	}
	attr, err := c.find(ctx, name, false)
	if err == nil && posix.IsDir(attr) {
		if some, err := c.refillLiving(ctx, swept); some || err != nil {
			return err
		}
	}
	switch {
	case err != nil && !errors.Is(err, wire.Kind_NOT_EXIST):
		return err
	case newest[len(name)] == nil:
		return errNotInTrash
	case err == nil:
		return errNameInUse
	}
	dir, length := c.root, 0
	for _, step := range components(name) {
		length += len("/") + len(step)
		attr, err := c.findIn(ctx, dir, step)
		if e := newest[length]; e != nil && errors.Is(err, wire.Kind_NOT_EXIST) {
			if attr, err = e.Attr, c.undelete(ctx, e); err == nil && length == len(name) {
				err = c.refillIfEmptied(ctx, e.Attr)
			}
		}
		if err != nil {
			return err
		}
		dir = attr.Ino
	}
	return nil
}

func (c *Client) undelete(ctx context.Context, e *wire.TrashEntry) error {
	_, err := c.vfs.Change(ctx, &wire.Op{Cred: c.cred, Op: &wire.Op_Undelete{Undelete: &wire.Undelete{Id: e.Id}}}, e.Parent)
	return err
}

// refillLiving refills those of the directories that are still at their paths, and
// reports whether any got a name back.
func (c *Client) refillLiving(ctx context.Context, dirs map[uint64]string) (bool, error) {
	var living []uint64
	for ino, name := range dirs {
		attr, err := c.findDir(ctx, name)
		if kind := wire.KindOf(err); err == nil && attr.Ino == ino {
			living = append(living, ino)
		} else if err != nil && kind != wire.Kind_NOT_EXIST && kind != wire.Kind_NOT_DIR {
			return false, err
		}
	}
	refilled := false
	for _, dir := range living {
		some, err := c.refill(ctx, dir)
		if err != nil {
			return false, err
		}
		refilled = refilled || some
	}
	return refilled, nil
}

// refillIfEmptied leaves a tree that was removed in one step as it was then.
func (c *Client) refillIfEmptied(ctx context.Context, attr *wire.Attr) error {
	if !posix.IsDir(attr) {
		return nil
	}
	names, _, err := c.vfs.List(ctx, nil, attr.Ino, "")
	if err == nil && len(names) == 0 {
		_, err = c.refill(ctx, attr.Ino)
	}
	return err
}

// refill gives a directory back the names of its last sweep, and reports whether
// there were any.
func (c *Client) refill(ctx context.Context, dir uint64) (bool, error) {
	swept := map[string]*wire.TrashEntry{}
	for e, err := range c.trash(ctx, dir) {
		if err != nil {
			return false, err
		}
		if name := path.Base(string(e.Path)); e.LastSweep {
			swept[name] = e
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelRestores)
	for name, e := range swept {
		if there, err := c.vfs.Lookup(ctx, c.cred, dir, name); err == nil && there.Attr != nil {
			delete(swept, name)
		} else {
			group.Go(func() error { return c.undelete(ctx, e) })
		}
	}
	err := group.Wait()
	for _, e := range swept {
		if err == nil {
			err = c.refillIfEmptied(ctx, e.Attr)
		}
	}
	return len(swept) > 0, err
}
