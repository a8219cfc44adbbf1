// Package cache holds what the master has said of inodes, and will say if it stops being true: attributes, names and
// layouts. It knows nothing of the network, and never waits. Its invariants:
//
//  1. A reply may be overtaken by the news that it is out of date. So every change
//     takes a new stamp, and a reply enters the cache only for inodes that have not
//     changed since its call began.
//  2. Contents are good only while Current says so.
//  3. A pinned Node stays in the cache, though its contents may go.
//
// The caller of a method holds the monitor's lock.
package cache

import (
	"time"

	"github.com/gfs/gfs/fs/wire"
)

const (
	maxWeight  = 1 << 20 // This bounds the cache. A name weighs one, and takes about 64 bytes.
	nodeWeight = 7
	pageNames  = 1024            // Page returns at most so many names.
	recently   = 2 * time.Second // Names that are unused for so long are dropped, so their writers need not wait for this client.
)

// Cache is the inodes that a client knows. L is what its user keeps beside each.
type Cache[L any] struct {
	Nodes    map[uint64]*Node[L] // Only the Cache changes this and Stamp.
	Stamp    uint64              // It is read before a call to the master, and given back with the reply.
	coherent func() bool
	pinned   func(*Node[L]) bool
	weight   int
	dropped  uint64     // The last DropAll took this stamp.
	floor    uint64     // No node that was evicted had changed after this stamp.
	emptied  []*Node[L] // Events have emptied these since the last eviction.
}

// Node is an inode. Only a pinned one outlives the lock for certain.
type Node[L any] struct {
	Ino uint64
	contents
	Opens   int       // So many open files have the inode.
	Busy    int       // So many direct commands that involve the inode are out.
	Misses  int       // So many lookups in the directory went to the master.
	Used    time.Time // The names of the directory were last wanted then.
	Local   L
	changed uint64 // The inode's last change took this stamp.
	weight  int
}

// contents is the master's word on an inode. Any of it may be nil.
type contents struct {
	Attr    *wire.Attr
	Xattrs  []*wire.Xattr
	Layouts []*wire.Layout
	listing *listing
}

// LayoutAt returns the layout that covers an offset, or nil.
func (c *contents) LayoutAt(offset uint64) *wire.Layout {
	for _, l := range c.Layouts {
		if l.Start <= offset && offset < l.End {
			return l
		}
	}
	return nil
}

// New returns an empty Cache. coherent says whether invalidations are sure to reach it.
func New[L any](coherent func() bool, pinned func(*Node[L]) bool) *Cache[L] {
	return &Cache[L]{coherent: coherent, pinned: pinned, Nodes: map[uint64]*Node[L]{}}
}

// Node finds or adds an inode.
func (c *Cache[L]) Node(ino uint64) *Node[L] {
	n := c.Nodes[ino]
	if n == nil {
		n = &Node[L]{Ino: ino, changed: c.floor}
		c.Nodes[ino] = n
		c.weigh(n)
	}
	return n
}

// Current reports whether n's contents may be used. They may not while a direct
// command is out, whose effect another caller may have met at the master.
func (c *Cache[L]) Current(n *Node[L]) bool { return n.Busy == 0 && c.coherent() }

func (c *Cache[L]) unchanged(n *Node[L], began uint64) bool {
	return max(n.changed, c.dropped) <= began
}

// Fill caches an entry of a reply, and reports whether it could.
func (c *Cache[L]) Fill(e *wire.Entry, began uint64) bool {
	n := c.Node(e.Attr.Ino)
	if e.Leased || wire.IsSnapshotDir(n.Ino) || !c.unchanged(n, began) {
		return false
	}
	// The reply may show a command of this client's that it has yet to learn of.
	if old := n.Attr; old != nil && (old.Size != e.Attr.Size || old.Stored != e.Attr.Stored || old.Generation != e.Attr.Generation) {
		n.Layouts = nil
	}
	if n.Attr = e.Attr; e.Layout != nil && n.LayoutAt(e.Layout.Start) == nil {
		n.Layouts = append(n.Layouts, e.Layout)
		c.weigh(n)
	}
	return true
}

