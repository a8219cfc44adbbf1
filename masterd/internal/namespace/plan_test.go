package namespace

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func newBoundedFixture(t testing.TB) *fixture {
	f := newFixture(t)
	f.own(&wire.RaiseLevel{Level: BoundedLevel})
	return f
}

// carryOut returns how many bytes the plan copied.
func (f *fixture) carryOut(plan *Plan) uint64 {
	for _, r := range plan.Rewrites() {
		handle := f.own(&wire.Allocate{Copies: uint32(max(r.Copies, 1)), Chain: allocation.Chain}).Outcome.Results[0].Value
		if r.Code.Data > 0 {
			f.makeStripe(handle, r.Code, r.Length)
		}
		f.own(&wire.Relocate{Handle: handle, Moves: slices.Collect(r.Moves(f.Freeze()))})
		f.own(&wire.Seal{Handle: handle})
	}
	f.own(&wire.Collect{Handles: f.Unreferenced(1000)})
	return plan.Bytes()
}

func (f *fixture) empty(handle uint64) uint64 {
	plan := f.Freeze().NewPlan(nil)
	plan.Empty(handle)
	return f.carryOut(plan)
}

func (f *fixture) gather(ino uint64) uint64 {
	plan := f.Freeze().NewPlan(Sharing{})
	plan.Gather(Region{Ino: ino})
	return f.carryOut(plan)
}

// scatter writes blocks of a file, in the given order, to one chunk.
func (f *fixture) scatter(ino uint64, blocks []int) {
	handle := f.must(root, allocation).Value
	write := &wire.Write{Ino: ino}
	for i, block := range blocks {
		write.Extents = append(write.Extents, &wire.Extent{Offset: uint64(block) * wire.BlockSize, Handle: handle, ChunkOffset: uint32(i) * wire.BlockSize, Length: wire.BlockSize})
	}
	f.must(root, write)
	f.must(root, &wire.Seal{Handle: handle})
}

func shuffled(n int) []int { return rand.New(rand.NewPCG(1, 0)).Perm(n) }

func TestSharingHidesNoWasteAndOutlivesARewrite(t *testing.T) {
	f := newBoundedFixture(t)
	ino := f.make("/f", regular, 0, 0)
	f.fill(ino, 0, 8<<20)
	f.must(root, &wire.SetAttr{Ino: ino, Size: new(uint64(1 << 20))})
	for _, name := range []string{"/a", "/b", "/c", "/d", "/e", "/g", "/h", "/i"} {
		f.must(root, f.snapshotOf("/f", name))
	}
	f.must(root, &wire.Punch{Ino: f.ino("/a"), Offset: 100, Length: 100})
	if use, _ := f.Examine(1); use.Live != 1<<20 || use.Dead() < 3*7<<20 {
		t.Errorf("the chunk's use is %+v", use)
	}
	f.empty(1)
	if left := f.Chunks(0, 10); len(left) != 1 || left[0].Length != 1<<20 {
		t.Errorf("the chunks are %v", left)
	}
}

func TestASnapshotTakenDuringARewriteMovesToo(t *testing.T) {
	f := newBoundedFixture(t)
	f.fill(f.make("/f", regular, 0, 0), 0, 1<<20)
	plan := f.Freeze().NewPlan(nil)
	plan.Empty(1)
	f.must(root, f.snapshotOf("/f", "/copy"))
	if f.carryOut(plan); len(f.Chunks(0, 10)) != 1 {
		t.Errorf("the chunks are %v", f.Chunks(0, 10))
	}
}

func TestFilesThatWantFewerCopiesMoveToAChunkOfTheirOwn(t *testing.T) {
	f := newBoundedFixture(t)
	bulk, precious := f.make("/bulk", regular, 0, 0), f.make("/precious", regular, 0, 0)
	f.fill(bulk, 0, 1<<20)
	f.must(root, &wire.Clone{Source: bulk, Ino: precious, Length: 4096})
	f.must(root, &wire.Punch{Ino: bulk, Length: 4096})
	f.must(root, &wire.SetAttr{Ino: bulk, Copies: new(uint32(1))})
	f.empty(1)
	if left := f.Chunks(0, 10); len(left) != 2 || left[0].Copies != 1 || left[1].Copies != 3 || left[1].Length != 4096 {
		t.Errorf("the chunks are %v", left)
	}
}

func TestGatheringJoinsAFileOfItsOwn(t *testing.T) {
	f := newBoundedFixture(t)
	ino := f.make("/f", regular, 0, 0)
	f.scatter(ino, shuffled(1024))
	if f.gather(ino); f.extents.count != 1 {
		t.Errorf("%d extents are left", f.extents.count)
	}
}

