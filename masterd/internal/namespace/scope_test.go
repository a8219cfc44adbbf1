package namespace

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

// confine binds the fixture's session to a principal, and returns its view as root,
// which is what it claims to be. own still acts for an admin.
func (f *fixture) confine(principal *wire.Holder) Caller {
	f.sessions[1].principal, f.sessions[1].root = principal, f.Find(string(principal.Subtree))
	return f.CallerOf(1, root)
}

// neighbours has the subtree /in and its neighbour /inner, each with a file f.
func neighbours(t *testing.T) *fixture {
	f := newFixture(t)
	for _, dir := range []string{"/in", "/inner"} {
		f.make(dir, directory|0o777, 0, 0)
		f.fill(f.make(dir+"/f", regular|0o666, 0, 0), 0, 10)
	}
	return f
}

var subtree = &wire.Holder{Subtree: []byte("/in")}

// wantReads makes every read that names an inode.
func wantReads(t *testing.T, c Caller, ino uint64, want wire.Kind) {
	t.Helper()
	kind := func(_ any, err error) wire.Kind { return wire.KindOf(err) }
	for call, got := range map[string]wire.Kind{
		"stat": kind(c.Lookup(&wire.Lookup{Ino: ino})), "lookup": kind(c.Lookup(&wire.Lookup{Ino: ino, Name: []byte("f")})),
		"list": kind(c.List(&wire.List{Ino: ino})), "layout": kind(c.Layout(&wire.GetLayout{Ino: ino})),
		"xattrs": kind(c.Xattrs(ino)), "path": kind(c.Path(ino)), "usage": kind(c.Usage(ino)),
	} {
		if got != want {
			t.Errorf("%s of inode %d gives %s, want %s", call, ino, got.String(), want.String())
		}
	}
}

// changesOf returns the changes that touch a directory and its file f. Those that
// need another directory or file take the ones in /in.
func (f *fixture) changesOf(dir string) []proto.Message {
	theirs, own := f.ino(dir+"/f"), f.ino("/in/f")
	return []proto.Message{
		f.creation(dir+"/new", regular), &wire.Create{Parent: f.ino(dir), Mode: regular}, f.removal(dir+"/f", wire.Remove_FILE),
		f.linking(dir+"/f", "/in/new"), f.linking("/in/f", dir+"/new"),
		&wire.Rename{Parent: f.ino(dir), Name: []byte("f"), NewParent: f.ino("/in"), NewName: []byte("new")},
		&wire.Rename{Parent: f.ino("/in"), Name: []byte("f"), NewParent: f.ino(dir), NewName: []byte("new")},
		&wire.SetAttr{Ino: theirs, Size: new(uint64(0))}, &wire.SetXattr{Ino: theirs, Name: []byte("user.a")},
		&wire.Write{Ino: theirs}, &wire.Punch{Ino: theirs, Length: 1},
		&wire.Clone{Source: theirs, Ino: own, Length: 1}, &wire.Clone{Source: own, Ino: theirs, Length: 1},
		f.snapshotOf(dir, "/in/new"), f.snapshotOf(dir+"/f", "/in/new"), f.snapshotOf("/in/f", dir+"/new"), f.restoring("/in/f", dir+"/f"),
		&wire.Lease{Ino: f.ino(dir)}, &wire.SetLock{Ino: theirs, Lock: &wire.Lock{Type: wire.Lock_EXCLUSIVE}},
	}
}

func TestAGuessedInodeOutsideTheSubtreeDoesNotExist(t *testing.T) {
	f := neighbours(t)
	held := &wire.Lock{Type: wire.Lock_EXCLUSIVE}
	f.must(root, &wire.SetLock{Ino: f.ino("/inner/f"), Lock: held})
	c := f.confine(subtree)
	for _, ino := range []uint64{wire.RootIno, f.ino("/inner"), f.ino("/inner/f"), f.nextIno} {
		wantReads(t, c, ino, wire.Kind_STALE)
	}
	for _, change := range f.changesOf("/inner") {
		f.expect(wire.Kind_STALE, root, change)
	}
	if c.Conflict(f.ino("/inner/f"), &wire.Lock{Type: wire.Lock_SHARED, Owner: 2}) != nil {
		t.Error("it sees a lock outside")
	}
}

