package namespace

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

// seen is all that a client can learn, and cache, of one inode.
type seen struct {
	attr   plainAttr
	xattrs map[string]string
	kids   map[string]uint64
	data   []byte
}

// plainAttr is a wire.Attr that == compares.
type plainAttr struct {
	mode, uid, gid, nlink, copies    uint32
	size, stored, generation, parent uint64
	atime, mtime, ctime              int64
	readOnly, hasXattrs              bool
	target                           string
}

func plain(a *wire.Attr) plainAttr {
	return plainAttr{
		a.Mode, a.Uid, a.Gid, a.Nlink, a.Copies, a.Size, a.Stored, a.Generation, a.Parent,
		a.Atime, a.Mtime, a.Ctime, a.ReadOnly, a.HasXattrs, string(a.Target),
	}
}

// observe reads every inode through the calls that clients use.
func (r *trial) observe() map[uint64]*seen {
	all, reader := map[uint64]*seen{}, Caller{State: r.state.State, Stale: true}
	for ino := range r.state.inodes.from(0) {
		if s := r.observeInode(reader, ino); s != nil {
			all[ino] = s
		}
	}
	return all
}

func (r *trial) observeInode(reader Caller, ino uint64) *seen {
	reply, err := reader.Xattrs(ino)
	if err != nil {
		return nil
	}
	s := &seen{attr: plain(reply.Entries[0].Attr), xattrs: map[string]string{}, kids: map[string]uint64{}}
	for _, x := range reply.Xattrs {
		s.xattrs[string(x.Name)] = string(x.Value)
	}
	if reply, err := reader.List(&wire.List{Ino: ino}); err == nil {
		for _, e := range reply.Entries {
			s.kids[string(e.Name)] = e.Attr.Ino
		}
	} else if reply, err := reader.Layout(&wire.GetLayout{Ino: ino}); err == nil {
		s.data = make([]byte, s.attr.size)
		for _, e := range reply.Entries[0].Layout.Extents {
			copy(s.data[e.Offset:], r.bytesOf(&r.state.View, e))
		}
	}
	return s
}

// checkChanges verifies that a cache which heeds the changes keeps nothing untrue.
func (r *trial) checkChanges(before, after map[uint64]*seen, outcome *wire.Outcome) {
	told := map[uint64]*wire.Change{}
	for _, result := range outcome.GetResults() {
		for _, c := range result.Changes {
			sum := told[c.Ino]
			told[c.Ino] = &wire.Change{
				Attr: c.Attr, Names: append(sum.GetNames(), c.Names...),
				AllNames: sum.GetAllNames() || c.AllNames,
			}
		}
	}
	for ino, was := range before {
		is, c := after[ino], told[ino]
		switch {
		case is == nil:
			r.require(c.GetAllNames() && c.Attr == nil, "nobody is told that inode %d is gone", ino)
			continue
		case c == nil:
			r.require(was.attr == is.attr && maps.Equal(was.xattrs, is.xattrs), "nobody is told that inode %d changed", ino)
		case plain(c.Attr) != is.attr:
			r.fail("inode %d is told as %v, and is %+v", ino, c.Attr, is.attr)
		}
		if !bytes.HasPrefix(is.data, was.data) {
			r.require(c != nil && is.attr.generation > was.attr.generation, "nobody is told that inode %d was rewritten", ino)
		}
		cached := maps.Clone(was.kids)
		for _, n := range c.GetNames() {
			if cached[string(n.Name)] = n.Ino; n.Ino == 0 {
				delete(cached, string(n.Name))
			}
		}
		r.require(c.GetAllNames() || maps.Equal(cached, is.kids), "nobody is told of a name in directory %d", ino)
	}
}

