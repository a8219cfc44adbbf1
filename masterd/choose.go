package masterd

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/replicas"
	"github.com/gfs/gfs/masterd/internal/waste"
)

// minPart is the least of a chunk that is worth a stripe, while more of it has to wait for room.
const minPart = 4 << 20

// chooser plans one round of the compactor's rewrites.
type chooser struct {
	*compactor
	// Only a rewrite that frees its chunks may use the reserves, which rooms includes and spare does not.
	rooms, spare   replicas.Rooms
	short, starved bool   // Space is short, and writers are waiting for it.
	least          int    // The grade from which chunks are emptied.
	first          uint64 // No chunk below this handle is worth rewriting.
	jobs           []*rewriteJob
}

func (c *compactor) newChooser(starved bool) *chooser {
	r := &chooser{compactor: c, rooms: c.replicas.RewriteRooms(true), spare: c.replicas.RewriteRooms(false), starved: starved}
	if r.least, r.short = waste.Least(c.replicas.Space()); starved {
		r.least, r.short = 1, true
	}
	return r
}

// choose plans the round's rewrites.
func (r *chooser) choose() []*rewriteJob {
	if r.short { // To rewrite a chunk that a backup holds frees nothing.
		r.first = query(r.store, func(s *namespace.State) uint64 { return s.HeldBelow(time.Now().UnixNano()) })
	}
	most := r.most(wire.DefaultCopies)
	if r.salvage(most); len(r.jobs) < most {
		for _, victims := range r.queue.Groups(r.candidates(), r.rooms.Longest, r.first, most-len(r.jobs)) {
			r.jobs = append(r.jobs, emptying(r.newPlan(nil), victims...))
		}
	}
	if r.least >= waste.AtRest/3 && len(r.jobs) < most { // Gathering takes room before it gives any back.
		r.gather()
	}
	if !r.starved || len(r.jobs) == 0 {
		r.recode()
	}
	return r.jobs
}

// most returns how many rewrites may run at once, if each takes so many chunkservers.
func (r *chooser) most(servers int) int { return min(max(r.replicas.Live()/servers, 1), maxRewrites) }

// longest returns how many bytes can make a change in one chunk. A cluster that is short of space makes none that costs more.
func (r *chooser) longest(change waste.Change) uint64 {
	if r.short && change.To.Cost() > change.From.Cost() {
		return 0
	} else if change.Whole {
		return r.rooms.Longest(change.To)
	}
	return r.spare.Longest(change.To)
}

func (r *chooser) newPlan(sharing namespace.Sharing) *namespace.Plan {
	plan := r.frozen().NewPlan(sharing)
	plan.Now = time.Now().UnixNano()
	plan.Fits = func(from, to namespace.Form, bytes uint64) bool {
		return bytes <= r.longest(waste.Change{From: from, To: to, Whole: true})
	}
	plan.Uncode = r.stranded
	return plan
}

// tooWide reports whether there are too few chunkservers for a code.
func (r *chooser) tooWide(code wire.Code) bool { return len(r.rooms.Shards) < code.Shards() }

// stranded reports whether writers are waiting for room, while chunks cannot be rewritten in their code.
func (r *chooser) stranded(code wire.Code) bool { return r.starved && r.tooWide(code) }

// candidates yields the chunks that are worth emptying. One that is stranded is judged by what its bytes would take as replicas.
func (r *chooser) candidates() iter.Seq[namespace.Use] {
	return func(yield func(namespace.Use) bool) {
		for use := range r.queue.Worst(r.least, r.short) {
			if r.stranded(use.Code) {
				use.Code, use.Copies, use.Wanted, use.Needed = wire.Code{}, wire.DefaultCopies, wire.DefaultCopies, uint64(use.Live)*wire.DefaultCopies
			}
			if use.Dead() > 0 && !yield(use) {
				return
			}
		}
	}
}

func emptying(plan *namespace.Plan, victims ...uint64) *rewriteJob {
	for _, handle := range victims {
		plan.Empty(handle)
	}
	return &rewriteJob{plan: plan, victims: victims}
}

