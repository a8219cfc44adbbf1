package replicas

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A move must leave its target this much emptier than its source, as a
	// share of the source's fill and in bytes. So no move invites its reverse.
	balanceShare = 0.1
	balanceBytes = 4 << 20

	// The bounds of one round.
	roundTargets   = 32
	roundPerTarget = 256
	roundPages     = 256
	maxRoundPause  = 10 * time.Minute
)

// balancer moves chunks to emptier servers in rounds. A round is planned only
// when the servers' figures include all earlier work.
type balancer struct {
	moves    map[uint64]move
	moving   handleSet     // The moves that are yet to start.
	workedAt time.Duration // When the figures were last disturbed.
	idle     backoff       // After rounds that found nothing to move.
}

type move struct{ from, to *server }

// round is a plan in the making.
type round struct {
	targets []*server         // The emptiest servers that may take more.
	shift   map[*server]int64 // Bytes that the moves so far bring to each.
	taken   map[*server]int
}

func (r *round) fill(s *server) float64 { return s.fill(r.shift[s]) }

func (r *round) worthwhile(m move, length uint32) bool {
	n := int64(length)
	return m.to.takes(length) && m.to.fill(r.shift[m.to]+n+balanceBytes) < m.from.fill(r.shift[m.from]-n)*(1-balanceShare)
}

func (l *leader) planMoves() {
	r := l.newRound()
	if r == nil {
		return
	}
	var h locations
	pages := 0
	l.eachPage(func(key uint64) bool {
		page := l.index.pages[key]
		for i, rec := range page {
			if i == 0 || rec.low != page[i-1].low {
				c := Chunk{Handle: key*pageSize + uint64(rec.low), Length: rec.length}
				l.survey(c, &h)
				l.propose(r, c, h.good)
			}
		}
		pages++
		return pages < roundPages && len(r.targets) > 0
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.workedAt = l.clock; len(l.moves) > 0 {
		l.idle = backoff{}
	} else {
		l.idle.fail(l.clock, maxRoundPause)
	}
}

// newRound returns nil if this is no time to balance, or all is even.
func (l *leader) newRound() *round {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.warm || l.running+l.moving.count > 0 || l.clock < max(l.workedAt+reportsDue, l.idle.until) {
		return nil
	}
	l.moves = map[uint64]move{}
	servers := slices.DeleteFunc(slices.Clone(l.servers), func(s *server) bool { return s.state != up || s.draining || !s.complete })
	slices.SortFunc(servers, func(a, b *server) int { return cmp.Compare(a.fill(0), b.fill(0)) })
	r := &round{shift: map[*server]int64{}, taken: map[*server]int{}}
	for _, s := range servers {
		if len(r.targets) < roundTargets && l.ready(s) && r.worthwhile(move{servers[len(servers)-1], s}, 0) {
			r.targets = append(r.targets, s)
		}
	}
	if len(r.targets) == 0 {
		l.workedAt = l.clock
		return nil
	}
	return r
}

// propose adds a move of the chunk to the round, if one helps and keeps its spread.
func (l *leader) propose(r *round, c Chunk, good []*server) {
	if c.Handle >= l.next || l.open.has(c.Handle) || l.garbage.has(c.Handle) || l.parked.has(c.Handle) || l.sparedCounts[c.Handle] > 0 {
		return
	}
	slices.SortFunc(good, func(a, b *server) int { return cmp.Compare(r.fill(b), r.fill(a)) })
	peers := append(l.siblings(c.Handle), good...)
	// Each chunk tries a few targets, and they take turns.
	for range min(len(r.targets), 4) {
		to := r.targets[0]
		r.targets = append(r.targets[1:], to)
		for _, from := range good {
			if m := (move{from, to}); r.worthwhile(m, c.Length) && m.keepsSpread(peers) && (to.codes() || !l.shards.has(c.Handle)) {
				l.moves[c.Handle] = m
				l.moving.add(c.Handle)
				r.shift[from] -= int64(c.Length)
				r.shift[to] += int64(c.Length)
				if r.taken[to]++; r.taken[to] == roundPerTarget {
					r.targets = without(r.targets, to)
				}
				return
			}
		}
	}
}

// keepsSpread takes the servers that have the chunk, or any shard of its stripe.
func (m move) keepsSpread(peers []*server) bool {
	return !slices.Contains(peers, m.to) && overlap(m.to, peers)-overlap(m.to, []*server{m.from}) <= overlap(m.from, peers)
}

// planMove turns a move into a job, if it still makes sense.
func (l *leader) planMove(j *job, h *locations) outcome {
	c := j.chunk
	m := l.moves[c.Handle]
	if l.busy[unit(c)] != nil || l.awaitsReports(unit(c)) {
		return blocked // Another shard of the stripe is moving.
	}
	if c.Open() || c.Length == 0 || len(h.good) != c.Copies || !slices.Contains(h.good, m.from) || !m.to.takes(c.Length) || l.sparedReplicas(c.Handle, c) > 0 ||
		!m.keepsSpread(append(l.siblings(c.Handle), h.good...)) || c.Stripe != nil && (!m.to.codes() || !l.shards.has(c.Handle)) {
		return stuck
	}
	j.target, j.keep, j.drop = m.to, append(without(h.good, m.from), m.to), []*server{m.from}
	if slices.ContainsFunc(slices.Concat(j.keep, j.drop), func(s *server) bool { return l.clock < s.trouble.until }) {
		return stuck // A failing server must not hold up the round.
	}
	if result := l.chooseSources(j, h); result != planned {
		return result
	}
	return l.vouch(j)
}