// compare verifies that the state and the model say the same.
func (r *trial) compare() {
	r.require(len(r.seen) == len(r.files), "%d inodes, want %d", len(r.seen), len(r.files))
	counts := r.nameCounts()
	for ino, f := range r.files {
		got := r.seen[ino]
		r.require(got != nil, "inode %d is missing", ino)
		want := plainAttr{
			mode: f.mode, uid: f.uid, gid: f.gid, nlink: counts[f], copies: f.copies, mtime: f.mtime, readOnly: f.readOnly,
			size: uint64(len(f.data) + len(f.target)), stored: uint64(len(f.data) - bytes.Count(f.data, []byte{0})),
			hasXattrs: len(f.xattrs) > 0, target: f.target,
			generation: got.attr.generation, parent: got.attr.parent, atime: got.attr.atime, ctime: got.attr.ctime,
		}
		if f.isDir() && r.named(f) {
			want.nlink = 2
			for _, kid := range f.kids {
				if kid.isDir() {
					want.nlink++
				}
			}
		}
		sameKids := maps.EqualFunc(got.kids, f.kids, func(ino uint64, kid *file) bool { return ino == kid.ino })
		if got.attr != want || !sameKids || !bytes.Equal(got.data, f.data) || !maps.Equal(got.xattrs, f.xattrs) {
			r.fail("inode %d is\n%+v, want\n%+v of\n%+v", ino, *got, want, *f)
		}
		usage, _ := Caller{State: r.state.State, Stale: true}.Usage(ino)
		sums := f.usage()
		if f.quota != 0 {
			sums.Quota = &wire.Quota{Bytes: f.quota}
		}
		r.require(proto.Equal(usage, sums), "inode %d has the totals %v, want %v", ino, usage, sums)
		r.require(r.state.delegations[ino] == f.delegation, "directory %d has the wrong lease", ino)
	}
	r.require(slices.Equal(r.state.Orphans(0, 1<<20), r.orphans()), "the orphans differ")
	r.require(len(r.state.open) == len(r.open), "the open chunks differ")
	r.compareQuotas()
	r.compareHistory()
	r.compareListings(pick(r, users))
}

// usage walks the tree.
func (f *file) usage() *wire.Usage {
	if !f.isDir() {
		stored := uint64(len(f.data) - bytes.Count(f.data, []byte{0}))
		return &wire.Usage{Length: uint64(len(f.data)), Stored: stored, Raw: stored * uint64(f.copies), Files: 1}
	}
	sum := &wire.Usage{}
	for _, kid := range f.kids {
		u := kid.usage()
		if kid.isDir() {
			u.Directories++
		}
		sum = &wire.Usage{
			Length: sum.Length + u.Length, Stored: sum.Stored + u.Stored, Raw: sum.Raw + u.Raw,
			Files: sum.Files + u.Files, Directories: sum.Directories + u.Directories,
		}
	}
	return sum
}

// compareListings checks the trash and the snapshots as one user sees them.
func (r *trial) compareListings(cred *wire.Cred) {
	reader, c := Caller{State: r.state.State, Cred: cred}, &call{model: r.model, cred: cred}
	path := func(dir *file, name string) string { return "/" + strings.Join(append(r.pathTo(dir), name), "/") }
	got, want := map[uint64]string{}, map[uint64]string{}
	var parent uint64
	if r.chance(2) {
		parent = r.anyDir()
	}
	entries, _ := reader.Trash(0, parent)
	for _, e := range entries {
		got[e.Id] = string(e.Path)
	}
	for id, d := range r.trash {
		if c.sees(id) && (parent == 0 || parent == d.dir.ino) {
			want[id] = path(d.dir, d.name)
		}
	}
	r.require(maps.Equal(got, want), "user %d has the trash %v, want %v", cred.Uid, got, want)

	listed := map[string]bool{}
	snapshots, _ := reader.Snapshots(0)
	for _, s := range snapshots {
		listed[string(s.Path)] = true
	}
	var walk func(dir *file)
	walk = func(dir *file) {
		for name := range dir.snapshots {
			if name = path(dir, wire.SnapshotDir+"/"+name); c.may(dir, 1) {
				r.require(listed[name], "the snapshot %s is not listed", name)
				delete(listed, name)
			}
		}
		for name, f := range dir.kids {
			if f.snapshotBy != nil && c.may(dir, 1) {
				r.require(listed[path(dir, name)] || !f.isDir(), "the snapshot %s is not listed", path(dir, name))
				delete(listed, path(dir, name))
			}
			if c.may(dir, 1) {
				walk(f)
			}
		}
	}
	walk(r.root())
	r.require(len(listed) == 0, "user %d is shown the snapshots %v", cred.Uid, listed)
}
