package namespace

import (
	"bytes"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// maxSourcePath bounds the label that a client gives a snapshot.
const maxSourcePath = 16 << 10

// scope is what a certificate confines a caller to. It is judged anew at each
// call, by where an inode is then, so nothing that the caller once knew, held or
// has guessed counts.
type scope struct {
	principal *wire.Holder
	// root is the top of the principal's subtree. It is zero if the subtree's path does
	// not lead to a directory, or not to the one that the session began with.
	root uint64
}

var errReadOnlyKeys = wire.Errorf(wire.Kind_READ_ONLY, "these keys allow only reading")

// Shadow returns a caller that has no session, and reads past delegations.
func (s *State) Shadow(principal *wire.Holder, cred *wire.Cred) Caller {
	c := Caller{State: s, Cred: cred, Stale: true, scope: scope{principal: principal}}
	if user := principal.GetUser(); user != nil {
		c.Cred = user
	}
	if c.inSubtree() {
		ino := s.Find(string(principal.Subtree))
		if in, _ := s.inodes.get(ino); in.isDir() {
			c.root = ino
		}
	}
	return c
}

// noAccess stands in for the principal of a session that has ended.
var noAccess = &wire.Holder{Subtree: []byte("/\x00"), ReadOnly: true}

// CallerOf returns a user of a session, within the scope of its principal.
func (s *State) CallerOf(session uint64, cred *wire.Cred) Caller {
	if session == 0 {
		return Caller{State: s, Cred: cred}
	}
	client := s.sessions.at(session)
	if client == nil {
		return Caller{State: s, Session: session, Cred: cred, scope: scope{principal: noAccess}}
	}
	c := s.Shadow(client.principal, cred)
	if c.Session, c.Stale = session, false; c.root != client.root {
		c.root = 0
	}
	return c
}

func (s scope) inSubtree() bool { return len(s.principal.GetSubtree()) > 0 }

// hidesInodes reports whether there can be inodes that the caller may not reach.
func (s scope) hidesInodes() bool { return s.inSubtree() || s.principal.GetUser() != nil }

// Root returns the directory that the caller knows as the root, or zero if that
// is gone.
func (s scope) Root() uint64 {
	if s.inSubtree() {
		return s.root
	}
	return wire.RootIno
}

// Rooted fails if the caller's subtree is gone.
func (s scope) Rooted() error {
	if s.Root() == 0 {
		return wire.Errorf(wire.Kind_ACCESS, "these keys are for %q, which is not a directory; have an admin make it", s.principal.Subtree)
	}
	return nil
}

// Reach fails unless the inode exists and some name leads the caller to it. An
// inode that has no name left is where its last one was, so it stays usable by
// those who could use it until then. What lies outside the subtree gives the same
// error as what does not exist.
func (c Caller) Reach(ino uint64) error {
	in, ok := c.inode(ino)
	switch {
	case !ok || c.halfCopied(ino):
		return wire.Kind_STALE
	case !c.hidesInodes() && !wire.InSnapshot(ino) || ino == c.Root(): // A number in a snapshot may be made up.
		return nil
	case ino == wire.RootIno:
		return wire.Kind_STALE
	}
	var err error = wire.Kind_STALE
	for dir := range c.homes(ino, in.parent) {
		if refusal := c.enter(dir); refusal == nil {
			return nil
		} else if refusal != wire.Kind_STALE {
			err = refusal
		}
	}
	return err
}

// enter fails unless the scope takes in the names of dir. A caller that may claim
// any user is trusted to have checked the way there.
func (c Caller) enter(dir uint64) error { return c.climb(dir, c.principal.GetUser()) }

// climb fails unless dir lies in the subtree, and cred may search it and all
// above it there.
func (c Caller) climb(dir uint64, cred *wire.Cred) (err error) {
	for ino, in := range c.ancestry(dir) {
		if err == nil && !posix.Exempt(cred) {
			n, _ := c.node(ino)
			if err = n.permit(cred, posix.Search); err == nil && wire.IsSnapshotDir(in.parent) {
				err = c.climbPast(ino, cred)
			}
		}
		if ino == c.Root() {
			return err
		}
	}
	return wire.Kind_STALE
}

// climbPast fails unless cred could search the directories that were above an entry of a .snapshot,
// up to the snapshot's top. Those that are above the caller's root never count.
func (c Caller) climbPast(id uint64, cred *wire.Cred) error {
	p, _ := c.decode(id)
	in, _ := c.inode(p.id(0, p.ino))
	for ino := range c.ancestry(in.parent) {
		n, _ := c.node(ino)
		if !wire.InSnapshot(ino) || n.origin != c.Root() && c.within(c.Root(), n.origin) {
			break
		} else if err := n.permit(cred, posix.Search); err != nil {
			return err
		}
	}
	return nil
}

// SeesNames reports whether the caller may hear which names a directory gains
// and loses.
func (c Caller) SeesNames(dir uint64) bool {
	n, err := c.node(dir)
	return err == nil && c.Reach(dir) == nil && n.permit(c.principal.GetUser(), posix.Read|posix.Search) == nil
}

// Admit refuses a change to a principal that may only read.
func (c Caller) Admit(op *wire.Op) error {
	if !c.principal.GetReadOnly() {
		return nil
	}
	switch op := op.Op.(type) {
	case *wire.Op_Seal, *wire.Op_EndSession:
		return nil
	case *wire.Op_Lease:
		if op.Lease.Release && !op.Lease.Reserve {
			return nil
		}
	case *wire.Op_SetLock:
		if op.SetLock.Lock.GetType() != wire.Lock_EXCLUSIVE {
			return nil
		}
	}
	return errReadOnlyKeys
}

// Operator fails unless the caller may look after the cluster, as by doing what.
func (c Caller) Operator(what string) error {
	root, _ := c.inodes.get(wire.RootIno)
	switch {
	case c.hidesInodes() || c.principal.GetReadOnly():
		return wire.Errorf(wire.Kind_NOT_PERMITTED, "a confined client may not %s; use an admin's keys", what)
	case posix.Exempt(c.Cred), c.Cred.Uid == root.uid:
		return nil
	}
	return wire.Errorf(wire.Kind_NOT_PERMITTED, "only root, or the owner of the root directory, may %s", what)
}

// MayCheck refuses to tell of a chunk by its handle, which says nothing of whose
// data it holds, to a caller from whom some data is hidden.
func (c Caller) MayCheck(deep bool) error {
	if c.hidesInodes() || deep && c.principal.GetReadOnly() {
		return c.Operator("check chunks")
	}
	return nil
}

// local turns a path from the cluster's root into one from the caller's, or nil if outside.
func (s scope) local(path []byte) []byte {
	below, ok := bytes.CutPrefix(path, s.principal.GetSubtree())
	switch {
	case !s.inSubtree():
		return path
	case ok && len(below) == 0:
		return []byte("/")
	case ok && below[0] == '/':
		return below
	}
	return nil
}

// global is the reverse of local. A path that is unknown stays so.
func (s scope) global(path []byte) string {
	switch {
	case len(path) == 0 || len(path) > maxSourcePath || path[0] != '/':
		return ""
	case s.inSubtree() && len(path) == 1:
		return string(s.principal.Subtree)
	}
	return string(s.principal.GetSubtree()) + string(path)
}
