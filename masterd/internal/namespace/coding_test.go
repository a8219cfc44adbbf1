package namespace

import (
	"bytes"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

var (
	sixAndThree = wire.Code{Data: 6, Parity: 3}
	twoAndOne   = wire.Code{Data: 2, Parity: 1}
)

// makeStripe codes the master's newest chunk, which is empty.
func (f *fixture) makeStripe(handle uint64, code wire.Code, length uint32) {
	s := &wire.Stripe{Handle: handle, Data: uint32(code.Data), Parity: uint32(code.Parity), Compress: code.Compress, Length: wire.SpanOf(length, 1)}
	for s.ShardLength = s.Span(); len(s.Digests) < s.Shards(); s.Digests = append(s.Digests, handle) {
		f.own(allocation)
	}
	if failure := f.own(s).Outcome.Results[0].Failure; failure != nil {
		f.t.Fatal(failure)
	}
}

func (f *fixture) setCoding(name string, code wire.Code, after time.Duration) *Applied {
	return f.send(op(&wire.SetCoding{Ino: f.ino(name), Coding: policy{code, int64(after)}.wire()}))
}

// planRecoding plans all that is due at a time.
func (f *fixture) planRecoding(now int64) *Plan {
	view := f.Freeze()
	plan := view.NewPlan(nil)
	plan.Now, plan.Fits = now, func(Form, Form, uint64) bool { return true }
	for handle := range view.chunks.from(0) {
		use, _ := view.Examine(handle)
		for _, r := range use.Recodings {
			if r.Due <= now {
				plan.Recode(handle, r.To, wire.ChunkSize)
			}
		}
	}
	return plan
}

// settle recodes all that will ever be due, and fails if that does not come to an end.
func (f *fixture) settle() {
	f.t.Helper()
	if f.carryOut(f.planRecoding(math.MaxInt64)); f.planRecoding(math.MaxInt64).Bytes() > 0 {
		f.t.Fatal("there is still something to recode")
	}
}

func (f *fixture) hasCode(ino uint64, want wire.Code) {
	f.t.Helper()
	for e := range f.extentsIn(ino, 0, wire.MaxFileSize) {
		if got := f.stripe(e.handle).Code(); got != want {
			f.t.Fatalf("inode %d has the code %v at %d, want %v", ino, got, e.offset, want)
		}
		return
	}
	f.t.Fatalf("inode %d has no data", ino)
}

// withCold returns a state in which /cold has a policy, and its one file is coded.
func withCold(t *testing.T, code wire.Code) (f *fixture, file uint64) {
	f = newBoundedFixture(t)
	f.make("/cold", directory|0o755, 0, 0)
	f.make("/cold/d", directory|0o755, 0, 0)
	file = f.make("/cold/d/f", regular, 0, 0)
	f.fill(file, 0, 1<<20)
	f.setCoding("/cold", code, 0)
	f.settle()
	f.hasCode(file, code)
	return f, file
}

// tells fails unless a command has the compactor look at a file's chunks.
func (f *fixture) tells(a *Applied, ino uint64) {
	f.t.Helper()
	told := slices.Clone(a.Shrunk)
	for _, top := range a.Rewanted {
		told = slices.AppendSeq(told, f.ChunksOf(top))
	}
	for handle := range f.ChunksOf(ino) {
		if !slices.Contains(told, handle) {
			f.t.Fatalf("the compactor does not hear of chunk %d: %v", handle, a)
		}
	}
}

func TestAFileFollowsThePolicyOfWhereItIsNow(t *testing.T) {
	f, file := withCold(t, sixAndThree)
	cold := f.ino("/cold")
	for _, step := range []struct {
		do   func() *Applied
		want wire.Code
	}{
		{func() *Applied {
			return f.send(op(&wire.Rename{Parent: cold, Name: []byte("d"), NewParent: wire.RootIno, NewName: []byte("d")}))
		}, wire.Code{}},
		{func() *Applied { return f.send(op(f.linking("/d/f", "/cold/g"))) }, sixAndThree},
		{func() *Applied { return f.setCoding("/cold", twoAndOne, 0) }, wire.Code{}}, // Three copies outlive more.
		{func() *Applied { return f.send(op(f.removal("/d/f", wire.Remove_FILE))) }, twoAndOne},
		{func() *Applied { return f.setCoding("/cold/g", wire.Code{}, 0) }, wire.Code{}},
		{func() *Applied { return f.send(op(&wire.SetCoding{Ino: file})) }, twoAndOne},
	} {
		f.tells(step.do(), file)
		f.settle()
		f.hasCode(file, step.want)
	}
}

func TestSharedDataGetsWhatSurvivesMoreFailuresAndStaysShared(t *testing.T) {
	f, file := withCold(t, sixAndThree)
	clone := f.make("/clone", regular, 0, 0)
	f.tells(f.send(op(&wire.Clone{Source: file, Ino: clone, Length: 1 << 20})), clone)
	f.settle()
	f.hasCode(clone, sixAndThree)
	f.tells(f.send(op(&wire.SetAttr{Ino: clone, Copies: new(uint32(5))})), clone)
	f.settle()
	if left := f.Chunks(0, 10); len(left) != 1 || left[0].Copies != 5 || left[0].Coded() {
		t.Errorf("the chunks are %v", left)
	}
}

func TestTheCompactorHearsOfDataThatIsConcatenatedOutOfAPolicy(t *testing.T) {
	f, _ := withCold(t, twoAndOne)
	whole := f.make("/whole", regular, 0, 0)
	f.tells(f.send(op(&wire.Concat{Ino: whole, Sources: []*wire.Concat_Source{{Parent: f.ino("/cold/d"), Name: []byte("f")}}})), whole)
	f.settle()
	f.hasCode(whole, wire.Code{})
}

func TestTheLinksThatOneCommandLooksAtAreBounded(t *testing.T) {
	f, file := withCold(t, twoAndOne)
	for i := range 5 {
		f.make(fmt.Sprint("/cold/", i), directory, 0, 0)
		f.must(root, f.linking("/cold/d/f", fmt.Sprint("/cold/", i, "/f")))
	}
	wants, in := f.wants(), f.fileOf(file)
	if wants.links = 2; wants.of(file, &in, wire.Code{}).code != twoAndOne || len(wants.dirs) != 3 {
		t.Errorf("it looked at %d directories", len(wants.dirs))
	}
}

func TestNeitherASnapshotNorADeletionUndoesCoding(t *testing.T) {
	f, _ := withCold(t, twoAndOne)
	f.must(root, f.snapshotOf("/cold/d", "/copy"))
	f.settle()
	f.hasCode(f.ino("/copy/f"), twoAndOne)
	f.must(root, f.removal("/copy", wire.Remove_SNAPSHOT))

	past := f.child(f.child(f.child(f.take("/", "s"), "cold"), "d"), "f")
	f.must(root, f.removal("/cold", wire.Remove_TREE))
	f.must(root, &wire.Discard{Ids: f.OldTrash(math.MaxInt64, 0, 0, 10)})
	for orphans := f.Orphans(0, 10); len(orphans) > 0; orphans = f.Orphans(0, 10) {
		f.own(&wire.Purge{Inos: orphans})
		f.settle()
		f.hasCode(past, twoAndOne)
	}
}

func TestWhatOnlyASnapshotHasFollowsTheLivePolicy(t *testing.T) {
	f := newBoundedFixture(t)
	file := f.make("/f", regular, 0, 0)
	f.fill(file, 0, 1<<20)
	past := f.child(f.take("/", "s"), "f")
	f.fill(file, 0, 1<<20)
	f.tells(f.setCoding("/", sixAndThree, 0), past)
	f.settle()
	f.hasCode(past, sixAndThree)
	f.expect(wire.Kind_READ_ONLY, root, &wire.SetCoding{Ino: past})
}

func TestDataIsCodedOnlyOnceItsFileIsLeftAloneAndThenStaysSo(t *testing.T) {
	f := newBoundedFixture(t)
	file := f.make("/f", regular, 0, 0)
	f.fill(file, 0, 1<<20)
	f.setCoding("/", sixAndThree, time.Hour)
	f.must(root, &wire.SetAttr{Ino: file, Mtime: new(int64(math.MaxInt64))})
	due := f.resolve(root, "/f").Ctime + int64(time.Hour)
	if early, late := f.planRecoding(due-1).Bytes(), f.carryOut(f.planRecoding(due)); early != 0 || late != 1<<20 {
		t.Fatalf("%d bytes are coded too early, and %d in time", early, late)
	}
	f.fill(file, 4096, 1<<19)
	coded := f.Chunks(0, 1)[0].Handle
	if use, _ := f.Examine(coded); use.Dead() < use.Stored/2 || len(use.Recodings) > 0 {
		t.Errorf("its use is %+v", use)
	}
	f.empty(coded)
	f.hasCode(file, sixAndThree)
}

func TestAStalePlanDoesNotCodeWhatHasComeToWantMore(t *testing.T) {
	f := newBoundedFixture(t)
	file := f.make("/f", regular, 0, 0)
	f.fill(file, 0, 1<<20)
	f.setCoding("/", twoAndOne, 0)
	plan := f.planRecoding(0)
	f.setCoding("/", wire.Code{}, 0)
	f.carryOut(plan)
	if f.hasCode(file, wire.Code{}); f.Coded().Chunks != 0 {
		t.Error("the stripe is left")
	}
}

func TestShardsLiveAndDieWithTheirChunkAndItsBackups(t *testing.T) {
	f, file := withCold(t, sixAndThree)
	whole := f.Chunks(0, 1)[0]
	restored, err := Restore(bytes.NewReader(saved(t, f.Machine)))
	if err != nil || restored.check() != nil || !bytes.Equal(saved(t, restored), saved(t, f.Machine)) || restored.Coded().Widest != 9 {
		t.Fatal("a checkpoint loses something", err)
	}
	f.own(&wire.Backups{KeepUntil: 100, KeepBelow: f.nextHandle})
	f.must(root, &wire.Punch{Ino: file, Length: 1 << 20})
	f.own(&wire.Collect{Handles: f.Unreferenced(10)})
	last := whole.Stripe.Shard(8)
	if shard, ok := f.Chunk(last); !ok || shard.Length != whole.Stripe.ShardLength {
		t.Fatalf("the last shard is %v", shard)
	} else if _, ok := f.Chunk(last + 1); ok {
		t.Error("there is a tenth shard")
	}
	released := f.own(&wire.Backups{Release: true})
	if _, ok := f.Chunk(last); ok || !slices.Contains(released.Chunks, last) {
		t.Error("a shard outlives its chunk")
	}
}

func TestBadPoliciesAndStripesAreRefused(t *testing.T) {
	f, file := withCold(t, twoAndOne)
	for _, bad := range []*wire.Coding{{Data: 17, Parity: 1}, {Data: 258, Parity: 1}, {Data: 1}, {Parity: 1}, {Compress: true}, {Data: 1, Parity: 9}, {Data: 1, Parity: 1, After: -1}} {
		f.expect(wire.Kind_INVALID, root, &wire.SetCoding{Ino: file, Coding: bad})
	}
	f.expect(wire.Kind_NOT_PERMITTED, &wire.Cred{Uid: 7}, &wire.SetCoding{Ino: file})
	for _, bad := range []*wire.Stripe{{}, f.Chunks(0, 1)[0].Stripe} {
		if f.own(bad).Outcome.Results[0].Failure == nil {
			t.Errorf("the stripe %v is taken", bad)
		}
	}
}

// BenchmarkCodedMemory reports what the state takes for each TiB of large files under 6+3. The replica table adds 8 bytes a shard.
func BenchmarkCodedMemory(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		f := newBoundedFixture(b)
		file, before, reckoned := f.make("/f", regular, 0, 0), heap(), f.Memory()
		for offset := uint64(0); offset < 1<<40; offset += wire.ChunkSize {
			f.fill(file, offset, wire.ChunkSize)
		}
		b.ReportMetric((heap()-before)/(1<<20), "replicated-MiB/TiB")
		f.setCoding("/", sixAndThree, 0)
		for _, c := range f.Chunks(0, 1<<20) {
			plan := f.Freeze().NewPlan(nil)
			plan.Fits = func(Form, Form, uint64) bool { return true }
			plan.Empty(c.Handle)
			f.carryOut(plan)
		}
		b.ReportMetric((heap()-before)/(1<<20), "coded-MiB/TiB")
		b.ReportMetric(float64(f.Memory()-reckoned)/(1<<20), "reckoned-MiB/TiB")
	}
}
