package replicas

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// assessment is what a master has concluded about chunks. It is brought up to
// date for the dirty ones only.
type assessment struct {
	dirty   handleSet
	unswept []uint16 // Slots whose chunks are all dirty.
	recheck bool     // Every chunk is dirty.

	next       uint64    // Catalog.NextHandle, as last seen.
	open       handleSet // Commits are not announced, so these are polled.
	unreported [reportsDue / heartbeatEvery]handleSet
	agedAt     time.Duration

	under, missing handleSet      // No chunk is in both.
	unrepairable   handleSet      // See TakeUnrepairable.
	shards         handleSet      // The handles that are shards of live chunks.
	garbage        handleSet      // Only what is on a server that is up.
	unknown        map[uint64]int // Replicas at or past next, by page.
	queues         [needNothing]handleSet

	spared       ranges         // Catalog.Spared, as last seen.
	sparedCounts map[uint64]int // Of spared replicas, by handle.
	sparedTotal  uint64

	collecting bool // The first reports are not all in and assessed.
	warm       bool // A server that has not reported is dead, or holds little that is needed.
}

// stepSize is how many chunks are assessed between looks at the other news.
const stepSize = 64 * slice

// expectReports gives reports of a chunk time to arrive. Until then the chunk gets no
// job, and its health can only improve.
func (a *assessment) expectReports(handle uint64) { a.unreported[0].add(handle) }

func (a *assessment) awaitsReports(handle uint64) bool {
	return slices.ContainsFunc(a.unreported[:], func(s handleSet) bool { return s.has(handle) })
}

// watchChunks assesses dirty chunks until Close.
func (t *Table) watchChunks() {
	var walk uint64 // Where the walk of the catalog goes on. Zero if there is none.
	for t.ctx.Err() == nil {
		if t.gather() {
			walk = 1
		}
		if walk != 0 {
			walk = t.walk(walk)
		}
		if t.assessSome() && walk == 0 {
			t.reviewReports()
			host.Pace(t.ctx, tick)
		}
	}
}

// gather turns all news into dirty chunks, and reports whether that must be all.
func (t *Table) gather() (all bool) {
	t.changedMu.Lock()
	changed := t.changed
	t.changed = handleSet{}
	t.changedMu.Unlock()
	// In this order, a restored catalog's next is never seen without what it spares.
	next, spared := t.cfg.Catalog.NextHandle(), t.cfg.Catalog.Spared()

	t.mu.Lock()
	t.dirty.merge(changed)
	t.allocated(next)
	t.spare(spared)
	if t.clock-t.agedAt >= heartbeatEvery {
		t.agedAt = t.clock
		t.dirty.merge(t.open)
		t.dirty.merge(t.unreported[len(t.unreported)-1])
		copy(t.unreported[1:], t.unreported[:])
		t.unreported[0] = handleSet{}
	}
	all, slots := t.recheck, t.unswept
	t.recheck, t.unswept = false, nil
	if all {
		t.dirty.merge(t.under)
		t.dirty.merge(t.missing)
		for slot := range t.index.runs {
			slots = append(slots, uint16(slot))
		}
	}
	t.mu.Unlock()

	if len(slots) > 0 {
		marked := new([math.MaxUint16 + 1]bool)
		for _, slot := range slots {
			marked[slot] = true
		}
		t.eachPage(func(key uint64) bool {
			t.index.sweep(key, marked, &t.dirty)
			return true
		})
	}
	return all
}

// eachPage calls visit, under the lock, for pages of the index from a random
// one on, until it returns false.
func (t *Table) eachPage(visit func(key uint64) bool) {
	t.mu.RLock()
	keys := slices.AppendSeq(make([]uint64, 0, len(t.index.pages)), maps.Keys(t.index.pages))
	t.mu.RUnlock()
	for _, key := range keys {
		t.mu.Lock()
		more := visit(key)
		t.mu.Unlock()
		if !more {
			return
		}
	}
}

// allocated takes note of the handles that the log has given out.
func (t *Table) allocated(next uint64) {
	if next < t.next || next-t.next > stepSize {
		t.recheck = true
	} else {
		for handle := t.next; handle < next; handle++ {
			t.dirty.add(handle)
			t.expectReports(handle)
		}
	}
	t.next = next
}

// walk dirties the next chunks that nobody has reported, which no sweep finds.
func (t *Table) walk(from uint64) (next uint64) {
	for range stepSize / slice {
		chunks := t.cfg.Catalog.Chunks(from, slice)
		if len(chunks) == 0 {
			return 0
		}
		t.mu.Lock()
		for _, c := range chunks {
			if len(t.index.records(c.Handle)) == 0 {
				t.dirty.add(c.Handle)
			}
		}
		t.mu.Unlock()
		from = chunks[len(chunks)-1].Handle + 1
	}
	return from
}

