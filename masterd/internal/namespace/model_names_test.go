package namespace

import (
	"cmp"
	"maps"
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

func (c *call) create(op *wire.Create) {
	kind := op.Mode & syscall.S_IFMT
	nameless := len(op.Name) == 0 && kind == syscall.S_IFREG
	var dir *file
	if nameless {
		dir = c.get(op.Parent)
		c.refuse(!dir.isDir(), wire.Kind_NOT_DIR)
		c.changeDir(dir)
	} else {
		dir = c.findFree(op.Parent, op.Name)
	}
	if c.refuse(kind == syscall.S_IFCHR && c.cred.GetUid() != 0, wire.Kind_NOT_PERMITTED); !c.ok() {
		return
	}
	f := &file{
		ino: max(op.Ino, c.result.Attr.GetIno()), mode: op.Mode &^ op.Umask, uid: c.cred.GetUid(), gid: c.cred.GetGid(),
		copies: dir.copies, mtime: c.now, target: string(op.Target), linkable: nameless, xattrs: map[string]string{},
	}
	if kind == syscall.S_IFDIR {
		if f.kids = map[string]*file{}; op.Lease {
			f.delegation = c.session
		}
	}
	if c.files[f.ino] = f; !nameless {
		c.enter(dir, op.Name, f)
	}
}

func (c *call) link(op *wire.Link) {
	dir, f := c.findFree(op.Parent, op.Name), c.mutable(op.Ino)
	c.refuse(f.isDir() || !c.owns(f) && !c.may(f, 6), wire.Kind_NOT_PERMITTED)
	if c.refuse(!c.named(f) && !f.linkable, wire.Kind_NOT_EXIST); c.ok() {
		f.linkable = false
		c.enter(dir, op.Name, f)
	}
}

func (c *call) takeTree(dir, f *file) {
	c.takeName(dir, f)
	c.refuse(len(f.kids) > 0 && !c.ownsOrMade(f), wire.Kind_NOT_PERMITTED)
}

func (c *call) remove(op *wire.Remove) {
	if wire.IsSnapshotDir(op.Parent) {
		c.deleteSnapshot(op)
		return
	}
	dir, f := c.find(op.Parent, op.Name)
	if c.refuse(f == nil, wire.Kind_NOT_EXIST) {
		return
	}
	c.takeTree(dir, f)
	c.refuse(f.sheltersSnapshots(), wire.Kind_NOT_EMPTY)
	c.refuse(f.readOnly && op.What != wire.Remove_SNAPSHOT, wire.Kind_READ_ONLY)
	switch op.What {
	case wire.Remove_FILE:
		c.refuse(f.isDir(), wire.Kind_IS_DIR)
	case wire.Remove_EMPTY_DIR:
		c.refuse(!f.isDir(), wire.Kind_NOT_DIR)
		c.refuse(len(f.kids) > 0, wire.Kind_NOT_EMPTY)
	case wire.Remove_SNAPSHOT:
		c.refuse(f.snapshotBy == nil, wire.Kind_INVALID)
	}
	if c.ok() {
		c.toTrash(dir, op.Name)
	}
}

func (c *call) move(from, f, to *file) {
	c.takeName(from, f)
	c.changeDir(to)
	c.refuse(f.readOnly, wire.Kind_READ_ONLY)
	c.refuse(f.sheltersSnapshots() && !c.root().contains(to), wire.Kind_NOT_EMPTY)
	if f.isDir() && from != to {
		c.refuse(slices.Contains(c.above(to), f), wire.Kind_INVALID)
		c.need(f, 2)
	}
}

func (c *call) rename(op *wire.Rename) {
	from, f := c.find(op.Parent, op.Name)
	to, old := c.find(op.NewParent, op.NewName)
	c.refuse(op.NoReplace && op.Exchange, wire.Kind_INVALID)
	c.refuse(f == nil || op.Exchange && old == nil, wire.Kind_NOT_EXIST)
	if c.refuse(op.NoReplace && old != nil, wire.Kind_EXIST); !c.ok() || f == old {
		return
	}
	c.move(from, f, to)
	if op.Exchange {
		c.move(to, old, from)
	} else if old != nil {
		c.takeName(to, old)
		c.refuse(old.readOnly, wire.Kind_READ_ONLY)
		c.refuse(old.isDir() && !f.isDir(), wire.Kind_IS_DIR)
		c.refuse(!old.isDir() && f.isDir(), wire.Kind_NOT_DIR)
		c.refuse(len(old.kids) > 0 || old.sheltersSnapshots(), wire.Kind_NOT_EMPTY)
	}
	if !c.ok() {
		return
	}
	if c.leave(from, op.Name); op.Exchange {
		c.enter(from, op.Name, old)
	} else if old != nil {
		c.toTrash(to, op.NewName)
	}
	c.enter(to, op.NewName, f)
}

// sees reports whether an entry of the trash is the caller's.
func (c *call) sees(id uint64) bool {
	d := c.trash[id]
	return d != nil && (c.owns(d.file) || d.uid == c.cred.Uid)
}

func (c *call) undelete(id uint64) {
	if c.refuse(!c.sees(id), wire.Kind_NOT_EXIST) {
		return
	}
	d, dir := c.trash[id], c.root()
	c.get(d.file.ino)
	for _, name := range c.pathTo(d.dir) {
		if dir = dir.kids[name]; c.refuse(dir == nil, wire.Kind_NOT_EXIST) {
			return
		}
	}
	if c.findFree(dir.ino, []byte(d.name)); c.ok() {
		delete(c.trash, id)
		c.enter(dir, []byte(d.name), d.file)
	}
}

// copying is a snapshot that has been taken, and has yet to get its name.
type copying struct {
	op    *wire.Snapshot
	by    call
	top   *file
	level uint32
	// replaces has, for the copies in a restore, the directories that had their paths.
	replaces map[*file]*file
}

func (f *file) deepCopy(readOnly bool, copies map[*file]*file) *file {
	if copies[f] != nil {
		return copies[f]
	}
	twin := &file{
		mode: f.mode, uid: f.uid, gid: f.gid, copies: f.copies, mtime: f.mtime, readOnly: readOnly, name: f.name,
		data: slices.Clone(f.data), target: f.target, xattrs: maps.Clone(f.xattrs), kids: maps.Clone(f.kids),
	}
	for name, kid := range f.kids {
		twin.kids[name] = kid.deepCopy(readOnly, copies)
		twin.kids[name].parent = twin
	}
	copies[f] = twin
	return twin
}

func (c *call) destination(op *wire.Snapshot, isDir bool) (dir, old *file) {
	dir, old = c.find(op.Parent, op.Name)
	if c.changeDir(dir); old != nil {
		c.refuse(!op.Restore, wire.Kind_EXIST)
		c.refuse(old.readOnly, wire.Kind_READ_ONLY)
		c.takeTree(dir, old)
		c.refuse((&file{kids: old.kids}).sheltersSnapshots() || old.sheltersSnapshots() && !isDir, wire.Kind_NOT_EMPTY)
	}
	return dir, old
}

func (c *call) snapshot(op *wire.Snapshot) {
	if op.Parent == wire.OwnSnapshots {
		c.takeSnapshot(op)
		return
	}
	source := cmp.Or(c.files[op.Source], c.past[op.Source])
	dir, old := c.destination(op, source == nil || source.isDir())
	c.refuse(c.copying != nil, wire.Kind_UNAVAILABLE)
	if c.refuse(source == nil, wire.Kind_STALE) {
		return
	}
	if c.need(source, 4); source.isDir() {
		c.need(source, 1)
	}
	if c.refuse(source.contains(dir), wire.Kind_INVALID); c.ok() {
		c.copying = &copying{op, *c, source.deepCopy(op.ReadOnly && !op.Restore, map[*file]*file{}), c.level, map[*file]*file{}}
		c.copying.top.parent = dir
		c.copying.copyQuotas(source, c.copying.top, old)
	}
}

// publish names the copy, if its maker still may. It returns the maker's call.
func (m *model) publish() *call {
	job, c := m.copying, m.copying.by
	dir, old := c.destination(job.op, job.top.isDir())
	if c.refuse(!m.sessions[c.session], wire.Kind_EXPIRED); !c.ok() {
		job.passQuotas(nil)
		return &c
	}
	job.passQuotas(old)
	if old != nil {
		c.toTrash(dir, job.op.Name)
		job.top.snapshots, old.snapshots = old.snapshots, nil
	}
	if c.enter(dir, job.op.Name, job.top); !job.op.Restore {
		job.top.snapshotBy = new(c.cred.GetUid())
	}
	return &c
}
