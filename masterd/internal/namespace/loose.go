package namespace

import (
	"iter"
	"slices"
)

// extentBudget bounds the extents that one command deals with one by one. Masters that
// replay one log must agree on it.
var extentBudget = 8192

// looseExtents have been cut out of their files in bulk, and are still counted in their
// chunks' refs. A copy of the value never changes.
type looseExtents struct {
	runs  [][]extent
	skip  int // So many of the first run are gone.
	count int
}

func (l looseExtents) all() iter.Seq[extent] {
	return func(yield func(extent) bool) {
		skip := l.skip
		for _, run := range l.runs {
			for _, e := range run[skip:] {
				if !yield(e) {
					return
				}
			}
			skip = 0
		}
	}
}

// restore adds an extent of a checkpoint.
func (l *looseExtents) restore(e extent) {
	if l.count%leafSlots == 0 {
		l.runs = append(l.runs, make([]extent, 0, leafSlots))
	}
	l.runs[len(l.runs)-1], l.count = append(l.runs[len(l.runs)-1], e), l.count+1
}

// spend reports whether the command may deal with one more extent.
func (t *tx) spend() bool {
	*t.budget--
	return *t.budget >= 0 || t.level < BoundedLevel
}

// loosen makes the extents from first up to end loose, and returns their bytes.
func (t *tx) loosen(first, end extent) (bytes uint64) {
	for _, run := range t.extents.detach(first, end) {
		for _, e := range run {
			bytes += uint64(e.length)
		}
		t.loose.runs, t.loose.count = append(t.loose.runs, run), t.loose.count+len(run)
		t.work++
	}
	return bytes
}

// Untidy reports whether loose extents or deleted snapshots wait for Tidy.
func (s *State) Untidy() bool { return s.loose.count > 0 || s.deleting.count > 0 }

func (t *tx) tidy() {
	l := &t.loose
	for ; l.count > 0 && t.spend(); l.count-- {
		e := l.runs[0][l.skip]
		if l.skip++; l.skip == len(l.runs[0]) {
			l.runs, l.skip = l.runs[1:], 0
		}
		if now, ok := t.extents.get(e); !ok || now.handle != e.handle {
			t.users.delete(e.user())
		}
		t.refer(e.handle, -int64(e.length), 0)
	}
	// The runs that are gone can be freed only with the array that points to them.
	if l.count == 0 {
		*l = looseExtents{}
	} else if l.count/extentBudget%64 == 0 {
		l.runs = slices.Clone(l.runs)
	}
}
