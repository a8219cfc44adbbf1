package namespace

import (
	"cmp"
	"iter"
	"slices"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// The reads in this file serve operators, and check no permissions. Whatever may take
// long is a method of View, so that it holds up no command.

// SomeLocks returns all locks, or any limit of them. They have no paths.
func (s *State) SomeLocks(limit int) (found []*wire.ActivityReply_HeldLock) {
	for ino, locks := range s.locks.all() {
		for _, lock := range locks {
			if len(found) == limit {
				return found
			}
			found = append(found, &wire.ActivityReply_HeldLock{Ino: ino, Lock: lock})
		}
	}
	return found
}

// PathsOf finds a path for those of the inodes that have one. A file knows only
// its directory, which is searched; the search gives up after so many entries.
// The paths are shortened so that one reply holds as many as there are inodes.
func (v *View) PathsOf(inos []uint64, budget int) map[uint64][]byte {
	paths, sought := map[uint64][]byte{}, map[uint64]map[uint64]bool{}
	for _, ino := range inos {
		switch n, err := v.node(ino); {
		case err != nil || n.Nlink == 0 || !v.within(n.Parent, wire.RootIno):
		case posix.IsDir(n.Attr):
			paths[ino] = shorten(v.pathOf(ino, ""), maxPath/len(inos))
		case sought[n.Parent] == nil:
			sought[n.Parent] = map[uint64]bool{ino: true}
		default:
			sought[n.Parent][ino] = true
		}
	}
	for dir, files := range sought {
		for e := range v.children(dir, "") {
			if budget--; budget < 0 || len(files) == 0 {
				break
			}
			if files[e.ino] {
				paths[e.ino] = shorten(v.pathOf(dir, e.name), maxPath/len(inos))
				delete(files, e.ino)
			}
		}
	}
	return paths
}

// AttrAt describes what Find finds.
func (v *View) AttrAt(path string) (*wire.Attr, error) {
	n, err := v.node(v.Find(path))
	if err != nil {
		return nil, err
	}
	return n.Attr, nil
}

// EntryPage lists up to limit of a directory's entries, after a name.
func (v *View) EntryPage(dir uint64, after string, limit int) (found []*wire.Entry, more bool) {
	for e := range v.children(dir, after) {
		if len(found) == limit {
			return found, true
		}
		n, _ := v.node(e.ino)
		found = append(found, &wire.Entry{Name: []byte(e.name), Attr: n.Attr})
	}
	return found, false
}

// SnapshotPage lists the snapshots among up to limit, and says where to go on, or
// zero. It leaves out those in the trash.
func (v *View) SnapshotPage(first uint64, limit int) (found []*wire.SnapshotInfo, next uint64) {
	for ino, snap := range v.snapshots.from(first) {
		if limit--; limit < 0 {
			return found, ino
		}
		n, _ := v.node(ino)
		if name, ok := v.nameOf(n, snap.name); ok && v.within(n.Parent, wire.RootIno) {
			found = append(found, &wire.SnapshotInfo{Path: v.pathOf(n.Parent, name), Source: []byte(snap.source), Time: snap.time, ReadOnly: n.ReadOnly})
		}
	}
	for top, s := range v.dirSnapshotsFrom(first) {
		if limit--; limit < 0 {
			return found, top
		}
		of, _ := v.series.get(s.series)
		found = append(found, &wire.SnapshotInfo{Path: v.pathOf(top, ""), Source: v.pathOf(of.dir, ""), Time: s.time, ReadOnly: true})
	}
	return found, 0
}

// Clients describes every session, in the order of their ids.
func (s *State) Clients() (clients []*wire.ActivityReply_Client) {
	for id, c := range s.sessions.all() {
		clients = append(clients, &wire.ActivityReply_Client{Session: id, Host: c.host, Holder: c.principal.GetName(), Locks: uint64(c.locks)})
	}
	slices.SortFunc(clients, func(a, b *wire.ActivityReply_Client) int { return cmp.Compare(a.Session, b.Session) })
	return clients
}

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
		for top := range v.dirSnapshotsFrom(0) {
			if !yield(top) {
				return
			}
		}
	}
}

// StoredBytes returns what gfsctl du gives as stored for the root.
func (v *View) StoredBytes() uint64 { return v.usage(wire.RootIno).Stored }

// FilesInChunks is the files that have data in some chunks.
type FilesInChunks struct {
	Inos    []uint64 // The oldest of those that have a path.
	Live    uint64   // How many have a path.
	Removed uint64   // How many have none: they are in the trash or in directory snapshots, or only held open.
}

// FilesIn finds the files that have data in the chosen chunks, and lists up to limit
// of them. It reads every extent.
func (v *View) FilesIn(chosen func(handle uint64) bool, limit int) (found FilesInChunks) {
	var last uint64
	live := map[uint64]bool{wire.RootIno: true}
	for e := range v.extents.all() {
		if e.ino == last || !chosen(e.handle) {
			continue
		}
		last = e.ino
		if !v.hasPath(e.ino, live) {
			found.Removed++
		} else if found.Live++; len(found.Inos) < limit {
			found.Inos = append(found.Inos, e.ino)
		}
	}
	return found
}

// hasPath reports whether any name of a file can be reached from the root. It notes
// in live whether each directory on the way can, so that none is climbed twice.
func (v *View) hasPath(ino uint64, live map[uint64]bool) bool {
	file, _ := v.inodes.get(ino)
	if file.nlink == 0 {
		return false
	}
	for home := range v.homes(ino, file.parent) {
		var climbed []uint64
		var reached, known bool
		for dir, in := range v.ancestry(home) {
			if reached, known = live[dir]; known || in.nlink == 0 {
				break
			}
			climbed = append(climbed, dir)
		}
		for _, dir := range climbed {
			live[dir] = reached
		}
		if reached {
			return true
		}
	}
	return false
}
