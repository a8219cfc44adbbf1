package replicas

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	jobsPerServer = 4
	maxJobs       = 1024
	// maxChunkPause is the longest wait between attempts at one chunk.
	maxChunkPause = 5 * time.Minute
	// unparkEvery catches what the epoch misses, such as room for a long chunk.
	unparkEvery = time.Minute
	// doubtFor is how long a server must have been up before a Delete that it
	// never answered is taken to be lost.
	doubtFor = 10 * time.Minute
)

// outcome is what planning finds.
type outcome int

const (
	planned outcome = iota
	blocked         // The servers for it are busy.
	stuck           // There are no servers for it.
)

// repair starts what jobs it can, the most urgent first.
func (l *leader) repair() {
	var handles []uint64
	l.mu.RLock()
	for _, queue := range append(l.queues[:], l.moving) {
		handles = append(handles, queue.sample(slice)...)
	}
	l.mu.RUnlock()
	var h locations
	for _, handle := range handles {
		c, _ := l.cfg.Catalog.Chunk(handle)
		l.mu.Lock()
		room := l.running < maxJobs && !l.collecting
		if room && l.busy[handle] == nil {
			l.consider(handle, c, &h)
		}
		l.mu.Unlock()
		if !room {
			return
		}
	}
}

// consider starts a job for the chunk, or parks it, or leaves it in its queue.
func (l *leader) consider(handle uint64, c Chunk, h *locations) {
	l.survey(c, h)
	j, result := &job{chunk: c}, stuck
	n := l.need(c, h)
	var shards stripe
	if c.Coded() {
		shards = l.surveyStripe(c.Stripe, l.doubted)
		n = l.stripeNeed(c, shards)
	}
	switch {
	case l.awaitsReports(handle) || l.clock < l.retries[handle].until:
	case c.Coded() && n != needNothing:
		result = l.planStripe(j, shards, n)
	case n <= needCopy:
		result = l.planCopy(j, h)
	case n == needTrim:
		result = l.planTrim(j, h)
	case n == needSpread:
		result = l.planSpread(j, h)
	case l.moving.has(handle):
		result = l.planMove(j, h)
	}
	if result == planned && (l.busy[j.chunk.Handle] != nil || slices.ContainsFunc(slices.Concat(j.keep, j.drop), func(s *server) bool { return !l.ready(s) })) {
		result = blocked
	}
	if result == blocked {
		return
	}
	for i := range l.queues {
		l.queues[i].remove(handle)
	}
	l.moving.remove(handle)
	if result == planned {
		l.start(j)
	} else if n != needNothing {
		l.parked.add(handle)
	}
}

// unpark has chunks assessed again when something may have changed for them.
func (l *leader) unpark() {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := l.epoch != l.seenEpoch
	for handle, retry := range l.retries {
		switch {
		case changed || l.clock > retry.until+maxChunkPause:
			delete(l.retries, handle)
		case l.clock >= retry.until && l.parked.has(handle):
			l.parked.remove(handle)
			l.dirty.add(handle)
		}
	}
	if !changed && l.clock-l.unparkedAt < unparkEvery {
		return
	}
	if changed {
		l.idle, l.workedAt = backoff{}, l.clock // Repair has its turn before balancing.
	}
	l.dirty.merge(l.parked)
	l.parked, l.seenEpoch, l.unparkedAt = handleSet{}, l.epoch, l.clock
	maps.DeleteFunc(l.doubts, func(r replica, at time.Duration) bool {
		s := l.byID[r.server]
		return s != nil && s.state == up && l.clock-max(at, s.upAt) > doubtFor
	})
}

func (l *leader) planCopy(j *job, h *locations) outcome {
	if !l.warm && h.present()+len(h.waiting)+len(h.bad) < j.chunk.Copies {
		return stuck // The rest may be on servers that have yet to report.
	}
	if result := l.chooseSources(j, h); result != planned {
		return result
	}
	return l.chooseTarget(j, slices.Concat(h.good, h.waiting), h.bad)
}

