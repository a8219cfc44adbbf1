package vfs

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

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
// the client gets a new session and an empty cache. Nothing in this file needs the lock.
type confinement struct {
	user          atomic.Pointer[wire.Cred] // The client may be only this user, unless it is nil.
	readOnly      atomic.Bool
	mountReadOnly atomic.Pointer[func() bool] // FollowRemounts sets it.
}

func (c *confinement) read(own *keys.Keys) {
	if own == nil {
		return
	}
	principal := own.Holder()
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

// mayOpen repeats the caller's check for keys that name a user, of whom a kernel
// knows nothing.
func (c *Client) mayOpen(ctx context.Context, attr *wire.Attr, writable bool) error {
	user := c.confined.user.Load()
	switch {
	case user == nil:
		return nil
	case writable:
		return c.Access(ctx, user, attr, posix.Write)
	}
	return c.Access(ctx, user, attr, posix.Read)
}
