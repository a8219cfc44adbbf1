package replicas

import "slices"

// Whereabouts has the addresses of a chunk's replicas, as heartbeats tell them.
// It leaves out dead servers.
type Whereabouts struct {
	Good   []string
	Silent []string // Sound when last heard of.
	Bad    []string // Damaged, or too short.
}

// Whereabouts asks no server. An open chunk's chain counts as good, since reports
// lag behind its writer.
func (t *Table) Whereabouts(c Chunk) Whereabouts {
	var h locations
	t.mu.RLock()
	defer t.mu.RUnlock()
	t.survey(c, &h)
	for _, address := range c.Chain {
		if s := t.byAddress[address]; s != nil && s.state == up && !slices.Contains(slices.Concat(h.good, h.leaving, h.bad), s) {
			h.good = append(h.good, s)
		}
	}
	sorted := func(servers []*server) []string { return slices.Sorted(slices.Values(addresses(servers))) }
	return Whereabouts{sorted(slices.Concat(h.good, h.leaving)), sorted(h.waiting), sorted(h.bad)}
}

// Shortfall is a number of copies that is wanted, and a lower one that there is.
type Shortfall struct{ Wanted, Actual int }

// Shortfalls counts the missing and the under-replicated chunks by what they lack.
// It looks at about limit of each, at most.
func (t *Table) Shortfalls(limit int) map[Shortfall]int {
	t.mu.RLock()
	handles := slices.Concat(t.missing.sample(limit), t.under.sample(limit))
	t.mu.RUnlock()
	counts := map[Shortfall]int{}
	for _, handle := range handles {
		c, _ := t.cfg.Catalog.Chunk(handle)
		if actual := len(t.Whereabouts(c).Good); actual < c.Copies {
			counts[Shortfall{c.Copies, actual}]++
		}
	}
	return counts
}
