package namespace

import (
	"bytes"
	"io"
	"path"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gfs/gfs/fs/wire"
)

const (
	directory = syscall.S_IFDIR
	regular   = syscall.S_IFREG
	team      = 50
)

var (
	root  = &wire.Cred{}
	alice = &wire.Cred{Uid: 1, Gid: 1, Groups: []uint32{team}}
	bob   = &wire.Cred{Uid: 2, Gid: 2, Groups: []uint32{team}}
	carol = &wire.Cred{Uid: 3, Gid: 3}

	allocation = &wire.Allocate{Copies: wire.DefaultCopies, Chain: []string{"x", "y", "z"}}

	opFields = func() map[protoreflect.MessageDescriptor]protoreflect.FieldDescriptor {
		byType := map[protoreflect.MessageDescriptor]protoreflect.FieldDescriptor{}
		fields := new(wire.Op).ProtoReflect().Descriptor().Fields()
		for i := range fields.Len() {
			byType[fields.Get(i).Message()] = fields.Get(i)
		}
		return byType
	}()
)

// by wraps a message as a user's operation.
func by(user *wire.Cred, m proto.Message) *wire.Op {
	op := &wire.Op{Cred: user}
	op.ProtoReflect().Set(opFields[m.ProtoReflect().Descriptor()], protoreflect.ValueOfMessage(m.ProtoReflect()))
	return op
}

func op(m proto.Message) *wire.Op { return by(nil, m) }

func setBudgets(t testing.TB, copying, purging int) {
	oldCopy, oldPurge := copyBudget, purgeBudget
	t.Cleanup(func() { copyBudget, purgeBudget = oldCopy, oldPurge })
	copyBudget, purgeBudget = copying, purging
}

func setExtentBudget(t testing.TB, budget int) {
	old := extentBudget
	t.Cleanup(func() { extentBudget = old })
	extentBudget = budget
}

func written(t testing.TB, w io.WriterTo) []byte {
	t.Helper()
	var b bytes.Buffer
	if n, err := w.WriteTo(&b); err != nil || n != int64(b.Len()) {
		t.Fatalf("wrote %d of %d bytes: %v", n, b.Len(), err)
	}
	return b.Bytes()
}

func saved(t testing.TB, s *Machine) []byte {
	t.Helper()
	w, ok := s.Checkpoint()
	if !ok {
		t.Fatal("no checkpoint")
	}
	return written(t, w)
}

// fixture is a state with one session, and addresses files by path. A test's
// state has its invariants checked when the test ends.
type fixture struct {
	*Machine
	t        testing.TB
	sequence uint64
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{Machine: New(), t: t}
	f.own(&wire.StartSession{Session: 1})
	if _, isTest := t.(*testing.T); isTest {
		t.Cleanup(func() {
			if err := f.check(); err != nil {
				t.Error(err)
			}
		})
	}
	return f
}

func (f *fixture) own(m proto.Message) *Applied {
	return f.Apply(&wire.Command{Time: 1, Ops: []*wire.Op{op(m)}})
}

func (f *fixture) send(ops ...*wire.Op) *Applied {
	f.sequence++
	for _, op := range ops {
		op.Time = 1_800_000_000e9 + int64(f.sequence)
	}
	return f.Apply(&wire.Command{Session: 1, Sequence: f.sequence, Acknowledged: f.sequence, Ops: ops})
}

func (f *fixture) expect(want wire.Kind, user *wire.Cred, m proto.Message) *wire.Result {
	a := f.send(by(user, m))
	if a.Err != nil || a.Outcome.Results[0].Failure.GetKind() != want {
		f.t.Helper()
		f.t.Fatalf("%T %v by user %d gives %v %v, want %s", m, m, user.Uid, a.Err, a.Outcome, want.String())
	}
	return a.Outcome.Results[0]
}

func (f *fixture) must(user *wire.Cred, m proto.Message) *wire.Result {
	return f.expect(wire.Kind_OK, user, m)
}

// resolve walks a path as a user. It returns nil if that user finds nothing there.
func (f *fixture) resolve(user *wire.Cred, name string) *wire.Attr {
	top, _ := f.node(wire.RootIno)
	attr := top.Attr
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		reply, _ := Caller{State: f.State, Session: 1, Cred: user}.Lookup(&wire.Lookup{Ino: attr.Ino, Name: []byte(part)})
		if len(reply.GetEntries()) == 0 {
			return nil
		}
		attr = reply.Entries[0].Attr
	}
	return attr
}

func (f *fixture) ino(name string) uint64 { return f.resolve(root, name).GetIno() }

func (f *fixture) split(name string) (uint64, []byte) {
	return f.ino(path.Dir(name)), []byte(path.Base(name))
}

func (f *fixture) creation(name string, mode uint32) *wire.Create {
	dir, base := f.split(name)
	return &wire.Create{Parent: dir, Name: base, Mode: mode}
}

// make creates an inode with any owner, group and mode.
func (f *fixture) make(name string, mode, uid, gid uint32) uint64 {
	ino := f.must(root, f.creation(name, mode)).Attr.Ino
	f.must(root, &wire.SetAttr{Ino: ino, Uid: &uid, Gid: &gid, Mode: &mode})
	return ino
}

func (f *fixture) removal(name string, what wire.Remove_What) *wire.Remove {
	dir, base := f.split(name)
	return &wire.Remove{Parent: dir, Name: base, What: what}
}

func (f *fixture) linking(from, to string) *wire.Link {
	dir, base := f.split(to)
	return &wire.Link{Ino: f.ino(from), Parent: dir, Name: base}
}

func (f *fixture) snapshotOf(from, to string) *wire.Snapshot {
	dir, base := f.split(to)
	return &wire.Snapshot{Source: f.ino(from), Parent: dir, Name: base, SourcePath: []byte(from)}
}

func (f *fixture) restoring(from, to string) *wire.Snapshot {
	m := f.snapshotOf(from, to)
	m.Restore = true
	return m
}

// fill gives a file a new sealed chunk of its own, at an offset.
func (f *fixture) fill(ino, offset uint64, length uint32) {
	handle := f.must(root, allocation).Value
	f.must(root, &wire.Write{Ino: ino, Extents: []*wire.Extent{{Offset: offset, Handle: handle, Length: length}}})
	f.must(root, &wire.Seal{Handle: handle})
}
