// Package waste keeps track of which chunks are worth rewriting, for their dead bytes or for another code, and when. It hears of
// the chunks that change, so it costs by those and not by all that exist.
package waste

import (
	"iter"
	"time"

	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	// Grades says in how many steps a chunk's share of dead bytes is measured.
	Grades = 64
	// AtRest is the grade from which a chunk that has stopped changing is rewritten. Below
	// it a chunk takes less than one and a half times what it needs.
	AtRest = Grades / 3
	// whileChanging is the same for a chunk that is still losing bytes, and gets cheaper by waiting.
	whileChanging = 2 * Grades / 3

	// Quiet is for how long a chunk or a file must not have changed to be at rest.
	Quiet = 5 * time.Second
	// longestWait is how often a chunk that keeps changing is examined, and one whose rewrite failed.
	longestWait = time.Minute
)

// Queue orders the sealed chunks by their waste. It is not safe for concurrent use.
type Queue struct {
	graded  [Grades + 1]map[uint64]namespace.Use // Grade zero is not kept.
	grades  map[uint64]int
	changed map[uint64]change
	limits  map[uint64]int // The largest group that each of the postponed chunks may be in.
	backlog uint64
	recodings
}

// change is what has happened to a chunk since it was examined.
type change struct {
	first, last time.Time
	fresh       bool // A client has just sealed it.
	failed      bool
}

// NewQueue returns an empty Queue.
func NewQueue() *Queue {
	q := &Queue{grades: map[uint64]int{}, changed: map[uint64]change{}, limits: map[uint64]int{}, recodings: newRecodings()}
	for i := range q.graded {
		q.graded[i] = map[uint64]namespace.Use{}
	}
	return q
}

// Backlog returns the dead bytes of the chunks that are to be rewritten even with room to spare.
func (q *Queue) Backlog() uint64 { return q.backlog }

// Changed takes an estimate of a chunk that was sealed or has lost references.
func (q *Queue) Changed(u namespace.Use, fresh bool) {
	c, known := q.changed[u.Handle]
	if c.last, c.fresh = time.Now(), c.fresh || fresh; !known {
		c.first = c.last
	}
	q.changed[u.Handle] = c
	if old, ok := q.graded[q.grades[u.Handle]][u.Handle]; !c.failed && (!ok || u.Needed < old.Needed) {
		q.grade(u)
	}
}

// Examined files a chunk by all that is known of it.
func (q *Queue) Examined(u namespace.Use) {
	q.file(u.Handle, u.Recodings)
	u.Recodings = nil
	q.grade(u)
}

func (q *Queue) grade(u namespace.Use) {
	q.ungrade(u.Handle)
	if grade := int(u.Dead() * Grades / u.Stored); grade > 0 && u.Sealed {
		if q.grades[u.Handle], q.graded[grade][u.Handle] = grade, u; grade >= AtRest {
			q.backlog += u.Dead()
		}
	}
}

func (q *Queue) ungrade(handle uint64) {
	grade := q.grades[handle]
	if grade >= AtRest {
		q.backlog -= q.graded[grade][handle].Dead()
	}
	delete(q.graded[grade], handle)
	delete(q.grades, handle)
}

// Forget drops a chunk that no file uses.
func (q *Queue) Forget(handle uint64) {
	q.ungrade(handle)
	q.file(handle, nil)
	delete(q.changed, handle)
	delete(q.limits, handle)
}

// Postpone leaves alone for a while a chunk whose group, of some size, could not be rewritten.
// Its next group is half as large, so that one unreadable chunk soon holds up no other.
func (q *Queue) Postpone(handle uint64, group int) {
	q.limits[handle] = (group + 1) / 2
	q.ungrade(handle)
	q.file(handle, nil)
	q.changed[handle] = change{first: time.Now(), last: time.Now(), failed: true}
}

// Due yields the chunks that are to be examined now, and whether each is fresh. If
// urgent, those are all that have changed.
func (q *Queue) Due(urgent bool) iter.Seq2[uint64, bool] {
	return func(yield func(uint64, bool) bool) {
		now := time.Now()
		for handle := range q.fallenDue(now) {
			if !yield(handle, false) {
				return
			}
		}
		for handle, c := range q.changed {
			switch {
			case !c.failed && (urgent || now.Sub(c.last) >= Quiet):
				delete(q.changed, handle)
			case now.Sub(c.first) >= longestWait:
				q.changed[handle] = change{first: now, last: c.last}
			default:
				continue
			}
			if !yield(handle, c.fresh) {
				return
			}
		}
	}
}

// Worst yields the chunks from a grade up, the emptiest first. Unless space is short it
// passes over those that are better left to empty further.
func (q *Queue) Worst(least int, short bool) iter.Seq[namespace.Use] {
	return func(yield func(namespace.Use) bool) {
		for grade := Grades; grade >= max(least, 1); grade-- {
			for handle, u := range q.graded[grade] {
				c, changing := q.changed[handle]
				if changing && !short && (grade < whileChanging || time.Since(c.first) < Quiet) {
					continue
				}
				if !yield(u) {
					return
				}
			}
		}
	}
}

// Least returns the grade from which chunks are rewritten in a cluster with so much free
// space, and whether that is short. Below a sixth it falls with the free space, so that
// overwriting settles where the cost of a rewrite and the room to spare balance.
func Least(total, free uint64) (grade int, short bool) {
	if total == 0 || free >= total/6 {
		return AtRest, false
	}
	return max(int(float64(free)/float64(total)*2*Grades), 1), true
}
