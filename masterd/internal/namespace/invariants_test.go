package namespace

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

type violations []error

func (v *violations) require(ok bool, what string, id uint64) {
	if !ok {
		*v = append(*v, fmt.Errorf("%s: %d", what, id))
	}
}

// check verifies the invariants of the package comment.
func (s *Machine) check() error {
	var v violations
	s.checkNames(&v)
	s.checkExtents(&v)
	s.checkSessions(&v)
	s.checkTotals(&v)
	s.checkHistory(&v)
	s.checkCoding(&v)
	return errors.Join(v...)
}

func (s *Machine) checkNames(v *violations) {
	names, subdirs, binned := map[uint64]uint32{}, map[uint64]uint32{}, map[uint64]uint32{}
	for e := range s.entries.all() {
		dir, _ := s.inodes.get(e.parent)
		in, ok := s.inodes.get(e.ino)
		v.require(ok && dir.mode&syscall.S_IFMT == syscall.S_IFDIR, "1: an entry without its inode or directory", e.ino)
		if names[e.ino]++; in.mode&syscall.S_IFMT == syscall.S_IFDIR {
			x, _ := s.extras.get(e.ino)
			v.require(in.parent == e.parent && x.name == e.name, "1: a directory is wrong about its place", e.ino)
			subdirs[e.parent]++
		}
	}
	names[wire.RootIno]++
	for id, e := range s.trash.from(0) {
		_, exists := s.inodes.get(e.ino)
		_, indexed := s.trashByDir.get([2]uint64{e.parent, id})
		v.require(exists && indexed, "2: trash without its inode or index", id)
		binned[e.ino]++
	}
	v.require(s.trashByDir.count == s.trash.count, "2: surplus in the index of the trash", 0)
	extras, orphans := 0, 0
	for ino, in := range s.inodes.from(0) {
		x, hasExtra := s.extras.get(ino)
		_, orphan := s.orphans.get(ino)
		if v.require(hasExtra == (in.flags&flagExtra != 0), "flagExtra is wrong", ino); hasExtra {
			extras++
		}
		if orphan {
			orphans++
		}
		if s.halfCopied(ino) {
			v.require(!orphan, "2: part of a snapshot in progress is an orphan", ino)
			continue
		}
		links := names[ino]
		if in.mode&syscall.S_IFMT == syscall.S_IFDIR {
			v.require(links+binned[ino] <= 1 && x.subdirs == subdirs[ino], "1: a directory's names or subdirectories", ino)
			links *= 2 + subdirs[ino]
		}
		v.require(in.nlink == links, "1: link count", ino)
		v.require(in.trashed == binned[ino] && orphan == (names[ino]+binned[ino] == 0), "2: orphan", ino)
		depth := 0
		for range s.ancestry(ino) {
			if depth++; depth > s.inodes.count {
				v.require(false, "6: its own ancestor", ino)
				break
			}
		}
	}
	v.require(extras == s.extras.count && orphans == s.orphans.count, "extras or orphans outlive their inodes", 0)
	for ino := range s.snapshots.from(0) {
		_, ok := s.inodes.get(ino)
		v.require(ok, "a snapshot outlives its inode", ino)
	}
}

func (s *Machine) checkExtents(v *violations) {
	stored, refs := map[uint64]uint64{}, map[uint64]uint64{}
	var last extent
	for e := range s.extents.all() {
		in := s.fileOf(e.ino)
		c, _ := s.chunks.get(e.handle)
		if inline, ok := s.inline.get(e.handle); ok {
			c.length = uint32(len(inline.bytes.Data))
		}
		v.require(e.length > 0 && (last.ino != e.ino || last.end() <= e.offset) && e.end() <= in.size, "3: an extent's place in its file", e.ino)
		v.require(e.chunkOffset+e.length <= c.length, "3: an extent past its chunk's length", e.ino)
		stored[e.ino] += uint64(e.length)
		refs[e.handle] += uint64(e.length)
		_, indexed := s.users.get(e.user())
		v.require(indexed, "an extent is not among its chunk's users", e.ino)
		last = e
	}
	for e := range s.loose.all() {
		refs[e.handle] += uint64(e.length)
	}
	v.require(s.users.count <= s.extents.count+s.loose.count, "users outlive their extents", 0)
	text := s.entries.bytes + s.extras.bytes + s.trash.bytes
	for e := range s.entries.all() {
		text -= e.text()
	}
	for _, x := range s.extras.from(0) {
		text -= x.text()
	}
	for _, e := range s.trash.from(0) {
		text -= e.text()
	}
	v.require(text == 0, "the bytes of names and attributes are miscounted", 0)
	for ino, in := range s.inodes.from(0) {
		v.require(in.stored == stored[ino] || s.halfCopied(ino), "3: stored bytes", ino)
	}
	for handle, c := range s.inline.from(0) {
		_, unreferenced := s.unreferenced.get(handle)
		v.require(c.refs == refs[handle] && unreferenced == (c.refs == 0), "4: an inline chunk's refs", handle)
	}
	for handle, c := range s.chunks.from(0) {
		_, open := s.open[handle]
		_, unreferenced := s.unreferenced.get(handle)
		v.require(c.refs == refs[handle], "4: refs", handle)
		v.require(c.sealed != open && unreferenced == (c.sealed && c.refs == 0), "4: sealed or unreferenced", handle)
	}
}

