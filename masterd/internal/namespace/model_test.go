package namespace

import (
	"cmp"
	"maps"
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

// model is the namespace written as plainly as possible: a tree of maps, with
// each file's bytes in a slice. It shares no code with State, and keeps no counts.
type model struct {
	files     map[uint64]*file
	sessions  map[uint64]bool
	trash     map[uint64]*deleted
	deletions uint64
	open      map[uint64]uint64 // The session of each open chunk.
	// disk is what chunkservers hold. No byte that was written is zero.
	disk    map[uint64][]byte
	copying *copying
	level   uint32
	past    map[uint64]*file // What the directory snapshots have, by the numbers that clients see.
}

type file struct {
	ino                    uint64
	mode, uid, gid, copies uint32
	mtime                  int64
	readOnly, linkable     bool
	data                   []byte // Zero in holes.
	target                 string
	xattrs                 map[string]string
	kids                   map[string]*file // Nil unless it is a directory.
	parent                 *file            // Of a directory: where it is, or last was.
	name                   string
	snapshotBy             *uint32
	snapshots              map[string]*fullCopy
	quota, savedQuota      uint64 // Of bytes, and too large to be reached.
	delegation             uint64
	locks                  map[lockOwner]*[lockCells]wire.Lock_Type
}

type deleted struct {
	dir, file *file
	name      string
	uid       uint32
}

// call is one operation as the model sees it. It gathers every reason to refuse,
// so the model need not know in which order State looks for them.
type call struct {
	*model
	session  uint64
	cred     *wire.Cred
	now      int64
	result   *wire.Result // From State, for the numbers that State chooses.
	refusals []wire.Kind
	value    uint64
}

func (f *file) isDir() bool { return f.kids != nil }

func (m *model) root() *file    { return m.files[wire.RootIno] }
func (m *model) inos() []uint64 { return slices.Sorted(maps.Keys(m.files)) }

func (m *model) named(f *file) bool {
	if f.isDir() {
		return f == m.root() || m.files[f.parent.ino] != nil && f.parent.kids[f.name] == f
	}
	return m.nameCounts()[f] > 0
}

func (m *model) nameCounts() map[*file]uint32 {
	counts := map[*file]uint32{}
	for _, dir := range m.files {
		for _, f := range dir.kids {
			counts[f]++
		}
	}
	return counts
}

func (m *model) orphans() (inos []uint64) {
	kept := m.nameCounts()
	for _, d := range m.trash {
		kept[d.file]++
	}
	for _, ino := range m.inos()[1:] {
		if kept[m.files[ino]] == 0 {
			inos = append(inos, ino)
		}
	}
	return inos
}

// above returns dir and the directories that it is or was in, nearest first.
func (m *model) above(dir *file) (dirs []*file) {
	for ; dir != nil && m.files[dir.ino] != nil; dir = dir.parent {
		dirs = append(dirs, dir)
	}
	return dirs
}

func (m *model) pathTo(dir *file) (names []string) {
	for _, d := range slices.Backward(m.above(dir)) {
		if d.name != "" {
			names = append(names, d.name)
		}
	}
	return names
}

func (f *file) contains(other *file) bool {
	for _, kid := range f.kids {
		if kid.contains(other) {
			return true
		}
	}
	return f == other
}

func (c *call) refuse(when bool, kind wire.Kind) bool {
	if when {
		c.refusals = append(c.refusals, kind)
	}
	return when
}

func (c *call) ok() bool          { return len(c.refusals) == 0 }
func (c *call) owns(f *file) bool { return c.cred.GetUid() == 0 || c.cred.Uid == f.uid }

func (c *call) ownsOrMade(f *file) bool {
	return c.owns(f) || f.snapshotBy != nil && *f.snapshotBy == c.cred.Uid
}

func (c *call) inGroup(gid uint32) bool {
	return c.cred.Gid == gid || slices.Contains(c.cred.Groups, gid)
}

func (c *call) may(f *file, want uint32) bool {
	bits := f.mode
	switch {
	case c.cred.GetUid() == 0:
		return true
	case c.cred.Uid == f.uid:
		bits >>= 6
	case c.inGroup(f.gid):
		bits >>= 3
	}
	return bits&want == want
}

func (c *call) need(f *file, want uint32) { c.refuse(!c.may(f, want), wire.Kind_ACCESS) }

// get returns a stand-in for an inode that does not exist, so that checks go on.
func (c *call) get(ino uint64) *file {
	f := cmp.Or(c.files[ino], c.past[ino])
	if c.refuse(f == nil, wire.Kind_STALE) {
		return &file{}
	}
	c.refuse(f.delegation != 0 && f.delegation != c.session, wire.Kind_LEASED)
	return f
}

func (c *call) mutable(ino uint64) *file {
	f := c.get(ino)
	c.refuse(f.readOnly, wire.Kind_READ_ONLY)
	return f
}

// find returns a directory, and what a name in it means.
func (c *call) find(parent uint64, name []byte) (dir, child *file) {
	dir = c.get(parent)
	c.refuse(string(name) == ".." || len(name) == 0, wire.Kind_INVALID)
	c.refuse(!dir.isDir(), wire.Kind_NOT_DIR)
	c.refuse(dir.isDir() && !c.named(dir), wire.Kind_NOT_EXIST)
	c.need(dir, 1)
	if child = dir.kids[string(name)]; child != nil {
		c.get(child.ino)
	}
	return dir, child
}

func (c *call) changeDir(dir *file) {
	c.refuse(dir.readOnly, wire.Kind_READ_ONLY)
	c.need(dir, 3)
}

func (c *call) findFree(parent uint64, name []byte) *file {
	dir, child := c.find(parent, name)
	c.refuse(child != nil, wire.Kind_EXIST)
	c.changeDir(dir)
	return dir
}

func (c *call) takeName(dir, child *file) {
	c.changeDir(dir)
	c.refuse(dir.mode&syscall.S_ISVTX != 0 && !c.owns(dir) && !c.ownsOrMade(child), wire.Kind_NOT_PERMITTED)
}

func (c *call) enter(dir *file, name []byte, f *file) {
	dir.kids[string(name)], dir.mtime = f, c.now
	f.parent, f.name = dir, string(name)
}

func (c *call) leave(dir *file, name []byte) {
	delete(dir.kids, string(name))
	dir.mtime = c.now
}

func (c *call) toTrash(dir *file, name []byte) {
	c.deletions++
	c.trash[c.deletions] = &deleted{dir, dir.kids[string(name)], string(name), c.cred.GetUid()}
	c.leave(dir, name)
}

// run does op to the model, unless it finds a reason to refuse.
func (c *call) run(op *wire.Op) {
	if c.refuse(c.session != 0 && !c.sessions[c.session], wire.Kind_EXPIRED) {
		return
	}
	switch op := op.Op.(type) {
	case *wire.Op_Create:
		c.create(op.Create)
	case *wire.Op_Link:
		c.link(op.Link)
	case *wire.Op_Remove:
		c.remove(op.Remove)
	case *wire.Op_Rename:
		c.rename(op.Rename)
	case *wire.Op_Publish:
		c.publishFile(op.Publish)
	case *wire.Op_RemoveUnchanged:
		c.removeUnchanged(op.RemoveUnchanged)
	case *wire.Op_Concat:
		c.concat(op.Concat)
	case *wire.Op_SetAttr:
		c.setAttr(op.SetAttr)
	case *wire.Op_SetXattr:
		c.setXattr(op.SetXattr)
	case *wire.Op_Write:
		c.write(op.Write, nil)
	case *wire.Op_WriteInline:
		c.write(op.WriteInline.Write, op.WriteInline.Inline.Data)
	case *wire.Op_Punch:
		c.punch(op.Punch)
	case *wire.Op_Clone:
		c.clone(op.Clone)
	case *wire.Op_Lease:
		c.delegation(op.Lease)
	case *wire.Op_SetLock:
		c.setLock(op.SetLock)
	case *wire.Op_Snapshot:
		c.snapshot(op.Snapshot)
	case *wire.Op_SetQuota:
		c.setQuota(op.SetQuota)
	case *wire.Op_RaiseLevel:
		c.level = op.RaiseLevel.Level
	case *wire.Op_Undelete:
		c.undelete(op.Undelete.Id)
	case *wire.Op_Discard:
		for _, id := range op.Discard.Ids {
			if c.sees(id) {
				delete(c.trash, id)
			}
		}
	case *wire.Op_Allocate:
		c.value = c.result.Value
		c.open[c.value], c.disk[c.value] = c.session, nil
	case *wire.Op_Seal:
		if c.open[op.Seal.Handle] == c.session {
			delete(c.open, op.Seal.Handle)
		}
	case *wire.Op_EndSession:
		c.endSession(op.EndSession.Session)
	case *wire.Op_StartSession:
		c.sessions[op.StartSession.Session] = true
	case *wire.Op_Relocate:
		session, open := c.open[op.Relocate.Handle]
		c.refuse(!open || session != 0, wire.Kind_EXPIRED)
	default: // Upkeep, which changes nothing that has a name.
		c.refuse(c.session != 0, wire.Kind_UNSUPPORTED)
	}
}

func (c *call) endSession(id uint64) {
	if c.refuse(c.session != 0 && c.session != id, wire.Kind_UNSUPPORTED) {
		return
	}
	delete(c.sessions, id)
	maps.DeleteFunc(c.open, func(_, session uint64) bool { return session == id })
	for _, f := range c.files {
		maps.DeleteFunc(f.locks, func(h lockOwner, _ *[lockCells]wire.Lock_Type) bool { return h.session == id })
		if f.delegation == id {
			f.delegation = 0
		}
	}
}
