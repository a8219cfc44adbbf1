package namespace

import (
	"maps"
	"math"
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

var (
	users = []*wire.Cred{{}, {}, {}, {Uid: 1, Gid: 1}, {Uid: 1, Gid: 1}, {Uid: 2, Gid: 2, Groups: []uint32{1}}, {Uid: 3, Gid: 3}}
	modes = []uint32{0o777, 0o777, 0o777, 0o1777, 0o755, 0o770, 0o707, 0o700, 0o666, 0o444}
	names = []string{"a", "b", "c", "a.", "\xff\n"}
)

const manyInodes = 30 // With more inodes than this, a trial mostly deletes.

func pick[T any](r *trial, from []T) T { return from[r.random.IntN(len(from))] }

func (r *trial) chance(oneIn int) bool { return r.random.IntN(oneIn) == 0 }
func (r *trial) upTo(n int) uint64     { return r.random.Uint64N(uint64(n) + 1) }

// anyIno mostly returns an inode of the given type. The rest are any number at
// all: freed, or part of a snapshot in progress.
func (r *trial) anyIno(kind uint32) uint64 {
	fit := slices.DeleteFunc(r.inos(), func(ino uint64) bool { return kind != 0 && r.files[ino].mode&syscall.S_IFMT != kind })
	switch {
	case r.chance(40):
		return r.state.nextIno - min(r.state.nextIno, 1+r.upTo(8))
	case len(fit) == 0 || r.chance(30):
		return pick(r, r.inos())
	}
	return pick(r, fit)
}

func (r *trial) anyFile() uint64 { return r.anyIno(syscall.S_IFREG) }

func (r *trial) anyDir() uint64 {
	if r.chance(6) {
		return wire.RootIno
	}
	return r.anyIno(syscall.S_IFDIR)
}

func (r *trial) anyName() (uint64, []byte) {
	if r.chance(100) {
		return r.anyDir(), []byte("..")
	}
	return r.anyDir(), []byte(pick(r, names))
}

func (r *trial) usedName() (dir uint64, name []byte) {
	for range 4 {
		if dir, name = r.anyName(); r.files[dir] != nil && len(r.files[dir].kids) > 0 {
			return dir, []byte(pick(r, slices.Sorted(maps.Keys(r.files[dir].kids))))
		}
	}
	return dir, name
}

func (r *trial) eitherName() (uint64, []byte) {
	if r.chance(2) {
		return r.usedName()
	}
	return r.anyName()
}

func (r *trial) anyTrash() uint64 {
	return pick(r, append(slices.Sorted(maps.Keys(r.trash)), r.upTo(int(r.deletions))))
}

func (r *trial) connect() *client {
	c := &client{session: uint64(r.clock) + 1, outcomes: map[uint64]*wire.Outcome{}}
	r.send(nil, op(&wire.StartSession{Session: c.session, Host: "h"}))
	return c
}

func (r *trial) step() {
	i := r.random.IntN(len(r.clients))
	c := r.clients[i]
	switch roll := r.random.IntN(100); {
	case r.copying != nil && r.chance(3):
		r.send(nil, op(&wire.ContinueSnapshot{}))
	case !r.sessions[c.session] && r.chance(2):
		r.clients[i] = r.connect()
	case r.level >= wire.SnapshotLevel && r.chance(8):
		r.stepHistory(c)
	case r.level >= wire.PublishLevel && r.chance(10):
		r.stepPublishing(c)
	case len(r.files) > manyInodes && r.chance(2), roll < 3:
		r.tidy()
	case roll < 7:
		r.compact()
	case roll < 12:
		r.retry(c)
	case roll < 13:
		r.send(pick(r, []*client{nil, c}), op(&wire.EndSession{Session: pick(r, r.clients).session}), op(allocation))
	case roll < 15:
		r.send(c, op(&wire.Seal{Handle: pick(r, r.clients).chunk}))
	case roll < 16:
		if a := r.send(c, op(&wire.Lease{Reserve: true})); a.Err == nil {
			c.nextIno = a.Outcome.Results[0].Value
		}
	case roll < 19:
		r.send(c, by(pick(r, users), &wire.Quota{Ino: r.anyDir(), Bytes: r.upTo(3) << 40}))
	case roll < 27:
		s := &wire.Snapshot{Source: r.anyIno(pick(r, []uint32{0, syscall.S_IFDIR})), ReadOnly: r.chance(3), Restore: r.chance(3)}
		if s.Parent, s.Name = r.anyName(); s.Restore {
			s.Parent, s.Name = r.eitherName()
		}
		if s.Restore && r.chance(2) {
			r.aimAtSimilarTree(s)
		}
		r.send(c, by(pick(r, users), s))
	case r.open[c.chunk] != c.session && !r.chance(4):
		if a := r.send(c, op(allocation)); a.Err == nil {
			c.chunk = a.Outcome.Results[0].Value
		}
	default:
		var ops []*wire.Op
		for range pick(r, []int{1, 1, 2, 4}) {
			ops = append(ops, r.anyOp(c))
			ops[len(ops)-1].Cred = pick(r, users)
		}
		r.send(c, ops...)
	}
}

func (r *trial) anyOp(c *client) *wire.Op {
	dir, name := r.anyName()
	switch roll := r.random.IntN(100); {
	case roll < 18:
		return op(r.anyCreate(c, dir, name))
	case roll < 24:
		return op(&wire.Link{Ino: r.anyFile(), Parent: dir, Name: name})
	case roll < 31:
		dir, name = r.usedName()
		return op(&wire.Remove{Parent: dir, Name: name, What: wire.Remove_What(r.upTo(3))})
	case roll < 43:
		m := &wire.Rename{NoReplace: r.chance(6), Exchange: r.chance(4)}
		m.Parent, m.Name = r.usedName()
		m.NewParent, m.NewName = r.eitherName()
		return op(m)
	case roll < 52:
		return op(pick(r, []*wire.SetAttr{
			{Ino: r.anyFile(), Size: new(r.upTo(80)), GrowOnly: r.chance(3)}, {Ino: r.anyIno(0), Mode: new(pick(r, modes))},
			{Ino: r.anyIno(0), Uid: new(uint32(r.upTo(3)))}, {Ino: r.anyIno(0), Gid: new(uint32(r.upTo(3)))},
			{Ino: r.anyIno(0), Mtime: new(r.random.Int64())}, {Ino: r.anyFile(), Copies: new(uint32(r.upTo(4)))},
		}))
	case roll < 57:
		return op(&wire.SetXattr{
			Ino: r.anyIno(0), Name: []byte(pick(r, []string{"user.a", "user.b", "trusted.a"})), Value: name[r.upTo(1):],
			MustCreate: r.chance(5), MustExist: r.chance(5), Remove: r.chance(3),
		})
	case roll < 72 && c.chunk != 0:
		if r.level >= wire.InlineLevel && r.chance(3) {
			return op(r.anyInlineWrite())
		}
		return op(r.anyWrite(c))
	case roll < 76:
		return op(&wire.Punch{Ino: r.anyFile(), Offset: r.upTo(60), Length: r.upTo(30)})
	case roll < 83:
		return op(&wire.Clone{Source: r.anyFile(), SourceOffset: r.upTo(30), Ino: r.anyFile(), Offset: r.upTo(60), Length: r.upTo(100)})
	case roll < 86:
		return op(&wire.Lease{Ino: dir, Release: !r.chance(4)})
	case roll < 94:
		l := &wire.Lock{Owner: r.upTo(1), Flock: r.chance(6), Type: wire.Lock_Type(r.upTo(2)), Start: r.upTo(lockCells - 1)}
		if l.Last = l.Start + r.upTo(3); l.Last >= lockCells-1 {
			l.Last = math.MaxInt64
		}
		return op(&wire.SetLock{Ino: pick(r, []uint64{wire.RootIno, r.anyFile()}), Lock: l})
	case roll < 98:
		return op(&wire.Undelete{Id: r.anyTrash()})
	case roll < 99:
		return op(&wire.Purge{Inos: r.orphans()})
	}
	return op(&wire.Discard{Ids: []uint64{r.anyTrash(), r.anyTrash()}})
}

func (r *trial) anyCreate(c *client, dir uint64, name []byte) *wire.Create {
	m := &wire.Create{Parent: dir, Name: name, Mode: pick(r, modes), Umask: pick(r, []uint32{0, 0, 0o22}), Lease: r.chance(15)}
	switch roll := r.random.IntN(20); {
	case roll < 8:
		m.Mode |= syscall.S_IFDIR
	case roll < 18:
		m.Mode |= syscall.S_IFREG
	case roll < 19:
		m.Mode, m.Target = m.Mode|syscall.S_IFLNK, name
	default:
		m.Mode |= syscall.S_IFCHR
	}
	if r.chance(12) {
		m.Name = nil
	}
	if c.nextIno != 0 && r.chance(2) {
		m.Ino = c.nextIno
		c.nextIno++
	}
	return m
}

// anyWrite stores new bytes in the client's chunk, and describes them.
func (r *trial) anyWrite(c *client) *wire.Write {
	m := &wire.Write{Ino: r.anyFile(), Append: r.chance(3)}
	data := r.disk[c.chunk]
	_, exists := r.disk[c.chunk]
	if r.chance(25) {
		data = append(data, make([]byte, 256<<10)...) // Sent, and never committed.
	}
	count, longest, offset := 1+r.upTo(2), 20, r.upTo(50)
	if r.chance(25) {
		count, longest = minSplinters+10, 0
	}
	for range count {
		e := &wire.Extent{Offset: offset, Handle: c.chunk, ChunkOffset: uint32(len(data)), Length: 1 + uint32(r.upTo(longest))}
		for range e.Length {
			data = append(data, 1+byte(r.upTo(254)))
		}
		if offset += uint64(e.Length); longest == 0 {
			data = append(data, 0) // So that the extents cannot be joined.
		} else if r.chance(2) {
			offset = r.upTo(50)
		}
		m.Extents = append(m.Extents, e)
	}
	if r.chance(50) {
		m.Extents[count-1].Offset = wire.MaxFileSize
	}
	if exists {
		r.disk[c.chunk] = data
	}
	return m
}

func (r *trial) anyInlineWrite() *wire.WriteInline {
	const scratch = wire.FirstInline - 1
	r.disk[scratch] = nil
	defer delete(r.disk, scratch)
	write := r.anyWrite(&client{chunk: scratch})
	unused := write.Extents[0].ChunkOffset
	for _, e := range write.Extents {
		e.Handle, e.ChunkOffset = 0, e.ChunkOffset-unused
	}
	return &wire.WriteInline{Write: write, Inline: wire.NewInline(r.disk[scratch][unused:])}
}

// bytesOf returns what an extent refers to.
func (r *trial) bytesOf(view *View, e *wire.Extent) []byte {
	if wire.IsInline(e.Handle) {
		return view.InlineOf(e).Data
	}
	return r.disk[e.Handle][e.ChunkOffset:][:e.Length]
}

// tidy takes one step of those that turn a name into free space.
func (r *trial) tidy() {
	switch r.upTo(4) {
	case 0:
		dir, name := r.usedName()
		r.send(nil, op(&wire.Remove{Parent: dir, Name: name, What: pick(r, []wire.Remove_What{wire.Remove_TREE, wire.Remove_SNAPSHOT})}))
	case 1:
		r.send(nil, op(&wire.Discard{Ids: r.state.OldTrash(0, 4, 0, 100)}))
	case 2:
		r.send(nil, op(&wire.Collect{Handles: append(slices.Sorted(maps.Keys(r.disk)), r.state.inline.keys(0, 1<<20)...)}))
	default:
		r.purge(append(slices.DeleteFunc(r.orphans(), func(uint64) bool { return r.chance(4) }), r.anyIno(0)))
	}
}

// compact carries out the last plan, or else makes one and builds its chunks.
func (r *trial) compact() {
	if len(r.planned) > 0 {
		r.send(nil, r.planned...)
		r.planned = nil
		return
	}
	view, copies := r.state.Freeze(), &wire.SetWantedCopies{Applied: r.state.applied}
	plan, gathering := view.NewPlan(Sharing{}), r.random.IntN(2) == 0
	for handle, c := range view.chunks.from(0) {
		use, used := view.Examine(handle)
		if !used || !c.sealed {
			continue
		}
		copies.Chunks = append(copies.Chunks, &wire.SetWantedCopies_Chunk{Handle: handle, Copies: uint32(use.Wanted)})
		if gathering { // As if each file were scattered.
			for e, file := range view.extentsOf(handle) {
				if r.random.IntN(2) == 0 {
					plan.add(plan.spanOf(e, want{copies: file.copies}))
				}
			}
		} else if r.random.IntN(2) == 0 {
			plan.Empty(handle)
		}
	}
	for handle := range view.InlineChunks() {
		if r.chance(2) {
			plan.Empty(handle)
			r.tally["inline-moved"]++
		}
	}
	if r.state.level >= BoundedLevel {
		r.planned = append(r.planned, op(copies), op(&wire.Tidy{}))
	}
	for _, rewrite := range plan.Rewrites() {
		handle := r.send(nil, op(allocation)).Outcome.Results[0].Value
		for _, e := range rewrite.Sources {
			r.disk[handle] = append(r.disk[handle], r.bytesOf(view, e)...)
		}
		r.planned = append(r.planned, op(&wire.Relocate{Handle: handle, Moves: slices.Collect(rewrite.Moves(view))}), op(&wire.Seal{Handle: handle}))
	}
}
