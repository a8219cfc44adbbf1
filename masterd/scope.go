package masterd

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// The namespace keeps a confined client's calls in its scope. This file does the
// same for events, and has a subtree go by the root's inode number, so that no
// client needs to know where it is.

// logged returns what a session is bound to. A renewed certificate gives the same.
func logged(h keys.Holder) *wire.Holder {
	holder := &wire.Holder{Role: string(h.Role), Name: h.Name, Subtree: []byte(h.Subtree), ReadOnly: h.ReadOnly}
	if h.User != nil {
		holder.User = &wire.Cred{Uid: h.User.UID, Gid: h.User.GID, Groups: h.User.Groups}
	}
	return holder
}

// caller returns the stream's view of the state, which is locked.
func (t *talk) caller(s *namespace.State, cred *wire.Cred) namespace.Caller {
	if t.lead == nil {
		return s.Shadow(t.scope, cred)
	}
	return s.CallerOf(t.session, cred)
}

// check runs a test as the stream's client.
func (t *talk) check(test func(namespace.Caller) error) error {
	return query(t.store, func(s *namespace.State) error { return test(t.caller(s, nil)) })
}

func (t *talk) hidesInodes() bool { return t.holder.Subtree != "" || t.holder.User != nil }

// reachable returns those of the inodes that are in the caller's scope.
func reachable(c namespace.Caller, inos []uint64) []uint64 {
	return slices.DeleteFunc(slices.Clone(inos), func(ino uint64) bool { return c.Reach(ino) != nil })
}

// screenEvent leaves out the names in directories that the client could not list,
// and others' inodes.
func (t *talk) screenEvent(event *wire.Event) *wire.Event {
	if !t.hidesInodes() {
		return event
	}
	event = proto.CloneOf(event) // It may have to be sent again.
	t.store.mu.RLock()
	defer t.store.mu.RUnlock()
	c := t.caller(t.store.state, nil)
	for _, change := range event.Changes {
		if len(change.Names) > 0 && !c.SeesNames(change.Ino) || c.Reach(change.Ino) != nil {
			change.Names, change.AllNames = nil, true
		}
	}
	event.Purging = reachable(c, event.Purging)
	return event
}

// screenAck keeps a client from watching, or keeping alive, what is out of its scope.
func (t *talk) screenAck(ack *wire.Ack) {
	if t.hidesInodes() {
		ack.Kept = query(t.store, func(s *namespace.State) []uint64 { return reachable(t.caller(s, nil), ack.Kept) })
	}
}

// inward turns the root's number into the subtree's, wherever a call may have it.
func (t *talk) inward(call *wire.Call) {
	if t.root == wire.RootIno {
		return
	}
	turn := func(inos ...*uint64) {
		for _, ino := range inos {
			if *ino == wire.RootIno {
				*ino = t.root
			}
		}
	}
	switch c := call.Call.(type) {
	case *wire.Call_Ack:
		for i := range c.Ack.Kept {
			turn(&c.Ack.Kept[i])
		}
	case *wire.Call_Command:
		for _, op := range c.Command.Ops {
			turn(inodesOf(op)...)
		}
	case *wire.Call_Lookup:
		turn(&c.Lookup.Ino)
	case *wire.Call_List:
		turn(&c.List.Ino)
	case *wire.Call_GetLayout:
		turn(&c.GetLayout.Ino)
	case *wire.Call_GetXattrs:
		turn(&c.GetXattrs.Ino)
	case *wire.Call_TestLock:
		turn(&c.TestLock.Ino)
	case *wire.Call_ListTrash:
		turn(&c.ListTrash.Parent)
	case *wire.Call_StatFs:
		turn(&c.StatFs.Ino)
	case *wire.Call_GetPath:
		turn(&c.GetPath.Ino)
	case *wire.Call_GetUsage:
		turn(&c.GetUsage.Ino)
	}
}

// inodesOf returns the fields in which a confined client may name a directory.
func inodesOf(op *wire.Op) []*uint64 {
	switch op := op.Op.(type) {
	case *wire.Op_Create:
		return []*uint64{&op.Create.Parent}
	case *wire.Op_Link:
		return []*uint64{&op.Link.Ino, &op.Link.Parent}
	case *wire.Op_Remove:
		return []*uint64{&op.Remove.Parent}
	case *wire.Op_Rename:
		return []*uint64{&op.Rename.Parent, &op.Rename.NewParent}
	case *wire.Op_SetAttr:
		return []*uint64{&op.SetAttr.Ino}
	case *wire.Op_SetXattr:
		return []*uint64{&op.SetXattr.Ino}
	case *wire.Op_Lease:
		return []*uint64{&op.Lease.Ino}
	case *wire.Op_SetLock:
		return []*uint64{&op.SetLock.Ino}
	case *wire.Op_Snapshot:
		return []*uint64{&op.Snapshot.Source, &op.Snapshot.Parent}
	}
	return nil
}

// outward is the reverse of inward. An event in the reply has been screened, and
// so is the stream's own.
func (t *talk) outward(reply *wire.Reply) *wire.Reply {
	if t.root == wire.RootIno || t.root == 0 {
		return reply
	}
	turn := func(ino *uint64) {
		if *ino == t.root {
			*ino = wire.RootIno
		}
	}
	turnAttr := func(a *wire.Attr) {
		if a != nil && a.Ino == t.root {
			a.Ino, a.Parent = wire.RootIno, wire.RootIno
		} else if a != nil {
			turn(&a.Parent)
		}
	}
	turnChanges := func(changes []*wire.Change) {
		for _, c := range changes {
			turn(&c.Ino)
			turnAttr(c.Attr)
		}
	}
	reply.Outcome = proto.CloneOf(reply.Outcome) // The state remembers it.
	for _, result := range reply.Outcome.GetResults() {
		turnAttr(result.Attr)
		turnChanges(result.Changes)
	}
	turnChanges(reply.Event.GetChanges())
	for i := range reply.Event.GetRecall() {
		turn(&reply.Event.Recall[i])
	}
	turnAttr(reply.Dir)
	for _, e := range reply.Entries {
		turnAttr(e.Attr)
	}
	for _, e := range reply.Trash {
		turn(&e.Parent)
		turnAttr(e.Attr)
	}
	return reply
}
