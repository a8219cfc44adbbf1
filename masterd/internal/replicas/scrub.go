package replicas

import (
	"slices"
	"time"
)

// maxScrubBacklog bounds a server's queue. What does not fit waits a period.
const maxScrubBacklog = 1 << 14

// scrubber verifies each replica once a period. The period is cut into pageSize
// turns by the wall clock, and a chunk's turn follows from its handle, so a new
// leader goes on where the last one was. Only Lead's goroutine uses it.
type scrubber struct {
	plannedTo time.Time
	backlog   map[*server][]scrub
}

type scrub struct {
	handle uint64
	due    time.Time
}

// patience is how long a scrub waits for its server to be idle.
func (l *leader) patience() time.Duration { return min(l.cfg.ScrubEvery/32, 5*time.Minute) }

// planScrubs spreads the chunks of each turn that has begun over that turn.
func (l *leader) planScrubs() {
	l.mu.RLock()
	collecting := l.collecting
	l.mu.RUnlock()
	if l.cfg.ScrubEvery <= 0 || collecting {
		return
	}
	now, length := time.Now().Round(0), max(l.cfg.ScrubEvery/pageSize, 1)
	if now.Sub(l.plannedTo).Abs() > l.cfg.ScrubEvery {
		// The last leader may have been putting some off.
		l.plannedTo, l.backlog = now.Add(-2*l.patience()), map[*server][]scrub{}
	}
	for !l.plannedTo.After(now) {
		turn := l.plannedTo.UnixNano() / int64(length)
		start := time.Unix(0, turn*int64(length))
		for s, handles := range l.replicasOf(uint64(turn)) {
			slices.Sort(handles)
			for i, handle := range handles {
				due := start.Add(length / time.Duration(len(handles)) * time.Duration(i))
				if !due.Before(l.plannedTo) && len(l.backlog[s]) < maxScrubBacklog {
					l.backlog[s] = append(l.backlog[s], scrub{handle, due})
				}
			}
		}
		l.plannedTo = start.Add(length)
	}
}

// replicasOf lists, by server, the sound replicas that have this turn.
func (l *leader) replicasOf(turn uint64) map[*server][]uint64 {
	found := map[*server][]uint64{}
	l.eachPage(func(key uint64) bool {
		// An odd stride scatters neighbours, which are often on the same servers.
		handle := key*pageSize + (turn*157+key)%pageSize
		for _, r := range l.index.records(handle) {
			if s := l.index.server(r); s != nil && s.state != dead && !r.damaged() {
				found[s] = append(found[s], handle)
			}
		}
		return true
	})
	return found
}

// scrub starts the checks that are due, one at a time on each server.
func (l *leader) scrub() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for s, backlog := range l.backlog {
		if len(backlog) == 0 || s.state == dead {
			delete(l.backlog, s)
			continue
		}
		handle, late := backlog[0].handle, now.Sub(backlog[0].due)
		idle := s.load == 0 && s.jobs == 0
		if late < 0 || !idle && late < l.patience() || s.scrubbing || !l.ready(s) || !l.claim(handle) {
			continue
		}
		l.backlog[s], s.scrubbing = backlog[1:], true
		l.spawn(func() error { return l.scrubOne(s, handle) }, func(error) {
			s.scrubbing = false
			l.release(handle)
		})
	}
}

func (l *leader) scrubOne(s *server, handle uint64) error {
	c, live := l.cfg.Catalog.Chunk(handle)
	l.mu.RLock()
	r, held := l.index.find(handle, s)
	l.mu.RUnlock()
	if !live || !held || c.Length == 0 || !r.covers(c) {
		return nil
	}
	_, err := l.verify(l.term, l.authority, s, c, c.Length)
	return err
}
