package namespace

import (
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// What is here serves operators, and checks no permissions. Whatever may take
// long is a method of View, so that it holds up no command.

// SomeLocks returns all locks, or any limit of them. They have no paths.
func (s *State) SomeLocks(limit int) (found []*wire.ActivityReply_HeldLock) {
	for ino, locks := range s.locks {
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

// ExtentPage lists up to limit of a file's extents, from an offset on.
func (v *View) ExtentPage(ino, offset uint64, limit int) *wire.Layout {
	return v.layout(ino, offset, limit)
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
	return found, 0
}
