package namespace

import (
	"math"

	"github.com/gfs/gfs/fs/wire"
)

// A deleted snapshot stays in its series until it has handed each of its rows to the snapshot
// before it, its heir, or has dropped those that no older one needs.

// heirOf returns a snapshot whose number is zero if there is no older one.
func (v *View) heirOf(s *dirSnapshot) dirSnapshot {
	heir, _ := v.dirSnapshots.get(v.newestUpTo(s.series, s.number-1))
	return heir
}

// mayHave reports whether an heir, or any older snapshot, may have an inode. If one has, then each
// directory on the way up has either lost a name since, which left a mark, or is where it was.
func (v *View) mayHave(heir *dirSnapshot, ino uint64) bool {
	for guard := (cycleGuard{}); heir.number != 0 && !guard.repeats(ino); {
		for k := range v.marksOf(ino) {
			if !k.arrived && k.series == heir.series && k.number <= heir.number {
				return true
			}
		}
		in, _, ok := v.inodeAt(heir.at(), ino)
		switch {
		case ino == heir.top:
			return true
		case !ok || in.nlink == 0 || ino == wire.RootIno || v.arrivedSince(heir.at(), ino):
			return false
		case !in.isDir() && in.nlink > 1:
			return true
		}
		ino = in.parent
	}
	return false
}

// handOver spends the rest of the command's budget on the oldest of the deleted snapshots.
func (t *tx) handOver() {
	for t.deleting.count > 0 {
		s, _ := t.dirSnapshots.get(t.deleting.keys(0, 1)[0])
		heir := t.heirOf(&s)
		for key := t.touched.ceiling([3]uint64{s.number}); key[0] == s.number; key = t.touched.ceiling(key) {
			if key[1] == marksPhase {
				t.handOverMark(&s, &heir, key[2])
			} else if !t.handOverInode(&s, &heir, key[2]) {
				return
			}
			if t.dropMarksIfGone(key[2]); !t.spend() {
				return
			}
		}
		t.dirSnapshots.delete(s.number)
		t.deleting.delete(s.number)
		t.bySeries.delete([2]uint64{s.series, s.number})
		t.byBase.delete([2]uint64{s.base, s.number})
		if t.newestUpTo(s.series, math.MaxUint64) == 0 {
			t.series.delete(s.series)
		}
		if !t.spend() {
			return
		}
	}
}

func (t *tx) handOverMark(s, heir *dirSnapshot, ino uint64) {
	k, _ := t.marks.get(mark{ino: ino, covering: s.at()})
	if heir.number != 0 && (k.arrived || t.mayHave(heir, ino)) {
		t.setMark(mark{ino, heir.at(), k.arrived})
	}
	t.deleteMark(k)
}

// handOverInode reports whether it has finished with an inode's names, ranges and row.
func (t *tx) handOverInode(s, heir *dirSnapshot, ino uint64) bool {
	needed := t.mayHave(heir, ino)
	if needed {
		t.pinInode(heir.at(), ino)
	}
	was, _ := t.savedAt(s.at(), ino)
	for key := (savedName{owner: ino, covering: s.at()}); ; {
		row := t.namesByNumber.ceiling(key)
		if row.owner != ino || row.number != s.number {
			break
		}
		live := t.child(ino, row.name)
		if !was.inode.isDir() {
			live = t.linkCount(ino, linkDir(row.name))
		}
		value := t.nameAt(heir.at(), ino, row.name, live)
		if t.deleteSavedName(row); needed {
			t.pinName(heir.at(), ino, row.name, value, live)
		}
		if !t.spend() {
			return false
		}
	}
	if !t.handOverRanges(s, heir, ino, needed) {
		return false
	}
	t.savedInodes.delete(was)
	t.touched.delete([3]uint64{s.number, inodesPhase, ino})
	return true
}

func (t *tx) handOverRanges(s, heir *dirSnapshot, ino uint64, needed bool) bool {
	from, hasLayer := s.layer(ino)
	to, existed := heir.layer(ino)
	was, _ := t.savedAt(heir.at(), ino)
	for r := t.rangeAfter(from, 0); hasLayer && r.start < r.end; r = t.rangeAfter(from, 0) {
		end := r.end
		for e := range t.extentsIn(from, r.start, r.end) {
			end = e.end()
			break
		}
		if needed && existed && !t.fillLayer(to, t.segments([]uint64{to}, from, r.start, min(end, was.inode.size)), from, t.spend) {
			return false
		}
		t.unmap(from, r.start, end)
		if t.savedRanges.delete(r); end < r.end {
			t.savedRanges.set(savedRange{from, end, r.end})
		}
		if !t.spend() {
			return false
		}
	}
	return true
}