func (s *Machine) checkCoding(v *violations) {
	for ino := range s.policies.from(0) {
		_, ok := s.inodes.get(ino)
		v.require(ok, "10: a policy outlives its inode", ino)
	}
	var sum codedTotals
	for row := range s.stripes.all() {
		c, ok := s.chunks.get(row.handle)
		next := s.chunks.keys(row.handle+1, 1)
		v.require(ok && c.length == row.stripe.Length && (next == nil || next[0] >= row.stripe.Shard(row.stripe.Shards())), "10: a stripe's chunk or shards", row.handle)
		sum.bytes, sum.stored = sum.bytes+uint64(c.length), sum.stored+row.stripe.Stored()
		sum.byShards[row.stripe.Shards()]++
	}
	v.require(sum == s.coded, "the stripes are miscounted", 0)
}

func (s *Machine) checkSessions(v *violations) {
	for handle, grant := range s.open {
		v.require(grant.session == 0 || s.sessions[grant.session] != nil, "5: an open chunk without its session", handle)
	}
	for ino, session := range s.delegations {
		_, ok := s.inodes.get(ino)
		v.require(ok && s.sessions[session] != nil, "5: a lease without its session or inode", ino)
	}
	held := map[uint64]int{}
	for ino, locks := range s.locks {
		_, ok := s.inodes.get(ino)
		for _, l := range locks {
			v.require(ok && s.sessions[l.Session] != nil, "5: a lock without its session or inode", ino)
			held[l.Session]++
		}
	}
	for id, c := range s.sessions {
		v.require(c.locks == held[id], "5: a session's count of locks", id)
		delegations, chunks, results := c.delegations, c.chunks, c.results
		for _, session := range s.delegations {
			if session == id {
				delegations--
			}
		}
		for _, grant := range s.open {
			if grant.session == id {
				chunks--
			}
		}
		for _, outcome := range c.outcomes {
			results -= len(outcome.Results)
		}
		v.require(delegations == 0 && chunks == 0 && results == 0, "5: a session's count of leases, chunks or results", id)
	}
}

func (s *Machine) checkTotals(v *violations) {
	names, sums := map[[2]uint64]int64{}, map[uint64]totals{}
	for e := range s.entries.all() {
		names[[2]uint64{e.ino, e.parent}]++
		sums[e.parent] = sums[e.parent].plus(s.weight(e.ino))
	}
	for ino, in := range s.inodes.from(0) {
		v.require(s.halfCopied(ino) || s.below(ino) == sums[ino], "8: totals", ino)
		if in.nlink > 0 && ino != wire.RootIno {
			names[[2]uint64{ino, in.parent}]--
		}
	}
	for l := range s.links.all() {
		names[[2]uint64{l.ino, l.dir}] -= int64(l.names)
	}
	for key, surplus := range names {
		v.require(surplus == 0 || s.halfCopied(key[0]), "7: links", key[0])
	}
	for ino, q := range s.quotas.from(0) {
		in, _ := s.inodes.get(ino)
		v.require(in.isDir() && q != quota{}, "a quota is empty, or outlives its directory", ino)
	}
	for ino := range s.totals.from(0) {
		_, ok := s.inodes.get(ino)
		v.require(ok, "totals outlive their directory", ino)
	}
}
