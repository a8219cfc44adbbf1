package namespace

import (
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

// Machine is the state together with the means to change it. Its tables and maps are
// the State's, in their writable form, and hide the State's fields of the same names.
type Machine struct {
	*State
	tables
	sessions              map[uint64]*session
	open                  map[uint64]openChunk
	delegations           map[uint64]uint64
	locks                 map[uint64][]*wire.Lock
	orphans, unreferenced table[struct{}]
	trashByDir            *sorted[[2]uint64]
	namesByNumber         *sorted[savedName] // The saved names again, for handing over.
	sheltered             table[int]         // See seriesIn.
	job                   *snapshotJob
	work                  int // Steps of the command that is being applied. See Applied.Work.
}

// tables is the writable form of a View.
type tables struct {
	inodes    *table[inode]
	extras    *table[extra]
	entries   *sorted[entry]
	extents   *sorted[extent]
	chunks    *table[chunk]
	trash     *table[trashed]
	snapshots *table[snapshot]
	links     *sorted[link]
	totals    *table[totals]
	quotas    *table[quota]
	policies  *table[policy]
	stripes   *sorted[stripeRow]
	inline    *table[inlineChunk]
	users     *sorted[user]
	history
}

func (t tables) view() *View {
	return &View{
		&t.inodes.tableView, &t.extras.tableView, &t.entries.sortedView, &t.extents.sortedView, &t.chunks.tableView,
		&t.trash.tableView, &t.snapshots.tableView, &t.links.sortedView, &t.totals.tableView, &t.quotas.tableView,
		&t.policies.tableView, &t.stripes.sortedView, &t.inline.tableView, &t.users.sortedView, t.history.view(),
	}
}

func (t tables) copy() tables {
	return tables{
		t.inodes.copy(), t.extras.copy(), t.entries.copy(), t.extents.copy(), t.chunks.copy(),
		t.trash.copy(), t.snapshots.copy(), t.links.copy(), t.totals.copy(), t.quotas.copy(),
		t.policies.copy(), t.stripes.copy(), t.inline.copy(), t.users.copy(), t.history.copy(),
	}
}

// Freeze returns the tables as they are now, in O(1).
func (m *Machine) Freeze() *View { return m.tables.copy().view() }

func empty() *Machine {
	m := &Machine{
		tables: tables{
			new(table[inode]), new(table[extra]), newSorted(compareEntries), newSorted(compareExtents), new(table[chunk]),
			new(table[trashed]), new(table[snapshot]), newSorted(compareLinks), new(table[totals]), new(table[quota]),
			new(table[policy]), newSorted(compareStripes), new(table[inlineChunk]), newSorted(compareUsers), newHistory(),
		},
		sessions: map[uint64]*session{}, open: map[uint64]openChunk{}, delegations: map[uint64]uint64{}, locks: map[uint64][]*wire.Lock{},
		trashByDir: newSorted(comparePairs), namesByNumber: newSorted(compareNamesByNumber),
	}
	m.entries.text, m.extras.text, m.trash.text, m.inline.text = entry.text, extra.text, trashed.text, inlineChunk.text
	m.State = &State{View: *m.view(), orphans: &m.orphans.tableView, unreferenced: &m.unreferenced.tableView, trashByDir: &m.trashByDir.sortedView}
	m.State.sessions.items, m.State.open.items, m.State.delegations.items, m.State.locks.items = m.sessions, m.open, m.delegations, m.locks
	return m
}

// New returns the state of a new cluster: a root in which, as in /tmp, anyone
// may make files.
func New() *Machine {
	m := empty()
	m.level, m.nextIno, m.nextHandle, m.nextTrash = wire.FirstLevel, wire.RootIno+1, 1, 1
	m.inodes.set(wire.RootIno, inode{mode: syscall.S_IFDIR | syscall.S_ISVTX | 0o777, nlink: 2, parent: wire.RootIno, copies: wire.DefaultCopies})
	return m
}
