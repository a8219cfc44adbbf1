package namespace

import (
	"cmp"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// A class says why a file's bytes are kept. Bytes of several files are in the lowest.
const (
	classLive = iota
	classSnapshot
	classTrash
	classNone
)

// Census reads every extent, and says what holds the bytes of the chunks. The caller fills
// in Used and Reclaimable. inUse has the sorted orphans that are open, heldBelow is
// from State.HeldBelow, and stored says how many bytes a chunk has on the chunkservers.
func (v *View) Census(inUse []uint64, heldBelow uint64, stored func(Chunk) uint64) *wire.Census {
	type classed struct{ start, end, class uint32 }
	var ranges []classed
	var lastIno uint64
	var class uint32
	census, reachable := &wire.Census{}, map[uint64]bool{wire.RootIno: true}
	for handle, c := range v.chunks.from(0) {
		ranges = ranges[:0]
		for e, file := range v.extentsOf(handle) {
			if e.ino != lastIno {
				lastIno, class = e.ino, v.classOf(e.ino, file, inUse, reachable)
			}
			ranges = append(ranges, classed{e.chunkOffset, e.chunkOffset + e.length, class})
		}
		slices.SortFunc(ranges, func(a, b classed) int { return cmp.Compare(a.start, b.start) })
		// These are for each class together with those below it.
		var covered, reached [classNone]uint32
		for _, r := range ranges {
			for k := r.class; k < classNone && r.end > reached[k]; k++ {
				covered[k], reached[k] = covered[k]+r.end-max(r.start, reached[k]), r.end
			}
		}
		all := stored(Chunk{Handle: handle, Length: c.length, Stripe: v.stripe(handle)})
		share := func(bytes uint32) uint64 { return all * uint64(bytes) / uint64(max(c.length, 1)) }
		census.Live += share(covered[classLive])
		census.Snapshots += share(covered[classSnapshot] - covered[classLive])
		census.Trash += share(covered[classTrash] - covered[classSnapshot])
		if handle < heldBelow {
			census.Backups += share(c.length - covered[classTrash])
		}
	}
	return census
}

func (v *View) classOf(ino uint64, file *inode, inUse []uint64, reachable map[uint64]bool) uint32 {
	_, open := slices.BinarySearch(inUse, ino)
	switch named := v.hasPath(ino, reachable); {
	case ino >= firstLayer, named && file.flags&flagReadOnly != 0:
		return classSnapshot
	case named || open:
		return classLive
	case len(v.coverOf(ino, nil)) > 0:
		return classSnapshot
	case file.orphan():
		return classNone
	}
	return classTrash
}
