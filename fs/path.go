package fs

import (
	"context"
	"strings"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// maxLinks bounds the symbolic links in one path, as in Linux.
const maxLinks = 40

// place is where a path leads.
type place struct {
	dir  uint64
	name string     // Empty if the path ends at the root, in "." or in "..".
	attr *wire.Attr // Nil if dir has no such name.
}

func components(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// wantsDir reports whether only a directory may stand at the end of a path.
func wantsDir(path string) bool { return strings.HasSuffix(path, "/") }

// walk follows a path, whose last name need not exist. follow says whether to go
// on through a symbolic link there.
func (c *Client) walk(ctx context.Context, path string, follow bool) (place, error) {
	if err := c.usable(ctx); err != nil {
		return place{}, err
	} else if path == "" {
		return place{}, wire.Kind_NOT_EXIST
	}
	root, err := c.vfs.Stat(ctx, c.root)
	if err != nil {
		return place{}, err
	}
	// ".." goes back along the trail, so that no rename can lead it out of the root.
	trail := []*wire.Attr{root.Attr}
	for names, links := components(path), 0; len(names) > 0; {
		dir, name := trail[len(trail)-1], names[0]
		if names = names[1:]; !posix.IsDir(dir) {
			return place{}, wire.Kind_NOT_DIR
		}
		if err := c.vfs.Access(ctx, c.cred, dir, posix.Search); err != nil {
			return place{}, err
		}
		if name == ".." {
			trail = trail[:max(len(trail)-1, 1)]
		}
		if name == ".." || name == "." {
			continue
		}
		e, err := c.vfs.Lookup(ctx, c.cred, dir.Ino, name)
		switch {
		case err != nil:
			return place{}, err
		case e.Attr != nil && posix.IsSymlink(e.Attr) && (follow || len(names) > 0):
			if links++; links > maxLinks {
				return place{}, wire.Kind_LOOP
			}
			if names = append(components(string(e.Attr.Target)), names...); e.Attr.Target[0] == '/' {
				trail = trail[:1]
			}
		case len(names) == 0:
			if e.Attr != nil && !posix.IsDir(e.Attr) && wantsDir(path) {
				return place{}, wire.Kind_NOT_DIR
			}
			return place{dir.Ino, name, e.Attr}, nil
		case e.Attr == nil:
			return place{}, wire.Kind_NOT_EXIST
		default:
			trail = append(trail, e.Attr)
		}
	}
	return place{attr: trail[len(trail)-1]}, nil
}

// find returns what a path names.
func (c *Client) find(ctx context.Context, path string, follow bool) (*wire.Attr, error) {
	p, err := c.walk(ctx, path, follow || wantsDir(path))
	if err == nil && p.attr == nil {
		return nil, wire.Kind_NOT_EXIST
	}
	return p.attr, err
}

func (c *Client) findDir(ctx context.Context, path string) (*wire.Attr, error) {
	attr, err := c.find(ctx, path, true)
	if err == nil && !posix.IsDir(attr) {
		return nil, wire.Kind_NOT_DIR
	}
	return attr, err
}

// entry returns the directory entry that a path ends in, to be changed.
func (c *Client) entry(ctx context.Context, path string) (place, error) {
	p, err := c.walk(ctx, path, false)
	if err == nil && p.name == "" {
		return p, wire.Errorf(wire.Kind_INVALID, "the path must end in a name")
	}
	return p, err
}

// vacancy is entry for a name that is to be made.
func (c *Client) vacancy(ctx context.Context, path string) (place, error) {
	p, err := c.walk(ctx, path, false)
	if err == nil && p.name == "" {
		return p, wire.Kind_EXIST
	}
	return p, err
}

// localize returns a function that turns a path from the cluster's root into one
// from the Client's, or into "" if it lies outside.
func (c *Client) localize(ctx context.Context) (func([]byte) string, error) {
	if c.root == wire.RootIno {
		return func(path []byte) string { return string(path) }, c.usable(ctx)
	}
	root, err := c.vfs.Path(ctx, c.root)
	return func(path []byte) string {
		if string(path) == root {
			return "/"
		} else if below, ok := strings.CutPrefix(string(path), root+"/"); ok {
			return "/" + below
		}
		return ""
	}, err
}
