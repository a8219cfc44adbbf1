package namespace

import (
	"cmp"
	"iter"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// user leads from a chunk to an extent that lies in it, or did until it became loose.
// Apply never reads these, so masters may differ in the second kind.
type user struct{ handle, ino, offset uint64 }

func (e extent) user() user { return user{e.handle, e.ino, e.offset} }

func compareUsers(a, b user) int {
	if a.handle != b.handle {
		return cmp.Compare(a.handle, b.handle)
	} else if a.ino != b.ino {
		return cmp.Compare(a.ino, b.ino)
	}
	return cmp.Compare(a.offset, b.offset)
}

// addExtent stores an extent where none begins.
func (m *Machine) addExtent(e extent) {
	m.work++
	m.extents.set(e)
	m.users.set(e.user())
}

func (m *Machine) deleteExtent(e extent) {
	m.work++
	m.extents.delete(e)
	m.users.delete(e.user())
}

// extentsOf yields the extents that lie in a chunk, file by file, each with its inode.
func (v *View) extentsOf(handle uint64) iter.Seq2[extent, *inode] {
	return func(yield func(extent, *inode) bool) {
		var file inode
		var ino uint64
		for u := range v.users.from(user{handle: handle}) {
			if u.handle != handle {
				return
			}
			e, ok := v.extents.get(extent{ino: u.ino, offset: u.offset})
			if !ok || e.handle != handle {
				continue
			}
			if ino != e.ino {
				ino = e.ino
				file = v.fileOf(ino)
			}
			if !yield(e, &file) {
				return
			}
		}
	}
}

// span is a range of a chunk that must move as one, since the extents in it overlap.
// Its place in a file is that of the oldest file's first.
type span struct {
	extent
	copies uint8 // The most that any of the files wants.
	shared bool
}

func (s span) chunkEnd() uint32 { return s.chunkOffset + s.length }

// spans returns the live ranges of a chunk, in order.
func (v *View) spans(handle uint64) (spans []span) {
	merged := 0
	for e, file := range v.extentsOf(handle) {
		// Many snapshots can repeat the same few ranges.
		if spans = append(spans, span{e, file.copies, false}); len(spans) > 2*merged+1<<16 {
			spans = mergeSpans(spans)
			merged = len(spans)
		}
	}
	return mergeSpans(spans)
}

func mergeSpans(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.chunkOffset, b.chunkOffset) })
	merged := spans[:0]
	for _, s := range spans {
		if len(merged) == 0 || s.chunkOffset >= merged[len(merged)-1].chunkEnd() {
			merged = append(merged, s)
			continue
		}
		last := &merged[len(merged)-1]
		last.length, last.copies, last.shared = max(last.chunkEnd(), s.chunkEnd())-last.chunkOffset, max(last.copies, s.copies), true
		if compareExtents(s.extent, last.extent) < 0 {
			last.ino, last.offset = s.ino, s.offset
		}
	}
	return merged
}

// findSpan returns the span that holds an offset of their chunk.
func findSpan(spans []span, chunkOffset uint32) (index int, found bool) {
	i, _ := slices.BinarySearchFunc(spans, chunkOffset+1, func(s span, end uint32) int { return cmp.Compare(s.chunkEnd(), end) })
	return i, i < len(spans) && spans[i].chunkOffset <= chunkOffset
}

// chunkOverhead is about what a replica takes on disk besides its data.
const chunkOverhead = 2 * wire.BlockSize

// Use says how well a chunk is used. Bytes are counted with their copies.
type Use struct {
	Handle         uint64
	Stored, Needed uint64
	Live           uint32 // Without copies.
	Copies, Wanted uint8  // What it has, and the most that one of its files wants.
	Sealed         bool
}

// Dead returns what a rewrite of the chunk would free.
func (u Use) Dead() uint64 { return u.Stored - min(u.Needed, u.Stored) }

// Estimate takes O(1), and may find too few dead bytes, since shared ones count each
// time. It returns false unless the chunk is sealed and in use.
func (v *View) Estimate(handle uint64) (Use, bool) {
	c, _ := v.chunks.get(handle)
	live, copies := min(c.refs, uint64(c.length)), uint64(c.copies)
	return Use{handle, (uint64(c.length) + chunkOverhead) * copies, live * copies, uint32(live), c.copies, c.copies, c.sealed}, c.sealed && c.refs > 0
}

// Examine is exact, and costs by the chunk's extents. It returns false if no file uses the chunk.
func (v *View) Examine(handle uint64) (Use, bool) {
	u, _ := v.Estimate(handle)
	u.Needed, u.Live, u.Wanted = 0, 0, 0
	for _, s := range v.spans(handle) {
		u.Needed, u.Live, u.Wanted = u.Needed+uint64(s.length)*uint64(s.copies), u.Live+s.length, max(u.Wanted, s.copies)
	}
	return u, u.Live > 0
}

// ChunksOf yields the chunks that a file lies in. They may repeat.
func (v *View) ChunksOf(ino uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for e := range v.extentsIn(ino, 0, wire.MaxFileSize) {
			if !yield(e.handle) {
				return
			}
		}
	}
}
