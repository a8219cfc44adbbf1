package namespace

import (
	"math"
	"slices"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// The rows that a series has saved between two snapshots are the difference between them.

// How much one reply to ListChanges and ListRanges covers.
const (
	pageCompared = 1 << 16
	pageRanges   = 1 << 14
)

var errUnrelated = wire.Errorf(wire.Kind_UNSUPPORTED, "they are not the same file in two snapshots of one directory")

// pair returns two inodes of snapshots in one series, to which the caller has some access.
func (c Caller) pair(ino, other uint64, permit func(*node) error) (both [2]version, err error) {
	for i, id := range []uint64{ino, other} {
		n, err := c.get(id)
		if err != nil {
			return both, err
		} else if !wire.InSnapshot(id) {
			return both, errUnrelated
		} else if err := permit(n); err != nil {
			return both, err
		}
		both[i], _ = c.decode(id)
	}
	if both[0].series != both[1].series {
		return both, errUnrelated
	}
	return both, nil
}

func (c Caller) mayList(n *node) error {
	if !posix.IsDir(n.Attr) {
		return wire.Kind_NOT_DIR
	}
	return n.permit(c.Cred, posix.Read|posix.Search)
}

// between returns the older of two snapshots, and the number of the newer.
func between(both [2]version) (from covering, before uint64) {
	return covering{both[0].series, min(both[0].number, both[1].number)}, max(both[0].number, both[1].number)
}

// ListChanges answers the call of that name.
func (c Caller) ListChanges(call *wire.ListChanges) (*wire.Reply, error) {
	both, err := c.pair(call.Ino, call.Other, c.mayList)
	if err != nil {
		return nil, err
	} else if both[0].ino != both[1].ino {
		return nil, errUnrelated
	}
	reply, compared := &wire.Reply{}, 0
	from, before := between(both)
	last := string(call.After)
	for e, saved := range c.namesEver(from.series, both[0].ino, last) {
		if compared++; compared > pageCompared || len(reply.Entries)+len(reply.Others) >= pageEntries {
			reply.Last, reply.More = []byte(last), true
			break
		}
		last = e.name
		inos := [2]uint64{e.ino, e.ino}
		if saved {
			inos = [2]uint64{c.nameAt(both[0].at(), e.parent, e.name, e.ino), c.nameAt(both[1].at(), e.parent, e.name, e.ino)}
		}
		if row, changed := c.savedAt(from, inos[0]); inos[0] == inos[1] && (!changed || row.number >= before) {
			continue
		}
		for i, side := range []*[]*wire.Entry{&reply.Entries, &reply.Others} {
			if n, err := c.node(both[i].id(both[i].depth, inos[i])); err == nil {
				*side = append(*side, &wire.Entry{Name: []byte(e.name), Attr: n.Attr, Origin: n.origin})
			}
		}
	}
	return reply, nil
}

// ListRanges answers the call of that name. The bytes that only one of the two has are a range too.
func (c Caller) ListRanges(call *wire.ListRanges) (*wire.Reply, error) {
	var sizes []uint64
	both, err := c.pair(call.Ino, call.Other, func(n *node) error {
		sizes = append(sizes, n.Size)
		return n.permitOpen(c.Cred, posix.Read)
	})
	if err != nil {
		return nil, err
	} else if both[0].ino != both[1].ino {
		return nil, errUnrelated
	}
	reply := &wire.Reply{}
	add := func(start, end uint64) {
		if n := len(reply.Ranges); n > 0 && reply.Ranges[n-1].End == start {
			reply.Ranges[n-1].End = end
		} else if start < end {
			reply.Ranges = append(reply.Ranges, &wire.Range{Start: start, End: end})
		}
	}
	from, before := between(both)
	steps := 0
	for s := range c.segments(c.layers(from, before, both[0].ino), 0, call.Offset, slices.Min(sizes)) {
		if steps++; steps > pageRanges {
			reply.More = true
			return reply, nil
		} else if s.source != 0 {
			add(s.start, s.end)
		}
	}
	add(max(slices.Min(sizes), call.Offset), max(slices.Max(sizes), call.Offset))
	return reply, nil
}

// FindTwin answers the call of that name.
func (c Caller) FindTwin(call *wire.FindTwin) (*wire.Reply, error) {
	both, err := c.pair(call.Ino, call.Other, func(*node) error { return nil })
	if err != nil {
		return nil, err
	}
	n, ok := c.placeBelow(both[1].id(both[1].depth, both[0].ino), call.Other)
	if !ok {
		return &wire.Reply{}, nil
	}
	reply, length := &wire.Reply{Entries: []*wire.Entry{{Attr: n.Attr, Origin: n.origin}}}, 0
	for n.Ino != call.Other {
		if length += len(n.name) + 1; length > maxPath {
			return nil, errLongPath
		}
		reply.Steps = append(reply.Steps, []byte(n.name))
		if n, _ = c.node(n.Parent); c.mayList(n) != nil {
			return nil, wire.Kind_ACCESS
		}
	}
	slices.Reverse(reply.Steps)
	return reply, nil
}

// placeBelow returns an inode with a name and a parent by which it lies below a directory.
func (v *View) placeBelow(ino, top uint64) (*node, bool) {
	n, err := v.node(ino)
	if err != nil || posix.IsDir(n.Attr) {
		return n, err == nil && v.within(ino, top)
	}
	for n.Parent = range v.homes(ino, n.Parent) {
		if v.within(n.Parent, top) {
			var named bool
			n.name, named = v.nameOf(n, "")
			return n, named
		}
	}
	return nil, false
}

// MayMeasure fails unless the caller may ask View.Exclusive about an inode.
func (c Caller) MayMeasure(ino uint64) error {
	n, err := c.dir(ino, posix.Read|posix.Search)
	if p, _ := c.decode(ino); err == nil && (!wire.InSnapshot(ino) || n.origin != p.top) {
		return wire.Errorf(wire.Kind_INVALID, "not the top of a directory's snapshot")
	}
	return err
}

// Exclusive returns the bytes that the deletion of a directory snapshot would free, without
// copies. It costs by the snapshot's changes, and the extents that share chunks with those.
func (v *View) Exclusive(top uint64) (bytes uint64) {
	p, ok := v.decode(top)
	if !ok {
		return 0
	}
	own, inherited := map[uint64][]span{}, map[uint64][]span{}
	heir := v.heirOf(&p.dirSnapshot)
	for key := range v.touched.from([3]uint64{p.number}) {
		if key[0] != p.number || key[1] != inodesPhase {
			break
		}
		from, hasLayer := p.layer(key[2])
		to, existed := heir.layer(key[2])
		if !hasLayer {
			continue
		}
		var size uint64
		if was, _ := v.savedAt(heir.at(), key[2]); existed && v.mayHave(&heir, key[2]) {
			size = was.inode.size
		}
		for e := range v.extentsIn(from, 0, math.MaxUint64) {
			own[e.handle] = append(own[e.handle], span{extent: e})
			for s := range v.segments([]uint64{to}, from, e.offset, min(e.end(), size)) {
				if s.source == from {
					inherited[e.handle] = append(inherited[e.handle], span{extent: e.clip(s.start, s.end)})
				}
			}
		}
	}
	for handle, spans := range own {
		others := inherited[handle]
		for e := range v.extentsOf(handle) {
			if e.ino < firstLayer+p.base || e.ino >= firstLayer+p.end() {
				others = append(others, span{extent: e})
			}
		}
		bytes += lengthOf(slices.Concat(spans, others)) - lengthOf(others)
	}
	return bytes
}

func lengthOf(spans []span) (bytes uint64) {
	for _, s := range mergeSpans(spans) {
		bytes += uint64(s.length)
	}
	return bytes
}