// chooseSources lists the sound replicas, the idlest first, and then the bad
// ones, whose other blocks may still make up a whole.
func (l *leader) chooseSources(j *job, h *locations) outcome {
	sources := slices.Concat(h.good, h.leaving)
	rand.Shuffle(len(sources), func(a, b int) { sources[a], sources[b] = sources[b], sources[a] })
	slices.SortStableFunc(sources, func(a, b *server) int { return cmp.Compare(a.jobs, b.jobs) })
	var short []*server
	for _, s := range h.bad {
		if r, _ := l.index.find(j.chunk.Handle, s); r.covers(j.chunk) {
			sources = append(sources, s)
		} else if r.length > 0 {
			short = append(short, s)
		}
	}
	if len(sources) == 0 {
		return stuck
	}
	if sources[0].jobs >= jobsPerServer {
		return blocked
	}
	j.sources = append(sources, short...)
	return planned
}

// chooseTarget finds the server that best joins those that stay. Among equals
// it takes one with a bad replica, which the copy replaces.
func (l *leader) chooseTarget(j *job, staying, bad []*server) outcome {
	candidates := make([]*server, 0, len(l.servers))
	result := stuck
	for _, s := range l.servers {
		switch {
		case !s.complete || !s.takes(j.chunk.Length) || slices.Contains(staying, s) || j.chunk.Stripe != nil && !s.codes():
		case l.clock < s.trouble.until:
			result = blocked
		default:
			candidates, result = append(candidates, s), blocked
		}
	}
	best := slices.DeleteFunc(leastOverlapping(candidates, staying), func(s *server) bool { return !l.ready(s) })
	if len(best) == 0 {
		return result
	}
	j.target = draw(best)
	// After a failure it may be the bad replica's disk that is at fault.
	if i := slices.IndexFunc(best, func(s *server) bool { return slices.Contains(bad, s) }); i >= 0 && l.retries[unit(j.chunk)].pause == 0 {
		j.target = best[i]
	}
	return planned
}

func (l *leader) planTrim(j *job, h *locations) outcome {
	j.keep, j.drop = slices.Clone(h.good), slices.Concat(h.leaving, h.bad)
	for len(j.keep) > j.chunk.Copies {
		s := l.leastUseful(j.chunk, j.keep)
		j.keep, j.drop = without(j.keep, s), append(j.drop, s)
	}
	return l.vouch(j)
}

// vouch refuses a job that keeps only replicas that may yet be deleted.
func (l *leader) vouch(j *job) outcome {
	if slices.ContainsFunc(j.keep, func(s *server) bool { return !l.doubted(j.chunk, s) }) {
		return planned
	}
	return stuck
}

func (l *leader) doubted(c Chunk, s *server) bool {
	_, ok := l.doubts[replica{c.Handle, s.id}]
	return ok
}

// leastUseful is the replica to give up: one in doubt, else the one with the most overlap,
// else the one on the fullest server.
func (l *leader) leastUseful(c Chunk, servers []*server) *server {
	if i := slices.IndexFunc(servers, func(s *server) bool { return l.doubted(c, s) }); i >= 0 {
		return servers[i]
	}
	return slices.MaxFunc(servers, func(a, b *server) int {
		return cmp.Or(cmp.Compare(overlap(a, servers), overlap(b, servers)), cmp.Compare(a.fill(0), b.fill(0)))
	})
}

// planSpread moves a replica to a rack that has none.
func (l *leader) planSpread(j *job, h *locations) outcome {
	if !l.warm || len(h.waiting) > 0 {
		return stuck
	}
	if result := l.chooseSources(j, h); result != planned {
		return result
	}
	if result := l.chooseTarget(j, h.good, nil); result != planned {
		return result
	}
	from := l.leastUseful(j.chunk, h.good)
	j.keep, j.drop = append(without(h.good, from), j.target), []*server{from}
	if countRacks(j.keep) <= countRacks(h.good) {
		return stuck
	}
	return l.vouch(j)
}
