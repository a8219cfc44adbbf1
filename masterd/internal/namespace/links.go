package namespace

import (
	"cmp"
	"iter"
	"slices"

	"github.com/gfs/gfs/fs/posix"
)

// link counts a file's names in one directory, apart from the one name that the
// inode's parent stands for. So only files with several names take room here.
type link struct{ ino, dir, names uint64 }

func compareLinks(a, b link) int { return cmp.Or(cmp.Compare(a.ino, b.ino), cmp.Compare(a.dir, b.dir)) }

// homes yields the directories of an inode's names, each with a number of them.
// For an inode with no name it yields the directory of its last.
func (v *View) homes(ino, parent uint64) iter.Seq2[uint64, int64] {
	return func(yield func(uint64, int64) bool) {
		if !yield(parent, 1) || isLive(ino) && v.links.count == 0 {
			return
		}
		for l := range v.linksOf(ino) {
			if !yield(l.dir, int64(l.names)) {
				return
			}
		}
	}
}

func (v *View) linksOf(ino uint64) iter.Seq[link] {
	if !isLive(ino) {
		return slices.Values(v.pastLinks(ino))
	}
	return func(yield func(link) bool) {
		for l := range v.links.from(link{ino: ino}) {
			if l.ino != ino || !yield(l) {
				return
			}
		}
	}
}

func (v *View) linkCount(ino, dir uint64) uint64 {
	l, _ := v.links.get(link{ino: ino, dir: dir})
	return l.names
}

func (m *Machine) addLink(ino, dir uint64) {
	m.links.set(link{ino, dir, m.linkCount(ino, dir) + 1})
}

// addHome notes a name that n's link count includes already.
func (m *Machine) addHome(n *node, dir uint64) {
	if posix.IsDir(n.Attr) || n.Nlink == 1 {
		n.Parent = dir
	} else {
		m.saveName(n.Ino, linkName(dir), m.linkCount(n.Ino, dir), m.linkCount(n.Ino, dir)+1)
		m.addLink(n.Ino, dir)
	}
}

// dropHome forgets a name that n's link count still includes.
func (m *Machine) dropHome(n *node, dir uint64) {
	if posix.IsDir(n.Attr) || n.Nlink == 1 {
		return
	}
	l, ok := m.links.get(link{ino: n.Ino, dir: dir})
	if !ok { // It is the parent's name, and another takes its place.
		for l = range m.links.from(link{ino: n.Ino}) {
			break
		}
		n.Parent = l.dir
	}
	m.saveName(n.Ino, linkName(l.dir), l.names, l.names-1)
	if l.names--; l.names == 0 {
		m.links.delete(l)
	} else {
		m.links.set(l)
	}
}
