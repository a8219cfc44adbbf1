package namespace

import (
	"iter"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// What is here lets an operator's lists find the pages beside the one that they
// show. It checks no permissions.

// NamesBefore lists up to limit of the names that precede one in a directory, the
// nearest first. That name need not exist.
func (v *View) NamesBefore(dir uint64, name string, limit int) (names []string) {
	for e := range v.entries.before(entry{parent: dir, name: name}) {
		if e.parent != dir || len(names) == limit {
			break
		}
		names = append(names, e.name)
	}
	return names
}

// OffsetsBefore lists where up to limit of a file's extents start, the last first.
// They are those that end at the offset or before it.
func (v *View) OffsetsBefore(ino, offset uint64, limit int) (offsets []uint64) {
	for e := range v.extents.before(extent{ino: ino, offset: offset}) {
		if e.ino != ino || len(offsets) == limit {
			break
		}
		if e.end() <= offset {
			offsets = append(offsets, e.offset)
		}
	}
	return offsets
}

// LiveSnapshots yields, in order, the top inodes of the snapshots that are not in the trash.
func (v *View) LiveSnapshots() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for ino := range v.snapshots.from(0) {
			if in, _ := v.inodes.get(ino); in.nlink > 0 && v.within(in.parent, wire.RootIno) && !yield(ino) {
				return
			}
		}
	}
}

// before yields the items that are less than key, the greatest first.
func (s *sorted[T]) before(key T) iter.Seq[T] {
	return func(yield func(T) bool) {
		s.leaves.Descend(bounded[T]{low: key}, func(b bounded[T]) bool {
			end, _ := slices.BinarySearchFunc(b.items, key, s.compare)
			for _, item := range slices.Backward(b.items[:end]) {
				if !yield(item) {
					return false
				}
			}
			return true
		})
	}
}
