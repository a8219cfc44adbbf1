package namespace

import (
	"math"

	"github.com/gfs/gfs/fs/wire"
)

// Each directory snapshot reserves a range of offsets, one for every inode number that was in
// use. An offset names one inode as one snapshot has it, and two kinds of number are made of it:
//
//   - The inode number that clients see. It also has the depth, below the snapshot's top, of
//     the directory through whose .snapshot it was reached. Linux cannot have one directory in
//     two places, so d/.snapshot/s must not have the number of .snapshot/s/d.
//   - The layer: the number under which the table of extents has the file's saved data.
const (
	offsetBits = 54
	maxOffset  = 1 << offsetBits
	maxDepth   = wire.InSnapshots>>offsetBits - 1
	firstLayer = 1 << 63
	// spanSize is above the inode numbers that a cluster skips in use, and mostly below those that a restore skips.
	spanSize = 1 << 32
)

// inodeSpans returns ranges, first and end, that have the numbers of all inodes.
func (v *View) inodeSpans() (spans [][2]uint64) {
	for first := v.inodes.keys(0, 1); first != nil; first = v.inodes.keys((first[0]/spanSize+1)*spanSize, 1) {
		spans = append(spans, [2]uint64{first[0], v.inodes.lastBelow((first[0]/spanSize+1)*spanSize) + 1})
	}
	return spans
}

// end returns the first offset that is not the snapshot's.
func (s *dirSnapshot) end() uint64 {
	end := s.base
	for _, span := range s.spans {
		end += span[1] - span[0]
	}
	return end
}

func (s *dirSnapshot) offset(ino uint64) (offset uint64, ok bool) {
	offset = s.base
	for _, span := range s.spans {
		if ino < span[1] {
			return offset + ino - span[0], ino >= span[0]
		}
		offset += span[1] - span[0]
	}
	return 0, false
}

// id returns the number that clients know an inode by, or zero if it is too new for the snapshot.
func (s *dirSnapshot) id(depth, ino uint64) uint64 {
	if offset, ok := s.offset(ino); ok {
		return wire.InSnapshots + depth<<offsetBits + offset
	}
	return 0
}

func (s *dirSnapshot) layer(ino uint64) (layer uint64, ok bool) {
	offset, ok := s.offset(ino)
	return firstLayer + offset, ok
}

// version is an inode as a snapshot has it.
type version struct {
	dirSnapshot
	depth, ino uint64
}

// decode is the reverse of id and of layer.
func (v *View) decode(id uint64) (version, bool) {
	offset := id % maxOffset
	s, _ := v.dirSnapshots.get(v.byBase.floor([2]uint64{offset, math.MaxUint64})[1])
	offset -= s.base
	for _, span := range s.spans {
		if offset < span[1]-span[0] {
			return version{s, id >> offsetBits & maxDepth, span[0] + offset}, !s.deleted || id >= firstLayer
		}
		offset -= span[1] - span[0]
	}
	return version{}, false
}

// reserve finds a snapshot its offsets. Those of a deleted one are used again only after all others.
func (m *Machine) reserve(s *dirSnapshot) bool {
	s.spans = m.inodeSpans()
	s.base = m.nextOffset
	for wrapped := false; ; {
		last, _ := m.dirSnapshots.get(m.byBase.floor([2]uint64{s.end() - 1, math.MaxUint64})[1])
		switch {
		case s.end() > maxOffset && wrapped:
			return false
		case s.end() > maxOffset:
			s.base, wrapped = 0, true
		case last.end() > s.base:
			s.base = last.end()
		default:
			m.nextOffset = s.end()
			return true
		}
	}
}
