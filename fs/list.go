package fs

import (
	"context"
	"iter"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// List yields the entries of a directory whose names come after the given one,
// which may be empty, in the order of their bytes. An error ends it. A name that
// exists throughout is yielded once, however the directory changes.
func (c *Client) List(ctx context.Context, dir, after string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		attr, err := c.findDir(ctx, dir)
		if err != nil {
			yield(Info{}, pathError("list", dir, err))
			return
		}
		for info, err := range c.list(ctx, attr, after) {
			if !yield(info, pathError("list", dir, err)) {
				return
			}
		}
	}
}

// ReadDir returns all the entries of a directory, in the order of their names.
func (c *Client) ReadDir(ctx context.Context, dir string) ([]Info, error) {
	var infos []Info
	for info, err := range c.List(ctx, dir, "") {
		if err != nil {
			return infos, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

func (c *Client) list(ctx context.Context, dir *wire.Attr, after string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		if err := c.vfs.Access(ctx, c.cred, dir, posix.Read|posix.Search); err != nil {
			yield(Info{}, err)
			return
		}
		for last := after; ; {
			names, more, err := c.vfs.List(ctx, c.cred, dir.Ino, last)
			if err != nil {
				yield(Info{}, err)
				return
			}
			for _, name := range names {
				// This has what the client has written and not yet committed.
				if e, ok := c.vfs.Cached(dir.Ino, name.Name); ok {
					name.Attr = e.Attr
				}
				if last = name.Name; !yield(Info{name.Name, name.Attr}, nil) {
					return
				}
			}
			if !more {
				return
			}
		}
	}
}

// IsEmpty reports whether a directory has no entries. Unlike List, it fetches none of them.
func (c *Client) IsEmpty(ctx context.Context, dir string) (bool, error) {
	attr, err := c.findDir(ctx, dir)
	if err == nil {
		err = c.vfs.SyncNames(ctx)
	}
	if err != nil {
		return false, pathError("list", dir, err)
	}
	reply, err := c.vfs.Ask(ctx, &wire.Call{Cred: c.cred, Call: &wire.Call_GetUsage{GetUsage: &wire.GetUsage{Ino: attr.Ino}}})
	return err == nil && reply.Usage[0].Files+reply.Usage[0].Directories == 0, pathError("list", dir, err)
}
