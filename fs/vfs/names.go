package vfs

import (
	"context"
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// Make makes anything but an open file.
func (c *Client) Make(ctx context.Context, cred *wire.Cred, op *wire.Create) (Entry, error) {
	defer c.mon.Enter().Unlock()
	kind := op.Mode & syscall.S_IFMT
	op.Lease = kind == syscall.S_IFDIR && c.queue.WantsDelegation()
	plainLink := kind == syscall.S_IFLNK && len(op.Target) > 0 && len(op.Target) <= wire.MaxTarget && !slices.Contains(op.Target, 0)
	return c.create(ctx, cred, op, c.config.Writeback && (op.Lease || plainLink))
}

// create makes an inode: in the queue if it may and can, and else by a direct command.
func (c *Client) create(ctx context.Context, cred *wire.Cred, op *wire.Create, mayQueue bool) (Entry, error) {
	if mayQueue {
		if queued, err := c.queue.Create(ctx, c.as(cred), op); queued || err != nil {
			e, _ := c.cachedEntry(op.Ino)
			return e, err
		}
	}
	return c.makeName(ctx, &wire.Op{Cred: cred, Op: &wire.Op_Create{Create: op}}, string(op.Name), op.Parent)
}

// makeName makes a direct command that puts a name in the first of inos, and returns the name's entry.
func (c *Client) makeName(ctx context.Context, op *wire.Op, name string, inos ...uint64) (Entry, error) {
	result, err := c.queue.Direct(ctx, op, inos...)
	if err != nil {
		return Entry{}, err
	} else if e, ok := c.cached(inos[0], name); ok && e.Attr.Ino == result.Attr.Ino {
		return e, nil
	}
	return Entry{Attr: result.Attr}, nil
}

// Link gives an inode another name.
func (c *Client) Link(ctx context.Context, cred *wire.Cred, ino, dir uint64, name string) (Entry, error) {
	defer c.mon.Enter().Unlock()
	c.cache.Node(ino).Local.Expose()
	return c.makeName(ctx, &wire.Op{Cred: cred, Op: &wire.Op_Link{Link: &wire.Link{Ino: ino, Parent: dir, Name: []byte(name)}}}, name, dir, ino)
}

// Rename moves a name.
func (c *Client) Rename(ctx context.Context, cred *wire.Cred, op *wire.Rename) error {
	return c.rename(ctx, op, &wire.Op{Cred: cred, Op: &wire.Op_Rename{Rename: op}})
}

// rename takes the lock, and commits an operation that moves the name as op says.
func (c *Client) rename(ctx context.Context, op *wire.Rename, whole *wire.Op) error {
	defer c.mon.Enter().Unlock()
	if err := c.queue.SyncNames(ctx); err != nil {
		return err // A file whose data was lost must not replace a good one.
	}
	inos := append(c.queue.Unlinking(op.Parent, op.Name), c.queue.Unlinking(op.NewParent, op.NewName)...)
	_, err := c.queue.Direct(ctx, whole, inos...)
	return err
}

// Remove moves a name to the trash.
func (c *Client) Remove(ctx context.Context, cred *wire.Cred, op *wire.Remove) error {
	defer c.mon.Enter().Unlock()
	if c.config.Writeback && posix.Exempt(c.as(cred)) {
		if queued, err := c.queue.Remove(ctx, cred, op); queued || err != nil {
			return err
		}
	}
	_, err := c.queue.Direct(ctx, &wire.Op{Cred: cred, Op: &wire.Op_Remove{Remove: op}}, c.queue.Unlinking(op.Parent, op.Name)...)
	return err
}
