package masterd

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
)

// fieldList has a line for each message of a client's stream, which says what each of
// its fields means for a confined client. After a colon comes the field's class:
//
//	inode      An inode number. In a call it must be in scope. The subtree's top goes by the root's number.
//	path       A path, which starts at the subtree's top.
//	refused    A call or an operation that no confined client may make, or the reply to one.
//	owned      A chunk, a trash entry, a session or a user. The namespace's own tests show that it must be the caller's.
//	untouched  It may hold an inode number, but never one that the client could mistake for its root.
//
// A field with no class names nothing outside the client's scope.
const fieldList = `
Call id cred:owned takes_inline attach renew ack command settle lookup list get_layout get_xattrs test_lock list_trash list_snapshots
Call stat_fs check_chunk:refused get_path get_usage list_quotas list_schedules:refused
Call find_snapshots list_changes list_ranges find_twin get_exclusive get_coding get_xattr_of_each
Cred uid gid groups checked
Attach protocol cluster session:owned start shadow host oldest_protocol
Renew revoked
Ack event kept:inode
Settle sequence
Lookup ino:inode name
List ino:inode after
GetLayout ino:inode offset
GetXattrs ino:inode
GetXattrOfEach inos:inode name
TestLock ino:inode lock wait
Lock session:owned owner flock type start last pid
ListTrash from parent:inode
ListSnapshots from:untouched
StatFS ino:inode
GetPath ino:inode
GetUsage ino:inode
ListQuotas from:untouched
FindSnapshots ino:inode
ListChanges ino:inode other:inode after
ListRanges ino:inode other:inode offset
FindTwin ino:inode other:inode
GetExclusive ino:inode
GetCoding ino:inode measure

Command session:owned sequence acknowledged time ops
Op cred:owned time create link remove rename set_attr set_xattr write punch clone allocate seal lease set_lock snapshot
Op make_stripe:refused set_coding rename_whiteout undelete discard end_session drain:refused set_quota:refused add_schedule:refused remove_schedule:refused
Op start_session:refused continue_snapshot:refused backups:refused purge:refused collect:refused relocate:refused
Op set_chunk_copies:refused audit:refused revoke:refused run_schedule:refused raise_level:refused
Op update_roster:refused forget_chunkserver:refused tidy:refused set_wanted_copies:refused set_memory_full:refused
Op publish remove_unchanged concat write_inline
WriteInline write inline
Inline data sum
Publish ino:inode parent:inode name xattrs replaces directory:inode
RemoveUnchanged parent:inode name version ctime
FileVersion ino:inode generation size
Concat ino:inode sources
Concat.Source parent:inode name
Create parent:inode name mode umask rdev target ino:inode lease
Link ino:inode parent:inode name
Remove parent:inode name what
Rename parent:inode name new_parent:inode new_name no_replace exchange
RenameWhiteout rename
SetCoding ino:inode coding
Coding data parity compress after
SetAttr ino:inode mode uid gid size atime mtime copies grow_only drop_setid touch
SetXattr ino:inode name value must_create must_exist remove
Write ino:inode extents append
Extent offset handle:owned chunk_offset length
Punch ino:inode offset length
Clone source:inode source_offset ino:inode offset length
Allocate copies avoid chain
Seal handle:owned
Lease ino:inode release reserve
SetLock ino:inode lock
Snapshot source:inode parent:inode name read_only restore source_path:path
Undelete id:owned
Discard ids:owned
EndSession session:owned

Reply id failure event cluster lease outcome unsettled entries more dir xattrs conflict trash next:untouched snapshots
Reply space chunk:refused path:path masters revoked level credit usage schedules:refused others last ranges steps exclusive coding
CodingInfo policy own coded raw
Range start end
Failure kind detail
Event id changes drop_all flush recall:inode purging:untouched
Change ino:inode names all_names attr
Change.Name name ino:untouched
Outcome results
Result failure attr value:untouched chain changes token
Attr ino:inode mode uid gid nlink rdev size stored atime mtime ctime generation copies read_only has_xattrs parent:inode target room
Entry name attr layout leased origin:untouched
Layout start end extents locations tokens inline
Location handle replicas length span homes
Xattr name value
TrashEntry id path:path time attr parent:inode last_sweep uid
SnapshotInfo path:path source:path time read_only
Space total free inodes free_inodes
Usage length stored raw files directories quota path:path
Quota ino:untouched bytes files
`

