package namespace

import (
	"errors"
	"fmt"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func (f *fixture) take(dir, name string) uint64 {
	return f.must(root, &wire.Snapshot{Source: f.ino(dir), Parent: wire.OwnSnapshots, Name: []byte(name)}).Attr.Ino
}

func (f *fixture) drop(dir, name string) {
	f.must(root, &wire.Remove{Parent: wire.OwnSnapshots + f.ino(dir), Name: []byte(name), What: wire.Remove_SNAPSHOT})
}

func TestFilesThatComeAndGoLeaveNoHistory(t *testing.T) {
	f := newBoundedFixture(t)
	f.take("/", "s")
	churn := func(i int) uint64 {
		name := fmt.Sprint("/temporary", i)
		ino := f.make(name, regular, 0, 0)
		f.must(root, f.removal(name, wire.Remove_FILE))
		f.must(root, &wire.Discard{Ids: []uint64{f.nextTrash - 1}})
		f.own(&wire.Purge{Inos: []uint64{ino}})
		return f.Memory()
	}
	if first, later := churn(0), max(churn(1), churn(2)); later != first {
		t.Errorf("the state grows from %d to %d bytes", first, later)
	}
}

func TestNoCommandWorksByTheExtentsThatASnapshotKeeps(t *testing.T) {
	const extents, budget, most = 2000, 16, 200
	f := newBoundedFixture(t)
	ino, handle := f.make("/f", regular, 0, 0), f.must(root, allocation).Value
	for i := range uint64(extents) {
		f.must(root, &wire.Write{Ino: ino, Extents: []*wire.Extent{{Offset: 2 * i, Handle: handle, ChunkOffset: uint32(i), Length: 1}}})
	}
	setExtentBudget(t, budget)
	first := f.take("/", "1")
	f.take("/", "2")
	bounded := func(a *Applied) *Applied {
		if a.Work > most {
			t.Fatalf("a command takes %d steps", a.Work)
		}
		return a
	}
	overwrite := &wire.Write{Ino: ino, Extents: []*wire.Extent{{Handle: handle, ChunkOffset: extents, Length: extents}}}
	for errors.Is(bounded(f.send(by(root, overwrite), by(root, &wire.SetAttr{Ino: ino, Size: new(uint64)}))).Err, ErrSaving) {
	}
	for f.drop("/", "2"); f.Untidy(); {
		bounded(f.own(&wire.Tidy{}))
	}
	if kept := f.ExtentPage(f.child(first, "f"), 0, 2*extents).Extents; len(kept) != extents || f.resolve(root, "/f").Size != 0 {
		t.Errorf("the snapshot has %d extents", len(kept))
	}
}

func TestSnapshotsNumberTheirInodesAcrossARestoreAndAWrap(t *testing.T) {
	f := newBoundedFixture(t)
	old := f.make("/old", regular, 0, 0)
	first := f.take("/", "1")
	f.nextIno = 1 << 52
	recent := f.make("/recent", regular, 0, 0)
	f.nextOffset = maxOffset - 1
	second := f.take("/", "2")
	origin := func(top uint64, name string) uint64 {
		n, _ := f.node(f.child(top, name))
		return n.origin
	}
	if origin(first, "old") != old || origin(second, "old") != old || origin(second, "recent") != recent || f.child(first, "recent") != 0 || second != first+2 {
		t.Errorf("the snapshots are %x and %x", first, second)
	}
}

func TestAConfinedClientReachesOnlyItsPartOfASnapshot(t *testing.T) {
	f := newBoundedFixture(t)
	for _, dir := range []string{"/team", "/other"} {
		f.make(dir, directory|0o755, 0, 0)
		f.make(dir+"/f", regular|0o644, 0, 0)
	}
	top := f.take("/", "s")
	c := f.Shadow(&wire.Holder{Subtree: []byte("/team")}, root)
	own := f.child(wire.OwnSnapshots+f.ino("/team"), "s")
	if err := c.Reach(f.child(own, "f")); err != nil {
		t.Errorf("its own file gives %v", err)
	}
	p, _ := f.decode(top)
	narrow, _ := f.decode(f.take("/team", "own"))
	if _, err := f.CallerOf(0, root).List(&wire.List{Ino: narrow.id(0, f.ino("/other"))}); !errors.Is(err, wire.Kind_STALE) {
		t.Errorf("a directory outside a snapshot gives %v", err)
	}
	for depth := range uint64(3) {
		for _, name := range []string{"/", "/other", "/other/f"} {
			if err := c.Reach(p.id(depth, f.ino(name))); !errors.Is(err, wire.Kind_STALE) {
				t.Errorf("%s at depth %d gives %v", name, depth, err)
			}
		}
	}
}

func TestADirectoryWithSnapshotsCannotBeMovedIntoADeletedTree(t *testing.T) {
	f := newBoundedFixture(t)
	for _, dir := range []string{"/kept", "/gone", "/gone/sub"} {
		f.make(dir, directory|0o755, 0, 0)
	}
	sub := f.ino("/gone/sub")
	f.take("/kept", "s")
	f.must(root, f.removal("/gone", wire.Remove_TREE))
	f.expect(wire.Kind_NOT_EMPTY, root, &wire.Rename{Parent: wire.RootIno, Name: []byte("kept"), NewParent: sub, NewName: []byte("kept")})
}
