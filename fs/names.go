package fs

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

func (c *Client) make(ctx context.Context, name string, op *wire.Create) error {
	p, err := c.vacancy(ctx, name)
	if err == nil {
		op.Parent, op.Name = p.dir, []byte(p.name)
		_, err = c.vfs.Make(ctx, c.cred, op)
	}
	return err
}

// Mkdir makes a directory.
func (c *Client) Mkdir(ctx context.Context, name string, perm fs.FileMode) error {
	return pathError("mkdir", name, c.make(ctx, name, &wire.Create{Mode: syscall.S_IFDIR | permissionBits(perm)}))
}

// MkdirAll makes a directory and those above it, as far as they are missing.
func (c *Client) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	if _, err := c.findDir(ctx, name); !errors.Is(err, wire.Kind_NOT_EXIST) {
		return pathError("mkdir", name, err)
	}
	if above, _ := path.Split(strings.TrimRight(name, "/")); above != "" {
		if err := c.MkdirAll(ctx, above, perm); err != nil {
			return err
		}
	}
	err := c.Mkdir(ctx, name, perm)
	if _, missing := c.findDir(ctx, name); missing == nil {
		return nil // Whoever made it.
	}
	return err
}

// Symlink makes name a symbolic link to target.
func (c *Client) Symlink(ctx context.Context, target, name string) error {
	return linkError("symlink", target, name, c.make(ctx, name, &wire.Create{Mode: syscall.S_IFLNK | 0o777, Target: []byte(target)}))
}

// Readlink returns the target of a symbolic link.
func (c *Client) Readlink(ctx context.Context, name string) (string, error) {
	attr, err := c.find(ctx, name, false)
	if err == nil && !posix.IsSymlink(attr) {
		err = wire.Kind_INVALID
	}
	return string(attr.GetTarget()), pathError("readlink", name, err)
}

// Link gives a file another name.
func (c *Client) Link(ctx context.Context, oldName, newName string) error {
	attr, err := c.find(ctx, oldName, false)
	if err == nil {
		err = c.link(ctx, attr.Ino, newName)
	}
	return linkError("link", oldName, newName, err)
}

func (c *Client) link(ctx context.Context, ino uint64, name string) error {
	p, err := c.vacancy(ctx, name)
	if err == nil {
		_, err = c.vfs.Link(ctx, c.cred, ino, p.dir, p.name)
	}
	return err
}

// Rename moves a name, in one step. A file that it replaces goes to the trash.
func (c *Client) Rename(ctx context.Context, oldName, newName string) error {
	return linkError("rename", oldName, newName, c.rename(ctx, oldName, newName, false))
}

// RenameNoReplace is Rename, but fails with fs.ErrExist if newName exists.
func (c *Client) RenameNoReplace(ctx context.Context, oldName, newName string) error {
	return linkError("rename", oldName, newName, c.rename(ctx, oldName, newName, true))
}

func (c *Client) rename(ctx context.Context, oldName, newName string, noReplace bool) error {
	from, err := c.entry(ctx, oldName)
	if err != nil {
		return err
	}
	to, err := c.entry(ctx, newName)
	if err != nil {
		return err
	}
	if from.attr != nil && !posix.IsDir(from.attr) && wantsDir(newName) {
		return wire.Kind_NOT_DIR
	}
	return c.vfs.Rename(ctx, c.cred, &wire.Rename{Parent: from.dir, Name: []byte(from.name), NewParent: to.dir, NewName: []byte(to.name), NoReplace: noReplace})
}

// Remove moves a file or an empty directory to the trash.
func (c *Client) Remove(ctx context.Context, name string) error {
	p, err := c.entry(ctx, name)
	if err == nil {
		err = c.removeOne(ctx, p)
	}
	return pathError("remove", name, err)
}

func (c *Client) remove(ctx context.Context, p place, what wire.Remove_What) error {
	return c.vfs.Remove(ctx, c.cred, &wire.Remove{Parent: p.dir, Name: []byte(p.name), What: what})
}

func (c *Client) removeOne(ctx context.Context, p place) error {
	if p.attr != nil && posix.IsDir(p.attr) {
		return c.remove(ctx, p, wire.Remove_EMPTY_DIR)
	}
	return c.remove(ctx, p, wire.Remove_FILE)
}

// RemoveAll moves a tree to the trash: in one step if the caller owns its top,
// and else name by name. It is no error if there is none.
func (c *Client) RemoveAll(ctx context.Context, name string) error {
	p, err := c.entry(ctx, name)
	if err == nil {
		err = c.removeTree(ctx, p)
	}
	if errors.Is(err, wire.Kind_NOT_EXIST) {
		return nil
	}
	return pathError("remove", name, err)
}

func (c *Client) removeTree(ctx context.Context, p place) error {
	if p.attr == nil || !posix.IsDir(p.attr) || posix.Owns(c.cred, p.attr) {
		return c.remove(ctx, p, wire.Remove_TREE)
	}
	for child, err := range c.list(ctx, p.attr, "") {
		if err == nil {
			err = c.removeTree(ctx, place{p.attr.Ino, child.name, child.attr})
		}
		if err != nil && !errors.Is(err, wire.Kind_NOT_EXIST) {
			return err
		}
	}
	return c.removeOne(ctx, p)
}
