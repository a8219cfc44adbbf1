package vfs

import (
	"context"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/vfs/internal/cache"
	"github.com/gfs/gfs/fs/vfs/internal/queue"
	"github.com/gfs/gfs/fs/wire"
)

// Entry is the answer to a lookup.
type Entry struct {
	Attr  *wire.Attr      // It is nil for a name that does not exist.
	Until leaseclock.Time // An Observer may keep the answer until then, which may be past.
}

// Name is one entry of a directory.
type Name = cache.Name

// fetch asks the master about an inode, and returns the stamp to fill the cache with.
func (c *Client) fetch(ctx context.Context, ino uint64, call *wire.Call) (reply *wire.Reply, began uint64, err error) {
	if n := c.cache.Nodes[ino]; n != nil && n.Local.Uncommitted {
		if err := c.queue.CommitNames(ctx); err != nil {
			return nil, 0, err
		}
	}
	began = c.cache.Stamp
	reply, err = c.conn.Ask(ctx, call)
	return reply, began, err
}

// cachedEntry answers without waiting, or not at all.
func (c *Client) cachedEntry(ino uint64) (Entry, bool) {
	n := c.cache.Nodes[ino]
	if attr := c.queue.Attr(n); attr != nil && !n.Local.Appending() {
		return Entry{n.Local.WithWrites(attr), c.conn.LeaseEnd}, true
	}
	return Entry{}, false
}

// CachedStat is Stat for a caller that can do without the answer.
func (c *Client) CachedStat(ino uint64) (Entry, bool) {
	defer c.mon.Enter().Unlock()
	return c.cachedEntry(ino)
}

// Cached is Lookup for a caller that can do without the answer.
func (c *Client) Cached(dir uint64, name string) (Entry, bool) {
	defer c.mon.Enter().Unlock()
	return c.cached(dir, name)
}

func (c *Client) cached(dir uint64, name string) (Entry, bool) {
	if ino, known := c.queue.Lookup(c.cache.Nodes[dir], name); known {
		return c.cachedEntry(ino)
	}
	return Entry{}, false
}

// Stat returns an inode's attributes, with all that this client has written.
func (c *Client) Stat(ctx context.Context, ino uint64) (Entry, error) {
	defer c.mon.Enter().Unlock()
	return c.stat(ctx, ino)
}

func (c *Client) stat(ctx context.Context, ino uint64) (Entry, error) {
	if e, ok := c.cachedEntry(ino); ok {
		return e, nil
	} else if err := c.queue.PlaceAppends(ctx, c.cache.Nodes[ino]); err != nil {
		return Entry{}, err
	}
	for {
		n := c.cache.Nodes[ino]
		if attr := c.queue.Attr(n); attr != nil {
			return c.entry(n, attr, true), nil
		}
		reply, began, err := c.fetch(ctx, ino, &wire.Call{TakesInline: true, Call: &wire.Call_Lookup{Lookup: &wire.Lookup{Ino: ino}}})
		if err != nil {
			return Entry{}, err
		}
		if n, filled := c.cache.Node(ino), c.cache.Fill(reply.Entries[0], began); !n.Local.Overtook(began) {
			return c.entry(n, reply.Entries[0].Attr, filled), nil
		}
	}
}

func (c *Client) entry(n *queue.Node, attr *wire.Attr, cached bool) Entry {
	e := Entry{Attr: n.Local.WithWrites(attr)}
	if cached && !n.Local.Appending() {
		e.Until = c.conn.LeaseEnd
	}
	return e
}