// SetXattrs adds to an inode that Fill has just cached.
func (c *Cache[L]) SetXattrs(ino uint64, xattrs []*wire.Xattr) {
	c.Nodes[ino].Xattrs = xattrs
	c.weigh(c.Nodes[ino])
}

// Invalidate forgets all of n's contents but its names.
func (c *Cache[L]) Invalidate(n *Node[L]) {
	c.Stamp++
	n.changed, n.contents = c.Stamp, contents{listing: n.listing}
}

// Apply takes in another client's change, and reports whether the next one is of interest.
func (c *Cache[L]) Apply(change *wire.Change) (kept bool) {
	n := c.Node(change.Ino)
	if c.Invalidate(n); change.AllNames || time.Since(n.Used) > recently {
		n.listing = nil
	}
	for _, name := range change.Names {
		if _, known := n.listing.get(string(name.Name)); known {
			n.listing.set(string(name.Name), name.Ino)
		}
	}
	c.weigh(n)
	c.emptied = append(c.emptied, n)
	return n.listing != nil || n.Opens > 0
}

// Learn takes in the results of this client's own command, for which the master sends
// no events. It returns the inodes that changed, and whether another change raced with each.
func (c *Cache[L]) Learn(results []*wire.Result, began uint64) (raced map[*Node[L]]bool) {
	raced = map[*Node[L]]bool{}
	for _, result := range results {
		for _, change := range result.Changes {
			n := c.Node(change.Ino)
			if _, seen := raced[n]; !seen {
				raced[n] = !c.unchanged(n, began)
			}
			if c.Invalidate(n); !raced[n] {
				n.Attr = change.Attr
				for _, name := range change.Names {
					n.list().set(string(name.Name), name.Ino)
				}
			} else if len(change.Names) > 0 {
				n.listing = nil
			}
			c.weigh(n)
		}
	}
	return raced
}

// DropAll forgets all contents, and refuses the replies that are on their way.
func (c *Cache[L]) DropAll() {
	c.Stamp++
	c.dropped = c.Stamp
	for _, n := range c.Nodes {
		c.discard(n)
	}
}

// DiscardIfGone keeps deleted files from filling the cache.
func (c *Cache[L]) DiscardIfGone(n *Node[L]) {
	if n.Attr != nil && n.Attr.Nlink == 0 && !c.pinned(n) {
		c.discard(n)
	}
}

// Evict brings the cache within its bound. It goes by the map's order, which is random.
func (c *Cache[L]) Evict() {
	for _, n := range c.emptied {
		if n.Attr == nil && n.listing == nil {
			c.discard(n)
		}
	}
	if c.emptied = nil; c.weight <= maxWeight {
		return
	}
	for _, n := range c.Nodes {
		if c.discard(n); c.weight <= maxWeight*3/4 {
			return
		}
	}
}

func (c *Cache[L]) discard(n *Node[L]) {
	n.contents = contents{}
	if c.weigh(n); !c.pinned(n) && c.Nodes[n.Ino] == n {
		delete(c.Nodes, n.Ino)
		c.weight, c.floor = c.weight-nodeWeight, max(c.floor, n.changed)
	}
}

func (c *Cache[L]) weigh(n *Node[L]) {
	weight := nodeWeight
	if n.listing != nil {
		weight += n.listing.names.Len()
	}
	for _, l := range n.Layouts {
		weight += 4 * (len(l.Extents) / 2)
		for _, inline := range l.Inline {
			weight += 1 + len(inline.Data)/64
		}
	}
	for _, x := range n.Xattrs {
		weight += 4 + len(x.Value)/64
	}
	c.weight, n.weight = c.weight+weight-n.weight, weight
}
