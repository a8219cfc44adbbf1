package replicas

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// Place chooses the chain for a new chunk, nearest first. It takes as many
// servers as there are, down to MinCopies, and those in avoid only to reach that.
func (t *Table) Place(copies int, nearHost string, avoid []string) ([]string, error) {
	if copies < 1 || copies > wire.MaxCopies {
		return nil, wire.Errorf(wire.Kind_INVALID, "cannot keep %d copies; choose from 1 to %d", copies, wire.MaxCopies)
	}
	fewest := min(t.cfg.MinCopies, copies)
	t.mu.RLock()
	defer t.mu.RUnlock()

	var avoided, local []*server
	preferred := make([]*server, 0, len(t.servers))
	live, awaited := 0, 0
	for _, s := range t.servers {
		if s.state == up && !s.draining {
			live++
		} else if s.state == silent && !s.draining && (!s.reported() || s.free >= minFree) {
			awaited++
		}
		switch {
		case !s.takes(0):
		case slices.Contains(avoid, s.address):
			avoided = append(avoided, s)
		default:
			preferred = append(preferred, s)
			if s.host == nearHost && s.takes(wire.ChunkSize) {
				local = append(local, s)
			}
		}
	}
	chain := extend(nil, local, 1)
	chain = extend(chain, preferred, copies)
	chain = extend(chain, avoided, fewest)

	switch {
	case live < fewest:
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "a new chunk needs %d chunkservers and %d can take one; start more", fewest, live)
	case live < copies && t.clock-t.noneUpAt < reportsDue:
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "chunkservers are still reporting to this master; try again")
	case len(chain) < fewest && len(chain)+awaited >= fewest:
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "the chunkservers that have room do not answer; start them")
	case len(chain) < fewest:
		return nil, wire.Errorf(wire.Kind_NO_SPACE, "the chunkservers are full; delete files and empty the trash, or add a chunkserver")
	}
	near := t.byHost[nearHost]
	slices.SortStableFunc(chain, func(a, b *server) int { return cmp.Compare(a.rank(near), b.rank(near)) })
	return addresses(chain), nil
}

// extend adds candidates to the chain until it has n servers or none is left.
func extend(chain, candidates []*server, n int) []*server {
	for len(chain) < n {
		s := draw(leastOverlapping(candidates, chain))
		if s == nil {
			break
		}
		chain = append(chain, s)
	}
	return chain
}

// leastOverlapping returns the candidates that would spread the chosen ones widest.
func leastOverlapping(candidates, chosen []*server) []*server {
	best, least := make([]*server, 0, len(candidates)), math.MaxInt
	for _, s := range candidates {
		n := overlap(s, chosen)
		if n > least || slices.Contains(chosen, s) {
			continue
		}
		if n < least {
			best, least = best[:0], n
		}
		best = append(best, s)
	}
	return best
}

// draw picks a server, or nil if there is none, by free space and load. It is
// random because the figures are old: always taking the best would swamp it.
func draw(servers []*server) *server {
	weight := func(s *server) float64 { return float64(s.free) / (1 + float64(s.load) + float64(s.jobs)) }
	var total float64
	for _, s := range servers {
		total += weight(s)
	}
	left := rand.Float64() * total
	for i, s := range servers {
		if left -= weight(s); left < 0 || i == len(servers)-1 {
			return s
		}
	}
	return nil
}

// Cramped reports whether a chain would be longer if no server were full.
func (t *Table) Cramped(copies int) bool {
	live, taking := t.countTaking(0)
	return taking < min(live, copies)
}

// Roomy reports whether a chain can be had whose servers all have room for so many bytes.
func (t *Table) Roomy(copies int, bytes uint32) bool {
	live, taking := t.countTaking(bytes)
	return taking >= min(max(live, t.cfg.MinCopies, 1), copies)
}

// Expected returns how many servers may take chunks, now or when they are back.
func (t *Table) Expected() (n int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.servers {
		if s.state != dead && !s.draining {
			n++
		}
	}
	return n
}

func (t *Table) countTaking(bytes uint32) (live, taking int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.servers {
		if s.takes(bytes) {
			taking++
		}
		if s.state == up && !s.draining {
			live++
		}
	}
	return live, taking
}
