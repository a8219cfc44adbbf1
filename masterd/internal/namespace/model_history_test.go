package namespace

import (
	"bytes"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

// fullCopy is a directory snapshot as the model keeps it.
type fullCopy struct {
	top    *file
	id     uint64 // Of its top.
	maker  uint32
	origin map[*file]uint64
	seen   map[uint64]*seen
	usage  map[uint64]*wire.Usage
}

func (f *file) sheltersSnapshots() bool {
	return len(f.snapshots) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(f.kids)), (*file).sheltersSnapshots)
}

func (c *call) takeSnapshot(op *wire.Snapshot) {
	dir := c.files[op.Source]
	if c.refuse(dir == nil, wire.Kind_STALE) {
		return
	}
	c.refuse(!dir.isDir(), wire.Kind_NOT_DIR)
	c.refuse(dir.readOnly, wire.Kind_READ_ONLY)
	c.refuse(!c.root().contains(dir), wire.Kind_NOT_EXIST)
	c.refuse(!c.owns(dir), wire.Kind_NOT_PERMITTED)
	if c.refuse(dir.snapshots[string(op.Name)] != nil, wire.Kind_EXIST); !c.ok() {
		return
	}
	twins := map[*file]*file{}
	s := &fullCopy{top: dir.deepCopy(true, twins), id: c.result.Attr.GetIno(), maker: c.cred.GetUid(), origin: map[*file]uint64{}, usage: map[uint64]*wire.Usage{}}
	for f, twin := range twins {
		s.origin[twin], s.usage[f.ino] = f.ino, f.usage()
		twin.quota, twin.savedQuota = f.quota, f.savedQuota
	}
	if dir.snapshots == nil {
		dir.snapshots = map[string]*fullCopy{}
	}
	dir.snapshots[string(op.Name)] = s
}

func (c *call) deleteSnapshot(op *wire.Remove) {
	dir := c.files[op.Parent-wire.OwnSnapshots]
	if c.refuse(c.cred.GetUid() != 0 && c.cred.Uid != dir.snapshots[string(op.Name)].maker, wire.Kind_NOT_PERMITTED); c.ok() {
		delete(dir.snapshots, string(op.Name))
	}
}

func (r *trial) snapshotted() (dirs []*file) {
	for _, ino := range r.inos() {
		if f := r.files[ino]; len(f.snapshots) > 0 {
			dirs = append(dirs, f)
		}
	}
	return dirs
}

// stepHistory takes, deletes or copies from a directory snapshot.
func (r *trial) stepHistory(c *client) {
	dirs := r.snapshotted()
	take := func(dir uint64) {
		r.send(c, by(pick(r, users), &wire.Snapshot{Source: dir, Parent: wire.OwnSnapshots, Name: []byte(pick(r, names))}))
	}
	if len(dirs) == 0 || len(dirs) < 3 && r.chance(8) {
		take(r.anyDir())
		return
	}
	dir := pick(r, dirs)
	ids := slices.Sorted(maps.Keys(r.past))
	switch roll := r.random.IntN(10); {
	case roll < 4:
		take(dir.ino)
	case roll < 6:
		name := pick(r, slices.Sorted(maps.Keys(dir.snapshots)))
		if len(dir.snapshots) > 1 {
			r.tally["deleted-among-others"]++
		}
		r.send(c, by(pick(r, users), &wire.Remove{Parent: wire.OwnSnapshots + dir.ino, Name: []byte(name), What: wire.Remove_SNAPSHOT}))
	case roll < 8:
		for range 1 + r.upTo(12) {
			r.send(nil, op(&wire.Tidy{}))
		}
	case roll < 9:
		r.send(c, by(root, &wire.Clone{Source: pick(r, ids), SourceOffset: r.upTo(10), Ino: r.anyFile(), Offset: r.upTo(60), Length: r.upTo(100)}))
	default:
		s := &wire.Snapshot{Source: pick(r, ids), Restore: true}
		if s.Parent, s.Name = r.eitherName(); dir != r.root() && r.chance(2) {
			s.Source, s.Parent, s.Name = dir.snapshots[pick(r, slices.Sorted(maps.Keys(dir.snapshots)))].id, dir.parent.ino, []byte(dir.name)
		}
		r.send(c, by(root, s))
	}
}

