package namespace

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"strings"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

// The reads in this file take any inode number: that of a live inode, of a .snapshot, or of a
// file in a directory snapshot. So what is built on them serves all three.

func isLive(ino uint64) bool { return ino < wire.OwnSnapshots }

func (s *dirSnapshot) at() covering { return covering{s.series, s.number} }

// savedAt returns an inode as a snapshot has it, unless that is the live one.
func (v *View) savedAt(k covering, ino uint64) (savedInode, bool) {
	row := v.savedInodes.ceiling(savedInode{ino: ino, covering: k})
	if row.ino != ino || row.series != k.series {
		return savedInode{}, false
	}
	return row, true
}

func (v *View) inodeAt(k covering, ino uint64) (in inode, x extra, ok bool) {
	row, saved := v.savedAt(k, ino)
	if !saved {
		return v.resolve(ino)
	} else if row.more != nil {
		x = row.more.extra
	}
	return row.inode, x, true
}

// nameAt returns a name's value in a snapshot, given the live one.
func (v *View) nameAt(k covering, owner uint64, name string, live uint64) uint64 {
	if row := v.savedNames.ceiling(savedName{owner: owner, name: name, covering: k}); row.owner == owner && row.series == k.series && row.name == name {
		return row.value
	}
	return live
}

func (v *View) childAt(k covering, dir uint64, name string) uint64 {
	return v.nameAt(k, dir, name, v.child(dir, name))
}

// depthAt returns how far a directory was below a snapshot's top, if it was at most so far.
func (v *View) depthAt(s *dirSnapshot, dir, most uint64) (depth uint64, ok bool) {
	for ; dir != s.top; depth++ {
		in, x, ok := v.inodeAt(s.at(), dir)
		if !ok || depth == most || v.childAt(s.at(), in.parent, x.name) != dir {
			return 0, false
		}
		dir = in.parent
	}
	return depth, true
}

// arrivedSince reports whether a mark says that an inode is not in a snapshot.
func (v *View) arrivedSince(k covering, ino uint64) bool {
	for m := range v.marksOf(ino) {
		if m.arrived && m.series == k.series && m.number >= k.number {
			return true
		}
	}
	return false
}

// resolve returns an inode with its extra.
func (v *View) resolve(ino uint64) (in inode, x extra, ok bool) {
	switch {
	case wire.InSnapshot(ino):
		return v.resolvePast(ino)
	case wire.IsSnapshotDir(ino):
		dir, _ := v.inodes.get(ino - wire.OwnSnapshots)
		// With one link, no program takes it to have no subdirectories.
		in = inode{parent: ino - wire.OwnSnapshots, mode: syscall.S_IFDIR | 0o555, nlink: min(dir.nlink, 1), copies: dir.copies, flags: flagReadOnly}
		return in, extra{name: wire.SnapshotDir}, dir.isDir() && v.dirSnapshots.count > 0
	}
	if in, ok = v.inodes.get(ino); in.flags&flagExtra != 0 {
		x, _ = v.extras.get(ino)
	}
	return in, x, ok
}

// resolvePast refuses what was not at its place in the snapshot, since a client can make up a number.
func (v *View) resolvePast(id uint64) (in inode, x extra, ok bool) {
	p, ok := v.decode(id)
	if ok {
		in, x, ok = v.inodeAt(p.at(), p.ino)
	}
	if !ok || in.nlink == 0 || v.arrivedSince(p.at(), p.ino) || in.isDir() && p.ino != p.top && v.childAt(p.at(), in.parent, x.name) != p.ino {
		return inode{}, extra{}, false
	}
	in.flags, in.trashed, in.parent = in.flags|flagReadOnly, 0, p.id(p.depth, in.parent)
	if !in.isDir() {
		return in, x, true
	}
	switch depth, near := v.depthAt(&p.dirSnapshot, p.ino, p.depth); {
	case near && depth < p.depth:
		return inode{}, extra{}, false
	case near && depth == 0:
		of, _ := v.series.get(p.series)
		in.parent, x.name, in.flags = wire.OwnSnapshots+of.dir, p.name, in.flags|flagExtra // The root may have none.
	case near:
		in.parent, x.name = wire.OwnSnapshots+p.ino, p.name
	}
	return in, x, true
}

