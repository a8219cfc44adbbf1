package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

// promises is what the store has acknowledged.
type promises struct {
	lengths map[uint64]uint32
	term    uint64
}

// story uses every way to change a store, and notes each acknowledgement.
func story(t *testing.T, s *Store, p *promises) {
	w, err := s.Create(1)
	must(t, err)
	for _, batch := range [][]int{{1}, {1}, {2, 1}, {12}, {1}} {
		for _, blocks := range batch {
			must(t, grow(w, blocks))
		}
		length, err := w.Sync()
		must(t, err)
		p.lengths[1] = length
	}
	must(t, grow(w, 2))
	w.Close()

	write(t, s, 2, 2).Close()
	p.lengths[2] = 2 * block
	for _, handle := range []uint64{2, 3} {
		w, err = s.Draft(handle)
		must(t, err)
		must(t, grow(w, 5))
		must(t, w.Commit())
		p.lengths[handle] = 5 * block
		w.Close()
	}
	must(t, s.Obey(7, func() error {
		p.term = 7
		delete(p.lengths, 2)
		return s.Delete(2)
	}))
}

// audit opens a disk that has lost power, and returns the first broken promise.
func audit(disk *testDisk, p promises) error {
	s, err := Open([]Dir{disk.dir()}, 0, quiet)
	if err != nil {
		return err
	}
	defer s.Close()
	if p.term > 0 && s.Obey(p.term-1, func() error { return nil }) == nil {
		return errors.New("a deposed leader is obeyed")
	}
	for handle := uint64(1); handle <= 3; handle++ {
		for offset := uint32(0); offset < 24*block; offset += block {
			got, err := fetch(s, handle, offset, block)
			if err == nil && !bytes.Equal(got, content(handle, offset, block)) {
				return fmt.Errorf("chunk %d has wrong bytes at %d", handle, offset)
			} else if err != nil && offset < p.lengths[handle] {
				return fmt.Errorf("chunk %d has lost the block at %d: %w", handle, offset, err)
			}
		}
		if length := p.lengths[handle]; length > 0 {
			if _, err := s.Check(handle, 0, length); err != nil {
				return err
			}
			if state := stateOf(s, handle); state != wire.Replica_CLOSED {
				return fmt.Errorf("chunk %d is %v", handle, state)
			}
		}
	}
	return nil
}

// crashEverywhere cuts the power before each step of the story and after the
// last, in several ways. The disk only pretends to do the ignored operation.
func crashEverywhere(t *testing.T, ignored string) (broken error) {
	disk := newDisk()
	s := open(t, 0, disk)
	p, steps := promises{lengths: map[uint64]uint32{}}, uint64(0)
	crash := func(op string) {
		steps++
		for seed := uint64(0); seed < 4 && broken == nil; seed++ {
			after := disk.afterPowerLoss(rand.New(rand.NewPCG(seed, steps)))
			if err := audit(after, p); err != nil {
				broken = fmt.Errorf("power lost before step %d (%s), seed %d: %w", steps, op, seed, err)
			}
		}
	}
	disk.fault, disk.ignored = func(op string) error { crash(op); return nil }, ignored
	story(t, s, &p)
	disk.fault = nil
	crash("the end")
	return broken
}

func TestPowerLossAtEveryStep(t *testing.T) { must(t, crashEverywhere(t, "")) }

func TestPowerLossTestCatchesAMissingSync(t *testing.T) {
	for _, op := range []string{"sync", "syncdir"} {
		if crashEverywhere(t, op) == nil {
			t.Errorf("nothing was lost without %s", op)
		}
	}
}

func TestReplicaRebuiltOnAnotherDiskStaysReplacedAfterPowerLoss(t *testing.T) {
	disks := []*testDisk{newDisk(), newDisk()}
	s := open(t, 0, disks[0], disks[1])
	old := write(t, s, 1, 3)
	old.Close()
	must(t, holding(disks, 1).Flip(nameOf(1), dataStart))
	w, err := s.Draft(1)
	must(t, err)
	if w.replica.volume == old.replica.volume {
		t.Fatal("the draft is on the same disk")
	}
	must(t, grow(w, 2))
	must(t, w.Commit())
	w.Close()
	for seed := range uint64(16) {
		rng := rand.New(rand.NewPCG(seed, 0))
		if _, err := open(t, 0, disks[0].afterPowerLoss(rng), disks[1].afterPowerLoss(rng)).Check(1, 0, 2*block); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

// The master may delete another replica on the strength of the report.
func TestReplicaFoundAfterAKillSurvivesPowerLoss(t *testing.T) {
	disk := newDisk()
	w, err := open(t, 0, disk).Draft(1)
	must(t, err)
	must(t, grow(w, 2))
	disk.ignored = "syncdir" // The process is killed just after the rename.
	must(t, w.Commit())
	disk.ignored = ""
	if state := stateOf(open(t, 0, disk), 1); state != wire.Replica_CLOSED {
		t.Fatalf("the replica is %v", state)
	}
	for seed := range uint64(16) {
		after := disk.afterPowerLoss(rand.New(rand.NewPCG(seed, 0)))
		if err := audit(after, promises{lengths: map[uint64]uint32{1: 2 * block}}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}
