package namespace

import "github.com/gfs/gfs/fs/wire"

// What each row takes in memory, with its share of the tree around it. A chunk's cost
// includes its locations. TestMemoryIsReckonedWell compares these with the heap.
const (
	inodeBytes  = 84
	entryBytes  = 40
	extentBytes = 62
	chunkBytes  = 48
	extraBytes  = 140
	xattrBytes  = 120
	totalsBytes = 110
	trashBytes  = 72
	linkBytes   = 28
	policyBytes = 100
	inlineBytes = 120
	stripeBytes = 260 // With the digests and locations of nine shards.

	dirSnapshotBytes = 160
	savedInodeBytes  = 170
	savedMoreBytes   = 160
	savedNameBytes   = 130
	savedRangeBytes  = 30
	markBytes        = 70
)

// ErrMemoryFull refuses an operation that would make the state larger.
var ErrMemoryFull = wire.Errorf(wire.Kind_NO_SPACE, "the masters' memory is full; delete files or snapshots and empty the trash, or raise masterd's --memory")

func (e entry) text() int   { return len(e.name) }
func (e trashed) text() int { return len(e.name) }

func (s dirSnapshot) text() int { return len(s.name) }
func (n savedName) text() int   { return len(n.name) }

func (row savedInode) text() int {
	if row.more == nil {
		return 0
	}
	return savedMoreBytes + row.more.extra.text()
}

func (x extra) text() int {
	bytes := len(x.name) + len(x.target)
	for _, xattr := range x.xattrs {
		bytes += xattrBytes + len(xattr.Name) + len(xattr.Value)
	}
	return bytes
}

// Memory reckons the bytes that the state takes, in O(1). It counts names and attributes
// that snapshots share each time, as they take that much after a restart.
func (s *State) Memory() uint64 {
	return s.InlineBytes() + uint64(s.inodes.count*inodeBytes+s.entries.count*entryBytes+(s.extents.count+s.loose.count)*extentBytes+
		s.chunks.count*chunkBytes+s.extras.count*extraBytes+s.totals.count*totalsBytes+s.trash.count*trashBytes+
		s.links.count*linkBytes+s.policies.count*policyBytes+s.stripes.count*stripeBytes+s.entries.bytes+s.extras.bytes+s.trash.bytes+
		s.dirSnapshots.count*dirSnapshotBytes+s.savedInodes.count*savedInodeBytes+s.savedNames.count*savedNameBytes+
		s.savedRanges.count*savedRangeBytes+s.marks.count*markBytes+s.dirSnapshots.bytes+s.savedInodes.bytes+s.savedNames.bytes)
}

// MemoryFull reports whether growth is refused.
func (s *State) MemoryFull() bool { return s.memoryFull }

// CopyFits reports whether a snapshot of an inode would add at most room to Memory.
// It walks the tree until it knows.
func (v *View) CopyFits(ino, room uint64) bool {
	var cost uint64
	linked := map[uint64]bool{}
	add := func(ino uint64) (isDir bool) {
		in, x, _ := v.resolve(ino)
		if !in.isDir() && in.nlink > 1 {
			if linked[ino] {
				cost += linkBytes
				return false
			}
			linked[ino] = true
		}
		cost += inodeBytes
		if in.flags&flagExtra != 0 {
			cost += uint64(extraBytes + totalsBytes + x.text())
		}
		for range v.extentsIn(ino, 0, in.size) {
			if cost += extentBytes; cost > room {
				break
			}
		}
		return in.isDir()
	}
	var dirs []uint64
	if add(ino) {
		dirs = append(dirs, ino)
	}
	for len(dirs) > 0 && cost <= room {
		dir := dirs[len(dirs)-1]
		dirs = dirs[:len(dirs)-1]
		for e := range v.children(dir, "") {
			if cost += uint64(entryBytes + e.text()); cost > room {
				break
			} else if add(e.ino) {
				dirs = append(dirs, e.ino)
			}
		}
	}
	return cost <= room
}

// grows reports whether a client's operation is one that makes the state larger.
func grows(op *wire.Op) bool {
	switch op := op.Op.(type) {
	case *wire.Op_Create, *wire.Op_RenameWhiteout, *wire.Op_Link, *wire.Op_Write, *wire.Op_WriteInline, *wire.Op_Clone, *wire.Op_Allocate, *wire.Op_Publish, *wire.Op_Concat:
		return true
	case *wire.Op_SetCoding:
		return op.SetCoding.Coding != nil
	case *wire.Op_SetXattr:
		return !op.SetXattr.Remove
	}
	return false
}
