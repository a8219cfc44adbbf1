package namespace

import (
	"cmp"
	"maps"
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

// A backup has names and extents but no data, save for inline chunks, so it is only as good as the
// chunks that outlive it. And a restored state knows nothing of what was written
// after its backup, which may be somebody's only copy. This file guards both.

const (
	// epochShift leaves each epoch four million numbers before it runs into the
	// next. An epoch is a second, and has 31 bits, so the top 11 stay free.
	epochShift = 22
	// releaseBatch is the most chunks that one command lets go of.
	releaseBatch = 4096
)

// backups is what the state remembers of backups and restores.
type backups struct {
	holds []hold // In the order in which they end.
	// newest is the first handle that the newest backup lacks, and moved has the
	// sorted chunks below it that compaction has taken data from. Those outlive
	// the holds, or the backup would lose files that nobody has touched.
	newest uint64
	moved  []uint64
	// spared has the sorted ranges of handles, first and end, of which
	// chunkservers may have bytes that were committed and that this state lacks.
	spared [][2]uint64
}

// hold puts off the collection of the chunks that one backup may refer to.
type hold struct {
	until int64
	below uint64   // Later handles are not in the backup.
	kept  []uint64 // Chunks that would have been collected. Never changed in place.
}

func (b *backups) clone() backups {
	return backups{slices.Clone(b.holds), b.newest, slices.Clone(b.moved), b.spared}
}

func (b *backups) code(c *codec) {
	codeSlice(c, &b.holds, func(c *codec, h *hold) {
		numbers(c, &h.until)
		numbers(c, &h.below)
		codeSlice(c, &h.kept, func(c *codec, handle *uint64) { numbers(c, handle) })
	})
	numbers(c, &b.newest)
	codeSlice(c, &b.moved, func(c *codec, handle *uint64) { numbers(c, handle) })
	codeSlice(c, &b.spared, func(c *codec, r *[2]uint64) { numbers(c, &r[0], &r[1]) })
}

// skipKept takes the kept chunks out of those that await collection.
func (m *Machine) skipKept() {
	for _, h := range m.backups.holds {
		for _, handle := range h.kept {
			m.unreferenced.delete(handle)
		}
	}
	for _, handle := range m.backups.moved {
		m.unreferenced.delete(handle)
	}
}

// noteMove is told of each chunk that compaction takes data from.
func (m *Machine) noteMove(handle uint64) {
	if i, found := slices.BinarySearch(m.backups.moved, handle); !found && handle < m.backups.newest {
		m.backups.moved = slices.Insert(m.backups.moved, i, handle)
	}
}

// supersede leaves what was moved since the newest backup to the holds.
func (t *tx) supersede(newest uint64) {
	for _, handle := range t.backups.moved {
		c, _ := t.chunks.get(handle)
		t.storeChunk(handle, c)
	}
	t.backups.newest, t.backups.moved = newest, nil
}

// keep gives a chunk that has just fallen out of use to the longest hold on it,
// and reports whether a backup needs it. Backups made later do not refer to the
// chunk, so they do not prolong its life.
func (t *tx) keep(handle uint64) bool {
	if _, moved := slices.BinarySearch(t.backups.moved, handle); moved {
		return true
	}
	for i, h := range slices.Backward(t.backups.holds) {
		if handle < h.below && t.logged < h.until {
			t.backups.holds[i].kept = append(h.kept, handle)
			return true
		}
	}
	return false
}

func (t *tx) upkeepBackups(op *wire.Backups) {
	b := &t.backups
	if op.ForgetUnknown {
		b.spared = nil
	}
	if op.Release || op.KeepBelow > 0 {
		t.supersede(op.KeepBelow)
	}
	if op.Release {
		for i := range b.holds {
			b.holds[i].until = 0
		}
	}
	if op.KeepUntil > t.logged {
		i, found := slices.BinarySearchFunc(b.holds, op.KeepUntil, func(h hold, until int64) int { return cmp.Compare(h.until, until) })
		if !found {
			b.holds = slices.Insert(b.holds, i, hold{until: op.KeepUntil})
		}
		b.holds[i].below = max(b.holds[i].below, op.KeepBelow)
	}
	if !t.HoldEnded(t.logged) {
		return
	}
	h := &b.holds[0]
	n := min(len(h.kept), releaseBatch)
	for _, handle := range h.kept[:n] {
		t.forgetChunk(handle)
	}
	if h.kept = h.kept[n:]; len(h.kept) == 0 {
		b.holds = b.holds[1:]
	}
}

// HeldBelow returns the first handle that no backup may need. A rewrite of a chunk below it frees nothing.
func (s *State) HeldBelow(now int64) uint64 {
	below := s.backups.newest
	for _, h := range s.backups.holds {
		if now < h.until {
			below = max(below, h.below)
		}
	}
	return below
}

// HoldEnded reports whether a Backups operation would let chunks go.
func (s *State) HoldEnded(now int64) bool {
	return len(s.backups.holds) > 0 && s.backups.holds[0].until <= now
}

// Spared returns the sorted ranges of handles, first and end, whose replicas
// must not be deleted until the operator says so. The slice never changes.
func (s *State) Spared() [][2]uint64 { return s.backups.spared }

// Reopen makes the state of a backup fit to start a cluster from. Sessions end,
// and numbers go on from the epoch's first, past any that the cluster gave out
// after the backup. It returns false if the state has reached those already.
func (m *Machine) Reopen(epoch uint64) bool {
	first := epoch << epochShift
	if max(m.nextIno, m.nextHandle, m.nextTrash) >= first {
		return false
	}
	spared := slices.Clone(m.backups.spared)
	for _, handle := range slices.Sorted(maps.Keys(m.open)) {
		spared = append(spared, [2]uint64{handle, handle + 1})
	}
	m.backups.spared = append(spared, [2]uint64{m.nextHandle, first})
	for _, id := range append(slices.Sorted(maps.Keys(m.sessions)), 0) {
		m.Apply(&wire.Command{Ops: []*wire.Op{{Op: &wire.Op_EndSession{EndSession: &wire.EndSession{Session: id}}}}})
	}
	// A mount that outlives the restore tells its cached pages by the generation.
	for ino, in := range m.inodes.copy().from(0) {
		if in.mode&syscall.S_IFMT == syscall.S_IFREG {
			in.generation = first
			m.inodes.set(ino, in)
		}
	}
	m.nextIno, m.nextHandle, m.nextTrash = first, first, first
	if m.level >= wire.SnapshotLevel {
		m.nextOffset = max(m.nextOffset, first)
	}
	return true
}

// FinishSnapshot brings the snapshot that is being copied, if any, to its end,
// as a leader would. A state that is replayed offline has no Checkpoint before.
func (m *Machine) FinishSnapshot(now int64) {
	for m.job != nil {
		clear(m.delegations) // Nobody is left to give them up.
		m.Apply(&wire.Command{Time: now, Ops: []*wire.Op{{Op: &wire.Op_ContinueSnapshot{ContinueSnapshot: &wire.ContinueSnapshot{}}}}})
	}
}