// classes is fieldList by the fields' full names.
var classes = func() map[protoreflect.FullName]string {
	classes := map[protoreflect.FullName]string{}
	for line := range strings.Lines(fieldList) {
		message, fields, _ := strings.Cut(line, " ")
		for field := range strings.FieldsSeq(fields) {
			name, class, _ := strings.Cut(field, ":")
			classes[protoreflect.FullName("gfs."+message+"."+name)] = class
		}
	}
	return classes
}()

type field = protoreflect.FieldDescriptor

func fieldsOf(message protoreflect.MessageDescriptor) (fields []field) {
	for i := range message.Fields().Len() {
		fields = append(fields, message.Fields().Get(i))
	}
	return fields
}

// fieldsBelow returns the fields of a message at any depth, but none inside a refused one.
func fieldsBelow(message protoreflect.MessageDescriptor) (fields []field) {
	for _, f := range fieldsOf(message) {
		if fields = append(fields, f); f.Message() != nil && classes[f.FullName()] != "refused" {
			fields = append(fields, fieldsBelow(f.Message())...)
		}
	}
	return fields
}

var (
	callFields  = fieldsBelow((&wire.Call{}).ProtoReflect().Descriptor())
	replyFields = fieldsBelow((&wire.Reply{}).ProtoReflect().Descriptor())
)

func TestEveryFieldOfAClientsStreamIsClassed(t *testing.T) {
	unused := maps.Clone(classes)
	for _, f := range slices.Concat(callFields, replyFields) {
		delete(unused, f.FullName())
		if class, ok := classes[f.FullName()]; !ok {
			t.Errorf("decide what %s means for a confined client, and add it to fieldList", f.FullName())
		} else if !slices.Contains([]string{"", "inode", "path", "refused", "owned", "untouched"}, class) {
			t.Errorf("%s has the unknown class %q", f.FullName(), class)
		}
	}
	if len(unused) > 0 {
		t.Errorf("fieldList has fields that no stream carries: %v", unused)
	}
}

// fill sets each field of m that holds a uint64, at any depth. Of a oneof it sets only the chosen fields.
func fill(m protoreflect.Message, number func(field) uint64, chosen ...field) {
	for _, f := range fieldsOf(m.Descriptor()) {
		oneof := f.ContainingOneof()
		switch {
		case classes[f.FullName()] == "refused", oneof != nil && !oneof.IsSynthetic() && !slices.Contains(chosen, f):
		case f.Message() != nil && f.IsList():
			fill(m.Mutable(f).List().AppendMutable().Message(), number, chosen...)
		case f.Message() != nil:
			fill(m.Mutable(f).Message(), number, chosen...)
		case f.Kind() == protoreflect.Uint64Kind && f.IsList():
			m.Mutable(f).List().Append(protoreflect.ValueOfUint64(number(f)))
		case f.Kind() == protoreflect.Uint64Kind:
			m.Set(f, protoreflect.ValueOfUint64(number(f)))
		}
	}
}

// numbers gives one number to the fields that hold inodes, and another to the rest.
func numbers(inode, other uint64) func(field) uint64 {
	return func(f field) uint64 {
		if classes[f.FullName()] == "inode" {
			return inode
		}
		return other
	}
}

func TestTheSubtreeGoesByTheRootsNumberInEveryInodeFieldAndNoOther(t *testing.T) {
	const top = 77
	stream, command := &talk{root: top}, (&wire.Call{}).ProtoReflect().Descriptor().Fields().ByName("command")
	for _, f := range callFields {
		got, want := &wire.Call{}, &wire.Call{}
		chosen := []field{f}
		if f.Parent().Name() == "Op" {
			chosen = append(chosen, command)
		}
		fill(got.ProtoReflect(), numbers(wire.RootIno, wire.RootIno), chosen...)
		fill(want.ProtoReflect(), numbers(top, wire.RootIno), chosen...)
		if stream.inward(got); !proto.Equal(got, want) {
			t.Errorf("inward gives %v, want %v", got, want)
		}
	}
	got, want := &wire.Reply{}, &wire.Reply{}
	fill(got.ProtoReflect(), numbers(top, top))
	fill(want.ProtoReflect(), numbers(wire.RootIno, top))
	if got = stream.outward(got); !proto.Equal(got, want) {
		t.Errorf("outward gives %v, want %v", got, want)
	}
}

// tree is a directory with something for each call to find.
type tree struct{ top, dir, file, snapshot, pastFile, unnamed, spent, piece uint64 }