func (v *View) inode(ino uint64) (inode, bool) {
	if isLive(ino) {
		return v.inodes.get(ino)
	}
	in, _, ok := v.resolve(ino)
	return in, ok
}

func (v *View) extra(ino uint64) extra {
	_, x, _ := v.resolve(ino)
	return x
}

// moreAt returns a snapshot's totals and quota for a directory.
func (v *View) moreAt(id uint64) savedMore {
	p, ok := v.decode(id)
	if !ok || !wire.InSnapshot(id) {
		return savedMore{}
	} else if row, saved := v.savedAt(p.at(), p.ino); saved && row.more != nil {
		return *row.more
	}
	return savedMore{totals: v.below(p.ino), quota: v.quota(p.ino)}
}

// quota returns what is stored for a directory, whether or not that is in force.
func (v *View) quota(dir uint64) quota {
	if !isLive(dir) {
		return v.moreAt(dir).quota
	}
	q, _ := v.quotas.get(dir)
	return q
}

// fileOf returns the inode that an extent belongs to. That of a layer is read-only.
func (v *View) fileOf(ino uint64) inode {
	if ino < firstLayer {
		in, _ := v.inodes.get(ino)
		return in
	}
	p, _ := v.decode(ino)
	row, _ := v.savedAt(p.at(), p.ino)
	row.inode.flags |= flagReadOnly
	return row.inode
}

// child returns the inode that a name in a directory means, or zero.
func (v *View) child(dir uint64, name string) uint64 {
	if isLive(dir) {
		e, _ := v.entries.get(entry{parent: dir, name: name})
		return e.ino
	} else if wire.IsSnapshotDir(dir) && name != "" {
		for e := range v.snapshotsOf(dir-wire.OwnSnapshots, name) {
			return e.ino
		}
	} else if p, ok := v.decode(dir); ok && wire.InSnapshot(dir) {
		return p.id(p.depth, v.childAt(p.at(), p.ino, name))
	}
	return 0
}

// pastChildren is children for a directory that is not live.
func (v *View) pastChildren(dir uint64, after string) iter.Seq[entry] {
	if wire.IsSnapshotDir(dir) {
		all := slices.SortedStableFunc(v.snapshotsOf(dir-wire.OwnSnapshots, ""), compareEntries)
		all = slices.CompactFunc(all, func(a, b entry) bool { return a.name == b.name })
		return slices.Values(slices.DeleteFunc(all, func(e entry) bool { return e.name <= after }))
	}
	return func(yield func(entry) bool) {
		p, _ := v.decode(dir)
		for e, saved := range v.namesEver(p.series, p.ino, after) {
			if saved {
				e.ino = v.nameAt(p.at(), p.ino, e.name, e.ino)
			}
			if e.ino != 0 && !yield(entry{dir, e.name, p.id(p.depth, e.ino)}) {
				return
			}
		}
	}
}

// namesEver yields in order, as they are now, the names that a directory has or that a series has
// saved for it, and whether each is saved.
func (v *View) namesEver(series, dir uint64, after string) iter.Seq2[entry, bool] {
	return func(yield func(entry, bool) bool) {
		saved := v.savedNameAfter(series, dir, after)
		for e := range v.children(dir, after) {
			for ; saved != "" && saved < e.name; saved = v.savedNameAfter(series, dir, saved) {
				if !yield(entry{dir, saved, 0}, true) {
					return
				}
			}
			if !yield(e, saved == e.name) {
				return
			} else if saved == e.name {
				saved = v.savedNameAfter(series, dir, saved)
			}
		}
		for saved != "" && yield(entry{dir, saved, 0}, true) {
			saved = v.savedNameAfter(series, dir, saved)
		}
	}
}

func (v *View) savedNameAfter(series, owner uint64, after string) string {
	if row := v.savedNames.ceiling(savedName{owner: owner, name: after, covering: covering{series, math.MaxUint64}}); row.owner == owner && row.series == series {
		return row.name
	}
	return ""
}

