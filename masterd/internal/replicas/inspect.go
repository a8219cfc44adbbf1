package replicas

import "slices"

// Whereabouts has the addresses of a chunk's replicas or shards, as heartbeats tell them.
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
	if t.survey(c, &h); c.Coded() {
		c.Chain = nil
		for _, s := range t.surveyStripe(c.Stripe, nil) {
			h.good, h.waiting, h.bad = append(h.good, slices.Concat(s.good, s.leaving)[:min(s.present(), 1)]...), append(h.waiting, s.waiting...), append(h.bad, s.bad...)
		}
	}
	for _, address := range c.Chain {
		if s := t.byAddress[address]; s != nil && s.state == up && !slices.Contains(slices.Concat(h.good, h.leaving, h.bad), s) {
			h.good = append(h.good, s)
		}
	}
	sorted := func(servers []*server) []string {
		return slices.Compact(slices.Sorted(slices.Values(addresses(servers))))
	}
	return Whereabouts{sorted(slices.Concat(h.good, h.leaving)), sorted(h.waiting), sorted(h.bad)}
}

// Shortfall is a number of copies or shards that is wanted, and a lower one that there is.
type Shortfall struct {
	Wanted, Actual int
	Data           int // The shards that it takes to decode, or zero for copies.
}

// Shortfalls counts the missing and the under-replicated chunks by what they lack.
// It looks at about limit of each, at most.
func (t *Table) Shortfalls(limit int) map[Shortfall]int {
	t.mu.RLock()
	handles := slices.Concat(t.missing.sample(limit), t.under.sample(limit))
	t.mu.RUnlock()
	counts := map[Shortfall]int{}
	for _, handle := range handles {
		c, _ := t.cfg.Catalog.Chunk(handle)
		if actual := len(t.Whereabouts(c).Good); actual < wanted(c) {
			counts[Shortfall{wanted(c), actual, int(c.Stripe.GetData())}]++
		}
	}
	return counts
}
