package namespace

import (
	"fmt"
	"runtime"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

// splinter makes a file of so many extents of one byte, with holes between them.
func (f *fixture) splinter(name string, extents int) uint64 {
	ino := f.make(name, regular, 0, 0)
	f.fill(ino, 0, 1)
	f.must(root, &wire.SetAttr{Ino: ino, Size: new(uint64(2))})
	for size := uint64(2); size < 2*uint64(extents); {
		done := f.must(root, &wire.Clone{Source: ino, Ino: ino, Offset: size, Length: size}).Value
		size += done
	}
	return ino
}

func TestNoCommandWorksByTheExtentsOfItsFile(t *testing.T) {
	const extents, budget = 1 << 14, 100
	for name, change := range map[string]func(f *fixture, ino uint64) proto.Message{
		"truncate":   func(_ *fixture, ino uint64) proto.Message { return &wire.SetAttr{Ino: ino, Size: new(uint64(1))} },
		"punch":      func(_ *fixture, ino uint64) proto.Message { return &wire.Punch{Ino: ino, Offset: 1, Length: 1 << 40} },
		"set copies": func(_ *fixture, ino uint64) proto.Message { return &wire.SetAttr{Ino: ino, Copies: new(uint32(5))} },
		"delete":     func(f *fixture, _ uint64) proto.Message { return f.removal("/f", wire.Remove_FILE) },
		"overwrite": func(f *fixture, ino uint64) proto.Message {
			return &wire.Write{Ino: ino, Extents: []*wire.Extent{{Handle: f.must(root, allocation).Value, Length: 1 << 20}}}
		},
		"clone over": func(f *fixture, ino uint64) proto.Message {
			source := f.make("/source", regular, 0, 0)
			f.fill(source, 0, 1<<20)
			return &wire.Clone{Source: source, Ino: ino, Length: 1 << 20}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newBoundedFixture(t)
			ino := f.splinter("/f", extents)
			setExtentBudget(t, budget)
			// Extents that are cut out in bulk cost a step for each leaf of the table.
			const most = 3*budget + extents/(leafSlots/2)
			applied := f.send(by(root, change(f, ino)))
			if failure := applied.Outcome.Results[0].Failure; failure != nil || applied.Work > most {
				t.Fatalf("it took %d steps, and gave %v", applied.Work, failure)
			}
			if err := f.check(); err != nil {
				t.Fatal(err)
			}
			for f.Untidy() {
				if work := f.own(&wire.Tidy{}).Work; work == 0 || work > most {
					t.Fatalf("tidying took %d steps", work)
				}
			}
		})
	}
}

func TestFullMemoryRefusesGrowthAlone(t *testing.T) {
	f := newBoundedFixture(t)
	ino := f.make("/f", regular, 0, 0)
	f.fill(ino, 0, 100)
	f.own(&wire.SetMemoryFull{Full: true})
	for _, growth := range []proto.Message{
		f.creation("/g", regular), f.linking("/f", "/g"), f.snapshotOf("/f", "/g"), allocation, &wire.Write{Ino: ino},
		&wire.Clone{Source: ino, Ino: ino, Offset: 100, Length: 1}, &wire.SetXattr{Ino: ino, Name: []byte("user.x")},
	} {
		f.expect(wire.Kind_NO_SPACE, root, growth)
	}
	results := f.send(by(root, f.creation("/g", regular)), by(root, &wire.SetAttr{Ino: ino, Size: new(uint64(0))}), by(root, f.removal("/f", wire.Remove_FILE))).Outcome.Results
	if results[0].Failure == nil || results[1].Failure != nil || results[2].Failure != nil {
		t.Errorf("a batch gives %v", results)
	}
}

func TestMemoryIsReckonedWell(t *testing.T) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	const count = 20_000
	for name, grow := range map[string]func(*fixture){
		"extents": func(f *fixture) { f.splinter("/f", 8*count) },
		"files": func(f *fixture) {
			for i := range count {
				f.fill(f.make(fmt.Sprintf("/file-%010d", i), regular, 0, 0), 0, 100)
			}
		},
		"directories": func(f *fixture) {
			for i := range count {
				f.make(fmt.Sprintf("/dir-%010d", i), directory, 0, 0)
				f.make(fmt.Sprintf("/dir-%010d/f", i), regular, 0, 0)
			}
		},
		"attributes": func(f *fixture) {
			for i := range count {
				f.must(root, &wire.SetXattr{Ino: f.make(fmt.Sprint("/", i), regular, 0, 0), Name: []byte("user.x"), Value: make([]byte, 256)})
			}
		},
		"trash": func(f *fixture) {
			for range count {
				f.make("/a-deleted-file", regular, 0, 0)
				f.must(root, f.removal("/a-deleted-file", wire.Remove_FILE))
			}
		},
	} {
		f := newBoundedFixture(t)
		before := heap()
		grow(f)
		if ratio := float64(f.Memory()) / (heap() - before); ratio < 0.9 || ratio > 1.3 {
			t.Errorf("%s are reckoned at %.2f of what they take", name, ratio)
		}
		runtime.KeepAlive(f)
	}
}

func TestCopyFitsPredictsASnapshot(t *testing.T) {
	f := newBoundedFixture(t)
	f.make("/d", directory, 0, 0)
	f.splinter("/d/f", 1000)
	f.must(root, f.linking("/d/f", "/d/again"))
	view, before := f.Freeze(), f.Memory()
	f.must(root, f.snapshotOf("/d", "/copy"))
	if cost := f.Memory() - before; !view.CopyFits(f.ino("/d"), cost+200) || view.CopyFits(f.ino("/d"), cost-200) {
		t.Errorf("it took %d bytes, which was not predicted", cost)
	}
}
