package vfs

import (
	"context"
	"time"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// Entry is the answer to a lookup.
type Entry struct {
	// Attr is nil for a name that does not exist.
	Attr *wire.Attr
	// Until is how long an Observer may keep the answer. It may be in the past.
	Until leaseclock.Time
}

// fetch asks the master about an inode, and returns the stamp to fill with. The
// caller holds c.mu, which is let go meanwhile.
func (c *Client) fetch(ctx context.Context, ino uint64, call *wire.Call) (reply *wire.Reply, began uint64, err error) {
	if n := c.nodes[ino]; n != nil && n.unborn {
		if err := c.commit(ctx, c.barrier()); err != nil {
			return nil, 0, err
		}
	}
	began = c.stamp
	c.mu.Unlock()
	defer c.mu.Lock()
	reply, err = c.Ask(ctx, call)
	return reply, began, err
}

// current reports whether what is cached of n may be used. Not while a direct
// command is out, whose effect another caller may have met at the master.
func (c *Client) current(n *node) bool { return n.busy == 0 && c.coherent() }

// known returns an inode's attributes but for its uncommitted writes, or nil.
func (c *Client) known(n *node) *wire.Attr {
	switch {
	case n == nil:
		return nil
	case n.ahead != nil:
		return n.ahead
	case c.current(n):
		return n.attr
	}
	return nil
}

func (c *Client) knownName(dir *node, name string) (ino uint64, known bool) {
	if dir == nil {
		return 0, false
	}
	dir.used = time.Now()
	if p, ok := dir.pending[name]; ok {
		return p.ino, true
	}
	ino, known = dir.listing.get(name)
	return ino, known && c.current(dir)
}

// cachedEntry answers without waiting, or not at all.
func (c *Client) cachedEntry(ino uint64) (Entry, bool) {
	n := c.nodes[ino]
	attr := c.known(n)
	if attr == nil || n.appending() {
		return Entry{}, false
	}
	return Entry{n.withWrites(attr), c.leaseEnd}, true
}

// Cached is Lookup for a caller that can do without the answer.
func (c *Client) Cached(dir uint64, name string) (Entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ino, known := c.knownName(c.nodes[dir], name)
	if !known {
		return Entry{}, false
	}
	return c.cachedEntry(ino)
}

// Stat returns an inode's attributes, with all that this client has written.
func (c *Client) Stat(ctx context.Context, ino uint64) (Entry, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.cachedEntry(ino); ok {
		return e, nil
	}
	if err := c.placeAppends(ctx, c.nodes[ino]); err != nil {
		return Entry{}, err
	}
	for {
		if attr := c.known(c.nodes[ino]); attr != nil {
			return c.entry(c.nodes[ino], attr, true), nil
		}
		reply, began, err := c.fetch(ctx, ino, &wire.Call{Call: &wire.Call_Lookup{Lookup: &wire.Lookup{Ino: ino}}})
		if err != nil {
			return Entry{}, err
		}
		// The reply may lack a write that has since left n.writes.
		if n, filled := c.node(ino), c.fill(reply.Entries[0], began); n.wrote <= began && n.ahead == nil {
			return c.entry(n, reply.Entries[0].Attr, filled), nil
		}
	}
}

func (c *Client) entry(n *node, attr *wire.Attr, cached bool) Entry {
	e := Entry{Attr: n.withWrites(attr)}
	if cached && !n.appending() {
		e.Until = c.leaseEnd
	}
	return e
}

// Lookup finds a name in a directory. An answer from the cache has passed no
// check of permissions.
func (c *Client) Lookup(ctx context.Context, cred *wire.Cred, dir uint64, name string) (Entry, error) {
	for try := 0; ; try++ {
		ino, until, err := c.resolve(ctx, cred, dir, name)
		if err != nil || ino == 0 {
			return Entry{Until: until}, err
		}
		e, err := c.Stat(ctx, ino)
		if until.Compare(e.Until) < 0 {
			e.Until = until
		}
		// The inode may have lost the name, and been freed, between the two steps.
		if wire.KindOf(err) != wire.Kind_STALE || try == 3 {
			return e, err
		}
	}
}

func (c *Client) resolve(ctx context.Context, cred *wire.Cred, dir uint64, name string) (ino uint64, until leaseclock.Time, err error) {
	if err := posix.CheckName([]byte(name)); err != nil {
		return 0, until, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	ino, known := c.knownName(c.nodes[dir], name)
	if !known && c.listAhead(ctx, cred, dir) {
		ino, known = c.knownName(c.nodes[dir], name)
	}
	if known {
		return ino, c.leaseEnd, nil
	}
	ino = 0
	reply, began, err := c.fetch(ctx, dir, &wire.Call{Cred: cred, Call: &wire.Call_Lookup{Lookup: &wire.Lookup{Ino: dir, Name: []byte(name)}}})
	if err != nil {
		return 0, until, err
	}
	for _, e := range reply.Entries {
		ino = e.Attr.Ino
		c.fill(e, began)
	}
	if c.fill(&wire.Entry{Attr: reply.Dir}, began) {
		n := c.nodes[dir]
		n.list().set(name, ino)
		n.used, until = time.Now(), c.leaseEnd
		c.weigh(n)
	}
	return ino, until, nil
}
