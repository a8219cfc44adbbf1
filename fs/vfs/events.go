package vfs

import (
	"slices"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// recently is how long after its last use a directory's names are still kept up
// to date. Dropping an idle one spares its writers the wait for this client.
const recently = 2 * time.Second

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
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observer = o
}

// handle applies an event to the cache at once, and acknowledges it when all
// that it asks for is done.
func (c *Client) handle(l *link, event *wire.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ack := &wire.Ack{Event: event.Id}
	if event.DropAll {
		c.dropAll()
	}
	for _, change := range event.Changes {
		if c.apply(change) {
			ack.Kept = append(ack.Kept, change.Ino)
		}
	}
	for _, ino := range event.Recall {
		c.recall(c.node(ino))
	}
	if event.Purging != nil {
		ack.Kept = append(ack.Kept, c.spare(event.Purging)...)
	}
	var flushing []*change
	if event.Flush {
		c.enqueueAllData()
		flushing = slices.Concat(c.flying, c.queued)
	}
	c.announce()
	observer := c.observer
	go func() {
		// If the writes cannot be committed, a snapshot goes on without them.
		_ = c.await(l.ctx, flushing...)
		if observer != nil && event.DropAll {
			observer.DropAll()
		}
		if observer != nil && event.Changes != nil {
			ack.Kept = append(ack.Kept, observer.Changed(event.Changes)...)
		}
		l.send(&wire.Call{Call: &wire.Call_Ack{Ack: ack}})
		if event.DropAll { // The master grants no lease until it has this.
			c.check(l, c.renew)
		}
	}()
}

// apply reports whether the inode is still of interest.
func (c *Client) apply(change *wire.Change) (kept bool) {
	n := c.node(change.Ino)
	c.invalidate(n)
	if change.AllNames || time.Since(n.used) > recently {
		n.listing = nil
	}
	for _, name := range change.Names {
		if _, known := n.listing.get(string(name.Name)); known {
			n.listing.set(string(name.Name), name.Ino)
		}
	}
	c.weigh(n)
	c.emptied = append(c.emptied, n)
	return n.listing != nil || len(n.files) > 0
}

// spare returns which of some orphans are in use. The rest can no longer be opened.
func (c *Client) spare(orphans []uint64) (kept []uint64) {
	c.doomed = nil
	for _, ino := range orphans {
		if n := c.nodes[ino]; c.nameless > 0 || n != nil && (len(n.files) > 0 || len(n.writes) > 0) {
			kept = append(kept, ino)
		} else {
			c.doomed = append(c.doomed, ino)
		}
	}
	return kept
}
