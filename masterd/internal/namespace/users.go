package namespace

import (
	"cmp"
	"iter"
	"slices"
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
	want
	shared bool
}

func (s span) chunkEnd() uint32 { return s.chunkOffset + s.length }

// spans returns the live ranges of a chunk, in order.
func (v *View) spans(handle uint64) (spans []span) {
	merged, wants, code := 0, v.wants(), v.stripe(handle).Code()
	var last span
	for e, file := range v.extentsOf(handle) {
		if last.ino != e.ino {
			last.want = wants.of(e.ino, file, code)
		}
		last.extent = e
		// Many snapshots can repeat the same few ranges.
		if spans = append(spans, last); len(spans) > 2*merged+1<<16 {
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
		last.length, last.want, last.shared = max(last.chunkEnd(), s.chunkEnd())-last.chunkOffset, last.and(s.want), true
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
