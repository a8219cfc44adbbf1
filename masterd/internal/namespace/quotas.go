package namespace

import (
	"cmp"
	"math"
	"slices"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// quota is an amount of the two things that are limited. As a limit, zero is none,
// and so is less: see saved.
type quota struct{ bytes, files int64 }

// margin is more than one client has in its queue. With less room than this a
// directory is tight: it is not delegated, and clients wait for the master's word
// before they report a change as made. Masters that replay one log must agree on it.
var margin = quota{bytes: 256 << 20, files: 4096}

var (
	errByteQuota = wire.Errorf(wire.Kind_QUOTA, "a directory's quota of bytes is exceeded; delete something, or see gfsctl quota list")
	errFileQuota = wire.Errorf(wire.Kind_QUOTA, "a directory's quota of files is exceeded; delete something, or see gfsctl quota list")
)

// charge returns what totals count for under a quota. At level 1 the bytes wrap around.
func (s *State) charge(a totals) quota {
	if _, stored, _ := a.bytes(); s.level >= 2 {
		return quota{stored.clamped(), a.files + a.dirs}
	}
	return quota{a.stored, a.files + a.dirs}
}

// room returns what a directory's own quota leaves, which may be below zero.
func (s *State) room(dir uint64) quota {
	limit, _ := s.quotaOn(dir)
	used, room := s.charge(s.below(dir)), quota{math.MaxInt64, math.MaxInt64}
	if limit.bytes > 0 {
		room.bytes = limit.bytes - used.bytes
	}
	if limit.files > 0 {
		room.files = limit.files - used.files
	}
	return room
}

// tightest returns the least room that the quotas on and above an inode leave, and
// whose that is, for bytes and for files.
func (s *State) tightest(ino uint64) (least quota, ofBytes, ofFiles uint64) {
	least = quota{math.MaxInt64, math.MaxInt64}
	if s.quotas.count == 0 {
		return least, 0, 0
	}
	for dir := range s.ancestry(ino) {
		if _, ok := s.quotaOn(dir); !ok {
			continue
		}
		room := s.room(dir)
		if room.bytes < least.bytes {
			least.bytes, ofBytes = room.bytes, dir
		}
		if room.files < least.files {
			least.files, ofFiles = room.files, dir
		}
	}
	return least, ofBytes, ofFiles
}

func (room quota) tight() bool { return room.bytes < margin.bytes || room.files < margin.files }

// Tight reports whether a quota over an inode is nearly used up.
func (s *State) Tight(ino uint64) bool {
	room, _, _ := s.tightest(ino)
	return room.tight()
}

// noteRoom warns a client of a quota that is nearly used up. attr may be nil.
func (s *State) noteRoom(attr *wire.Attr) {
	if room, _, _ := s.tightest(attr.GetIno()); room.tight() {
		attr.Room = new(uint64(max(room.bytes, 0)))
	}
}

// demand is what an operation would add under each quota.
type demand struct {
	state *State
	added map[uint64]totals // By directory. Nil if there are no quotas.
}

func (t *tx) demand() demand {
	if t.quotas.count == 0 {
		return demand{}
	}
	return demand{t.State, map[uint64]totals{}}
}

// on adds to one directory alone.
func (d demand) on(dir uint64, change totals) demand {
	if d.added == nil {
		return d
	}
	if _, ok := d.state.quotaOn(dir); ok {
		d.added[dir] = d.added[dir].plus(change)
	}
	return d
}

// add adds to dir and all above it. A tree that has been deleted counts for
// nothing, but may grow only as far as it would fit where it was.
func (d demand) add(dir uint64, change totals) demand {
	if d.added == nil {
		return d
	}
	for ino, in := range d.state.ancestry(dir) {
		if d.on(ino, change); in.nlink > 0 {
			continue
		}
		grows, whole := d.state.charge(change), d.state.charge(change.plus(d.state.weight(ino)))
		if change = (totals{}); grows.bytes > 0 {
			change.stored = whole.bytes
		}
		if grows.files > 0 {
			change.files = whole.files
		}
	}
	return d
}

// grow adds bytes to a file. Like a tree, one with no name must fit where it was.
func (d demand) grow(n *node, bytes int64) demand {
	if d.added == nil || bytes <= 0 {
		return d
	} else if n.Nlink == 0 {
		bytes += int64(n.Stored)
	}
	for dir, names := range d.state.homes(n.Ino, n.Parent) {
		d.add(dir, totals{stored: bytes}.times(names))
	}
	return d
}

// excess returns the most that is added under a quota which has no room for it.
// What adds nothing is never in excess, so space can always be freed.
func (d demand) excess() (most quota) {
	for dir, change := range d.added {
		added, room := d.state.charge(change), d.state.room(dir)
		if added.bytes > room.bytes {
			most.bytes = max(most.bytes, added.bytes)
		}
		if added.files > room.files {
			most.files = max(most.files, added.files)
		}
	}
	return most
}

func (d demand) check() error {
	switch excess := d.excess(); {
	case excess.bytes > 0:
		return errByteQuota
	case excess.files > 0:
		return errFileQuota
	}
	return nil
}

// affordQueued is check for a change that the session with dir's delegation may have
// reported as made already. The delegation was given while there was ample room, which
// others have taken since. So the change goes over the quota and is not lost, up to
// one margin until the session has given up all its delegations.
func (t *tx) affordQueued(dir uint64, d demand) error {
	excess, c := d.excess(), t.sessions[t.Session]
	if excess == (quota{}) {
		return nil
	}
	if c != nil && t.delegations[dir] == t.Session {
		sum := t.charge(totals{stored: c.overdraft.bytes, files: c.overdraft.files}.plus(totals{stored: excess.bytes, files: excess.files}))
		if sum.bytes <= margin.bytes && sum.files <= margin.files {
			c.overdraft = sum
			return nil
		}
	}
	return d.check()
}

// storedIn returns how much of a range of a file is not a hole.
func (v *View) storedIn(ino, start, end uint64) (bytes int64) {
	for e := range v.extentsIn(ino, start, end) {
		bytes += int64(e.clip(start, end).length)
	}
	return bytes
}

// affordWrite counts only the holes that a write fills. Once one write is refused,
// so are the file's later ones in the command, which would leave a gap.
func (t *tx) affordWrite(n *node, op *wire.Write) error {
	if t.quotas.count == 0 {
		return nil
	} else if slices.Contains(*t.refused, n.Ino) {
		return errByteQuota
	}
	var base, covered uint64
	if op.Append {
		base = n.Size
	}
	var growth int64
	for _, e := range slices.SortedFunc(slices.Values(op.Extents), func(a, b *wire.Extent) int { return cmp.Compare(a.Offset, b.Offset) }) {
		if start, end := max(base+e.Offset, covered), base+e.Offset+uint64(e.Length); start < end {
			growth, covered = growth+int64(end-start)-t.storedIn(n.Ino, start, end), end
		}
	}
	err := t.affordQueued(n.Parent, t.demand().grow(n, growth))
	if err != nil {
		*t.refused = append(*t.refused, n.Ino)
	}
	return err
}

// affordClone checks that the shared extents may replace a range of a file. One that has yet
// to be named is checked only then, since it may take the place of what it shares.
func (t *tx) affordClone(n *node, start, end uint64, shared []extent) error {
	if t.quotas.count == 0 || n.linkable && t.level >= wire.PublishLevel {
		return nil
	}
	growth := -t.storedIn(n.Ino, start, end)
	for _, e := range shared {
		growth += int64(e.length)
	}
	return t.demand().grow(n, growth).check()
}

func (t *tx) setQuota(op *wire.Quota) error {
	if err := t.Operator("set quotas"); err != nil {
		return err
	}
	dir, err := t.dir(op.Ino, 0)
	switch {
	case err != nil:
		return err
	case !isLive(op.Ino):
		return errReadOnly
	case max(op.Bytes, op.Files) > math.MaxInt64:
		return wire.Errorf(wire.Kind_INVALID, "a quota cannot be below zero")
	}
	q := quota{int64(op.Bytes), int64(op.Files)}
	t.preserve(op.Ino)
	t.storeQuota(op.Ino, q)
	t.quotaChanged(op.Ino, q)
	t.change(dir)
	return nil
}

// Quotas returns a page of the directories with quotas whose usage the caller may
// see, and where the next page starts, or zero.
func (c Caller) Quotas(first uint64) (found []*wire.Usage, next uint64) {
	page := &listing{view: &c.View}
	for ino := range c.quotas.from(first) {
		if !page.admit(ino) {
			return found, ino
		} else if _, inForce := c.quotaOn(ino); !inForce || c.halfCopied(ino) {
			continue
		}
		if n, _ := c.node(ino); c.within(ino, wire.RootIno) && c.climb(ino, c.Cred) == nil && n.permit(c.Cred, posix.Read) == nil {
			u := c.usage(ino)
			u.Path = c.listedPath(ino, "")
			found = appendListed(page, found, u)
		}
	}
	return found, 0
}

// Space narrows the cluster's space to what the quotas over an inode allow.
func (c Caller) Space(ino uint64, space *wire.Space) {
	// Only the masters' memory limits inodes.
	space.Inodes, space.FreeInodes = uint64(c.inodes.count), 1<<30
	if c.inSubtree() {
		space.Inodes = uint64(c.charge(c.below(c.root)).files)
	}
	if c.Reach(ino) != nil {
		ino = c.Root()
	}
	// What is used above the subtree is not the caller's to know.
	used := func(dir uint64) quota {
		if c.climb(dir, nil) != nil {
			dir = c.Root()
		}
		return c.charge(c.below(dir))
	}
	room, ofBytes, ofFiles := c.tightest(ino)
	if ofBytes != 0 {
		space.Free = min(space.Free, uint64(max(room.bytes, 0)))
		space.Total = uint64(used(ofBytes).bytes) + space.Free
	}
	if ofFiles != 0 {
		space.Inodes, space.FreeInodes = uint64(used(ofFiles).files), uint64(max(room.files, 0))
	}
}
