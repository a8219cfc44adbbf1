package vfs

import (
	"context"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// SetAttr changes an inode's attributes or size.
func (c *Client) SetAttr(ctx context.Context, cred *wire.Cred, op *wire.SetAttr) (Entry, error) {
	if e, queued := c.queueSetAttr(c.as(cred), op); queued {
		return e, nil
	}
	if _, err := c.Change(ctx, &wire.Op{Cred: cred, Op: &wire.Op_SetAttr{SetAttr: op}}, op.Ino); err != nil {
		return Entry{}, err
	}
	return c.Stat(ctx, op.Ino)
}

func (c *Client) queueSetAttr(cred *wire.Cred, op *wire.SetAttr) (e Entry, queued bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[op.Ino]
	attr := c.known(n)
	if attr == nil || attr.HasXattrs || attr.ReadOnly || n.busy > 0 || n.appending() || len(c.queued) >= maxQueued {
		return e, false
	}
	onlyTimes := op.Mode == nil && op.Uid == nil && op.Gid == nil
	if allowed := posix.Exempt(cred) || onlyTimes && posix.Owns(cred, attr); !allowed || op.Size != nil || op.Copies != nil {
		return e, false
	}
	l := n.fresh
	if posix.IsDir(attr) && c.config.Writeback {
		l = n.lease
	}
	if !c.mayForesee(l) {
		return e, false
	}
	c.enqueueData(n)
	c.barrier()
	ch := newChange(cred, n, &wire.Op{Op: &wire.Op_SetAttr{SetAttr: op}})
	attr = ch.foresee(n, n.withWrites(attr))
	if op.Uid != nil || op.Gid != nil {
		posix.DropSetID(attr)
	}
	posix.SetAttr(attr, op, ch.op.Time)
	for _, w := range n.writes {
		w.included = true
	}
	c.enqueue(ch, true)
	return Entry{attr, c.leaseEnd}, true
}

// Xattrs returns those of an inode's extended attributes that cred may see.
func (c *Client) Xattrs(ctx context.Context, cred *wire.Cred, ino uint64) ([]*wire.Xattr, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[ino]
	if attr := c.known(n); attr != nil && !attr.HasXattrs {
		return nil, nil
	} else if attr != nil && n.xattrs != nil && posix.Exempt(cred) && c.coherent() {
		return n.xattrs, nil
	}
	reply, began, err := c.fetch(ctx, ino, &wire.Call{Cred: cred, Call: &wire.Call_GetXattrs{GetXattrs: &wire.GetXattrs{Ino: ino}}})
	if err != nil {
		return nil, err
	}
	if c.fill(reply.Entries[0], began) && posix.Exempt(cred) {
		c.nodes[ino].xattrs = reply.Xattrs
		c.weigh(c.nodes[ino])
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
	c.mu.Lock()
	defer c.mu.Unlock()
	reply, _, err := c.fetch(ctx, ino, &wire.Call{Call: &wire.Call_StatFs{StatFs: &wire.StatFS{Ino: ino}}})
	return reply.GetSpace(), err
}

// Path returns where a directory is.
func (c *Client) Path(ctx context.Context, dir uint64) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply, _, err := c.fetch(ctx, dir, &wire.Call{Call: &wire.Call_GetPath{GetPath: &wire.GetPath{Ino: dir}}})
	return string(reply.GetPath()), err
}

// Mode is Stat for a caller that needs no size, and so no appends committed.
func (c *Client) Mode(ctx context.Context, ino uint64) (uint32, error) {
	c.mu.Lock()
	attr := c.known(c.nodes[ino])
	c.mu.Unlock()
	if attr != nil {
		return attr.Mode, nil
	}
	e, err := c.Stat(ctx, ino)
	return e.Attr.GetMode(), err
}
