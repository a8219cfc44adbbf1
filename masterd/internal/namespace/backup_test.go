package namespace

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func (f *fixture) reloaded() *Machine {
	s, err := Restore(bytes.NewReader(saved(f.t, f.Machine)))
	if err != nil {
		f.t.Fatal(err)
	}
	return s
}

func TestBackupHoldsOnlyTheChunksThatItRefersTo(t *testing.T) {
	f := &fixture{Machine: New(), t: t} // A kept chunk is not awaiting collection, as the usual check wants.
	f.own(&wire.StartSession{Session: 1})
	at := func(now int64, op *wire.Op) { f.Apply(&wire.Command{Time: now, Ops: []*wire.Op{op}}) }
	drop := func(now int64, ino uint64) {
		f.must(root, &wire.SetAttr{Ino: ino, Size: new(uint64)})
		at(now, op(&wire.Collect{Handles: f.Unreferenced(10)}))
	}
	expect := func(want string) {
		t.Helper()
		f.Machine = f.reloaded()
		var handles []uint64
		for _, c := range f.Chunks(0, 10) {
			handles = append(handles, c.Handle)
		}
		if got := fmt.Sprint(handles, f.Unreferenced(10)); got != want+" []" {
			t.Fatalf("chunks, and those to collect, are %s; want %s", got, want)
		}
	}
	var inos []uint64
	file := func() {
		inos = append(inos, f.make(fmt.Sprint("/", len(inos)), regular|0o644, 0, 0))
		f.fill(inos[len(inos)-1], 0, 100)
	}
	file()
	file()
	at(1, op(&wire.Backups{KeepUntil: 10, KeepBelow: f.nextHandle}))
	file()
	drop(2, inos[0])
	drop(2, inos[2])
	expect("[1 2]")
	at(3, op(&wire.Backups{KeepUntil: 20, KeepBelow: f.nextHandle}))
	drop(4, inos[1])
	at(9, op(&wire.Backups{}))
	expect("[1 2]")
	at(10, op(&wire.Backups{}))
	expect("[2]")
	at(11, op(&wire.Backups{Release: true}))
	expect("[]")
	if f.HoldEnded(100) {
		t.Error("a hold is left")
	}
}

func TestWhatCompactionMovesIsKeptUntilTheNextBackup(t *testing.T) {
	for _, next := range []*wire.Backups{{KeepBelow: 10}, {Release: true}} {
		f := &fixture{Machine: New(), t: t}
		f.own(&wire.StartSession{Session: 1})
		wasteful := func(name string) {
			ino := f.make(name, regular|0o644, 0, 0)
			f.fill(ino, 0, 8<<20)
			f.must(root, &wire.SetAttr{Ino: ino, Size: new(uint64(100))})
		}
		wasteful("/old")
		f.own(&wire.Backups{KeepBelow: f.nextHandle}) // It has no hold.
		wasteful("/new")
		plan := f.Freeze().NewPlan(nil)
		plan.Empty(1)
		plan.Empty(2)
		f.carryOut(plan)
		f.Machine = f.reloaded()
		f.own(&wire.Collect{Handles: []uint64{1}})
		if got := f.Chunks(0, 10); len(got) != 2 || got[0].Handle != 1 || len(f.Unreferenced(10)) > 0 {
			t.Fatalf("after compaction the chunks are %v, and %v await collection", got, f.Unreferenced(10))
		}
		f.own(next)
		f.own(&wire.Collect{Handles: f.Unreferenced(10)})
		if _, kept := f.Chunk(1); kept {
			t.Errorf("the chunk outlives %v", next)
		}
	}
}

func TestReopenVoidsSessionsAndReusesNoNumber(t *testing.T) {
	f := newFixture(t)
	ino := f.make("/f", regular|0o644, 0, 0)
	f.fill(ino, 0, 100)
	open := f.must(root, allocation).Value
	if f.Reopen(0) || !f.Reopen(5) {
		t.Fatal("Reopen takes a used epoch, or refuses a new one")
	}
	f.Machine = f.reloaded()
	const first = 5 << epochShift
	if got, want := fmt.Sprint(f.Spared()), fmt.Sprint([][2]uint64{{open, open + 1}, {open + 1, first}}); got != want {
		t.Errorf("spared are %s, want %s", got, want)
	}
	if a := f.send(by(root, allocation)); a.Err != wire.Kind_EXPIRED || len(f.open) > 0 {
		t.Errorf("the old session gets %v, and %d chunks are open", a.Err, len(f.open))
	}
	f.own(&wire.StartSession{Session: 1})
	if handle, ino := f.must(root, allocation).Value, f.make("/g", regular|0o644, 0, 0); handle != first || ino != first || f.resolve(root, "/f").Generation != first {
		t.Errorf("the next handle is %d, the next inode %d, and /f is %v", handle, ino, f.resolve(root, "/f"))
	}
	if f.own(&wire.Backups{ForgetUnknown: true}); len(f.Spared()) > 0 {
		t.Errorf("%v are still spared", f.Spared())
	}
}
