package vfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// SetAttr changes an inode's attributes or size.
func (c *Client) SetAttr(ctx context.Context, cred *wire.Cred, op *wire.SetAttr) (Entry, error) {
	defer c.mon.Enter().Unlock()
	if attr := c.queue.SetAttr(c.as(cred), op); attr != nil {
		return Entry{attr, c.conn.LeaseEnd}, nil
	} else if _, err := c.queue.Direct(ctx, &wire.Op{Cred: cred, Op: &wire.Op_SetAttr{SetAttr: op}}, op.Ino); err != nil {
		return Entry{}, err
	}
	return c.stat(ctx, op.Ino)
}

// Xattrs returns those of an inode's extended attributes that cred may see.
func (c *Client) Xattrs(ctx context.Context, cred *wire.Cred, ino uint64) ([]*wire.Xattr, error) {
	defer c.mon.Enter().Unlock()
	n := c.cache.Nodes[ino]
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
	defer c.mon.Enter().Unlock()
	reply, _, err := c.fetch(ctx, ino, &wire.Call{Call: &wire.Call_StatFs{StatFs: &wire.StatFS{Ino: ino}}})
	return reply.GetSpace(), err
}

// Path returns where a directory is.
func (c *Client) Path(ctx context.Context, dir uint64) (string, error) {
	defer c.mon.Enter().Unlock()
	reply, _, err := c.fetch(ctx, dir, &wire.Call{Call: &wire.Call_GetPath{GetPath: &wire.GetPath{Ino: dir}}})
	return string(reply.GetPath()), err
}

// Mode is Stat for a caller that needs no size, and so no appends committed.
func (c *Client) Mode(ctx context.Context, ino uint64) (uint32, error) {
	defer c.mon.Enter().Unlock()
	if attr := c.queue.Attr(c.cache.Nodes[ino]); attr != nil {
		return attr.Mode, nil
	}
	e, err := c.stat(ctx, ino)
	return e.Attr.GetMode(), err
}

// Version returns a text that is the same for two files, or one file at two times, only if their bytes are.
func (c *Client) Version(ctx context.Context, ino uint64) (string, error) {
	defer c.mon.Enter().Unlock()
	if err := c.queue.CommitData(ctx, c.cache.Node(ino)); err != nil {
		return "", err
	}
	e, err := c.stat(ctx, ino)
	if err != nil || !posix.IsRegular(e.Attr) {
		return "", cmp.Or(err, error(wire.Kind_NO_ATTRIBUTE))
	}
	origin, err := c.origin(ctx, ino)
	return fmt.Sprint(c.conn.Cluster(), " ", origin, e.Attr.Generation, e.Attr.Size, e.Attr.Stored), err
}

// Origin returns ino or, for a file in a directory snapshot, the number of the live file that it was.
func (c *Client) Origin(ctx context.Context, ino uint64) (uint64, error) {
	defer c.mon.Enter().Unlock()
	return c.origin(ctx, ino)
}

func (c *Client) origin(ctx context.Context, ino uint64) (uint64, error) {
	if !wire.InSnapshot(ino) {
		return ino, nil
	}
	reply, err := c.conn.Ask(ctx, &wire.Call{Call: &wire.Call_Lookup{Lookup: &wire.Lookup{Ino: ino}}})
	if len(reply.GetEntries()) == 0 {
		return 0, cmp.Or(err, error(wire.Kind_STALE))
	}
	return reply.Entries[0].Origin, nil
}

// Usage returns the totals of an inode, with all that this client has done.
func (c *Client) Usage(ctx context.Context, cred *wire.Cred, ino uint64) (*wire.Usage, error) {
	defer c.mon.Enter().Unlock()
	if err := c.queue.Await(ctx, c.queue.All()...); err != nil {
		return nil, err
	}
	reply, err := c.conn.Ask(ctx, &wire.Call{Cred: cred, Call: &wire.Call_GetUsage{GetUsage: &wire.GetUsage{Ino: ino}}})
	if err != nil {
		return nil, err
	}
	return reply.Usage[0], nil
}

// Access makes the check of permissions that an answer from the cache skips.
func (c *Client) Access(ctx context.Context, cred *wire.Cred, attr *wire.Attr, want uint32) error {
	cred = c.as(cred)
	var acl posix.ACL
	if attr.HasXattrs && !posix.Owns(cred, attr) {
		var err error
		if acl, err = c.Xattr(ctx, nil, attr.Ino, posix.AccessACL); err != nil && !errors.Is(err, wire.Kind_NO_ATTRIBUTE) {
			return err
		}
	}
	if !posix.Allowed(cred, attr, acl, want) {
		return wire.Kind_ACCESS
	}
	return nil
}

// confinement is what the client's keys and its mount rule out. Renewed keys may change it, and then
// the client gets a new session and an empty cache. It needs no lock.
type confinement struct {
	user          atomic.Pointer[wire.Cred] // The client may be only this user, unless it is nil.
	readOnly      atomic.Bool
	mountReadOnly atomic.Pointer[func() bool] // FollowRemounts sets it.
}

func (c *confinement) read(own *keys.Keys) {
	if own == nil {
		return
	}
	principal := own.Principal()
	var user *wire.Cred
	if u := principal.User; u != nil {
		user = &wire.Cred{Uid: u.UID, Gid: u.GID, Groups: u.Groups}
	}
	c.user.Store(user)
	c.readOnly.Store(principal.ReadOnly)
}

// as returns whom the master will take cred for. The client must judge alike, or
// it would queue changes that are then refused.
func (c *Client) as(cred *wire.Cred) *wire.Cred { return cmp.Or(c.confined.user.Load(), cred) }

// ReadOnly reports whether the configuration or the keys rule out changes.
func (c *Client) ReadOnly() bool {
	return c.config.ReadOnly && c.confined.mountReadOnly.Load() == nil || c.confined.readOnly.Load()
}

// FollowRemounts leaves Config.ReadOnly to a kernel, which refuses changes by itself
// until it is remounted. readOnly says whether it does now, and may be slow.
func (c *Client) FollowRemounts(readOnly func() bool) { c.confined.mountReadOnly.Store(&readOnly) }

// mayUseShadows reports whether a client that began read-only still is, and so may
// be given answers that are out of date.
func (c *Client) mayUseShadows() bool {
	readOnly := c.confined.mountReadOnly.Load()
	return readOnly == nil || (*readOnly)()
}

// mayOpen repeats the caller's check for keys that name a user, of whom a kernel knows nothing.
func (c *Client) mayOpen(ctx context.Context, attr *wire.Attr, writable bool) error {
	if user := c.confined.user.Load(); user != nil && writable {
		return c.Access(ctx, user, attr, posix.Write)
	} else if user != nil {
		return c.Access(ctx, user, attr, posix.Read)
	}
	return nil
}
