package namespace

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// A directory snapshot is a number. The first change to a row after a snapshot that covers it
// saves the old row under that number, once for each series. A read at a snapshot takes the first
// row that its series has saved from that number on, or else the live one (past.go). To save a
// row that no snapshot needs does no harm but to take memory.
//
// An inode's saved row is the key to the rest. Its names, links and ranges are saved only under a
// number that has that row, and so is each directory above it: no saved row, no change below.

// covering is a series, and the newest of its snapshots that may have some inode.
type covering struct{ series, number uint64 }

func (a covering) compare(b covering) int {
	if a.series != b.series {
		return cmp.Compare(a.series, b.series)
	}
	return cmp.Compare(a.number, b.number)
}

// cover has a covering for each series that may have an inode. It is never changed in place.
type cover []covering

// mark corrects what an inode's place says of its cover, and of that of all below it. One that
// has lost a name is still covered by what was over it then. One that has arrived, or was made,
// is in no snapshot of the series up to the mark's number.
type mark struct {
	ino uint64
	covering
	arrived bool
}

type savedInode struct {
	ino uint64
	covering
	inode inode
	more  *savedMore // Nil for most files. It is never changed in place.
}

type savedMore struct {
	extra  extra
	totals totals
	quota  quota
}

// savedName is an entry of a directory, whose value is an inode number. For a file it is a link:
// the name spells a directory's number, and the value counts names. Zero stands for no row.
type savedName struct {
	owner uint64
	name  string
	covering
	value uint64
}

// savedRange is bytes that a layer has. Where it has no extent in them, they were a hole.
// Those of one layer neither overlap nor touch.
type savedRange struct{ layer, start, end uint64 }

// The rows that are under one number are handed over in this order.
const (
	inodesPhase = iota
	marksPhase
)

func (c cover) number(series uint64) uint64 {
	if i := slices.IndexFunc(c, func(k covering) bool { return k.series == series }); i >= 0 {
		return c[i].number
	}
	return 0
}

func (c cover) without(series uint64) cover {
	return slices.DeleteFunc(slices.Clone(c), func(k covering) bool { return k.series == series })
}

func (c cover) with(k covering) cover {
	if c.number(k.series) >= k.number {
		return c
	}
	return append(c.without(k.series), k)
}

func (v *View) marksOf(ino uint64) iter.Seq[mark] {
	return func(yield func(mark) bool) {
		for k := range v.marks.from(mark{ino: ino}) {
			if k.ino != ino || !yield(k) {
				return
			}
		}
	}
}

// descend returns an inode's cover, given that of its places.
func (v *View) descend(c cover, ino uint64) cover {
	if id, ok := v.seriesOf.get(ino); ok {
		c = c.with(covering{id, v.newestUpTo(id, math.MaxUint64)})
	}
	for k := range v.marksOf(ino) {
		if !k.arrived {
			c = c.with(k.covering)
		} else if number := c.number(k.series); number != 0 && number <= k.number {
			c = c.without(k.series)
		}
	}
	return c
}

// coverOf returns a stored inode's cover. visit, if it is not nil, is given that of the inode and of each directory above it.
func (v *View) coverOf(ino uint64, visit func(uint64, cover)) (all cover) {
	if v.dirSnapshots.count == 0 {
		return nil
	}
	in, ok := v.inodes.get(ino)
	if !ok {
		return nil
	}
	step := func(c cover, ino uint64) cover {
		if c = v.descend(c, ino); visit != nil {
			visit(ino, c)
		}
		return c
	}
	for home := range v.homes(ino, in.parent) {
		if in.nlink == 0 || ino == wire.RootIno {
			break
		}
		chain := make([]uint64, 0, 16)
		for dir, in := range v.ancestry(home) {
			if chain = append(chain, dir); in.nlink == 0 {
				break
			}
		}
		var c cover
		for _, dir := range slices.Backward(chain) {
			c = step(c, dir)
		}
		for _, k := range c {
			all = all.with(k)
		}
	}
	return step(all, ino)
}

