package vfs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gfs/gfs/fs/vfs/internal/queue"
	"github.com/gfs/gfs/fs/wire"
)

// Observer is a cache above this one: the kernel's. Its methods return once it
// can no longer serve what is out of date, and must do so within about a second.
type Observer interface {
	// Changed returns those of the inodes that it needs to hear of again.
	Changed([]*wire.Change) (kept []uint64)
	DropAll()
	// Lost tells of a change by this client that was accepted and will not be made.
	// It is called with the Client locked, and must not block.
	Lost(ino uint64)
}

// Observe has o told of other clients' changes.
func (c *Client) Observe(o Observer) {
	defer c.mon.Enter().Unlock()
	c.observer = o
}

// handle applies a master's event to the cache and the queue. Its result does the part that may wait.
func (c *Client) handle(event *wire.Event) func(context.Context) *wire.Ack {
	ack, observer := &wire.Ack{Event: event.Id}, c.observer
	if event.DropAll {
		c.dropCache()
	}
	for _, change := range event.Changes {
		if c.cache.Apply(change) {
			ack.Kept = append(ack.Kept, change.Ino)
		}
	}
	for _, ino := range event.Recall {
		c.queue.Recall(c.cache.Node(ino))
	}
	if event.Purging != nil {
		c.purging = nil
	}
	for _, ino := range event.Purging { // An orphan that is not in use now can no longer be opened.
		if n := c.cache.Nodes[ino]; len(c.nameless) > 0 && ino > c.nameless[0] || n != nil && (n.Opens > 0 || n.Local.Writing()) {
			ack.Kept = append(ack.Kept, ino)
		} else {
			c.purging = append(c.purging, ino)
		}
	}
	var flushing []*queue.Change
	if event.Flush {
		flushing = c.queue.All()
	}
	return func(ctx context.Context) *wire.Ack {
		_ = c.queue.Await(ctx, flushing...) // If the writes cannot be committed, a snapshot goes on without them.
		if observer != nil && event.DropAll {
			c.mon.Unlocked(observer.DropAll)
		}
		if observer != nil && event.Changes != nil {
			c.mon.Unlocked(func() { ack.Kept = append(ack.Kept, observer.Changed(event.Changes)...) })
		}
		return ack
	}
}

func (c *Client) dropCache() {
	c.confined.read(c.keys)
	c.cache.DropAll()
}

// dropObserver is for when events were missed. The kernel keeps pages and ACLs with no timeout.
func (c *Client) dropObserver() {
	if c.observer != nil {
		c.mon.Unlocked(c.observer.DropAll)
	}
}

// expire fails what depended on the current session, which is void.
func (c *Client) expire() {
	c.queue.Expire()
	s := c.conn.Current()
	for _, in := range c.open {
		s.HadLocks = s.HadLocks || len(in.locks) > 0
	}
	for _, in := range c.open {
		// A lock may stand for any file, so no open file may be written on its strength.
		for _, f := range in.files {
			if f.writable && s.HadLocks || len(in.locks) > 0 {
				f.lost = cmp.Or(f.lost, error(wire.Kind_EXPIRED))
			}
		}
		in.locks = nil
		c.forgetIfUnused(in)
	}
	c.mon.Go(c.dropObserver)
}

// tellWriters fails the Files that count on a lost change of n. It reports whether
// the user of any is still there to hear of it.
func (c *Client) tellWriters(n *queue.Node, err error) (told bool) {
	for _, f := range cmp.Or(c.open[n], &openInode{}).files {
		if f.writable || f.created {
			f.lost, told = cmp.Or(f.lost, err), told || !f.flushed
			f.unreadable = cmp.Or(f.unreadable, fmt.Errorf("%w: a write to this open file was lost: %w", wire.Kind_IO, err))
		}
	}
	if c.observer != nil {
		c.observer.Lost(n.Ino)
	}
	return told
}