// plant makes a tree in the root.
func (c *testClient) plant(name string) (t tree) {
	t.top = c.make(wire.RootIno, name, directory)
	t.dir = c.make(t.top, "d", directory)
	t.file = c.make(t.dir, "f", regular)
	c.make(t.dir, "old", regular)
	c.make(t.dir, "source", regular)
	t.spent, t.piece = c.make(t.dir, "spent", directory), c.make(t.dir, "piece", regular)
	c.do(&wire.SetXattr{Ino: t.piece, Name: []byte("user.a")})
	t.unnamed = c.do(&wire.Create{Parent: t.dir, Mode: regular}).Outcome.Results[0].Attr.Ino
	c.make(t.dir, "deleted", regular)
	c.do(&wire.Remove{Parent: t.dir, Name: []byte("deleted")})
	c.do(&wire.SetAttr{Ino: t.file, Size: proto.Uint64(10)})
	c.do(&wire.SetLock{Ino: t.file, Lock: &wire.Lock{Type: wire.Lock_SHARED}})
	c.do(&wire.Quota{Ino: t.dir, Files: 1 << 20})
	c.do(&wire.Snapshot{Source: t.dir, Parent: t.top, Name: []byte("snapshot"), SourcePath: []byte("/" + name + "/d")})
	t.snapshot = c.do(&wire.Snapshot{Source: t.dir, Parent: wire.OwnSnapshots, Name: []byte("s")}).Outcome.Results[0].Attr.Ino
	t.pastFile = c.do(&wire.Lookup{Ino: t.snapshot, Name: []byte("f")}).Entries[0].Attr.Ino
	return t
}

// calls succeed in this order on a tree, and between them use each field that holds an inode.
func (t tree) calls() []proto.Message {
	f, g, h := []byte("f"), []byte("g"), []byte("h")
	return []proto.Message{
		&wire.Publish{Ino: t.unnamed, Parent: t.dir, Name: []byte("published"), Directory: t.spent}, // Before it is purged.
		&wire.Lookup{Ino: t.dir, Name: f}, &wire.List{Ino: t.dir}, &wire.GetLayout{Ino: t.file}, &wire.GetXattrs{Ino: t.file},
		&wire.TestLock{Ino: t.file, Lock: exclusive}, &wire.ListTrash{Parent: t.dir}, &wire.StatFS{Ino: t.dir},
		&wire.GetPath{Ino: t.dir}, &wire.GetUsage{Ino: t.dir}, &wire.FindSnapshots{Ino: t.dir}, &wire.GetExclusive{Ino: t.snapshot},
		&wire.List{Ino: wire.OwnSnapshots + t.dir}, &wire.List{Ino: t.snapshot}, &wire.GetLayout{Ino: t.pastFile},
		&wire.ListChanges{Ino: t.snapshot, Other: t.snapshot}, &wire.ListRanges{Ino: t.pastFile, Other: t.pastFile}, &wire.FindTwin{Ino: t.pastFile, Other: t.snapshot},
		&wire.GetXattrOfEach{Inos: []uint64{t.piece}, Name: []byte("user.a")},
		&wire.RemoveUnchanged{Parent: t.dir, Name: []byte("piece"), Version: &wire.FileVersion{Ino: t.piece}},
		&wire.Concat{Ino: t.file, Sources: []*wire.Concat_Source{{Parent: t.dir, Name: []byte("source")}}},
		&wire.Create{Parent: t.dir, Name: []byte("new"), Mode: regular},
		&wire.Link{Ino: t.file, Parent: t.dir, Name: g},
		&wire.Rename{Parent: t.dir, Name: f, NewParent: t.dir, NewName: h},
		&wire.Remove{Parent: t.dir, Name: []byte("old")},
		&wire.SetAttr{Ino: t.file, Mode: proto.Uint32(0o600)},
		&wire.SetXattr{Ino: t.file, Name: []byte("user.a")},
		&wire.WriteInline{Write: &wire.Write{Ino: t.file}, Inline: wire.NewInline(f)},
		&wire.Write{Ino: t.file}, &wire.Punch{Ino: t.file, Length: 1},
		&wire.Clone{Source: t.file, Ino: t.file, Offset: 100, Length: 1},
		&wire.SetLock{Ino: t.file, Lock: &wire.Lock{Type: wire.Lock_SHARED}},
		&wire.Snapshot{Source: t.file, Parent: t.dir, Name: []byte("copy"), SourcePath: []byte("/d/h")},
		&wire.SetCoding{Ino: t.dir}, &wire.GetCoding{Ino: t.dir, Measure: true},
		&wire.Lease{Ino: t.dir},
	}
}