// preserve saves an inode that is about to change, and the directories above it. It returns the cover.
func (m *Machine) preserve(ino uint64) cover {
	if m.dirSnapshots.count == 0 {
		return nil
	}
	return m.coverOf(ino, func(ino uint64, c cover) {
		for _, k := range c {
			m.pinInode(k, ino)
		}
	})
}

// pinInode gives a snapshot a row of its own for an inode, as it has it.
func (m *Machine) pinInode(k covering, ino uint64) {
	row, saved := m.savedAt(k, ino)
	if saved && row.number == k.number {
		return
	} else if !saved {
		row.inode, _ = m.inodes.get(ino)
		if row.inode.flags&flagExtra != 0 || row.inode.isDir() {
			row.more = &savedMore{m.extra(ino), m.below(ino), m.quota(ino)}
		}
	}
	row.ino, row.covering = ino, k
	m.addSavedInode(row)
}

func (m *Machine) addSavedInode(row savedInode) {
	m.work++
	m.savedInodes.set(row)
	m.touched.set([3]uint64{row.number, inodesPhase, row.ino})
}

func (m *Machine) setMark(k mark) {
	m.work++
	m.marks.set(k)
	m.touched.set([3]uint64{k.number, marksPhase, k.ino})
}

func (m *Machine) deleteMark(k mark) {
	m.marks.delete(k)
	m.touched.delete([3]uint64{k.number, marksPhase, k.ino})
}

// dropMarksIfGone keeps files that come and go between two snapshots from leaving anything behind.
func (m *Machine) dropMarksIfGone(ino uint64) {
	if m.marks.count == 0 {
		return
	}
	if _, live := m.inodes.get(ino); !live && m.savedInodes.ceiling(savedInode{ino: ino}).ino != ino {
		for _, k := range slices.Collect(m.marksOf(ino)) {
			m.deleteMark(k)
		}
	}
}

// noteLoss is told before an inode loses a name.
func (m *Machine) noteLoss(dir uint64, name string, ino uint64) {
	m.saveName(dir, name, ino, 0)
	for _, k := range m.preserve(ino) {
		m.setMark(mark{ino, k, false})
	}
}

// noteGain is told before an inode gains a name. own is its cover so far.
func (m *Machine) noteGain(dir uint64, name string, ino uint64, own cover) {
	for _, k := range m.saveName(dir, name, 0, ino) {
		if number := own.number(k.series); number < k.number {
			m.setMark(mark{ino, k, number == 0})
		}
	}
}

// saveName is told before a name changes its value. It returns the owner's cover.
func (m *Machine) saveName(owner uint64, name string, old, next uint64) cover {
	c := m.preserve(owner)
	for _, k := range c {
		m.pinName(k, owner, name, m.nameAt(k, owner, name, old), next)
	}
	return c
}

// pinName gives a name a value in a snapshot. That takes no row if the next has the same.
func (m *Machine) pinName(k covering, owner uint64, name string, value, live uint64) {
	if row := (savedName{owner, name, k, value}); value == m.nameAt(covering{k.series, k.number + 1}, owner, name, live) {
		m.deleteSavedName(row)
	} else {
		m.addSavedName(row)
	}
}

func (m *Machine) addSavedName(row savedName) {
	m.work++
	m.savedNames.set(row)
	m.namesByNumber.set(row)
}

func (m *Machine) deleteSavedName(row savedName) {
	m.savedNames.delete(row)
	m.namesByNumber.delete(row)
}

// ErrSaving refuses a command that has saved some of what it would destroy, and is to be made again at once.
var ErrSaving = wire.Errorf(wire.Kind_UNAVAILABLE, "the file's old extents are being saved for a snapshot")