// linkName is what a link goes by among the saved names.
func linkName(dir uint64) string { return string(binary.BigEndian.AppendUint64(nil, dir)) }

func linkDir(name string) uint64 { return binary.BigEndian.Uint64([]byte(name)) }

// pastLinks returns the links of a file in a snapshot.
func (v *View) pastLinks(id uint64) (links []link) {
	p, ok := v.decode(id)
	if in, _ := v.inode(id); !ok || in.isDir() || in.nlink < 2 {
		return nil
	}
	var names []string
	for l := range v.linksOf(p.ino) {
		names = append(names, linkName(l.dir))
	}
	for name := v.savedNameAfter(p.series, p.ino, ""); name != ""; name = v.savedNameAfter(p.series, p.ino, name) {
		names = append(names, name)
	}
	slices.SortFunc(names, strings.Compare)
	for _, name := range slices.Compact(names) {
		if count := v.nameAt(p.at(), p.ino, name, v.linkCount(p.ino, linkDir(name))); count > 0 {
			links = append(links, link{id, p.id(p.depth, linkDir(name)), count})
		}
	}
	return links
}

// layers returns, oldest first, a file's layers from one snapshot on and before another.
func (v *View) layers(from covering, before, ino uint64) (layers []uint64) {
	for row := range v.savedInodes.from(savedInode{ino: ino, covering: from}) {
		if row.ino != ino || row.series != from.series || row.number >= before {
			break
		}
		s, _ := v.dirSnapshots.get(row.number)
		if layer, ok := s.layer(ino); ok {
			layers = append(layers, layer)
		}
	}
	return layers
}

// segment is a range of a file, and the layer or inode whose extents it is read from.
type segment struct{ source, start, end uint64 }

// segments gives each byte of a range to the first of the layers that has it, or else to rest.
func (v *View) segments(layers []uint64, rest, start, end uint64) iter.Seq[segment] {
	return func(yield func(segment) bool) {
		next := make([]savedRange, len(layers))
		for at := start; at < end; {
			s := segment{rest, at, end}
			for i, layer := range layers {
				if next[i].end <= at {
					next[i] = v.rangeAfter(layer, at)
				}
				if next[i].start <= at {
					s.source, s.end = layer, min(s.end, next[i].end)
					break
				}
				s.end = min(s.end, next[i].start)
			}
			if at = s.end; !yield(s) {
				return
			}
		}
	}
}

// rangeAfter returns a layer's first range that ends after an offset, or else one beyond all offsets.
func (v *View) rangeAfter(layer, offset uint64) savedRange {
	key := savedRange{layer: layer, start: offset}
	if r := v.savedRanges.floor(key); r.layer == layer && r.end > offset {
		return r
	} else if r := v.savedRanges.ceiling(key); r.layer == layer {
		return r
	}
	return savedRange{layer, math.MaxUint64, math.MaxUint64}
}

// yieldPastExtents is extentsIn for a file in a snapshot. It cuts extents at the ends of the range.
func (v *View) yieldPastExtents(id, start, end uint64, yield func(extent) bool) {
	p, _ := v.decode(id)
	in, _ := v.inode(id)
	for s := range v.segments(v.layers(p.at(), math.MaxUint64, p.ino), p.ino, start, min(end, in.size)) {
		for e := range v.extentsIn(s.source, s.start, s.end) {
			if e.ino = id; !yield(e.clip(s.start, s.end)) {
				return
			}
		}
	}
}

// describePast adds what only a node has, to one that is not live.
func (v *View) describePast(n *node) {
	if wire.InSnapshot(n.Ino) {
		p, _ := v.decode(n.Ino)
		n.origin = p.ino
		return
	}
	for _, id := range v.seriesOver(n.Parent) { // An NFS client keeps a listing until these change.
		of, _ := v.series.get(id)
		n.Mtime = max(n.Mtime, of.changed)
	}
	n.Atime, n.Ctime = n.Mtime, n.Mtime
}
