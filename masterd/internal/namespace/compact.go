package namespace

import (
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// Chunks are never changed in place, so overwrites and deletions leave dead
// bytes in them, and many small writes leave a file in many extents. Both are
// mended by copying what is live to a new chunk.
const (
	minWaste      = 256 << 10 // Less dead space in a chunk is not worth a rewrite.
	fragmentSize  = 256 << 10 // A shorter extent is a fragment.
	minFragments  = 64        // So many in a row are joined.
	maxMoves      = 1 << 18   // Planned at one time.
	maxMovedBytes = 4 << 30
)

// Rewrite is a new chunk to be built from Sources, laid end to end.
type Rewrite struct {
	Copies  uint32
	Sources []*wire.Extent
	Moves   []*wire.Relocate_Move
	length  uint32
}

// Plan is the upkeep that a view calls for.
type Plan struct {
	Rewrites []*Rewrite
	Copies   []*wire.SetChunkCopies // Chunks whose files want another number of copies.
	// Wasteful has the refs of the chunks that are a third or more dead.
	Wasteful map[uint64]uint64
}

type planner struct {
	*View
	plan         Plan
	filling      map[uint8]*Rewrite // By number of copies.
	placed       map[extent]placement
	moves, bytes int
}

type placement struct {
	ino    uint64
	in     *Rewrite
	offset uint32
}

// Plan reads every extent. It rewrites a wasteful chunk only if its refs are
// as in the previous plan's Wasteful: one that is still emptying may empty whole.
func (v *View) Plan(previous map[uint64]uint64) *Plan {
	p := &planner{View: v, plan: Plan{Wasteful: map[uint64]uint64{}}, filling: map[uint8]*Rewrite{}, placed: map[extent]placement{}}
	var wanted table[uint8]
	var run []extent // Fragments that follow one another in a file.
	stable := func(e extent) bool {
		refs, ok := p.plan.Wasteful[e.handle]
		return ok && previous[e.handle] == refs
	}
	endRun := func() {
		for _, e := range run {
			if joined := len(run) >= minFragments; joined || stable(e) {
				p.move(e, joined)
			}
		}
		run = run[:0]
	}
	for e := range v.extents.all() {
		c, _ := v.chunks.get(e.handle)
		file, _ := v.inodes.get(e.ino)
		if most, _ := wanted.get(e.handle); file.copies > most {
			wanted.set(e.handle, file.copies)
		}
		if length := uint64(c.length); c.sealed && c.refs+minWaste <= length && c.refs*3 <= length*2 {
			p.plan.Wasteful[e.handle] = c.refs
		}
		if n := len(run); n > 0 && (run[n-1].ino != e.ino || run[n-1].end() != e.offset || n == maxMoves) {
			endRun()
		}
		// Joining the fragments of a chunk that files share would store them twice.
		if c.sealed && e.length < fragmentSize && c.refs <= uint64(c.length) {
			run = append(run, e)
		} else if endRun(); stable(e) {
			p.move(e, false)
		}
	}
	endRun()
	for handle, copies := range wanted.from(0) {
		if c, _ := v.chunks.get(handle); c.copies != copies {
			p.plan.Copies = append(p.plan.Copies, &wire.SetChunkCopies{Handle: handle, Copies: uint32(copies), Refs: c.refs})
		}
	}
	return &p.plan
}

func (p *planner) move(e extent, joined bool) {
	source := extent{handle: e.handle, chunkOffset: e.chunkOffset, length: e.length}
	at, shared := p.placed[source]
	// A file that repeats a fragment needs it again, or it would never be joined.
	if !shared || joined && at.ino == e.ino {
		if p.moves >= maxMoves || p.bytes >= maxMovedBytes {
			return
		}
		c, _ := p.chunks.get(e.handle)
		r := p.filling[c.copies]
		if r == nil || r.length+e.length > wire.ChunkSize || len(r.Sources) == wire.MaxExtents {
			r = &Rewrite{Copies: uint32(c.copies)}
			p.filling[c.copies] = r
			p.plan.Rewrites = append(p.plan.Rewrites, r)
		}
		at = placement{e.ino, r, r.length}
		p.placed[source] = at
		r.Sources = append(r.Sources, source.wire())
		r.length += e.length
		p.bytes += int(e.length)
	}
	at.in.Moves = append(at.in.Moves, &wire.Relocate_Move{Ino: e.ino, From: e.wire(), To: at.offset})
	p.moves++
}

// relocate moves only what still maps to the bytes that were copied, so it is
// safe whatever has happened to the files since the plan. No cache is told: an
// old layout stays true until its chunk is gone, and is then fetched again.
func (t *tx) relocate(op *wire.Relocate) error {
	for _, m := range op.Moves {
		if err := t.mayCommit(op.Handle, m.To, m.From.GetLength()); err != nil {
			return err
		}
	}
	for _, m := range op.Moves {
		from := extent{m.Ino, m.From.Offset, m.From.Handle, m.From.ChunkOffset, m.From.Length}
		file, _ := t.inodes.get(m.Ino)
		for _, e := range slices.Collect(t.extentsIn(m.Ino, from.offset, from.end())) {
			if e = e.clip(from.offset, from.end()); e != from.clip(e.offset, e.end()) {
				continue
			}
			t.noteMove(e.handle)
			t.unmap(m.Ino, e.offset, e.end())
			e.handle, e.chunkOffset = op.Handle, m.To+uint32(e.offset-from.offset)
			t.commit(e)
			t.fill(e, uint32(file.copies))
		}
	}
	return nil
}

// Rewriting reports whether the master itself holds a chunk open.
func (s *State) Rewriting() bool {
	for _, grant := range s.open.all() {
		if grant.session == 0 {
			return true
		}
	}
	return false
}