// compareHistory reads each directory snapshot, in every way, and compares that with its full copy.
func (r *trial) compareHistory() {
	r.past = map[uint64]*file{}
	reader, listed := Caller{State: r.state.State, Stale: true}, map[uint64]map[string]bool{}
	for _, dir := range r.snapshotted() {
		all := slices.SortedFunc(maps.Values(dir.snapshots), func(a, b *fullCopy) int { return int(a.id - b.id) })
		for name, s := range dir.snapshots {
			if s.seen == nil {
				s.seen = r.seen
			}
			r.require(r.state.child(wire.OwnSnapshots+dir.ino, name) == s.id, "the snapshot %q is not found", name)
			r.comparePast(reader, s, s.top, s.id)
			r.compareStrangers(s)
			for _, ino := range append(slices.Collect(maps.Values(s.origin)), dir.ino) {
				if f := r.files[ino]; f != nil && f.isDir() && (f == dir || ino != s.origin[s.top]) {
					if listed[ino] == nil {
						listed[ino] = map[string]bool{}
					}
					listed[ino][name] = true
				}
			}
		}
		a, b := all[len(r.history)%len(all)], all[len(r.history)/7%len(all)]
		if a.origin[a.top] == b.origin[b.top] {
			r.compareChanges(reader, [2]*fullCopy{a, b}, [2]uint64{a.id, b.id})
		}
		if len(r.history)%16 == 0 && r.copying == nil && !r.state.Untidy() {
			r.compareExclusive(a.id)
		}
	}
	for ino, f := range r.files {
		if !f.isDir() {
			continue
		}
		got := map[string]bool{}
		for e := range r.state.children(wire.OwnSnapshots+ino, "") {
			got[e.name] = true
			n, err := r.state.node(e.ino)
			r.require(err == nil && n.Parent == e.parent && n.name == e.name, "%v is %v: %v", e, n, err)
		}
		r.require(maps.Equal(got, listed[ino]), "directory %d shows the snapshots %v, want %v", ino, got, listed[ino])
	}
}

func (r *trial) comparePast(reader Caller, s *fullCopy, f *file, id uint64) {
	r.past[id] = f
	got, want := r.observeInode(reader, id), s.seen[s.origin[f]]
	r.require(got != nil, "inode %d is not in its snapshot", s.origin[f])
	attr := want.attr
	attr.readOnly, attr.parent = true, got.attr.parent
	if got.attr != attr || !bytes.Equal(got.data, want.data) || !maps.Equal(got.xattrs, want.xattrs) || len(got.kids) != len(want.kids) {
		r.fail("a snapshot has inode %d as\n%+v, want\n%+v", s.origin[f], *got, *want)
	}
	usage, _ := reader.Usage(id)
	usage.Quota = nil
	r.require(proto.Equal(usage, s.usage[s.origin[f]]), "a snapshot has the totals %v for inode %d", usage, s.origin[f])
	for name, kid := range f.kids {
		r.require(got.kids[name] != 0 && r.state.child(id, name) == got.kids[name], "a snapshot lacks %q in directory %d", name, s.origin[f])
		r.comparePast(reader, s, kid, got.kids[name])
		in, _ := r.state.inode(got.kids[name])
		r.require(maps.Collect(r.state.homes(got.kids[name], in.parent))[id] > 0, "inode %d does not know its directory in a snapshot", s.origin[kid])
	}
}

// compareStrangers checks that no number which a client makes up leads into a snapshot that lacks the inode.
func (r *trial) compareStrangers(s *fullCopy) {
	p, _ := r.state.decode(s.id)
	for ino := range r.files {
		id := p.id(0, ino)
		if in, ok := r.state.inode(id); ok && s.usage[ino] == nil {
			for home := range r.state.homes(id, in.parent) {
				r.require(!r.state.within(home, s.id), "inode %d passes for one of a snapshot", ino)
			}
		}
	}
}