// withTrees runs a test with a client that is confined to one of two trees.
func withTrees(t *testing.T, test func(c *testClient, inside, outside tree)) {
	withMaster(t, func(f *fixture) {
		admin := f.connect()
		admin.answerEvents()
		inside, outside := admin.plant("inside"), admin.plant("outside")
		c := f.connectAs(keys.Principal{Subtree: "/inside"})
		c.answerEvents()
		test(c, inside, outside)
	})
}

// inodePlace is an inode number in a message.
type inodePlace struct {
	field field
	ino   uint64
	set   func(protoreflect.Value)
}

// inodesIn returns those of a message at any depth, in the order of its fields. Of a list it takes the first.
func inodesIn(m protoreflect.Message) (places []inodePlace) {
	for _, f := range fieldsOf(m.Descriptor()) {
		if !m.Has(f) {
			continue
		}
		value, set := m.Get(f), func(v protoreflect.Value) { m.Set(f, v) }
		if f.IsList() {
			list := value.List()
			value, set = list.Get(0), func(v protoreflect.Value) { list.Set(0, v) }
		}
		if f.Message() != nil {
			places = append(places, inodesIn(value.Message())...)
		} else if classes[f.FullName()] == "inode" {
			places = append(places, inodePlace{f, value.Uint(), set})
		}
	}
	return places
}

func TestAnInodeOutsideTheSubtreeIsLikeOneThatDoesNotExist(t *testing.T) {
	withTrees(t, func(c *testClient, inside, outside tree) {
		// An acknowledgement gets no reply, and a new inode's number is from the session's reserve.
		tried := map[protoreflect.FullName]bool{"gfs.Ack.kept": true, "gfs.Create.ino": true}
		for i, call := range inside.calls() {
			for j, place := range inodesIn(outside.calls()[i].ProtoReflect()) {
				with := func(ino uint64) *wire.Reply {
					changed := proto.Clone(call)
					inodesIn(changed.ProtoReflect())[j].set(protoreflect.ValueOfUint64(ino))
					reply := c.call(changed)
					reply.Id = 0
					return reply
				}
				tried[place.field.FullName()] = true
				if got, want := with(place.ino), with(1<<40); !proto.Equal(got, want) {
					c.Errorf("%s outside the subtree gives %v, want %v", place.field.FullName(), got, want)
				}
			}
			c.do(call)
			time.Sleep(moment) // The other client acknowledges the change.
		}
		for _, f := range callFields {
			if classes[f.FullName()] == "inode" && !tried[f.FullName()] {
				c.Errorf("add a use of %s to tree.calls", f.FullName())
			}
		}
	})
}

func TestPathsStartAtTheSubtree(t *testing.T) {
	withTrees(t, func(c *testClient, inside, _ tree) {
		c.do(&wire.Snapshot{Source: inside.file, Parent: inside.dir, Name: []byte("copy"), SourcePath: []byte("/d/f")})
		seen := map[protoreflect.FullName]bool{}
		var check func(field, protoreflect.Value) bool
		check = func(f field, value protoreflect.Value) bool {
			if classes[f.FullName()] == "path" {
				if seen[f.FullName()] = true; bytes.Contains(value.Bytes(), []byte("side")) {
					c.Errorf("%s is %q", f.FullName(), value.Bytes())
				}
			}
			for i := 0; f.Message() != nil && f.IsList() && i < value.List().Len(); i++ {
				value.List().Get(i).Message().Range(check)
			}
			return true
		}
		for _, call := range []proto.Message{&wire.GetPath{Ino: inside.dir}, &wire.ListTrash{}, &wire.ListSnapshots{}, &wire.ListQuotas{}} {
			c.do(call).ProtoReflect().Range(check)
		}
		for _, f := range replyFields {
			if classes[f.FullName()] == "path" && !seen[f.FullName()] {
				c.Errorf("add a call whose reply has %s", f.FullName())
			}
		}
	})
}

func TestAConfinedClientIsRefusedWhatIsForOperatorsAndMasters(t *testing.T) {
	withTrees(t, func(c *testClient, _, _ tree) {
		for _, f := range callFields {
			if classes[f.FullName()] != "refused" {
				continue
			}
			outer := proto.Message(&wire.Op{})
			if f.Parent().Name() == "Call" {
				outer = &wire.Call{}
			}
			failure := c.call(outer.ProtoReflect().NewField(f).Message().Interface()).Failure
			if kind := failure.GetKind(); kind != wire.Kind_NOT_PERMITTED && kind != wire.Kind_UNSUPPORTED {
				c.Errorf("%s gives %v", f.FullName(), failure)
			}
		}
	})
}
