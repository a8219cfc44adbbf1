package cache

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/gfs/gfs/fs/wire"
)

// Name is one entry of a directory.
type Name struct {
	Name string
	Attr *wire.Attr // It is right about the inode's number and type. The rest may be out of date.
}

// listing is what is known of a directory's names. Inode zero stands for an absent one.
type listing struct {
	names    btree.Map[string, uint64]
	upTo     string // Every name up to this one is in names.
	complete bool   // Every name after upTo is in names too.
}

func (l *listing) covers(name string) bool { return l.complete || name <= l.upTo }

func (l *listing) get(name string) (ino uint64, known bool) {
	if l == nil {
		return 0, false
	}
	ino, known = l.names.Get(name)
	return ino, known || l.covers(name)
}

func (l *listing) set(name string, ino uint64) {
	if ino == 0 && l.covers(name) {
		l.names.Delete(name)
	} else {
		l.names.Set(name, ino)
	}
}

func (c *contents) list() *listing {
	if c.listing == nil {
		c.listing = &listing{}
	}
	return c.listing
}

// ListedUpTo returns the name up to which a directory is known without a gap.
func (c *contents) ListedUpTo() string { return c.list().upTo }

// Listed reports whether the first of a directory's names are known. n may be nil.
func (n *Node[L]) Listed() bool { return n != nil && n.listing != nil && n.listing.covers("\x00") }

// MarkNew notes that a directory has just been made, so that all its names are known.
func (c *contents) MarkNew() { c.list().complete = true }

// AllNames reports whether all of a directory's names are known, and pass a test.
func (c *contents) AllNames(test func(name string) bool) bool {
	ok := c.listing != nil && c.listing.complete
	if ok {
		c.listing.names.Scan(func(name string, ino uint64) bool {
			ok = ino == 0 || test(name)
			return ok
		})
	}
	return ok
}

// Lookup returns what a name means, which is zero if it is absent.
func (c *Cache[L]) Lookup(dir *Node[L], name string) (ino uint64, known bool) {
	ino, known = dir.listing.get(name)
	return ino, known && c.Current(dir)
}

// Page returns the next names after the given one, if they are known and attrOf knows them all.
func (c *Cache[L]) Page(dir *Node[L], after string, attrOf func(*Node[L]) *wire.Attr) (names []Name, more, ok bool) {
	l := dir.listing
	if l == nil || !l.covers(after+"\x00") || !c.Current(dir) {
		return nil, false, false
	}
	dir.Used, ok, more = time.Now(), true, !l.complete
	l.names.Ascend(after+"\x00", func(name string, ino uint64) bool {
		if len(names) == pageNames || !l.covers(name) {
			more = true
			return false
		}
		if ino != 0 {
			attr := attrOf(c.Nodes[ino])
			names, ok = append(names, Name{name, attr}), attr != nil
		}
		return ok
	})
	return names, more, ok && (len(names) > 0 || !more)
}

// FillName caches the reply to a lookup, and returns what the name means.
func (c *Cache[L]) FillName(name string, reply *wire.Reply, began uint64) (ino uint64, cached bool) {
	for _, e := range reply.Entries {
		ino = e.Attr.Ino
		c.Fill(e, began)
	}
	return ino, c.fillDir(reply.Dir, began, func(l *listing) { l.set(name, ino) })
}

// FillPage caches the reply to a call for the names after the given one, and returns them.
func (c *Cache[L]) FillPage(after string, reply *wire.Reply, began uint64) []Name {
	page := make([]Name, len(reply.Entries))
	for i, e := range reply.Entries {
		c.Fill(e, began)
		page[i] = Name{string(e.Name), e.Attr}
	}
	c.fillDir(reply.Dir, began, func(l *listing) {
		for _, e := range page {
			l.set(e.Name, e.Attr.Ino)
		}
		if l.covers(after) && reply.More {
			l.upTo = max(l.upTo, page[len(page)-1].Name)
		} else if l.covers(after) {
			l.complete = true
		}
	})
	return page
}

func (c *Cache[L]) fillDir(attr *wire.Attr, began uint64, add func(*listing)) (cached bool) {
	if cached = c.Fill(&wire.Entry{Attr: attr}, began); cached {
		dir := c.Nodes[attr.Ino]
		add(dir.list())
		dir.Used = time.Now()
		c.weigh(dir)
	}
	return cached
}
