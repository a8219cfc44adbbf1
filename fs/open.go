package fs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
)

// Open opens a regular file for reading. ctx covers all of the File's calls too.
func (c *Client) Open(ctx context.Context, name string) (*File, error) {
	return c.OpenFile(ctx, name, os.O_RDONLY, 0)
}

// Create makes or empties a file, with mode 0644, and opens it to read and write.
func (c *Client) Create(ctx context.Context, name string) (*File, error) {
	return c.OpenFile(ctx, name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
}

// OpenFile opens a regular file, with package os's flags and syscall.O_NOFOLLOW. With O_APPEND
// each Write is a record. ctx covers all of the File's calls too.
func (c *Client) OpenFile(ctx context.Context, name string, flag int, perm fs.FileMode) (*File, error) {
	for {
		file, raced, err := c.open(ctx, name, flag, perm)
		if err == nil {
			return c.newFile(ctx, name, flag, file), nil
		} else if !raced {
			return nil, pathError("open", name, err)
		}
	}
}

func (c *Client) open(ctx context.Context, name string, flag int, perm fs.FileMode) (file *vfs.File, raced bool, err error) {
	create := flag&os.O_CREATE != 0
	exclusive := create && flag&os.O_EXCL != 0
	writable := flag&syscall.O_ACCMODE != os.O_RDONLY
	p, err := c.walk(ctx, name, !exclusive && flag&syscall.O_NOFOLLOW == 0)
	switch {
	case err != nil:
		return nil, false, err
	case p.attr == nil && !create:
		return nil, false, wire.Kind_NOT_EXIST
	case p.attr == nil && wantsDir(name):
		return nil, false, wire.Kind_IS_DIR
	case p.attr == nil:
		file, _, err = c.vfs.Create(ctx, c.cred, &wire.Create{Parent: p.dir, Name: []byte(p.name), Mode: syscall.S_IFREG | permissionBits(perm)}, writable)
		return file, !exclusive && errors.Is(err, wire.Kind_EXIST), err
	case exclusive:
		return nil, false, wire.Kind_EXIST
	case posix.IsSymlink(p.attr):
		return nil, false, wire.Kind_LOOP
	}
	var want uint32
	if flag&syscall.O_ACCMODE != os.O_WRONLY {
		want |= posix.Read
	}
	if writable {
		want |= posix.Write
	}
	if err := cmp.Or(c.vfs.Access(ctx, c.cred, p.attr, want), regular(p.attr)); err != nil {
		return nil, false, err
	}
	if file, _, err = c.vfs.Open(ctx, c.cred, p.attr.Ino, writable); err == nil && writable && flag&os.O_TRUNC != 0 {
		if err = file.Resize(ctx, 0, false); err != nil {
			file.Release()
		}
	}
	return file, errors.Is(err, wire.Kind_STALE), err
}

func regular(attr *wire.Attr) error {
	if posix.IsDir(attr) {
		return wire.Kind_IS_DIR
	} else if !posix.IsRegular(attr) {
		return wire.Errorf(wire.Kind_INVALID, "not a regular file")
	}
	return nil
}

// CreateUnnamed makes a file that has no name yet, as O_TMPFILE does. It inherits
// from dir. Unless File.Link names it, it vanishes when it is closed or the
// process dies.
func (c *Client) CreateUnnamed(ctx context.Context, dir string, perm fs.FileMode) (*File, error) {
	attr, err := c.findDir(ctx, dir)
	if err != nil {
		return nil, pathError("open", dir, err)
	}
	file, _, err := c.vfs.Create(ctx, c.cred, &wire.Create{Parent: attr.Ino, Mode: syscall.S_IFREG | permissionBits(perm)}, true)
	if err != nil {
		return nil, pathError("open", dir, err)
	}
	return c.newFile(ctx, dir, os.O_RDWR, file), nil
}

// ReadFile returns a file's contents.
func (c *Client) ReadFile(ctx context.Context, name string) ([]byte, error) {
	f, err := c.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	contents := bytes.NewBuffer([]byte{})
	_, err = f.WriteTo(contents)
	return contents.Bytes(), err
}

// WriteFile makes or empties a file, and writes data to it.
func (c *Client) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	f, err := c.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return cmp.Or(err, f.Close())
}
