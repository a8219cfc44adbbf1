package replicas

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// Ranks of replicas. They add up, and the lowest is read first.
const (
	rankOtherHost = 1 << iota
	rankOtherRack
	rankDamaged
	rankSilent
	rankDead
)

// choice is a server that a reader may ask, for a replica or for one shard.
type choice struct {
	address     string
	rank, shard int
}

// sortChoices puts the best first, and equals in random order.
func sortChoices(choices []choice) {
	rand.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(a.rank, b.rank) })
}

// Locate lists where the chunk can be read, the best first: near before far,
// equals in random order, then damaged replicas and silent servers. If few good
// replicas are known, dead servers follow, and those that have yet to report: a
// reader takes the chunk for corrupt once all that are listed are. It may be called under the Catalog's lock.
func (t *Table) Locate(c Chunk, nearHost string) []string {
	if c.Coded() {
		list, _ := t.locateShards(c.Stripe, nearHost)
		return list
	}
	choices := make([]choice, 0, 8)

	t.mu.RLock()
	near := t.byHost[nearHost]
	for _, r := range t.index.records(c.Handle) {
		if s := t.index.server(r); s != nil && (r.covers(c) || slices.Contains(c.Chain, s.address)) {
			choices = append(choices, choice{address: s.address, rank: s.rankReplica(r, near)})
		}
	}
	for _, address := range c.Chain {
		if !slices.ContainsFunc(choices, func(o choice) bool { return o.address == address }) {
			rank := rankSilent // It has not reported to this master yet.
			if s := t.byAddress[address]; s != nil {
				rank = s.rank(near)
			}
			choices = append(choices, choice{address: address, rank: rank})
		}
	}
	good := 0
	for _, o := range choices {
		if o.rank&(rankDamaged|rankDead) == 0 {
			good++
		}
	}
	few := good < min(2, c.Copies)
	for i := 0; few && len(choices) > 0 && i < len(t.servers); i++ {
		if s := t.servers[i]; !s.complete && !slices.ContainsFunc(choices, func(o choice) bool { return o.address == s.address }) {
			choices = append(choices, choice{address: s.address, rank: rankDead + rankSilent})
		}
	}
	t.mu.RUnlock()

	sortChoices(choices)
	list := make([]string, 0, len(choices))
	for _, o := range choices {
		if o.rank < rankDead || few {
			list = append(list, o.address)
		}
	}
	return list
}

// Location is Locate for a client's layout.
func (t *Table) Location(c Chunk, nearHost string) *wire.Location {
	l := &wire.Location{Handle: c.Handle, Length: c.Length}
	if c.Coded() {
		l.Replicas, l.Homes = t.locateShards(c.Stripe, nearHost)
		l.Span = c.Stripe.Span()
	} else {
		l.Replicas = t.Locate(c, nearHost)
	}
	return l
}

func (s *server) rankReplica(r record, near *server) int {
	if r.damaged() {
		return s.rank(near) + rankDamaged
	}
	return s.rank(near)
}

// rank rates s for a client on the same host as near, which may be nil.
func (s *server) rank(near *server) int {
	rank := [...]int{up: 0, silent: rankSilent, dead: rankDead}[s.state]
	switch {
	case near == nil || s.host == near.host:
		return rank
	case s.rack == near.rack:
		return rank + rankOtherHost
	}
	return rank + rankOtherRack
}
