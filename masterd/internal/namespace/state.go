// Package namespace is the master's replicated state machine: names, inodes,
// extents, chunks, the trash and client sessions. It is deterministic, and has
// no clock, disk or network.
//
// Invariants, which the model test verifies after every command:
//
//  1. An entry names an inode. A file's link count is the number of its entries,
//     and a directory's is 2 plus its subdirectories, or 0 once it has no name.
//  2. An inode is an orphan exactly if neither an entry nor the trash names it.
//  3. A file's extents do not overlap, end within its size and add up to its
//     stored bytes. Each lies within its chunk's committed length.
//  4. A chunk's refs is the sum of the lengths of the extents in it.
//  5. Open chunks, leases and locks belong to sessions that exist.
//  6. No directory is its own ancestor, even by way of the trash.
//  7. A file's parent and its links are the directories of its names.
//  8. A directory's totals add up the weights of its entries.
//
// The copy that a snapshot is making keeps 1 to 3, 7 and 8 once it is whole. No call
// reaches it before.
//
// A State has no lock of its own. Apply, Freeze and Checkpoint need it to
// themselves; the other methods only read. A View never changes, so it needs no
// lock.
package namespace

import (
	"cmp"
	"slices"
	"strings"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

// View is the part of the state that can be large, and copies in O(1).
type View struct {
	inodes  *table[inode]
	extras  *table[extra]
	entries *sorted[entry]
	extents *sorted[extent]
	chunks  *table[chunk]
	trash   *table[trashed]
	// snapshots is keyed by the inode at the top of each.
	snapshots *table[snapshot]
	links     *sorted[link]
	totals    *table[totals] // By directory. One that never had an entry may be absent.
	quotas    *table[quota]
}

// State is the whole namespace.
type State struct {
	View
	level      uint32
	applied    uint64 // Commands so far.
	nextIno    uint64
	nextHandle uint64
	nextTrash  uint64
	sessions   map[uint64]*session
	open       map[uint64]openChunk // By handle.
	leases     map[uint64]uint64    // The session that has each directory to itself.
	locks      map[uint64][]*wire.Lock
	draining   []string
	roster     []*wire.RosterEntry // Neither it nor they are changed in place.
	revoked    []uint64            // Sorted, and never changed in place.
	schedules  []*wire.Schedule    // By name. Neither it nor they are changed in place.
	backups    backups
	job        *snapshotJob // At most one snapshot is being copied.

	// These follow from the rest, and are not in checkpoints.
	orphans      table[struct{}]
	unreferenced table[struct{}] // Sealed chunks with no refs.
	trashByDir   *sorted[[2]uint64]
}

type entry struct {
	parent uint64
	name   string
	ino    uint64
}

func compareEntries(a, b entry) int {
	if a.parent != b.parent {
		return cmp.Compare(a.parent, b.parent)
	}
	return strings.Compare(a.name, b.name)
}

func compareExtents(a, b extent) int {
	if a.ino != b.ino {
		return cmp.Compare(a.ino, b.ino)
	}
	return cmp.Compare(a.offset, b.offset)
}

func empty() *State {
	return &State{
		View: View{
			inodes: new(table[inode]), extras: new(table[extra]), chunks: new(table[chunk]),
			trash: new(table[trashed]), snapshots: new(table[snapshot]),
			entries: newSorted(compareEntries), extents: newSorted(compareExtents),
			links: newSorted(compareLinks), totals: new(table[totals]), quotas: new(table[quota]),
		},
		sessions: map[uint64]*session{}, open: map[uint64]openChunk{},
		leases: map[uint64]uint64{}, locks: map[uint64][]*wire.Lock{},
		trashByDir: newSorted(func(a, b [2]uint64) int { return slices.Compare(a[:], b[:]) }),
	}
}

// New returns the state of a new cluster: a root in which, as in /tmp, anyone
// may make files.
func New() *State {
	s := empty()
	s.level, s.nextIno, s.nextHandle, s.nextTrash = wire.FirstLevel, wire.RootIno+1, 1, 1
	s.inodes.set(wire.RootIno, inode{
		mode: syscall.S_IFDIR | syscall.S_ISVTX | 0o777, nlink: 2, parent: wire.RootIno, copies: wire.DefaultCopies,
	})
	return s
}

// Freeze returns the state as it is now.
func (s *State) Freeze() *View {
	return &View{
		inodes: s.inodes.copy(), extras: s.extras.copy(), entries: s.entries.copy(), extents: s.extents.copy(),
		chunks: s.chunks.copy(), trash: s.trash.copy(), snapshots: s.snapshots.copy(),
		links: s.links.copy(), totals: s.totals.copy(), quotas: s.quotas.copy(),
	}
}

// Counts says how large the state is.
type Counts struct{ Applied, Inodes, Trash, Sessions, Chunks, NextHandle uint64 }

// Counts takes O(1).
func (s *State) Counts() Counts {
	return Counts{s.applied, uint64(s.inodes.count), uint64(s.trash.count), uint64(len(s.sessions)), uint64(s.chunks.count), s.nextHandle}
}

// firstKeys returns up to limit keys of a set, from first on.
func firstKeys(set *table[struct{}], first uint64, limit int) []uint64 {
	var found []uint64
	for key := range set.from(first) {
		if found = append(found, key); len(found) == limit {
			break
		}
	}
	return found
}
