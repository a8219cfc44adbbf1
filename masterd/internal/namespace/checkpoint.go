package namespace

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// Checkpoint returns the state as it is now, to be written while the log goes
// on. Equal states give equal bytes. It returns false during a snapshot.
func (m *Machine) Checkpoint() (io.WriterTo, bool) {
	if m.job != nil {
		return nil, false
	}
	// The copy serves only for code, which takes the tables and maps from the Machine.
	frozen := &Machine{
		State: new(*m.State), tables: m.copy(),
		sessions: map[uint64]*session{}, open: maps.Clone(m.open), delegations: maps.Clone(m.delegations), locks: maps.Clone(m.locks),
	}
	frozen.backups = m.backups.clone()
	for id, c := range m.sessions {
		c := *c
		c.outcomes, c.reserves = maps.Clone(c.outcomes), slices.Clone(c.reserves)
		frozen.sessions[id] = &c
	}
	return checkpoint{frozen}, true
}

type checkpoint struct{ state *Machine }

func (k checkpoint) WriteTo(w io.Writer) (int64, error) {
	c := &codec{w: w}
	k.state.code(c)
	c.flush()
	c.flush() // The empty block.
	return c.written, c.err
}

// Restore reads what a checkpoint wrote.
func Restore(r io.Reader) (*Machine, error) {
	m, c := empty(), &codec{r: bufio.NewReader(r)}
	if m.code(c); c.err == nil && len(c.block) == 0 {
		c.refill()
	}
	if len(c.block) > 0 {
		c.fail(errDamaged)
	}
	if c.err != nil {
		return nil, c.err
	}
	for ino, in := range m.inodes.from(0) {
		m.orphans.setIf(in.orphan(), ino, struct{}{})
	}
	for handle, chunk := range m.chunks.from(0) {
		m.unreferenced.setIf(chunk.sealed && chunk.refs == 0, handle, struct{}{})
	}
	for handle, chunk := range m.inline.from(0) {
		m.unreferenced.setIf(chunk.refs == 0, handle, struct{}{})
	}
	m.skipKept()
	m.recount()
	for id, e := range m.trash.from(0) {
		m.trashByDir.set([2]uint64{e.parent, id})
	}
	return m, nil
}

// code is the format. Its version, the first number, is the state's level.
func (m *Machine) code(c *codec) {
	if numbers(c, &m.level); c.err == nil && (m.level < wire.FirstLevel || m.level > wire.NewestLevel) {
		c.fail(fmt.Errorf("the checkpoint has format %d, and this program reads up to %d; upgrade gfs", m.level, wire.NewestLevel))
	}
	numbers(c, &m.applied, &m.nextIno, &m.nextHandle, &m.nextTrash)
	codeTable(c, m.inodes, codeInode)
	codeTable(c, m.extras, codeExtra)
	sequence(c, m.entries.count, m.entries.all(), m.entries.set, func(c *codec, e *entry) {
		numbers(c, &e.parent, &e.ino)
		text(c, &e.name)
	})
	sequence(c, m.extents.count, m.extents.all(), m.addExtent, codeExtent)
	codeTable(c, m.chunks, func(c *codec, k *chunk) {
		numbers(c, &k.refs)
		numbers(c, &k.length)
		numbers(c, &k.copies)
		codeBool(c, &k.sealed)
	})
	codeTable(c, m.trash, func(c *codec, e *trashed) {
		numbers(c, &e.parent, &e.ino)
		text(c, &e.name)
		numbers(c, &e.time)
		numbers(c, &e.uid)
	})
	codeTable(c, m.snapshots, func(c *codec, snap *snapshot) {
		text(c, &snap.name)
		text(c, &snap.source)
		numbers(c, &snap.time)
		numbers(c, &snap.uid)
	})
	sequence(c, m.links.count, m.links.all(), m.links.set, func(c *codec, l *link) { numbers(c, &l.ino, &l.dir, &l.names) })
	codeTable(c, m.totals, codeTotals)
	codeTable(c, m.quotas, func(c *codec, q *quota) { numbers(c, &q.bytes, &q.files) })
	codeSlice(c, &m.schedules, message[wire.Schedule])
	m.backups.code(c)
	codeMap(c, m.sessions, codeSession)
	codeMap(c, m.open, func(c *codec, grant *openChunk) {
		numbers(c, &grant.session)
		codeSlice(c, &grant.chain, text[string])
	})
	codeMap(c, m.delegations, func(c *codec, session *uint64) { numbers(c, session) })
	codeMap(c, m.locks, func(c *codec, locks *[]*wire.Lock) { codeSlice(c, locks, message[wire.Lock]) })
	codeSlice(c, &m.draining, text[string])
	codeSlice(c, &m.revoked, func(c *codec, serial *uint64) { numbers(c, serial) })
	if m.level >= wire.RosterLevel {
		codeSlice(c, &m.roster, message[wire.RosterEntry])
	}
	if m.level >= BoundedLevel {
		sequence(c, m.loose.count, m.loose.all(), m.loose.restore, codeExtent)
		numbers(c, &m.wantedAt)
		codeBool(c, &m.memoryFull)
	}
	if m.level >= wire.SnapshotLevel {
		m.codeHistory(c)
	}
	if m.level >= wire.CodingLevel {
		codeTable(c, m.policies, codePolicy)
		sequence(c, m.stripes.count, m.stripes.all(), m.addStripe, codeStripe)
	}
	if m.level >= wire.InlineLevel {
		numbers(c, &m.nextInline)
		codeTable(c, m.inline, codeInline)
	}
}