// Lookup finds a name in a directory. An answer from the cache has passed no check of permissions.
func (c *Client) Lookup(ctx context.Context, cred *wire.Cred, dir uint64, name string) (Entry, error) {
	if err := posix.CheckName([]byte(name)); err != nil {
		return Entry{}, err
	}
	defer c.mon.Enter().Unlock()
	for try := 0; ; try++ {
		ino, until, err := c.resolve(ctx, cred, dir, name)
		if err == nil && ino == 0 && name == wire.SnapshotDir && c.conn.Level >= wire.SnapshotLevel {
			return c.findSnapshots(ctx, cred, dir)
		} else if err != nil || ino == 0 {
			return Entry{Until: until}, err
		}
		e, err := c.stat(ctx, ino)
		if until.Compare(e.Until) < 0 {
			e.Until = until
		}
		// The inode may have lost the name, and been freed, between the two steps.
		if wire.KindOf(err) != wire.Kind_STALE || try == 3 {
			return e, err
		}
	}
}

// findSnapshots always asks the master, which tells nobody when a .snapshot comes or goes.
func (c *Client) findSnapshots(ctx context.Context, cred *wire.Cred, dir uint64) (Entry, error) {
	reply, _, err := c.fetch(ctx, dir, &wire.Call{Cred: cred, Call: &wire.Call_FindSnapshots{FindSnapshots: &wire.FindSnapshots{Ino: dir}}})
	if len(reply.GetEntries()) == 0 {
		return Entry{}, err
	}
	return Entry{Attr: reply.Entries[0].Attr}, nil
}

func (c *Client) resolve(ctx context.Context, cred *wire.Cred, dir uint64, name string) (ino uint64, until leaseclock.Time, err error) {
	ino, known := c.queue.Lookup(c.cache.Nodes[dir], name)
	if !known && c.listAhead(ctx, cred, dir) {
		ino, known = c.queue.Lookup(c.cache.Nodes[dir], name)
	}
	if !known {
		reply, began, err := c.fetch(ctx, dir, &wire.Call{Cred: cred, TakesInline: true, Call: &wire.Call_Lookup{Lookup: &wire.Lookup{Ino: dir, Name: []byte(name)}}})
		if err != nil {
			return 0, until, err
		} else if ino, known = c.cache.FillName(name, reply, began); !known {
			return ino, until, nil
		}
	}
	return ino, c.conn.LeaseEnd, nil
}

// listAhead counts a lookup that missed the cache. Now and then it lists a page of
// the directory, since whoever wants several of its names tends to want more.
func (c *Client) listAhead(ctx context.Context, cred *wire.Cred, dir uint64) (listed bool) {
	const first, every = 8, 256
	n := c.cache.Node(dir)
	if n.Misses++; n.Misses%every != first || wire.IsSnapshotDir(dir) || !c.cache.Current(n) {
		return false
	}
	_, _, err := c.list(ctx, cred, dir, n.ListedUpTo(), true)
	return err == nil
}

// List returns the next names after the given one, in order, and whether more
// may follow. A name that exists throughout a series of calls is returned once.
func (c *Client) List(ctx context.Context, cred *wire.Cred, dir uint64, after string) (names []Name, more bool, err error) {
	defer c.mon.Enter().Unlock()
	if err := c.awaitListed(ctx, dir); err != nil {
		return nil, false, err
	}
	if names, more, err = c.list(ctx, cred, dir, after, false); err == nil {
		c.walkAhead(cred, dir, names)
	}
	return names, more, err
}

// list also fetches the files' inline bytes, if they are likely to be read.
func (c *Client) list(ctx context.Context, cred *wire.Cred, dir uint64, after string, reading bool) (names []Name, more bool, err error) {
	if c.cache.Node(dir).Local.HasPendingNames() {
		if err := c.queue.CommitNames(ctx); err != nil {
			return nil, false, err
		}
	}
	if names, more, ok := c.cache.Page(c.cache.Node(dir), after, c.queue.Attr); ok {
		return names, more, nil
	}
	reply, began, err := c.fetch(ctx, dir, &wire.Call{Cred: cred, TakesInline: reading, Call: &wire.Call_List{List: &wire.List{Ino: dir, After: []byte(after)}}})
	if err != nil {
		return nil, false, err
	}
	return c.cache.FillPage(after, reply, began), reply.More, nil
}
