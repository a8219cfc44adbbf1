package namespace

import (
	"slices"
	"strings"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// How much one reply holds.
const (
	pageEntries   = 1024
	listExtents   = 2
	lookupExtents = 32
	layoutExtents = 2048
)

// ExtentPage lists up to limit of a file's extents, from the one at offset on.
func (v *View) ExtentPage(ino, offset uint64, limit int) *wire.Layout {
	l := &wire.Layout{Start: offset, End: wire.MaxFileSize}
	for e := range v.extentsIn(ino, offset, l.End) {
		if len(l.Extents) == limit {
			l.End = e.offset
			break
		}
		l.Extents = append(l.Extents, e.wire())
	}
	return l
}

func (c Caller) entry(name string, n *node, extents int) *wire.Entry {
	e := &wire.Entry{Name: []byte(name), Attr: n.Attr, Origin: n.origin}
	if n.permitOpen(c.Cred, posix.Read) == nil {
		e.Layout = c.ExtentPage(n.Ino, 0, extents)
	}
	return e
}

// Lookup finds a name in a directory or, with no name, the inode itself.
func (c Caller) Lookup(call *wire.Lookup) (*wire.Reply, error) {
	reply, ino := &wire.Reply{}, call.Ino
	if len(call.Name) > 0 {
		dir, err := c.dir(ino, posix.Search)
		if err != nil {
			return nil, err
		}
		reply.Dir = dir.Attr
		if ino = c.child(ino, string(call.Name)); ino == 0 {
			return reply, nil
		} else if wire.IsSnapshotDir(call.Ino) && c.climbPast(ino, c.Cred) != nil {
			return nil, wire.Kind_ACCESS
		}
	}
	n, err := c.get(ino)
	if err != nil {
		return nil, err
	}
	c.noteRoom(n.Attr)
	reply.Entries = []*wire.Entry{c.entry(string(call.Name), n, lookupExtents)}
	return reply, nil
}

// List returns a page of a directory's entries, in the order of their names.
func (c Caller) List(call *wire.List) (*wire.Reply, error) {
	dir, err := c.dir(call.Ino, posix.Read|posix.Search)
	if err != nil {
		return nil, err
	}
	c.noteRoom(dir.Attr)
	reply := &wire.Reply{Dir: dir.Attr}
	for e := range c.children(call.Ino, string(call.After)) {
		if reply.More = len(reply.Entries) == pageEntries; reply.More {
			break
		}
		n, _ := c.node(e.ino)
		n.Room = dir.Room
		found := c.entry(e.name, n, listExtents)
		delegate, delegated := c.delegateOf(e.ino)
		found.Leased = delegated && delegate != c.Session
		reply.Entries = append(reply.Entries, found)
	}
	return reply, nil
}

// Layout returns a file's attributes, and its extents from an offset on.
func (c Caller) Layout(call *wire.GetLayout) (*wire.Reply, error) {
	n, err := c.get(call.Ino)
	if err != nil {
		return nil, err
	}
	if err := n.permitOpen(c.Cred, posix.Read); err != nil {
		return nil, err
	}
	return &wire.Reply{Entries: []*wire.Entry{{Attr: n.Attr, Layout: c.ExtentPage(n.Ino, call.Offset, layoutExtents)}}}, nil
}

// Path returns where a directory is.
func (c Caller) Path(ino uint64) ([]byte, error) {
	if _, err := c.dir(ino, 0); err != nil {
		return nil, err
	}
	path := c.local(c.pathOf(ino, ""))
	if len(path) > maxPath {
		return nil, errLongPath
	}
	return path, nil
}

// pathOf returns the path of a name in dir, or the one that it had when dir was
// deleted.
func (v *View) pathOf(dir uint64, name string) []byte {
	names := v.namesTo(dir)
	if name != "" {
		names = append(names, name)
	}
	return []byte("/" + strings.Join(names, "/"))
}

// namesTo returns the parts of dir's path. Those above a directory that has been
// purged are forgotten.
func (v *View) namesTo(dir uint64) (names []string) {
	for ino := range v.ancestry(dir) {
		if x := v.extra(ino); x.name != "" {
			names = append(names, x.name)
		}
	}
	slices.Reverse(names)
	return names
}

// RootCopies returns the root directory's replication, which stands for all.
func (s *State) RootCopies() int {
	root, _ := s.inodes.get(wire.RootIno)
	return int(root.copies)
}

// Find returns the inode at a path, or zero. It follows no symbolic link, and
// takes neither "." nor "..".
func (v *View) Find(path string) uint64 {
	ino := uint64(wire.RootIno)
	for name := range strings.SplitSeq(path, "/") {
		if name != "" && ino != 0 {
			e, _ := v.entries.get(entry{parent: ino, name: name})
			ino = e.ino
		}
	}
	return ino
}
