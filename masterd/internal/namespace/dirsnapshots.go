package namespace

import (
	"iter"
	"math"
	"slices"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// maxDirSnapshots bounds the snapshots of one directory.
const maxDirSnapshots = 4096

// dirSnapshot is a directory snapshot. It copies nothing: see history.go.
type dirSnapshot struct {
	number, series uint64 // Numbers rise with time.
	top            uint64 // The directory's inode then. A restore gives it another.
	name           string
	time           int64
	uid            uint32 // Who made it.
	deleted        bool   // It is hidden, and is handing over its rows.
	base           uint64
	spans          [][2]uint64 // See numbering.go. They are never changed in place.
}

// series is the snapshots of one directory. It goes by the number of the first.
type series struct {
	dir     uint64 // Zero once all are deleted.
	changed int64  // When one was last made or deleted.
}

var errHasSnapshots = wire.Errorf(wire.Kind_NOT_EMPTY, "it has snapshots, or a directory in it has; see gfsctl snapshot list, and delete them first")

// members yields the snapshots of a series that are not deleted, oldest first.
func (v *View) members(series uint64) iter.Seq[*dirSnapshot] {
	return func(yield func(*dirSnapshot) bool) {
		for key := range v.bySeries.from([2]uint64{series}) {
			if s, _ := v.dirSnapshots.get(key[1]); key[0] != series || !s.deleted && !yield(&s) {
				return
			}
		}
	}
}

// newestUpTo returns the number of a series' last snapshot that is at most the given one, or zero.
func (v *View) newestUpTo(series, number uint64) uint64 {
	if key := v.bySeries.floor([2]uint64{series, number}); key[0] == series {
		return key[1]
	}
	return 0
}

func (m *Machine) storeDirSnapshot(number uint64, s dirSnapshot) {
	s.number = number
	m.dirSnapshots.set(number, s)
	m.bySeries.set([2]uint64{s.series, number})
	m.byBase.set([2]uint64{s.base, number})
	m.deleting.setIf(s.deleted, number, struct{}{})
}

// storeSeries gives a series to a directory or, with zero, to none.
func (m *Machine) storeSeries(id uint64, next series) {
	if old, _ := m.series.get(id); old.dir != 0 {
		m.seriesOf.delete(old.dir)
		m.shelter(old.dir, -1)
	}
	if m.series.set(id, next); next.dir != 0 {
		m.seriesOf.set(next.dir, id)
		m.shelter(next.dir, +1)
	}
}

// shelter counts series in a directory and all above it.
func (m *Machine) shelter(dir uint64, series int) {
	if series == 0 {
		return
	}
	for ino := range m.ancestry(dir) {
		count := m.seriesIn(ino) + series
		m.sheltered.setIf(count != 0, ino, count)
	}
}

// seriesIn returns how many directories have snapshots, of this one and those below it.
func (m *Machine) seriesIn(dir uint64) int {
	count, _ := m.sheltered.get(dir)
	return count
}

// ownSnapshots reports whether a place for snapshots is the source's .snapshot.
func (s *State) ownSnapshots(source, place uint64) bool {
	return s.level >= wire.SnapshotLevel && (place == wire.OwnSnapshots || wire.IsSnapshotDir(place) && place == wire.OwnSnapshots+source)
}

// maySnapshot returns a directory of which the caller may take snapshots.
func (t *tx) maySnapshot(ino uint64) (*node, error) {
	if err := t.Reach(ino); err != nil { // Past any delegation: every client has flushed.
		return nil, err
	}
	dir, _ := t.node(ino)
	switch {
	case !posix.IsDir(dir.Attr):
		return nil, wire.Errorf(wire.Kind_NOT_DIR, "only a directory has a %s", wire.SnapshotDir)
	case dir.ReadOnly:
		return nil, errReadOnly
	case !t.within(ino, wire.RootIno):
		return nil, wire.Kind_NOT_EXIST
	case !posix.Owns(t.Cred, dir.Attr):
		return nil, wire.Errorf(wire.Kind_NOT_PERMITTED, "only its owner may take a snapshot of a directory")
	case t.child(ino, wire.SnapshotDir) != 0:
		return nil, wire.Errorf(wire.Kind_EXIST, "the directory has an entry named %s, which would hide its snapshots; rename that", wire.SnapshotDir)
	}
	return dir, nil
}

// takeSnapshot makes a directory snapshot, for a schedule if one is named.
func (t *tx) takeSnapshot(op *wire.Snapshot, schedule string) error {
	if err := posix.CheckName(op.Name); err != nil {
		return err
	}
	dir, err := t.maySnapshot(op.Source)
	if err != nil {
		return err
	}
	s := dirSnapshot{number: t.lastSnapshot + 1, top: dir.Ino, name: string(op.Name), time: t.logged, uid: t.Cred.GetUid()}
	if s.series, _ = t.seriesOf.get(dir.Ino); s.series == 0 {
		s.series = s.number
	}
	count := 0
	for other := range t.members(s.series) {
		if count++; other.name == s.name {
			return wire.Kind_EXIST
		}
	}
	if count >= maxDirSnapshots {
		return wire.Errorf(wire.Kind_TOO_MANY_LINKS, "a directory may have %d snapshots; delete one", maxDirSnapshots)
	} else if !t.reserve(&s) {
		return wire.Errorf(wire.Kind_NO_SPACE, "the snapshots have used up their inode numbers; delete some")
	}
	t.lastSnapshot++
	t.storeDirSnapshot(s.number, s)
	t.touchSeries(s.series, dir.Ino)
	top, _ := t.node(s.id(0, s.top))
	t.result.Attr = top.Attr
	t.retainOwn(schedule, top.Ino)
	return nil
}

// touchSeries notes that a directory has gained or lost a snapshot.
func (t *tx) touchSeries(id, dir uint64) {
	next := series{changed: t.logged}
	for range t.members(id) {
		next.dir = dir
		break
	}
	old, _ := t.series.get(id)
	if t.storeSeries(id, next); old.dir != next.dir {
		n, _ := t.node(dir)
		t.change(n)
	}
}

// deleteSnapshot removes a name from a .snapshot.
func (t *tx) deleteSnapshot(op *wire.Remove) error {
	if _, err := t.dir(op.Parent, posix.Search); err != nil {
		return err
	}
	found, ok := t.decode(t.child(op.Parent, string(op.Name)))
	switch own, _ := t.seriesOf.get(op.Parent - wire.OwnSnapshots); {
	case !ok || found.name != string(op.Name):
		return wire.Kind_NOT_EXIST
	case op.What != wire.Remove_SNAPSHOT:
		return errSnapshotRemoval
	case found.series != own:
		return wire.Errorf(wire.Kind_INVALID, "the snapshot is of a directory above this one; delete it there")
	case !posix.Exempt(t.Cred) && t.Cred.Uid != found.uid:
		return wire.Errorf(wire.Kind_NOT_PERMITTED, "only root, or whoever took it, may delete a directory's snapshot")
	}
	t.hide(found.dirSnapshot)
	return nil
}

// hide deletes a snapshot as far as clients can tell. Tidy does the rest.
func (t *tx) hide(s dirSnapshot) {
	s.deleted = true
	t.storeDirSnapshot(s.number, s)
	of, _ := t.series.get(s.series)
	t.touchSeries(s.series, of.dir)
}

// passSeries has a restored directory keep the snapshots of the one that it replaces, which is
// in the trash by now.
func (t *tx) passSeries(old, top *node) {
	id, ok := t.seriesOf.get(old.Ino)
	if !ok {
		return
	}
	t.seriesOf.delete(old.Ino)
	t.sheltered.delete(old.Ino)
	t.series.set(id, series{top.Ino, t.logged})
	t.seriesOf.set(top.Ino, id)
	t.sheltered.set(top.Ino, 1) // Those above count it once it has its name.
	t.setMark(mark{top.Ino, covering{id, t.newestUpTo(id, math.MaxUint64)}, true})
}

// hasSnapshots reports whether a directory has snapshots of its own.
func (v *View) hasSnapshots(dir uint64) bool {
	_, has := v.seriesOf.get(dir)
	return has
}

// seriesOver returns the series that may have a directory, the nearest first.
func (v *View) seriesOver(dir uint64) (ids []uint64) {
	own, hasOwn := v.seriesOf.get(dir)
	if hasOwn {
		ids = append(ids, own)
	}
	for _, k := range slices.Backward(v.coverOf(dir, nil)) {
		if k.series != own {
			ids = append(ids, k.series)
		}
	}
	return ids
}

// snapshotsOf yields the entries of a directory's .snapshot, or only those with one name. Of two
// with the same name, the first is the one that counts.
func (v *View) snapshotsOf(dir uint64, name string) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		own, _ := v.seriesOf.get(dir)
		for _, id := range v.seriesOver(dir) {
			for s := range v.members(id) {
				if name != "" && s.name != name {
					continue
				}
				found := entry{wire.OwnSnapshots + dir, s.name, s.id(0, s.top)}
				if id != own {
					depth, ok := v.depthAt(s, dir, maxDepth)
					if found.ino = s.id(depth, dir); !ok || depth == 0 { // At the top it is one that a restore has replaced.
						continue
					}
				}
				if !yield(found) {
					return
				}
			}
		}
	}
}

// FindSnapshots returns a directory's .snapshot, unless that would be empty.
func (c Caller) FindSnapshots(ino uint64) (*wire.Reply, error) {
	_, err := c.dir(ino, posix.Search)
	if err == nil && ino < wire.OwnSnapshots {
		for e := range c.snapshotsOf(ino, "") {
			n, _ := c.node(e.parent)
			return &wire.Reply{Entries: []*wire.Entry{{Attr: n.Attr}}}, nil
		}
	}
	return &wire.Reply{}, err
}

// dirSnapshotsFrom yields, in order, the tops of the directory snapshots from an inode number on.
func (v *View) dirSnapshotsFrom(first uint64) iter.Seq2[uint64, dirSnapshot] {
	return func(yield func(uint64, dirSnapshot) bool) {
		start := v.byBase.floor([2]uint64{first - min(first, wire.InSnapshots), math.MaxUint64})
		for key := range v.byBase.from(start) {
			if s, _ := v.dirSnapshots.get(key[1]); !s.deleted && s.id(0, s.top) >= first && !yield(s.id(0, s.top), s) {
				return
			}
		}
	}
}
