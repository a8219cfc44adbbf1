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
//  4. A chunk's refs is the sum of the lengths of the extents in it, loose and saved ones too.
//  5. Open chunks, delegations and locks belong to sessions that exist.
//  6. No directory is its own ancestor, even by way of the trash.
//  7. A file's parent and its links are the directories of its names.
//  8. A directory's totals add up the weights of its entries.
//  9. A directory that has snapshots has a path. Each saved row and mark is of a snapshot that exists.
//  10. A policy is of an inode that exists. A stripe is of a chunk that exists, and no chunk has the handle of a shard.
//
// The copy that a snapshot is making keeps 1 to 3, 7 and 8 once it is whole. No call
// reaches it before.
//
// A Machine changes the state, and the State inside it only reads. Nothing leads back
// from a State, a View or a Caller to the Machine, nor to a table that can be written.
// The package has no lock: a Machine's own methods need the state to themselves, while
// those of a State may run together. A View from Freeze never changes.
package namespace

import (
	"cmp"
	"strings"

	"github.com/gfs/gfs/fs/wire"
)

// View reads the tables, which are the part of the state that can be large.
type View struct {
	inodes  *tableView[inode]
	extras  *tableView[extra]
	entries *sortedView[entry]
	extents *sortedView[extent]
	chunks  *tableView[chunk]
	trash   *tableView[trashed]
	// snapshots is keyed by the inode at the top of each.
	snapshots *tableView[snapshot]
	links     *sortedView[link]
	totals    *tableView[totals] // By directory. One that never had an entry may be absent.
	quotas    *tableView[quota]
	policies  *tableView[policy]
	stripes   *sortedView[stripeRow]
	inline    *tableView[inlineChunk]
	users     *sortedView[user] // It follows from extents, and is not in checkpoints.
	historyView
}

// State is the whole namespace, as readers see it. The messages and slices that its
// methods return may be the state's own, so callers must not change them.
type State struct {
	View
	level        uint32
	applied      uint64 // Commands so far.
	nextIno      uint64
	nextHandle   uint64
	nextTrash    uint64
	nextInline   uint64 // It counts from wire.FirstInline.
	sessions     mapView[*session]
	open         mapView[openChunk] // By handle.
	delegations  mapView[uint64]    // The session that has each directory to itself.
	locks        mapView[[]*wire.Lock]
	draining     []string
	roster       []*wire.RosterEntry // Neither it nor they are changed in place.
	revoked      []uint64            // Sorted, and never changed in place.
	schedules    []*wire.Schedule    // By name. Neither it nor they are changed in place.
	backups      backups
	loose        looseExtents
	wantedAt     uint64 // The last command after which a sealed chunk may be wanted in more copies.
	memoryFull   bool
	lastSnapshot uint64   // The number of the newest directory snapshot.
	nextOffset   uint64   // See numbering.go.
	job          *jobView // At most one snapshot is being copied.

	// These follow from the rest, and are not in checkpoints.
	orphans      *tableView[struct{}]
	unreferenced *tableView[struct{}] // Sealed and inline chunks with no refs.
	trashByDir   *sortedView[[2]uint64]
	coded        codedTotals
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

// Counts says how large the state is.
type Counts struct{ Applied, Inodes, Trash, Sessions, Chunks, NextHandle uint64 }

// Counts takes O(1).
func (s *State) Counts() Counts {
	return Counts{s.applied, uint64(s.inodes.count), uint64(s.trash.count), uint64(s.sessions.len()), uint64(s.chunks.count), s.nextHandle}
}
