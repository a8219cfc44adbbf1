package waste

import (
	"iter"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/gfs/gfs/masterd/internal/namespace"
)

// fullBatch is how many bytes are worth a stripe at once. Fewer wait a little for others.
const fullBatch = 32 << 20

// Change is a change of form.
type Change struct {
	From, To namespace.Form
	Whole    bool // See namespace.Recoding.
}

// recodings is the chunks that have bytes which want another form.
type recodings struct {
	batches map[Change]*batch
	waiting *btree.BTreeG[[2]uint64] // The time at which each of the others is due, and its handle.
	dueAt   map[uint64]uint64
}

// batch is the bytes that are due for one change.
type batch struct {
	chunks      btree.Map[uint64, uint32] // By handle, so that neighbours stay together.
	bytes       uint64
	first, last time.Time // When it gained its first chunk, and its latest.
}

func newRecodings() recodings {
	less := func(a, b [2]uint64) bool { return slices.Compare(a[:], b[:]) < 0 }
	return recodings{map[Change]*batch{}, btree.NewBTreeG(less), map[uint64]uint64{}}
}

// file replaces what is known of a chunk.
func (r *recodings) file(handle uint64, all []namespace.Recoding) {
	if due, ok := r.dueAt[handle]; ok {
		r.waiting.Delete([2]uint64{due, handle})
		delete(r.dueAt, handle)
	}
	for _, b := range r.batches {
		bytes, _ := b.chunks.Delete(handle)
		b.bytes -= uint64(bytes)
	}
	now := time.Now()
	for _, next := range all {
		change := Change{next.From, next.To, next.Whole}
		if next.Due > now.UnixNano() {
			if due, ok := r.dueAt[handle]; !ok || uint64(next.Due) < due {
				r.dueAt[handle] = uint64(next.Due)
			}
			continue
		} else if r.batches[change] == nil {
			r.batches[change] = &batch{first: now}
		}
		b := r.batches[change]
		b.chunks.Set(handle, next.Bytes)
		b.bytes, b.last = b.bytes+uint64(next.Bytes), now
	}
	if due, ok := r.dueAt[handle]; ok {
		r.waiting.Set([2]uint64{due, handle})
	}
	for change, b := range r.batches {
		if b.bytes == 0 {
			delete(r.batches, change)
		}
	}
}

// fallenDue yields, and forgets, the chunks whose time has come. Their files may have changed meanwhile.
func (r *recodings) fallenDue(now time.Time) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for next, ok := r.waiting.Min(); ok && next[0] <= uint64(now.UnixNano()); next, ok = r.waiting.Min() {
			r.waiting.Delete(next)
			if delete(r.dueAt, next[1]); !yield(next[1]) {
				return
			}
		}
	}
}

// Changes yields the changes that are due, each with its bytes, in no order.
func (r *recodings) Changes() iter.Seq2[Change, uint64] {
	return func(yield func(Change, uint64) bool) {
		for change, b := range r.batches {
			if !yield(change, b.bytes) {
				return
			}
		}
	}
}

// Batch returns chunks, from the handle first on, whose bytes for a change fill at most room. If a lone one has more, fits is false.
func (q *Queue) Batch(change Change, first, room uint64) (handles []uint64, fits bool) {
	b := q.batches[change]
	if b == nil || b.bytes < min(room, fullBatch) && time.Since(b.last) < Quiet && time.Since(b.first) < longestWait {
		return nil, false
	}
	var total uint64
	limit := maxGroup
	b.chunks.Ascend(first, func(handle uint64, bytes uint32) bool {
		if total, limit = total+uint64(bytes), min(limit, q.limit(handle)); len(handles) > 0 && (total > room || len(handles) >= limit) {
			return false
		}
		handles, fits = append(handles, handle), total <= room
		return true
	})
	return handles, fits
}
