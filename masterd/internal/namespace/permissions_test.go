package namespace

import (
	"encoding/binary"
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// listFor returns an access list for a mode, with an entry for one more user.
func listFor(mode, uid, granted uint32) []byte {
	list := []byte{2, 0, 0, 0}
	for _, e := range [][3]uint32{{0x01, mode >> 6}, {0x02, granted, uid}, {0x04, mode >> 3}, {0x10, 7}, {0x20, mode}} {
		list = binary.LittleEndian.AppendUint32(append(list, byte(e[0]), 0, byte(e[1]&7), 0), e[2])
	}
	return list
}

func (f *fixture) expectMode(name string, want uint32) {
	f.t.Helper()
	if got := f.resolve(root, name).Mode & 0o7777; got != want {
		f.t.Errorf("%s has mode %o, want %o", name, got, want)
	}
}

func (f *fixture) readable(user *wire.Cred, name string) bool {
	attr := f.resolve(user, name)
	if attr == nil {
		return false
	}
	reader := Caller{State: f.State, Session: 1, Cred: user}
	_, listErr := reader.List(&wire.List{Ino: attr.Ino})
	_, readErr := reader.Layout(&wire.GetLayout{Ino: attr.Ino})
	return listErr == nil || readErr == nil
}

func TestReadsNeedPermission(t *testing.T) {
	f := newFixture(t)
	dir, secret := f.make("/d", directory|0o751, alice.Uid, team), f.make("/d/secret", regular|0o640, alice.Uid, team)
	f.fill(secret, 0, 10)
	for _, name := range []string{"user.a", "trusted.a"} {
		f.must(root, &wire.SetXattr{Ino: secret, Name: []byte(name)})
	}
	for user, xattrs := range map[*wire.Cred]int{root: 2, alice: 1, bob: 1, carol: 0} {
		reader, allowed := Caller{State: f.State, Cred: user}, user != carol
		if f.readable(user, "/d") != allowed || f.readable(user, "/d/secret") != allowed {
			t.Errorf("user %d: want reading allowed = %v", user.Uid, allowed)
		}
		reply, err := reader.Lookup(&wire.Lookup{Ino: dir, Name: []byte("secret")})
		if err != nil || (reply.Entries[0].Layout != nil) != allowed {
			t.Errorf("user %d looks up %v, %v", user.Uid, reply, err)
		}
		if reply, _ := reader.Xattrs(secret); len(reply.Xattrs) != xattrs {
			t.Errorf("user %d sees the attributes %v", user.Uid, reply.Xattrs)
		}
	}
	mine := f.must(carol, f.creation("/mine", regular|0o600)).Attr.Ino
	f.expect(wire.Kind_ACCESS, carol, &wire.Clone{Source: secret, Ino: mine, Length: 10})
	f.expect(wire.Kind_ACCESS, carol, f.snapshotOf("/d/secret", "/copy"))
	f.expect(wire.Kind_NOT_PERMITTED, carol, f.linking("/d/secret", "/link"))
}

func TestStickyDirectoryProtectsOthersFiles(t *testing.T) {
	f := newFixture(t)
	f.make("/f", regular|0o666, alice.Uid, team)
	f.expect(wire.Kind_NOT_PERMITTED, bob, f.removal("/f", wire.Remove_FILE))
	f.expect(wire.Kind_NOT_PERMITTED, bob, &wire.Rename{Parent: wire.RootIno, Name: []byte("f"), NewParent: wire.RootIno, NewName: []byte("g")})
	f.must(alice, f.removal("/f", wire.Remove_FILE))
}

func TestChangesDropPrivileges(t *testing.T) {
	f := newFixture(t)
	ino := f.make("/f", regular|0o6777, alice.Uid, team)
	f.must(root, &wire.SetXattr{Ino: ino, Name: []byte(capabilities), Value: []byte("x")})
	f.must(carol, &wire.Punch{Ino: ino, Length: 1})
	if f.expectMode("/f", 0o777); f.resolve(root, "/f").HasXattrs {
		t.Error("a changed file keeps its capabilities")
	}
	f.must(alice, &wire.SetAttr{Ino: ino, Mode: new(uint32(0o6755))})
	f.expectMode("/f", 0o6755)
	f.must(root, &wire.SetAttr{Ino: ino, Uid: &carol.Uid})
	f.expectMode("/f", 0o755)
	f.must(carol, &wire.SetAttr{Ino: ino, Mode: new(uint32(0o6755))}) // She is not in the group.
	f.expectMode("/f", 0o4755)
}

func TestAccessListsAreInheritedAndFollowChmod(t *testing.T) {
	f := newFixture(t)
	dir := f.make("/d", directory|0o755, alice.Uid, team)
	set := &wire.SetXattr{Ino: dir, Name: []byte(posix.DefaultACL), Value: listFor(0o700, carol.Uid, 5)}
	f.expect(wire.Kind_NOT_PERMITTED, bob, set)
	f.must(alice, set)
	f.must(alice, f.creation("/d/sub", directory|0o777))
	create := f.creation("/d/sub/f", regular|0o666)
	create.Umask = 0o77
	ino := f.must(alice, create).Attr.Ino
	if f.expectMode("/d/sub/f", 0o660); !f.readable(carol, "/d/sub/f") || f.readable(bob, "/d/sub/f") {
		t.Error("the list should let in carol, and not bob")
	}
	if f.must(alice, &wire.SetAttr{Ino: ino, Mode: new(uint32(0o600))}); f.readable(carol, "/d/sub/f") {
		t.Error("chmod does not mask the list")
	}
}

func TestUsersSeeOnlyTheirOwnTrash(t *testing.T) {
	f := newFixture(t)
	f.make("/d", directory|0o777, 0, 0)
	f.make("/d/alices", regular|0o644, alice.Uid, team)
	f.make("/d/bobs", regular|0o644, bob.Uid, team)
	f.must(bob, f.removal("/d/alices", wire.Remove_FILE))
	f.must(bob, f.removal("/d/bobs", wire.Remove_FILE))
	f.expect(wire.Kind_NOT_EXIST, carol, &wire.Undelete{Id: 1})
	f.expect(wire.Kind_NOT_EXIST, alice, &wire.Undelete{Id: 2})
	f.must(carol, &wire.Discard{Ids: []uint64{1, 2}})
	both := []string{"/d/alices", "/d/bobs"}
	for user, want := range map[*wire.Cred][]string{root: both, bob: both, alice: both[:1], carol: nil} {
		var got []string
		entries, _ := Caller{State: f.State, Cred: user}.Trash(0, 0)
		for _, e := range entries {
			got = append(got, string(e.Path))
		}
		if !slices.Equal(got, want) {
			t.Errorf("user %d sees %q, want %q", user.Uid, got, want)
		}
	}
}

func TestOnlyAdministratorsDrain(t *testing.T) {
	f := newFixture(t)
	f.expect(wire.Kind_NOT_PERMITTED, alice, &wire.Drain{Address: "x"})
	f.must(root, &wire.SetAttr{Ino: wire.RootIno, Uid: &alice.Uid})
	for _, m := range []*wire.Drain{{Address: "x"}, {Address: "y"}, {Address: "y"}, {Address: "x", Cancel: true}} {
		f.must(alice, m)
	}
	if got := f.Draining(); !slices.Equal(got, []string{"y"}) {
		t.Errorf("draining %q", got)
	}
}

func TestReadsStopAtALease(t *testing.T) {
	f := newFixture(t)
	dir := f.make("/d", directory|0o777, 0, 0)
	f.must(root, &wire.Lease{Ino: dir})
	other := Caller{State: f.State, Session: 2}
	_, err := other.List(&wire.List{Ino: dir})
	delegation, ok := errors.AsType[*Delegated](err)
	if !ok || !f.Holds(delegation) {
		t.Fatalf("listing gives %v", err)
	}
	if reply, _ := other.List(&wire.List{Ino: wire.RootIno}); !reply.Entries[0].Leased {
		t.Error("the parent's listing does not warn of the lease")
	}
	if f.must(root, &wire.Lease{Ino: dir, Release: true}); f.Holds(delegation) {
		t.Error("the lease outlives its release")
	}
}

func TestBadOperationsAreRefused(t *testing.T) {
	f := newFixture(t)
	ino, handle := f.make("/f", regular|0o644, 0, 0), f.must(root, allocation).Value
	for i := range byte(3) {
		f.must(root, &wire.SetXattr{Ino: ino, Name: []byte{'u', 's', 'e', 'r', '.', 'a' + i}, Value: make([]byte, wire.MaxXattrValue)})
	}
	before := *f.Freeze()
	for want, ops := range map[wire.Kind][]*wire.Op{
		wire.Kind_INVALID: {
			op(f.creation("/x", 0o644)), op(&wire.Create{Parent: wire.RootIno, Name: []byte("a/b"), Mode: regular}),
			op(&wire.Create{Parent: wire.RootIno, Name: []byte("x"), Mode: regular, Ino: ino}),
			op(&wire.Write{Ino: ino, Extents: []*wire.Extent{{Handle: handle, ChunkOffset: wire.ChunkSize, Length: 1}}}),
			op(&wire.SetLock{Ino: ino}), op(&wire.SetLock{Ino: ino, Lock: &wire.Lock{Type: 7}}), op(&wire.Allocate{Copies: 1}),
			op(&wire.SetXattr{Ino: ino, Name: []byte(posix.AccessACL), Value: []byte("junk")}),
		},
		wire.Kind_NAME_TOO_LONG: {op(&wire.Create{Parent: wire.RootIno, Name: []byte("x"), Mode: syscall.S_IFLNK, Target: make([]byte, wire.MaxTarget+1)})},
		wire.Kind_FILE_TOO_BIG:  {op(&wire.Punch{Ino: ino, Offset: 2, Length: 1<<64 - 1}), op(&wire.SetAttr{Ino: ino, Size: new(uint64(wire.MaxFileSize + 1))})},
		wire.Kind_NO_SPACE:      {op(&wire.SetXattr{Ino: ino, Name: []byte("user.z"), Value: make([]byte, wire.MaxXattrValue)})},
		wire.Kind_UNSUPPORTED:   {{}, op(&wire.Collect{}), op(f.snapshotOf("/f", "/among-others"))},
	} {
		for i, result := range f.send(ops...).Outcome.Results {
			if result.Failure.GetKind() != want || len(result.Changes) > 0 {
				t.Errorf("case %d of %s gives %v", i, want.String(), result)
			}
		}
	}
	was, _ := before.inodes.get(ino)
	if is, _ := f.inodes.get(ino); is != was || f.inodes.count != before.inodes.count {
		t.Error("a refused operation changed something")
	}
}
