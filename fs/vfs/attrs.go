package vfs

import (
	"context"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// SetAttr changes an inode's attributes or size.
func (c *Client) SetAttr(ctx context.Context, cred *wire.Cred, op *wire.SetAttr) (Entry, error) {
	c.mon.Lock()
	defer c.mon.Unlock()
	if attr := c.queue.SetAttr(c.as(cred), op); attr != nil {
		return Entry{attr, c.conn.LeaseEnd}, nil
	} else if _, err := c.queue.Direct(ctx, &wire.Op{Cred: cred, Op: &wire.Op_SetAttr{SetAttr: op}}, op.Ino); err != nil {
		return Entry{}, err
	}
	return c.stat(ctx, op.Ino)
}

// Xattrs returns those of an inode's extended attributes that cred may see.
func (c *Client) Xattrs(ctx context.Context, cred *wire.Cred, ino uint64) ([]*wire.Xattr, error) {
	c.mon.Lock()
	defer c.mon.Unlock()
	n := c.cache.Nodes()[ino]
	if attr := c.queue.Attr(n); attr != nil && !attr.HasXattrs {
		return nil, nil
	} else if attr != nil && n.Xattrs != nil && posix.Exempt(cred) && c.conn.Coherent() {
		return n.Xattrs, nil
	}
	reply, began, err := c.fetch(ctx, ino, &wire.Call{Cred: cred, Call: &wire.Call_GetXattrs{GetXattrs: &wire.GetXattrs{Ino: ino}}})
	if err != nil {
		return nil, err
	}
	if c.cache.Fill(reply.Entries[0], began) && posix.Exempt(cred) {
		c.cache.SetXattrs(ino, reply.Xattrs)
	}
	return reply.Xattrs, nil
}

// Xattr returns one extended attribute.
func (c *Client) Xattr(ctx context.Context, cred *wire.Cred, ino uint64, name string) ([]byte, error) {
	xattrs, err := c.Xattrs(ctx, cred, ino)
	if err != nil {
		return nil, err
	}
	for _, x := range xattrs {
		if string(x.Name) == name {
			return x.Value, nil
		}
	}
	return nil, wire.Kind_NO_ATTRIBUTE
}

// SetXattr sets or removes an extended attribute.
func (c *Client) SetXattr(ctx context.Context, cred *wire.Cred, op *wire.SetXattr) error {
	_, err := c.Change(ctx, &wire.Op{Cred: cred, Op: &wire.Op_SetXattr{SetXattr: op}}, op.Ino)
	return err
}

// Space returns the size of the cluster or, under a quota, what that allows an inode.
func (c *Client) Space(ctx context.Context, ino uint64) (*wire.Space, error) {
	c.mon.Lock()
	defer c.mon.Unlock()
	reply, _, err := c.fetch(ctx, ino, &wire.Call{Call: &wire.Call_StatFs{StatFs: &wire.StatFS{Ino: ino}}})
	return reply.GetSpace(), err
}

// Path returns where a directory is.
func (c *Client) Path(ctx context.Context, dir uint64) (string, error) {
	c.mon.Lock()
	defer c.mon.Unlock()
	reply, _, err := c.fetch(ctx, dir, &wire.Call{Call: &wire.Call_GetPath{GetPath: &wire.GetPath{Ino: dir}}})
	return string(reply.GetPath()), err
}

// Mode is Stat for a caller that needs no size, and so no appends committed.
func (c *Client) Mode(ctx context.Context, ino uint64) (uint32, error) {
	c.mon.Lock()
	defer c.mon.Unlock()
	if attr := c.queue.Attr(c.cache.Nodes()[ino]); attr != nil {
		return attr.Mode, nil
	}
	e, err := c.stat(ctx, ino)
	return e.Attr.GetMode(), err
}

// Usage returns the totals of an inode, with all that this client has done.
func (c *Client) Usage(ctx context.Context, cred *wire.Cred, ino uint64) (*wire.Usage, error) {
	c.mon.Lock()
	defer c.mon.Unlock()
	if err := c.queue.Await(ctx, c.queue.All()...); err != nil {
		return nil, err
	}
	reply, err := c.conn.Ask(ctx, &wire.Call{Cred: cred, Call: &wire.Call_GetUsage{GetUsage: &wire.GetUsage{Ino: ino}}})
	if err != nil {
		return nil, err
	}
	return reply.Usage[0], nil
}