func codeInode(c *codec, in *inode) {
	numbers(c, &in.parent, &in.size, &in.stored, &in.generation)
	numbers(c, &in.atime, &in.mtime, &in.ctime)
	numbers(c, &in.uid, &in.gid, &in.rdev, &in.nlink, &in.trashed)
	numbers(c, &in.mode)
	numbers(c, &in.copies, &in.flags)
}

func codeExtra(c *codec, x *extra) {
	text(c, &x.name)
	numbers(c, &x.subdirs)
	text(c, &x.target)
	codeSlice(c, &x.xattrs, message[wire.Xattr])
}

func codeTotals(c *codec, t *totals) { numbers(c, &t.length, &t.stored, &t.raw, &t.files, &t.dirs) }

func codeExtent(c *codec, e *extent) {
	numbers(c, &e.ino, &e.offset, &e.handle)
	numbers(c, &e.chunkOffset, &e.length)
}

func codeBool(c *codec, field *bool) {
	var bit uint8
	if *field {
		bit = 1
	}
	numbers(c, &bit)
	*field = bit == 1
}

func codeSession(c *codec, field **session) {
	if c.reading() {
		*field = &session{outcomes: map[uint64]*wire.Outcome{}}
	}
	s := *field
	text(c, &s.host)
	message(c, &s.principal)
	numbers(c, &s.root, &s.acknowledged)
	numbers(c, &s.overdraft.bytes, &s.overdraft.files)
	numbers(c, &s.locks, &s.delegations, &s.chunks, &s.results)
	codeMap(c, s.outcomes, message[wire.Outcome])
	codeSlice(c, &s.reserves, func(c *codec, r *[2]uint64) { numbers(c, &r[0], &r[1]) })
}

func codeSlice[T any](c *codec, items *[]T, fields func(*codec, *T)) {
	sequence(c, len(*items), slices.Values(*items), func(item T) { *items = append(*items, item) }, fields)
}

func codeKeyed[T any](c *codec, count int, all iter.Seq2[uint64, T], set func(uint64, T), fields func(*codec, *T)) {
	type pair struct {
		key   uint64
		value T
	}
	each := func(yield func(pair) bool) { all(func(key uint64, value T) bool { return yield(pair{key, value}) }) }
	sequence(c, count, each, func(p pair) { set(p.key, p.value) }, func(c *codec, p *pair) {
		numbers(c, &p.key)
		fields(c, &p.value)
	})
}

func codeTable[T any](c *codec, t *table[T], fields func(*codec, *T)) {
	codeKeyed(c, t.count, t.from(0), t.set, fields)
}

func codeMap[T any](c *codec, m map[uint64]T, fields func(*codec, *T)) {
	inOrder := func(yield func(uint64, T) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
	codeKeyed(c, len(m), inOrder, func(key uint64, value T) { m[key] = value }, fields)
}