func TestGatheringACloneCopiesOnlyItsOwnBytes(t *testing.T) {
	f := newBoundedFixture(t)
	f.fill(f.make("/image", regular, 0, 0), 0, 4<<20)
	f.must(root, f.snapshotOf("/image", "/clone"))
	clone := f.ino("/clone")
	f.scatter(clone, shuffled(1024)[:300])
	if copied := f.gather(clone); copied == 0 || copied > 300*wire.BlockSize {
		t.Errorf("%d bytes were copied", copied)
	}
	if _, sizes := requests(slices.Collect(f.extentsIn(clone, 0, 4<<20))); len(sizes) > 2 {
		t.Errorf("it takes %d requests to read", len(sizes))
	}
	if copied := f.gather(clone); copied > 0 {
		t.Errorf("%d bytes were copied again", copied)
	}
}

func TestAStalePlanCostsNoCopies(t *testing.T) {
	f := newBoundedFixture(t)
	ino := f.make("/f", regular, 0, 0)
	f.fill(ino, 0, 1<<20)
	f.must(root, &wire.SetAttr{Ino: ino, Copies: new(uint32(1))})
	plan := f.Freeze().NewPlan(nil)
	plan.Empty(1)
	lower := &wire.SetWantedCopies{Applied: f.applied, Chunks: []*wire.SetWantedCopies_Chunk{{Handle: 1, Copies: 1}}}
	f.must(root, &wire.SetAttr{Ino: ino, Copies: new(uint32(3))})
	f.own(lower)
	f.carryOut(plan)
	if left := f.Chunks(0, 10); len(left) != 1 || left[0].Handle != 1 || left[0].Copies != 3 {
		t.Errorf("the chunks are %v", left)
	}
	f.must(root, &wire.SetAttr{Ino: ino, Copies: new(uint32(1))})
	lower.Applied = f.applied
	if f.own(lower); f.Chunks(0, 1)[0].Copies != 1 {
		t.Error("a fresh plan did not lower the copies")
	}
}

func TestAStaleRaiseCostsNoCopies(t *testing.T) {
	f := newBoundedFixture(t)
	ino := f.make("/f", regular, 0, 0)
	f.must(root, &wire.SetAttr{Ino: ino, Copies: new(uint32(5))})
	handle := f.must(root, allocation).Value
	raise := &wire.SetWantedCopies{Applied: f.applied, Chunks: []*wire.SetWantedCopies_Chunk{{Handle: handle, Copies: 4}}}
	f.must(root, &wire.Write{Ino: ino, Extents: []*wire.Extent{{Handle: handle, Length: 1}}})
	f.must(root, &wire.Seal{Handle: handle})
	if f.own(raise); f.Chunks(0, 1)[0].Copies != 5 {
		t.Errorf("the chunks are %v", f.Chunks(0, 1))
	}
}

func TestTheCompactorHearsOfAChunkThatASnapshotRevives(t *testing.T) {
	setBudgets(t, 1, purgeBudget)
	f := newBoundedFixture(t)
	f.make("/d", directory, 0, 0)
	f.make("/d/empty", regular, 0, 0)
	ino := f.make("/d/f", regular, 0, 0)
	f.fill(ino, 0, 1<<20)
	f.send(by(root, f.snapshotOf("/d", "/copy")))
	f.Apply(&wire.Command{Ops: []*wire.Op{by(root, &wire.SetAttr{Ino: ino, Size: new(uint64(0))})}})
	if _, used := f.Estimate(1); used {
		t.Fatal("the chunk is still in use")
	}
	var shrunk []uint64
	for f.Copying() {
		shrunk = append(shrunk, f.own(&wire.ContinueSnapshot{}).Shrunk...)
	}
	if !slices.Equal(shrunk, []uint64{1}) {
		t.Errorf("it hears of %v", shrunk)
	}
}

func TestCensusPutsEachByteInItsFirstClass(t *testing.T) {
	f := newBoundedFixture(t)
	ino, gone := f.make("/f", regular, 0, 0), f.make("/gone", regular, 0, 0)
	f.fill(ino, 0, 4096)
	f.must(root, &wire.Clone{Source: ino, Ino: gone, Length: 700})
	f.must(root, f.removal("/gone", wire.Remove_FILE))
	f.must(root, &wire.SetAttr{Ino: ino, Size: new(uint64(300))})
	snapshot := f.snapshotOf("/f", "/before")
	snapshot.ReadOnly = true
	f.must(root, snapshot)
	f.must(root, &wire.SetAttr{Ino: ino, Size: new(uint64(100))})
	for heldBelow, backups := range map[uint64]uint64{1: 0, 2: 4096 - 700} {
		got := f.Census(nil, heldBelow, func(c Chunk) uint64 { return 2 * uint64(c.Length) })
		if got.Live != 2*100 || got.Snapshots != 2*200 || got.Trash != 2*400 || got.Backups != 2*backups {
			t.Errorf("got %v", got)
		}
	}
}