// saveAhead saves the ranges of files that a command is about to cut, and reports whether it has
// finished. So the work for a file of any size is spread over as many commands as it takes.
func (m *Machine) saveAhead(cmd *wire.Command) bool {
	if m.dirSnapshots.count == 0 {
		return true
	}
	budget := extentBudget
	for _, op := range cmd.Ops {
		t := &tx{Machine: m, actor: actor{Caller: m.CallerOf(cmd.Session, op.Cred)}, applied: &Applied{}, budget: &budget}
		ino, ranges := t.cuts(op)
		if len(ranges) == 0 || t.Admit(op) != nil {
			continue
		} else if _, err := t.writable(ino); err != nil {
			continue
		}
		for _, r := range ranges {
			if !t.saveRange(ino, r[0], r[1], t.spend) {
				return false
			}
		}
	}
	return true
}

// cuts returns the file whose bytes an operation replaces, and the ranges of those.
func (t *tx) cuts(whole *wire.Op) (ino uint64, ranges [][2]uint64) {
	switch op := whole.Op.(type) {
	case *wire.Op_SetAttr:
		if ino = op.SetAttr.Ino; op.SetAttr.Size != nil && !op.SetAttr.GrowOnly {
			ranges = append(ranges, [2]uint64{*op.SetAttr.Size, wire.MaxFileSize})
		}
	case *wire.Op_Punch:
		ino, ranges = op.Punch.Ino, append(ranges, [2]uint64{op.Punch.Offset, op.Punch.Offset + op.Punch.Length})
	case *wire.Op_Clone:
		source, _ := t.inode(op.Clone.Source)
		length := min(op.Clone.Length, source.size-min(source.size, op.Clone.SourceOffset))
		ino, ranges = op.Clone.Ino, append(ranges, [2]uint64{op.Clone.Offset, op.Clone.Offset + length})
	case *wire.Op_Write, *wire.Op_WriteInline:
		write := whole.AnyWrite()
		for _, e := range write.GetExtents() {
			if ino = write.Ino; !write.Append {
				ranges = append(ranges, [2]uint64{e.Offset, e.Offset + uint64(e.Length)})
			}
		}
	}
	file, _ := t.inodes.get(ino)
	return ino, slices.DeleteFunc(ranges, func(r [2]uint64) bool { return r[0] >= min(r[1], file.size) })
}

// saveRange reports whether it has saved all of the range. It stops when more returns false.
func (t *tx) saveRange(ino, start, end uint64, more func() bool) bool {
	for _, k := range t.preserve(ino) {
		s, _ := t.dirSnapshots.get(k.number)
		was, _ := t.savedAt(k, ino)
		if layer, ok := s.layer(ino); ok && !t.fillLayer(layer, t.segments(t.layers(k, math.MaxUint64, ino), ino, start, min(end, was.inode.size)), ino, more) {
			return false
		}
	}
	return true
}

func always() bool { return true }

// fillLayer copies into a layer those of the segments that are from one source.
func (t *tx) fillLayer(layer uint64, segments iter.Seq[segment], source uint64, more func() bool) (whole bool) {
	var ranges []savedRange
	var extents []extent
	whole = true
	for s := range segments {
		if s.source != source {
			continue
		} else if whole = whole && more(); !whole {
			break
		}
		first := true
		for e := range t.extentsIn(source, s.start, s.end) {
			if !first && !more() {
				s.end, whole = e.offset, false
				break
			}
			first, extents = false, append(extents, e.clip(s.start, s.end))
		}
		ranges = append(ranges, savedRange{layer, s.start, s.end})
	}
	for _, e := range extents {
		e.ino = layer
		t.fill(e, 0)
	}
	for _, r := range ranges {
		t.addSavedRange(r)
	}
	return whole
}

// addSavedRange joins a new range to its neighbours.
func (m *Machine) addSavedRange(r savedRange) {
	m.work++
	if next, ok := m.savedRanges.get(savedRange{layer: r.layer, start: r.end}); ok {
		m.savedRanges.delete(next)
		r.end = next.end
	}
	if last := m.savedRanges.floor(r); last.layer == r.layer && last.end == r.start {
		r.start = last.start
	}
	m.savedRanges.set(r)
}
