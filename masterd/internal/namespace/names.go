package namespace

import (
	"iter"
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// children yields a directory's entries whose names come after the given one.
func (v *View) children(dir uint64, after string) iter.Seq[entry] {
	if !isLive(dir) {
		return v.pastChildren(dir, after)
	}
	return func(yield func(entry) bool) {
		for e := range v.entries.from(entry{parent: dir, name: after + "\x00"}) {
			if e.parent != dir || !yield(e) {
				return
			}
		}
	}
}

func (v *View) isEmpty(dir uint64) bool {
	for range v.children(dir, "") {
		return false
	}
	return true
}

// ancestry yields ino and each directory above it, as far as they exist. Above
// a deleted directory is the one that it was deleted from.
func (v *View) ancestry(ino uint64) iter.Seq2[uint64, inode] {
	return func(yield func(uint64, inode) bool) {
		// Rows from different times can make a circle, above a number that a client has made up.
		for guard := (cycleGuard{}); isLive(ino) || !guard.repeats(ino); {
			in, ok := v.inode(ino)
			if !ok || !yield(ino, in) || ino == wire.RootIno {
				return
			}
			ino = in.parent
		}
	}
}

// cycleGuard notices, within a few turns, that a walk goes round in a circle.
type cycleGuard struct{ steps, seen uint64 }

func (g *cycleGuard) repeats(ino uint64) bool {
	repeated := g.steps > 0 && ino == g.seen
	if g.steps++; g.steps&(g.steps-1) == 0 {
		g.seen = ino
	}
	return repeated
}

// within reports whether dir is top, or lies below it.
func (v *View) within(dir, top uint64) bool {
	for ino, in := range v.ancestry(dir) {
		if ino == top || in.nlink == 0 {
			return ino == top
		}
	}
	return false
}

// slot is a name in a directory that the caller may change.
type slot struct {
	dir   *node
	name  string
	child *node // Nil if the name is free.
}

func (t *tx) slot(parent uint64, name []byte) (*slot, error) {
	if err := posix.CheckName(name); err != nil {
		return nil, err
	}
	dir, err := t.dir(parent, posix.Search)
	if err != nil {
		return nil, err
	}
	if dir.Nlink == 0 {
		return nil, wire.Kind_NOT_EXIST
	}
	s := &slot{dir: dir, name: string(name)}
	if ino := t.child(parent, s.name); ino != 0 {
		s.child, err = t.get(ino)
	}
	return s, err
}

func (t *tx) mayChange(dir *node) error {
	if dir.ReadOnly {
		return errReadOnly
	}
	return dir.permit(t.Cred, posix.Write|posix.Search)
}

func (t *tx) freeSlot(parent uint64, name []byte) (*slot, error) {
	s, err := t.slot(parent, name)
	if err != nil {
		return nil, err
	}
	if s.child != nil {
		return nil, wire.Kind_EXIST
	}
	return s, t.mayChange(s.dir)
}

// mayEmpty checks that the caller may take the slot's name away from its child.
func (t *tx) mayEmpty(s *slot) error {
	if s.child == nil {
		return wire.Kind_NOT_EXIST
	}
	if err := t.mayChange(s.dir); err != nil {
		return err
	}
	if s.dir.Mode&syscall.S_ISVTX != 0 && !posix.Owns(t.Cred, s.dir.Attr) && !t.ownsOrMade(s.child) {
		return wire.Kind_NOT_PERMITTED
	}
	return nil
}

// ownsOrMade reports whether n is the caller's, or a snapshot that the caller made.
func (t *tx) ownsOrMade(n *node) bool {
	snap, isSnapshot := t.snapshots.get(n.Ino)
	return posix.Owns(t.Cred, n.Attr) || isSnapshot && snap.uid == t.Cred.Uid
}

// attach gives n the name, which is free. The caller has counted it in n's links.
func (t *tx) attach(dir *node, name string, n *node) {
	t.notePlace(n, dir.Ino)
	t.noteGain(dir.Ino, name, n.Ino, t.coverOf(n.Ino, nil))
	t.shelter(dir.Ino, t.seriesIn(n.Ino))
	t.entries.set(entry{dir.Ino, name, n.Ino})
	t.addHome(n, dir.Ino)
	if posix.IsDir(n.Attr) {
		dir.Nlink++
		dir.subdirs++
		n.name = name
	}
	t.put(n)
	t.count(dir.Ino, t.weight(n.Ino))
	t.renamed(dir, name, n.Ino)
}

// add is attach for a name that is new, and not back from the trash.
func (t *tx) add(dir *node, name string, n *node) {
	dir.Generation = t.nextTrash // A directory keeps a trash id there.
	t.attach(dir, name, n)
}

// detach frees the name. The caller sees to n.
func (t *tx) detach(dir *node, name string, n *node) {
	t.unname(dir, name, n)
	if posix.IsDir(n.Attr) {
		dir.Nlink--
	}
	t.renamed(dir, name, 0)
}

// unname is the part of detach that a directory with no name needs too.
func (t *tx) unname(dir *node, name string, n *node) {
	t.notePlace(n, dir.Ino)
	t.noteLoss(dir.Ino, name, n.Ino)
	t.shelter(dir.Ino, -t.seriesIn(n.Ino))
	t.entries.delete(entry{parent: dir.Ino, name: name})
	t.dropHome(n, dir.Ino)
	t.count(dir.Ino, t.weight(n.Ino).times(-1))
	if posix.IsDir(n.Attr) {
		dir.subdirs--
	}
}

func (t *tx) renamed(dir *node, name string, ino uint64) {
	dir.Mtime = t.now
	c := t.put(dir)
	c.Names = append(c.Names, &wire.Change_Name{Name: []byte(name), Ino: ino})
}

func (n *node) dropLink() {
	if n.Nlink--; posix.IsDir(n.Attr) {
		n.Nlink = 0
	}
}

func checkCreate(op *wire.Create, c *wire.Cred) error {
	kind := op.Mode & syscall.S_IFMT
	switch {
	case len(op.Target) > wire.MaxTarget:
		return wire.Kind_NAME_TOO_LONG
	case kind == syscall.S_IFLNK && len(op.Target) == 0:
		return wire.Kind_NOT_EXIST
	case op.Mode > 0o177777, kind != syscall.S_IFLNK && len(op.Target) > 0, slices.Contains(op.Target, 0):
		return wire.Kind_INVALID
	}
	switch kind {
	case syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFLNK, syscall.S_IFIFO, syscall.S_IFSOCK:
		return nil
	case syscall.S_IFCHR, syscall.S_IFBLK:
		if posix.Exempt(c) {
			return nil
		}
		return wire.Kind_NOT_PERMITTED
	}
	return wire.Kind_INVALID
}

func (t *tx) create(op *wire.Create) error {
	if err := checkCreate(op, t.Cred); err != nil {
		return err
	}
	nameless := len(op.Name) == 0 && op.Mode&syscall.S_IFMT == syscall.S_IFREG
	var err error
	s := &slot{}
	if !nameless {
		s, err = t.freeSlot(op.Parent, op.Name)
	} else if s.dir, err = t.dir(op.Parent, posix.Search); err == nil {
		err = t.mayChange(s.dir)
	}
	if err != nil {
		return err
	}
	n := &node{Attr: posix.NewAttr(s.dir.Attr, op, t.Cred, t.now)}
	delegate := op.Lease && posix.IsDir(n.Attr) && t.Session != 0
	if delegate && t.sessions[t.Session].delegations >= maxDelegations {
		return errDelegations
	}
	if !nameless {
		if err := t.affordQueued(op.Parent, t.demand().add(op.Parent, totals{files: 1})); err != nil {
			return err
		}
	}
	if op.Ino == 0 {
		n.Ino = t.newIno()
	} else if !t.sessions[t.Session].takeIno(op.Ino) {
		return wire.Errorf(wire.Kind_INVALID, "inode number %d is not reserved", op.Ino)
	}
	n.inheritACL(s.dir, op.Mode)
	t.result.Attr = n.Attr
	if nameless {
		n.Nlink, n.linkable = 0, true
		t.put(n)
		return nil
	}
	t.add(s.dir, s.name, n)
	// A client that queued this has used the delegation already.
	if delegate && (!t.Tight(n.Ino) || op.Ino != 0 && t.delegations[op.Parent] == t.Session) {
		t.setDelegation(n.Ino, t.Session)
	}
	return nil
}

func (m *Machine) newIno() uint64 {
	m.nextIno++
	return m.nextIno - 1
}

func (t *tx) link(op *wire.Link) error {
	s, err := t.freeSlot(op.Parent, op.Name)
	if err != nil {
		return err
	}
	n, err := t.mutable(op.Ino)
	switch {
	case err != nil:
		return err
	case posix.IsDir(n.Attr), !posix.Owns(t.Cred, n.Attr) && n.permit(t.Cred, posix.Read|posix.Write) != nil:
		return wire.Kind_NOT_PERMITTED
	case n.Nlink == 0 && !n.linkable:
		return wire.Kind_NOT_EXIST
	case n.Nlink >= wire.MaxLinks:
		return wire.Kind_TOO_MANY_LINKS
	}
	if err := t.demand().add(op.Parent, t.weight(n.Ino)).check(); err != nil {
		return err
	}
	n.Nlink++
	n.linkable = false
	t.add(s.dir, s.name, n)
	t.result.Attr = n.Attr
	return nil
}

var errSnapshotRemoval = wire.Errorf(wire.Kind_READ_ONLY, "a read-only snapshot; remove it with gfsctl snapshot delete")

func (t *tx) remove(op *wire.Remove) error {
	if wire.IsSnapshotDir(op.Parent) && t.level >= wire.SnapshotLevel {
		return t.deleteSnapshot(op)
	}
	s, err := t.slot(op.Parent, op.Name)
	if err != nil {
		return err
	}
	if err := t.mayEmpty(s); err != nil {
		return err
	}
	_, isSnapshot := t.snapshots.get(s.child.Ino)
	isDir := posix.IsDir(s.child.Attr)
	switch {
	case op.What == wire.Remove_SNAPSHOT && !isSnapshot:
		return wire.Errorf(wire.Kind_INVALID, "not a snapshot")
	case op.What != wire.Remove_SNAPSHOT && s.child.ReadOnly:
		return errSnapshotRemoval
	case op.What == wire.Remove_FILE && isDir:
		return wire.Kind_IS_DIR
	case op.What == wire.Remove_EMPTY_DIR && !isDir:
		return wire.Kind_NOT_DIR
	case op.What == wire.Remove_EMPTY_DIR && !t.isEmpty(s.child.Ino):
		return wire.Kind_NOT_EMPTY
	case t.seriesIn(s.child.Ino) > 0:
		return errHasSnapshots
	}
	if err := t.mayDiscardTree(s.child); err != nil {
		return err
	}
	t.moveToTrash(s)
	return nil
}

// mayDiscardTree lets a directory go with all that is in it only for its owner,
// since checking what lies below would be unbounded work.
func (t *tx) mayDiscardTree(n *node) error {
	if posix.IsDir(n.Attr) && !t.ownsOrMade(n) && !t.isEmpty(n.Ino) {
		return wire.Errorf(wire.Kind_NOT_PERMITTED, "only its owner may remove a whole tree at once")
	}
	return nil
}
