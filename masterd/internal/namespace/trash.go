package namespace

import (
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// purgeBudget bounds the inodes, entries and extents that one command frees.
// Masters that replay one log must agree on it.
var purgeBudget = 4096

// trashed is a name that was taken away. Ids rise with time.
type trashed struct {
	parent, ino uint64
	name        string
	time        int64
	uid         uint32 // Who did it.
}

func (t *tx) moveToTrash(s *slot) {
	t.detach(s.dir, s.name, s.child)
	s.child.dropLink()
	s.child.trashed++
	t.put(s.child)
	t.trash.set(t.nextTrash, trashed{s.dir.Ino, s.child.Ino, s.name, t.logged, t.Cred.GetUid()})
	t.trashByDir.set([2]uint64{s.dir.Ino, t.nextTrash})
	t.nextTrash++
}

// ownTrash finds an entry that the caller deleted, or whose file the caller owns.
// Both the place and the file must be in scope: a file that lives on under a name
// outside is no longer the caller's to bring back.
func (c Caller) ownTrash(id uint64) (trashed, *node, bool) {
	e, ok := c.trash.get(id)
	if !ok || c.hidesInodes() && (c.enter(e.parent) != nil || c.Reach(e.ino) != nil) {
		return e, nil, false
	}
	n, _ := c.node(e.ino)
	return e, n, posix.Owns(c.Cred, n.Attr) || c.Cred.Uid == e.uid
}

func (t *tx) forget(id uint64, e trashed, n *node) {
	t.trash.delete(id)
	t.trashByDir.delete([2]uint64{e.parent, id})
	n.trashed--
}

func (t *tx) discard(ids []uint64) error {
	if len(ids) > wire.MaxExtents {
		return wire.Kind_TOO_BIG
	}
	for _, id := range ids {
		if e, n, ok := t.ownTrash(id); ok {
			t.forget(id, e, n)
			t.store(n)
		}
	}
	return nil
}

// home returns the directory that an entry goes back to: whichever has the path
// that dir has, or had before it or a tree around it was deleted.
func (t *tx) home(dir uint64) (uint64, error) {
	ino := uint64(wire.RootIno)
	for _, name := range t.namesTo(dir) {
		e, ok := t.entries.get(entry{parent: ino, name: name})
		if !ok {
			return 0, wire.Errorf(wire.Kind_NOT_EXIST, "its directory %q is gone; restore or make that first", name)
		}
		ino = e.ino
	}
	return ino, nil
}

func (t *tx) undelete(id uint64) error {
	e, _, ok := t.ownTrash(id)
	if !ok {
		return wire.Errorf(wire.Kind_NOT_EXIST, "not in the trash")
	}
	n, err := t.get(e.ino)
	if err != nil {
		return err
	}
	parent, err := t.home(e.parent)
	if err != nil {
		return err
	}
	s, err := t.freeSlot(parent, []byte(e.name))
	if err != nil {
		return err
	}
	if err := t.demand().add(parent, t.weight(n.Ino)).check(); err != nil {
		return err
	}
	if !posix.IsDir(n.Attr) {
		n.Nlink++
	} else {
		n.Nlink = 2 + n.subdirs
	}
	t.forget(id, e, n)
	t.attach(s.dir, s.name, n)
	t.result.Attr = n.Attr
	return nil
}

// Trash returns a page of the caller's trash, oldest first, and where the next
// page starts, or zero. If parent is set, only entries from that directory count.
func (c Caller) Trash(first, parent uint64) (entries []*wire.TrashEntry, next uint64) {
	page := &listing{view: &c.View}
	visit := func(id uint64) bool {
		if e, _ := c.trash.get(id); !page.admit(e.parent) {
			next = id
			return false
		}
		if e, n, ok := c.ownTrash(id); ok {
			dir, _ := c.inodes.get(e.parent)
			entries = appendListed(page, entries, &wire.TrashEntry{
				Id: id, Path: c.listedPath(e.parent, e.name), Time: e.time, Attr: n.Attr, Parent: e.parent, LastSweep: id >= dir.trashID(), Uid: &e.uid,
			})
		}
		return true
	}
	if parent != 0 && c.hidesInodes() && c.enter(parent) != nil {
		return nil, 0
	} else if parent != 0 {
		for key := range c.trashByDir.from([2]uint64{parent, first}) {
			if key[0] != parent || !visit(key[1]) {
				break
			}
		}
		return entries, next
	}
	for id := range c.trash.from(first) {
		if !visit(id) {
			break
		}
	}
	return entries, next
}

// OldTrash returns up to limit of the oldest entries: those deleted before the
// given time, and as many more as it takes to reach so many entries and bytes.
func (s *State) OldTrash(before int64, entries int, bytes int64, limit int) []uint64 {
	var ids []uint64
	for id, e := range s.trash.from(0) {
		if len(ids) == limit || e.time >= before && len(ids) >= entries && bytes <= 0 {
			break
		}
		ids = append(ids, id)
		in, _ := s.inodes.get(e.ino)
		if bytes -= int64(in.stored); !s.isEmpty(e.ino) {
			bytes = 0 // A whole tree, which may share its data: see what it frees first.
		}
	}
	return ids
}

// Orphans returns up to limit inodes that nothing names, from first on.
func (s *State) Orphans(first uint64, limit int) []uint64 { return s.orphans.keys(first, limit) }

// EmptyAbove returns the empty directories that the inodes were deleted from, and
// the empty ones above those.
func (v *View) EmptyAbove(inos []uint64) map[uint64]bool {
	dirs := map[uint64]bool{}
	for _, ino := range inos {
		in, _ := v.inodes.get(ino)
		for dir := range v.ancestry(in.parent) {
			if dirs[dir] || !v.isEmpty(dir) {
				break
			}
			dirs[dir] = true
		}
	}
	return dirs
}

// purge frees orphans. One that is too large is left smaller, for next time.
func (t *tx) purge(inos []uint64) {
	budget := purgeBudget
	for _, ino := range inos {
		if _, ok := t.orphans.get(ino); !ok {
			continue
		}
		n, _ := t.node(ino)
		t.purgeEntries(n, &budget)
		t.purgeExtents(n, &budget)
		if budget--; budget < 0 {
			n.linkable = false // What is left of it must never get a name.
			t.store(n)
			t.change(n).AllNames = true
			return
		}
		t.free(ino)
	}
}

func (t *tx) purgeEntries(dir *node, budget *int) {
	var names []entry
	for e := range t.children(dir.Ino, "") {
		if *budget--; *budget < 0 {
			break
		}
		names = append(names, e)
	}
	for _, e := range names {
		child, _ := t.node(e.ino)
		t.unname(dir, e.name, child)
		child.dropLink()
		t.store(child)
		t.change(child)
	}
}

func (t *tx) purgeExtents(n *node, budget *int) {
	var end uint64
	for e := range t.extentsIn(n.Ino, 0, wire.MaxFileSize) {
		if *budget--; *budget < 0 {
			break
		}
		end = e.end()
	}
	if end > 0 {
		t.cut(n, 0, end)
	}
}

func (t *tx) free(ino uint64) {
	t.work++
	t.preserve(ino)
	t.inodes.delete(ino)
	t.dropMarksIfGone(ino)
	t.extras.delete(ino)
	t.snapshots.delete(ino)
	t.orphans.delete(ino)
	t.totals.delete(ino)
	t.quotas.delete(ino)
	t.policies.delete(ino)
	t.setDelegation(ino, 0)
	for _, l := range t.locks[ino] {
		t.sessions[l.Session].locks--
	}
	delete(t.locks, ino)
	t.result.Changes = append(t.result.Changes, &wire.Change{Ino: ino, AllNames: true})
}
