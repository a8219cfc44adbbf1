package namespace

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestUndeleteNeverLandsInADeletedTree(t *testing.T) {
	f := newFixture(t)
	f.make("/a", directory|0o755, 0, 0)
	f.make("/a/b", directory|0o755, 0, 0)
	ino := f.make("/a/b/f", regular|0o644, 0, 0)
	f.must(root, f.removal("/a/b/f", wire.Remove_FILE))
	f.must(root, f.removal("/a", wire.Remove_TREE))
	f.expect(wire.Kind_NOT_EXIST, root, &wire.Undelete{Id: 1})
	f.must(root, &wire.Undelete{Id: 2})
	if f.must(root, &wire.Undelete{Id: 1}); f.ino("/a/b/f") != ino {
		t.Error("the file is not back")
	}
}

func TestDirectoryCannotMoveIntoATreeDeletedFromIt(t *testing.T) {
	f := newFixture(t)
	f.make("/a", directory|0o755, 0, 0)
	f.make("/a/b", directory|0o755, 0, 0)
	below := f.make("/a/b/c", directory|0o755, 0, 0)
	f.must(root, f.removal("/a/b", wire.Remove_TREE))
	f.expect(wire.Kind_INVALID, root, &wire.Rename{Parent: wire.RootIno, Name: []byte("a"), NewParent: below, NewName: []byte("a")})
}

func TestHalfPurgedFileGetsNoName(t *testing.T) {
	f := newFixture(t)
	setBudgets(t, copyBudget, 1)
	ino := f.must(root, &wire.Create{Parent: wire.RootIno, Mode: regular}).Attr.Ino
	f.fill(ino, 0, 1)
	f.fill(ino, 1, 1)
	f.own(&wire.Purge{Inos: []uint64{ino}})
	f.expect(wire.Kind_NOT_EXIST, root, &wire.Link{Ino: ino, Parent: wire.RootIno, Name: []byte("f")})
}

func TestOldTrashGoesByAgeCountAndBytes(t *testing.T) {
	f := newFixture(t)
	for i := range 5 {
		f.fill(f.make("/f", regular, 0, 0), 0, 100)
		f.Apply(&wire.Command{Time: int64(i), Ops: []*wire.Op{op(f.removal("/f", wire.Remove_FILE))}})
	}
	for want, got := range [][]uint64{f.OldTrash(0, 0, 0, 9), f.OldTrash(1, 0, 0, 9), f.OldTrash(0, 2, 0, 9), f.OldTrash(0, 0, 201, 9), f.OldTrash(9, 0, 0, 4)} {
		if !slices.Equal(got, []uint64{1, 2, 3, 4}[:want]) {
			t.Errorf("got %v, want the oldest %d", got, want)
		}
	}
}

func TestLongAnswersComeInPages(t *testing.T) {
	const count = layoutExtents + 5
	f := newFixture(t)
	reader := Caller{State: f.State}
	dir, ino := f.make("/d", directory, 0, 0), f.make("/f", regular, 0, 0)
	for i := range count {
		f.must(root, &wire.Create{Parent: dir, Name: fmt.Append(nil, i), Mode: regular})
		f.fill(ino, uint64(2*i), 1)
	}
	var names, extents, deleted int
	for call, more := (&wire.List{Ino: dir}), true; more; {
		page, _ := reader.List(call)
		for _, e := range page.Entries {
			f.must(root, &wire.Remove{Parent: dir, Name: e.Name})
		}
		names, call.After, more = names+len(page.Entries), page.Entries[len(page.Entries)-1].Name, page.More
	}
	for offset := uint64(0); offset < wire.MaxFileSize; {
		page, _ := reader.Layout(&wire.GetLayout{Ino: ino, Offset: offset})
		extents, offset = extents+len(page.Entries[0].Layout.Extents), page.Entries[0].Layout.End
	}
	for next := uint64(1); next != 0; {
		var page []*wire.TrashEntry
		page, next = reader.Trash(next, dir)
		deleted += len(page)
	}
	if names != count || extents != count || deleted != count {
		t.Errorf("%d names, %d extents and %d in the trash, want %d each", names, extents, deleted, count)
	}
}

func TestRelocationKeepsWhatWasWrittenSinceThePlan(t *testing.T) {
	f := newFixture(t)
	ino := f.make("/f", regular, 0, 0)
	f.fill(ino, 0, 30)
	f.fill(ino, 10, 10)
	handle := f.own(allocation).Outcome.Results[0].Value
	f.own(&wire.Relocate{Handle: handle, Moves: []*wire.Relocate_Move{{Ino: ino, From: &wire.Extent{Handle: 1, Length: 30}, To: 100}}})
	want := []extent{{ino, 0, handle, 100, 10}, {ino, 10, 2, 0, 10}, {ino, 20, handle, 120, 10}}
	if got := slices.Collect(f.extents.all()); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