// assessSome does one step's work, and reports whether it caught up.
func (t *Table) assessSome() (done bool) {
	var h locations
	var chunks []Chunk
	for range stepSize / slice {
		t.mu.Lock()
		handles := t.dirty.sample(slice)
		for _, handle := range handles {
			t.dirty.remove(handle)
		}
		t.mu.Unlock()

		// t.next was read earlier, so a handle below it that is absent now is garbage.
		chunks = chunks[:0]
		done = len(handles) < slice
		for i := 0; i < len(handles); i++ {
			c, _ := t.cfg.Catalog.Chunk(handles[i])
			if c.Stripe != nil && !c.Coded() && (i == 0 || chunks[i-1].Stripe != c.Stripe) {
				handles = append(handles, c.Stripe.Handle) // News of a shard is news of its coded chunk.
			}
			chunks = append(chunks, c)
		}

		t.mu.Lock()
		for i, handle := range handles {
			t.assess(handle, chunks[i], &h)
			if i == 0 || handle/pageSize != handles[i-1]/pageSize {
				t.countUnknown(handle / pageSize)
			}
		}
		t.mu.Unlock()
		if done {
			return true
		}
	}
	return false
}

// assess files one handle. The chunk is zero if the catalog does not have it.
func (t *Table) assess(handle uint64, c Chunk, h *locations) {
	if handle >= t.next {
		c = Chunk{} // It is assessed again when its allocation is seen.
	}
	t.garbage.put(handle, handle < t.next && c.Handle == 0 && !t.spared.has(handle) && t.collectable(handle))
	t.countSpared(handle, c)

	if c.Open() != t.open.has(handle) || c.Open() && c.Length == 0 {
		t.expectReports(handle)
	}
	t.open.put(handle, c.Open())
	for _, address := range c.Chain {
		if s := t.byAddress[address]; s != nil {
			s.chainedAt = t.clock
		}
	}

	if t.shards.put(handle, c.Stripe != nil && !c.Coded()); c.Coded() {
		for i := range c.Stripe.Shards() { // One that nobody has reported is not assessed by itself.
			t.shards.add(c.Stripe.Shard(i))
		}
	}
	missing, short, work := t.judge(c, h)
	unreported := t.awaitsReports(handle)
	missing = missing && (!unreported || t.missing.has(handle))
	short = short && (!unreported || t.missing.has(handle) || t.under.has(handle))
	t.missing.put(handle, missing)
	t.under.put(handle, short && !missing)
	for n := range needNothing {
		t.queues[n].put(handle, n == work && !unreported)
	}
}

// judge reports whether a chunk cannot be read whole, whether it is less safe than it should be, and what it needs.
func (t *Table) judge(c Chunk, h *locations) (missing, short bool, work need) {
	switch {
	case c.Coded():
		all := t.surveyStripe(c.Stripe, nil)
		present, apart := all.present()
		return present < int(c.Stripe.Data), apart < len(all), t.stripeNeed(c, all)
	case c.Stripe != nil || c.Length == 0:
		return false, false, needNothing
	}
	t.survey(c, h)
	return h.present() == 0, h.present() < c.Copies, t.need(c, h)
}

// collectable reports whether a server that is up has this garbage. What dead
// servers have is forgotten, since they may never return.
func (t *Table) collectable(handle uint64) (found bool) {
	for _, r := range slices.Clone(t.index.records(handle)) {
		switch s := t.index.server(r); {
		case s == nil:
		case s.state == dead:
			t.index.set(handle, s, wire.Replica_GONE, 0)
		case s.state == up:
			found = true
		}
	}
	return found
}

func (t *Table) countUnknown(key uint64) {
	delete(t.unknown, key)
	if key < t.next/pageSize {
		return
	}
	for _, r := range t.index.pages[key] {
		if key*pageSize+uint64(r.low) >= t.next && t.index.server(r) != nil {
			t.unknown[key]++
		}
	}
}

// A new master cannot tell a lost replica from one whose server has yet to report,
// until all of the roster have. It waits less if few chunks are short, as a
// needless repair of those is no storm.
const (
	fewChunks     = 64
	fewChunksWait = 15 * time.Second
)

// reviewReports decides, when no chunk is dirty, whether enough has been heard.
func (t *Table) reviewReports() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.warm || t.recheck || len(t.unswept) > 0 {
		return
	}
	waited := t.clock - t.noneUpAt
	reporting := slices.ContainsFunc(t.servers, func(s *server) bool { return s.state == up && !s.complete })
	if t.clock < silentAfter || reporting && waited < t.cfg.DeadAfter {
		return
	}
	t.collecting = false
	// Unknown replicas may mean that the catalog is behind, and hides a shortage.
	patience := t.cfg.DeadAfter
	if short := t.under.count + t.missing.count; (short == 0 || t.rosterReported()) && len(t.unknown) == 0 {
		patience = reportsDue
	} else if short <= fewChunks && len(t.unknown) == 0 {
		patience = min(patience, fewChunksWait)
	}
	if waited >= patience {
		t.warm = true
		t.epoch++
	}
}
