package masterd

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// The namespace keeps a confined client's calls in its scope. This file does the
// same for events, and has a subtree go by the root's inode number, so that no
// client needs to know where it is. fields_test.go fails for any field of a call or a
// reply until it is told what that names, and then checks inode numbers and paths.

// logged returns what a session is bound to. A renewed certificate gives the same.
func logged(h keys.Principal) *wire.Holder {
	principal := &wire.Holder{Role: string(h.Role), Name: h.Name, Subtree: []byte(h.Subtree), ReadOnly: h.ReadOnly}
	if h.User != nil {
		principal.User = &wire.Cred{Uid: h.User.UID, Gid: h.User.GID, Groups: h.User.Groups}
	}
	return principal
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

func (t *talk) hidesInodes() bool { return t.principal.Subtree != "" || t.principal.User != nil }

// reachable returns those of the inodes that are in the caller's scope.
func reachable(c namespace.Caller, inos []uint64) []uint64 {
	return slices.DeleteFunc(slices.Clone(inos), func(ino uint64) bool { return c.Reach(ino) != nil })
}

// screenEvent leaves out the names in directories that the client could not list, and
// others' inodes. It copies field by field, so a new field is left out until it is added.
func (t *talk) screenEvent(event *wire.Event) *wire.Event {
	if !t.hidesInodes() {
		return event
	}
	t.store.mu.RLock()
	defer t.store.mu.RUnlock()
	c := t.caller(t.store.state, nil)
	screened := &wire.Event{Id: event.Id, DropAll: event.DropAll, Flush: event.Flush, Recall: slices.Clone(event.Recall), Purging: reachable(c, event.Purging)}
	for _, change := range event.Changes {
		seen := &wire.Change{Ino: change.Ino, Names: change.Names, AllNames: change.AllNames}
		if len(change.Names) > 0 && !c.SeesNames(change.Ino) || c.Reach(change.Ino) != nil {
			seen.Names, seen.AllNames = nil, true
		}
		screened.Changes = append(screened.Changes, seen)
	}
	return screened
}

// screenAck keeps a client from watching, or keeping alive, what is out of its scope.
func (t *talk) screenAck(ack *wire.Ack) {
	if t.hidesInodes() {
		ack.Kept = query(t.store, func(s *namespace.State) []uint64 { return reachable(t.caller(s, nil), ack.Kept) })
	}
}

// inodeFields are the names that the protocol's calls give to inode numbers.
var inodeFields = map[protoreflect.Name]bool{"ino": true, "inos": true, "parent": true, "new_parent": true, "source": true, "directory": true, "kept": true, "other": true}

// inward turns the root's number into the subtree's, wherever a call has it.
func (t *talk) inward(call *wire.Call) {
	if t.root != wire.RootIno {
		t.turnInward(call.ProtoReflect())
	}
}

func (t *talk) turnInward(m protoreflect.Message) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		inode := field.Kind() == protoreflect.Uint64Kind && inodeFields[field.Name()]
		switch nested := field.Message() != nil; {
		case field.IsList():
			for list, i := value.List(), 0; i < list.Len(); i++ {
				if nested {
					t.turnInward(list.Get(i).Message())
				} else if inode && list.Get(i).Uint() == wire.RootIno {
					list.Set(i, protoreflect.ValueOfUint64(t.root))
				}
			}
		case nested:
			t.turnInward(value.Message())
		case inode && value.Uint() == wire.RootIno:
			m.Set(field, protoreflect.ValueOfUint64(t.root))
		}
		return true
	})
}

// outward is the reverse of inward. It names its fields, since reflection would slow
// listings. An event in the reply has been screened, and so is this stream's to change.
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
	for _, e := range slices.Concat(reply.Entries, reply.Others) {
		turnAttr(e.Attr)
	}
	for _, e := range reply.Trash {
		turn(&e.Parent)
		turnAttr(e.Attr)
	}
	return reply
}