func TestAGuessedChunkCannotBePutInAFile(t *testing.T) {
	f := neighbours(t)
	sealed := f.ExtentPage(f.ino("/inner/f"), 0, 1).Extents[0].Handle
	open := f.own(allocation).Outcome.Results[0].Value
	c := f.confine(subtree)
	for _, handle := range []uint64{sealed, open} {
		f.expect(wire.Kind_EXPIRED, root, writing(f.ino("/in/f"), handle, 0, 1))
	}
	f.must(root, &wire.Seal{Handle: open})
	if chunk, _ := f.Chunk(open); len(chunk.Chain) == 0 || c.MayCheck(false) == nil {
		t.Error("it may seal or check another's chunk")
	}
}

func TestAHardLinkIsInTheSubtreeOnlyWhileItHasANameThere(t *testing.T) {
	f := neighbours(t)
	shared := f.ino("/inner/f")
	f.must(root, f.linking("/inner/f", "/in/link"))
	c := f.confine(subtree)
	f.must(root, &wire.Punch{Ino: shared, Length: 1})
	id := f.nextTrash
	f.must(root, f.removal("/in/link", wire.Remove_FILE))
	wantReads(t, c, shared, wire.Kind_STALE)
	f.expect(wire.Kind_NOT_EXIST, root, &wire.Undelete{Id: id})
}

func TestWhatIsMovedOutOfTheSubtreeTakesNoLeaseOrLockAlong(t *testing.T) {
	f := neighbours(t)
	dir, file := f.make("/in/d", directory, 0, 0), f.make("/in/d/f", regular, 0, 0)
	delegated := f.make("/in/d/leased", directory, 0, 0)
	c := f.confine(subtree)
	f.must(root, &wire.Lease{Ino: delegated})
	f.must(root, &wire.SetLock{Ino: file, Lock: &wire.Lock{Type: wire.Lock_EXCLUSIVE}})
	f.own(&wire.Rename{Parent: f.ino("/in"), Name: []byte("d"), NewParent: wire.RootIno, NewName: []byte("d")})
	wantReads(t, c, dir, wire.Kind_STALE)
	wantReads(t, c, file, wire.Kind_STALE)
	if f.Holds(&Delegated{delegated, 1}) || !f.OutOfScope(file, f.locks[file][0]) {
		t.Error("its lease or its lock still holds others up")
	}
}

func TestASessionDoesNotFollowItsSubtreeOrTakeItsSuccessor(t *testing.T) {
	f := neighbours(t)
	f.confine(subtree)
	f.own(&wire.Rename{Parent: wire.RootIno, Name: []byte("in"), NewParent: wire.RootIno, NewName: []byte("inner"), Exchange: true})
	for _, name := range []string{"/in/f", "/inner/f"} {
		wantReads(t, f.CallerOf(1, root), f.ino(name), wire.Kind_STALE)
	}
	if f.StartedBy(&wire.Holder{}, 1) || f.MayStart(&wire.Holder{Subtree: []byte("/in/f")}) == nil {
		t.Error("other keys may take the session, or a file may be a subtree")
	}
}

func TestOnlyTheSubtreesTrashIsListedOrChanged(t *testing.T) {
	f := neighbours(t)
	theirs, id := f.ino("/inner/f"), f.nextTrash
	f.must(root, f.removal("/inner/f", wire.Remove_FILE))
	f.must(root, f.removal("/in/f", wire.Remove_FILE))
	c := f.confine(subtree)
	wantReads(t, c, theirs, wire.Kind_STALE)
	f.expect(wire.Kind_NOT_EXIST, root, &wire.Undelete{Id: id})
	f.must(root, &wire.Discard{Ids: []uint64{id}})
	all, _ := c.Trash(0, 0)
	outside, _ := c.Trash(0, f.ino("/inner"))
	if len(all) != 1 || string(all[0].Path) != "/f" || len(outside) != 0 || f.Counts().Trash != 2 {
		t.Fatalf("it sees %v and %v, and leaves %d entries", all, outside, f.Counts().Trash)
	}
	f.must(root, &wire.Undelete{Id: all[0].Id})
}