// salvage plans rewrites of chunks that cannot be repaired, in case what is lost of them is dead bytes.
func (r *chooser) salvage(most int) {
	for _, handle := range r.replicas.TakeUnrepairable(most) {
		chunk, _ := r.store.Chunk(handle)
		if use, used := r.frozen().Examine(handle); !used || !use.Sealed || use.Live >= chunk.Length {
			continue
		}
		plan := r.newPlan(nil)
		plan.Uncode = r.tooWide // What is left of a stripe cannot wait for more chunkservers.
		job := emptying(plan, handle)
		if remains, lost := r.replicas.Remains(chunk); !lost || job.readsOnly(remains) {
			r.queue.Postpone(handle, 1) // So it is in no other job of this round.
			r.jobs = append(r.jobs, job)
		}
	}
}

func (r *chooser) gather() {
	var plan *namespace.Plan
	began := time.Now()
	for region := range r.regions.Due(func(ino uint64) uint64 { return r.frozen().Generation(ino) }) {
		if plan == nil {
			plan = r.newPlan(r.sharing)
		}
		if plan.Gather(region); plan.Full() || plan.Bytes() == 0 && time.Since(began) > examineTime {
			break
		}
	}
	if len(r.regions) == 0 {
		clear(r.sharing)
	}
	if plan != nil && plan.Bytes() > 0 {
		r.jobs = append(r.jobs, &rewriteJob{plan: plan})
	}
}

// recode plans rewrites of bytes that want another form, about one for each chunkserver at a time.
func (r *chooser) recode() {
	taken, planned := map[uint64]bool{}, 0
	for _, job := range r.jobs {
		for _, handle := range job.victims {
			taken[handle] = true
		}
	}
	for change := range r.queue.Changes() {
		room, first := r.longest(change), r.first
		for tries := 0; room > 0 && tries < examineBatch && planned < r.most(max(change.To.Code.Shards(), wire.DefaultCopies)); tries++ {
			batch, fits := r.queue.Batch(change, first, room)
			if len(batch) == 0 {
				break
			}
			most := room
			if first = batch[len(batch)-1] + 1; !fits {
				if most = r.spare.Longest(change.To); most < minPart {
					continue
				}
			}
			job := &rewriteJob{plan: r.newPlan(nil)}
			for _, handle := range batch {
				if !taken[handle] && job.plan.Recode(handle, change.To, most) {
					taken[handle], job.victims = true, append(job.victims, handle)
				} else if !taken[handle] {
					r.urgent[handle] = true // Its files have changed.
				}
			}
			if planned++; len(job.victims) > 0 {
				r.jobs = append(r.jobs, job)
			}
		}
	}
}

// codingBacklog is the bytes that are due to take another form, and why some of them cannot.
type codingBacklog struct {
	bytes   uint64
	blocked []string
}

func (r *chooser) codingBacklog() *codingBacklog {
	backlog := &codingBacklog{}
	for change, bytes := range r.queue.Changes() {
		backlog.bytes += bytes
		if code := change.To.Code; r.tooWide(code) {
			backlog.blocked = append(backlog.blocked, fmt.Sprintf("data waits to be coded as %v, which needs %d chunkservers, and %d can take shards; add some, or choose a narrower code", code, code.Shards(), len(r.rooms.Shards)))
		} else if room := r.longest(change); room == 0 || room < min(bytes, wire.ChunkSize) && r.spare.Longest(change.To) < minPart {
			backlog.blocked = append(backlog.blocked, "data waits to be stored as its coding policy says, for want of room; delete files or add a chunkserver")
		}
	}
	slices.Sort(backlog.blocked)
	backlog.blocked = slices.Compact(backlog.blocked)
	return backlog
}

// codingStatus has a backlog only on the leader.
func (m *master) codingStatus() *wire.CodingStatus {
	status := query(m.store, (*namespace.State).Coded)
	if l := m.leader.Load(); l != nil {
		if backlog := l.compactor.coding.Load(); backlog != nil {
			status.Backlog, status.Blocked = backlog.bytes, backlog.blocked
		}
	}
	return status
}