// compareChanges checks that all which differs in a directory is listed.
func (r *trial) compareChanges(reader Caller, s [2]*fullCopy, ids [2]uint64) {
	reply, err := reader.ListChanges(&wire.ListChanges{Ino: ids[0], Other: ids[1]})
	r.require(err == nil, "the changes: %v", err)
	a, b := r.past[ids[0]], r.past[ids[1]]
	for i, side := range [][]*wire.Entry{reply.Entries, reply.Others} {
		own, other := r.past[ids[i]], r.past[ids[1-i]]
		for name, kid := range own.kids {
			listed := slices.ContainsFunc(side, func(e *wire.Entry) bool { return string(e.Name) == name })
			r.require(listed || sameTree(s[i], kid, s[1-i], other.kids[name]), "a change to %q in directory %d is not listed", name, s[i].origin[own])
		}
	}
	for name, kid := range a.kids {
		one, other := r.state.child(ids[0], name), r.state.child(ids[1], name)
		if kid.isDir() {
			reply, err := reader.FindTwin(&wire.FindTwin{Ino: one, Other: s[1].id})
			r.require(err == nil && len(reply.Entries) == 1 == (s[1].usage[s[0].origin[kid]] != nil), "directory %d has the twin %v: %v", s[0].origin[kid], reply, err)
			if other = s[1].id; len(reply.Entries) == 1 {
				for _, step := range reply.Steps {
					other = r.state.child(other, string(step))
				}
				r.require(other == reply.Entries[0].Attr.Ino, "%q does not lead to the twin", reply.Steps)
				r.compareChanges(reader, s, [2]uint64{one, other})
			}
		} else if twin := b.kids[name]; twin != nil && s[0].origin[kid] == s[1].origin[twin] && kid.data != nil {
			reply, err := reader.ListRanges(&wire.ListRanges{Ino: one, Other: other})
			patched := append(slices.Clone(kid.data), bytes.Repeat([]byte{0xff}, len(twin.data))...)[:len(twin.data)]
			for _, changed := range reply.GetRanges() {
				end := min(changed.End, uint64(len(twin.data)))
				copy(patched[min(changed.Start, end):end], twin.data[min(changed.Start, end):])
				r.tally["ranges"]++
			}
			r.require(err == nil && bytes.Equal(patched, twin.data), "inode %d has changed outside %v: %v", s[0].origin[kid], reply, err)
		}
	}
}

func sameTree(s *fullCopy, a *file, other *fullCopy, b *file) bool {
	if b == nil || s.origin[a] != other.origin[b] {
		return false
	}
	x, y := s.seen[s.origin[a]], other.seen[other.origin[b]]
	return x.attr == y.attr && bytes.Equal(x.data, y.data) && maps.Equal(x.xattrs, y.xattrs) &&
		maps.EqualFunc(a.kids, b.kids, func(a, b *file) bool { return sameTree(s, a, other, b) })
}

// compareExclusive deletes a snapshot in a twin of the state, and sees what that frees.
func (r *trial) compareExclusive(top uint64) {
	twin := r.twin()
	used := func() (bytes uint64) {
		for handle := range twin.chunks.from(0) {
			bytes += lengthOf(twin.spans(handle))
		}
		for handle := range twin.InlineChunks() {
			bytes += lengthOf(twin.spans(handle))
		}
		return bytes
	}
	before := used()
	n, _ := twin.node(top)
	twin.Apply(&wire.Command{Ops: []*wire.Op{op(&wire.Remove{Parent: n.Parent, Name: []byte(n.name), What: wire.Remove_SNAPSHOT})}})
	for twin.Untidy() {
		twin.Apply(&wire.Command{Ops: []*wire.Op{op(&wire.Tidy{})}})
	}
	got, want := r.state.Exclusive(top), before-used()
	if r.require(got == want, "a snapshot alone holds %d bytes, want %d", got, want); got > 0 {
		r.tally["exclusive"]++
	}
}

func (s *Machine) checkHistory(v *violations) {
	exists := func(k covering) bool {
		_, ok := s.bySeries.get([2]uint64{k.series, k.number})
		return ok
	}
	for row := range s.savedInodes.all() {
		v.require(exists(row.covering), "9: a saved inode outlives its snapshot", row.ino)
	}
	for k := range s.marks.all() {
		v.require(exists(k.covering), "9: a mark outlives its snapshot", k.ino)
	}
	for row := range s.savedNames.all() {
		_, ok := s.savedInodes.get(savedInode{ino: row.owner, covering: row.covering})
		v.require(ok, "9: a saved name without its inode", row.owner)
	}
	v.require(s.touched.count == s.savedInodes.count+s.marks.count && s.namesByNumber.count == s.savedNames.count, "9: an index of the history", 0)
	var last savedRange
	for r := range s.savedRanges.all() {
		v.require(r.start < r.end && (last.layer != r.layer || last.end < r.start) && r.end <= s.fileOf(r.layer).size, "9: a saved range", r.layer)
		last = r
	}
	sheltered := map[uint64]int{}
	for dir := range s.seriesOf.from(0) {
		v.require(s.within(dir, wire.RootIno), "9: a directory with snapshots has no path", dir)
		for ino := range s.ancestry(dir) {
			sheltered[ino]++
		}
	}
	v.require(maps.Equal(sheltered, maps.Collect(s.sheltered.from(0))), "9: the counts of series", 0)
}