func TestOnlyTheSubtreesSnapshotsAndQuotasAreListed(t *testing.T) {
	f := neighbours(t)
	f.must(root, f.snapshotOf("/in", "/inner/copy"))
	f.must(root, f.snapshotOf("/inner/f", "/in/given"))
	for _, dir := range []string{"/", "/in", "/inner"} {
		f.must(root, &wire.Quota{Ino: f.ino(dir), Files: 100})
	}
	c := f.confine(subtree)
	wantReads(t, c, f.ino("/inner/copy/f"), wire.Kind_STALE)
	if found, _ := c.Snapshots(0); len(found) != 1 || string(found[0].Path) != "/given" || found[0].Source != nil {
		t.Errorf("it sees the snapshots %v", found)
	}
	if found, _ := c.Quotas(0); len(found) != 1 || string(found[0].Path) != "/" || found[0].Files != 2 {
		t.Errorf("it sees the quotas %v", found)
	}
}

func TestReadOnlyKeysChangeNothing(t *testing.T) {
	f := neighbours(t)
	c := f.confine(&wire.Holder{ReadOnly: true})
	for _, change := range append(f.changesOf("/inner"), allocation, &wire.Lease{Reserve: true}, &wire.Undelete{}, &wire.Discard{}, &wire.Quota{}) {
		f.expect(wire.Kind_READ_ONLY, root, change)
	}
	f.must(root, &wire.SetLock{Ino: f.ino("/in/f"), Lock: &wire.Lock{Type: wire.Lock_SHARED}})
	if _, err := c.Layout(&wire.GetLayout{Ino: f.ino("/in/f")}); err != nil {
		t.Error(err)
	}
}

func TestKeysForOneUserActAsThatUserWhateverTheyClaim(t *testing.T) {
	f := neighbours(t)
	f.must(root, &wire.SetAttr{Ino: f.ino("/inner"), Mode: new(uint32(0o700))})
	private := f.make("/in/private", regular|0o600, bob.Uid, bob.Gid)
	c := f.confine(&wire.Holder{User: alice})
	wantReads(t, c, f.ino("/inner/f"), wire.Kind_ACCESS) // Its own mode lets anybody in.
	for _, claim := range []*wire.Cred{root, bob, {Uid: alice.Uid, Checked: true}} {
		for _, change := range slices.Concat(f.changesOf("/inner"), []proto.Message{
			&wire.Write{Ino: private}, &wire.Clone{Source: private, Ino: f.ino("/in/f"), Length: 1},
			f.snapshotOf("/in/private", "/in/new"), &wire.SetLock{Ino: private, Lock: &wire.Lock{Type: wire.Lock_SHARED}},
		}) {
			f.expect(wire.Kind_ACCESS, claim, change)
		}
		f.expect(wire.Kind_NOT_PERMITTED, claim, &wire.SetAttr{Ino: private, Mode: new(uint32(0o666))})
		reply, _ := f.CallerOf(1, claim).Lookup(&wire.Lookup{Ino: private})
		if _, err := f.CallerOf(1, claim).Layout(&wire.GetLayout{Ino: private}); err == nil || reply.Entries[0].Layout != nil {
			t.Errorf("as %v it learns where another's data is", claim)
		}
	}
	if made := f.must(root, f.creation("/in/new", regular)).Attr; made.Uid != alice.Uid || made.Gid != alice.Gid {
		t.Errorf("its file is %d:%d's", made.Uid, made.Gid)
	}
}

func TestAConfinedClientIsNoOperator(t *testing.T) {
	for _, principal := range []*wire.Holder{subtree, {User: root}} {
		f := neighbours(t)
		c := f.confine(principal)
		for _, change := range []proto.Message{&wire.Quota{Ino: f.ino("/in")}, &wire.Drain{}, &wire.AddSchedule{}, &wire.RemoveSchedule{}} {
			f.expect(wire.Kind_NOT_PERMITTED, root, change)
		}
		for _, change := range []proto.Message{&wire.Revocation{}, &wire.StartSession{Session: 2}, &wire.EndSession{Session: 2}, &wire.Purge{}, &wire.Relocate{}} {
			f.expect(wire.Kind_UNSUPPORTED, root, change)
		}
		if _, err := c.Schedules(); err == nil {
			t.Errorf("%v may list schedules", principal)
		}
	}
}
