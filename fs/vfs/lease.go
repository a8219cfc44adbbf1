package vfs

import (
	"context"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

const (
	// leaseIdle is how long an unused lease is kept. It is short because others
	// must wait for the leases of a client that dies.
	leaseIdle = time.Second
	// yieldFor is how long a directory that others use is not asked for again.
	yieldFor = time.Second
)

// lease is the sole use of a directory's names. Any other client's look at the
// directory recalls it, so its holder knows what each change there will do, and
// can put the change in the queue.
type lease struct {
	dir  *node
	used time.Time
}

// mayForesee reports whether changes under l may be queued now.
func (c *Client) mayForesee(l *lease) bool {
	return l != nil && l.dir.lease == l && l.dir.busy == 0 && c.coherent() && c.refusal == nil && !c.draining
}

// claim tries to get a directory's lease, and some inode numbers. It returns the
// directory, with its attributes, if cred may queue changes to it now, or else
// nil. The caller holds c.mu, which is let go meanwhile.
func (c *Client) claim(ctx context.Context, cred *wire.Cred, ino uint64) (*node, *wire.Attr, error) {
	if c.ReadOnly() {
		return nil, nil, errReadOnly
	}
	err := c.until(ctx, func() bool {
		dir := c.node(ino)
		return !dir.asking && (dir.lease == nil || dir.busy == 0 && len(c.queued) < maxQueued)
	})
	if err != nil {
		return nil, nil, err
	}
	dir := c.node(ino)
	lacking := dir.lease == nil || c.session.nextIno == c.session.endIno
	if lacking && c.coherent() && time.Since(dir.yielded) > yieldFor {
		if err := c.askForLease(ctx, cred, dir); err != nil {
			return nil, nil, err
		}
	}
	// Access lists, and all refusals, are left to the master.
	attr := c.known(dir)
	if !c.mayForesee(dir.lease) || attr == nil || attr.HasXattrs || attr.ReadOnly || attr.Nlink == 0 || !posix.Allowed(cred, attr, nil, posix.Write|posix.Search) {
		return nil, nil, nil
	}
	dir.lease.used = time.Now()
	return dir, attr, nil
}

// askForLease fails only if the cluster does not answer.
func (c *Client) askForLease(ctx context.Context, cred *wire.Cred, dir *node) (err error) {
	s, began := c.session, time.Now()
	needLease, before, reserve := dir.lease == nil, dir.release, c.reserveInos()
	dir.asking = true
	c.mu.Unlock()
	if needLease {
		if err = c.await(ctx, before); err == nil {
			_, err = c.run(ctx, s, &wire.Op{Cred: cred, Op: &wire.Op_Lease{Lease: &wire.Lease{Ino: dir.ino}}})
		}
	}
	if err == nil {
		_ = c.await(ctx, reserve) // Without numbers, changes go to the master one by one.
	}
	c.mu.Lock()
	dir.asking = false
	c.announce()
	if reserve != nil && reserve == s.reserve && closed(reserve.done) {
		if s.reserve = nil; reserve.err == nil {
			s.nextIno, s.endIno = reserve.value, reserve.value+wire.ReservedInos
		}
	}
	switch kind := wire.KindOf(err); {
	case kind == wire.Kind_UNAVAILABLE || kind == wire.Kind_UNKNOWN_OUTCOME || ctx.Err() != nil:
		return err
	case err != nil:
		dir.yielded = time.Now()
	case dir.yielded.After(began):
		c.release(dir)
	case needLease && c.session == s:
		c.hold(dir)
	}
	return nil
}

// reserveInos returns the request for inode numbers, or nil if some are left. A new
// range pushes an old one out of the master's memory. So there is one request at a
// time, and it goes behind the creates that have used the last range.
func (c *Client) reserveInos() *change {
	s := c.session
	if s.nextIno == s.endIno && s.reserve == nil {
		s.reserve = newChange(nil, nil, &wire.Op{Op: &wire.Op_Lease{Lease: &wire.Lease{Reserve: true}}})
		c.enqueue(s.reserve, true)
	}
	return s.reserve
}

func (c *Client) hold(dir *node) {
	dir.lease = &lease{dir, time.Now()}
	c.session.leases[dir] = true
}

// adoptNewDir takes up the lease that came with a directory. If the directory has
// changed already, that may be because the lease was recalled.
func (c *Client) adoptNewDir(s *session, dir *node, changed bool) {
	switch {
	case c.session != s:
	case changed:
		c.yield(dir)
	default:
		c.hold(dir)
		dir.list().complete = true
	}
}

// release gives a lease up, after the changes that were queued under it.
func (c *Client) release(dir *node) {
	dir.lease = nil
	delete(c.session.leases, dir)
	c.barrier()
	ch := newChange(nil, nil, &wire.Op{Op: &wire.Op_Lease{Lease: &wire.Lease{Ino: dir.ino, Release: true}}})
	dir.release = ch
	c.enqueue(ch, true)
	c.hurry(ch)
}

// yield is release for a lease that may be on its way, and is released on arrival.
func (c *Client) yield(dir *node) {
	released := dir.lease == nil && dir.release != nil && !closed(dir.release.done)
	if dir.yielded = time.Now(); !dir.asking && !released {
		c.release(dir)
	}
}

func (c *Client) recall(dir *node) {
	c.invalidate(dir)
	c.yield(dir)
	// Whoever looks at one directory tends to look at the next.
	c.releaseIdle(leaseIdle / 20)
}

func (c *Client) releaseIdle(idle time.Duration) {
	for dir := range c.session.leases {
		if time.Since(dir.lease.used) > idle && !dir.asking {
			c.release(dir)
		}
	}
}
