package namespace

import (
	"cmp"
	"slices"
	"strings"
)

// historyView is the part of a View that directory snapshots need. See history.go.
type historyView struct {
	dirSnapshots *tableView[dirSnapshot]
	series       *tableView[series]
	savedInodes  *sortedView[savedInode]
	savedNames   *sortedView[savedName]
	savedRanges  *sortedView[savedRange]
	marks        *sortedView[mark]

	// These follow from the rest, and are not in checkpoints.
	seriesOf         *tableView[uint64]     // By directory.
	deleting         *tableView[struct{}]   // The snapshots that are deleted.
	bySeries, byBase *sortedView[[2]uint64] // Each ends in a snapshot's number.
	touched          *sortedView[[3]uint64] // The number, phase and inode of each saved inode and each mark.
}

// history is the writable form of a historyView.
type history struct {
	dirSnapshots     *table[dirSnapshot]
	series           *table[series]
	savedInodes      *sorted[savedInode]
	savedNames       *sorted[savedName]
	savedRanges      *sorted[savedRange]
	marks            *sorted[mark]
	seriesOf         *table[uint64]
	deleting         *table[struct{}]
	bySeries, byBase *sorted[[2]uint64]
	touched          *sorted[[3]uint64]
}

func comparePairs(a, b [2]uint64) int { return slices.Compare(a[:], b[:]) }

func compareUnder(aIno uint64, a covering, bIno uint64, b covering) int {
	if aIno != bIno {
		return cmp.Compare(aIno, bIno)
	}
	return a.compare(b)
}

func compareSavedNames(a, b savedName) int {
	if a.owner != b.owner || a.series != b.series {
		return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.series, b.series))
	}
	return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.number, b.number))
}

func compareNamesByNumber(a, b savedName) int {
	if a.number != b.number {
		return cmp.Compare(a.number, b.number)
	}
	return compareSavedNames(a, b)
}

func newHistory() history {
	h := history{
		new(table[dirSnapshot]), new(table[series]),
		newSorted(func(a, b savedInode) int { return compareUnder(a.ino, a.covering, b.ino, b.covering) }),
		newSorted(compareSavedNames),
		newSorted(func(a, b savedRange) int { return cmp.Or(cmp.Compare(a.layer, b.layer), cmp.Compare(a.start, b.start)) }),
		newSorted(func(a, b mark) int { return compareUnder(a.ino, a.covering, b.ino, b.covering) }),
		new(table[uint64]), new(table[struct{}]), newSorted(comparePairs), newSorted(comparePairs),
		newSorted(func(a, b [3]uint64) int { return slices.Compare(a[:], b[:]) }),
	}
	h.dirSnapshots.text, h.savedInodes.text, h.savedNames.text = dirSnapshot.text, savedInode.text, savedName.text
	return h
}

func (h history) view() historyView {
	return historyView{
		&h.dirSnapshots.tableView, &h.series.tableView, &h.savedInodes.sortedView, &h.savedNames.sortedView, &h.savedRanges.sortedView,
		&h.marks.sortedView, &h.seriesOf.tableView, &h.deleting.tableView, &h.bySeries.sortedView, &h.byBase.sortedView, &h.touched.sortedView,
	}
}

func (h history) copy() history {
	return history{
		h.dirSnapshots.copy(), h.series.copy(), h.savedInodes.copy(), h.savedNames.copy(), h.savedRanges.copy(),
		h.marks.copy(), h.seriesOf.copy(), h.deleting.copy(), h.bySeries.copy(), h.byBase.copy(), h.touched.copy(),
	}
}

func (k *covering) code(c *codec) { numbers(c, &k.series, &k.number) }

// codeHistory is the history's part of a checkpoint. It follows the inodes.
func (m *Machine) codeHistory(c *codec) {
	numbers(c, &m.lastSnapshot, &m.nextOffset)
	codeKeyed(c, m.dirSnapshots.count, m.dirSnapshots.from(0), m.storeDirSnapshot, func(c *codec, s *dirSnapshot) {
		numbers(c, &s.series, &s.top, &s.base)
		text(c, &s.name)
		numbers(c, &s.time)
		numbers(c, &s.uid)
		codeBool(c, &s.deleted)
		codeSlice(c, &s.spans, func(c *codec, r *[2]uint64) { numbers(c, &r[0], &r[1]) })
	})
	codeKeyed(c, m.series.count, m.series.from(0), m.storeSeries, func(c *codec, s *series) {
		numbers(c, &s.dir)
		numbers(c, &s.changed)
	})
	sequence(c, m.savedInodes.count, m.savedInodes.all(), m.addSavedInode, func(c *codec, row *savedInode) {
		numbers(c, &row.ino)
		row.code(c)
		codeInode(c, &row.inode)
		var more savedMore
		hasMore := row.more != nil
		if hasMore {
			more = *row.more
		}
		if codeBool(c, &hasMore); hasMore {
			codeExtra(c, &more.extra)
			codeTotals(c, &more.totals)
			numbers(c, &more.totals.carry.length, &more.totals.carry.stored, &more.totals.carry.raw, &more.quota.bytes, &more.quota.files)
			row.more = &more
		}
	})
	sequence(c, m.savedNames.count, m.savedNames.all(), m.addSavedName, func(c *codec, row *savedName) {
		numbers(c, &row.owner, &row.value)
		text(c, &row.name)
		row.code(c)
	})
	sequence(c, m.savedRanges.count, m.savedRanges.all(), m.savedRanges.set, func(c *codec, r *savedRange) { numbers(c, &r.layer, &r.start, &r.end) })
	sequence(c, m.marks.count, m.marks.all(), m.setMark, func(c *codec, k *mark) {
		numbers(c, &k.ino)
		k.code(c)
		codeBool(c, &k.arrived)
	})
}
