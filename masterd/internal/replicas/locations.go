package replicas

import (
	"cmp"
	"slices"
)

// locations sorts the servers that have a chunk by what their replicas are worth.
type locations struct {
	good    []*server // Up, and current.
	leaving []*server // The same, but draining.
	waiting []*server // Current, and silent but expected back.
	bad     []*server // Up, and damaged or short.
}

// survey fills h, reusing its memory.
func (t *Table) survey(c Chunk, h *locations) {
	*h = locations{h.good[:0], h.leaving[:0], h.waiting[:0], h.bad[:0]}
	for _, r := range t.index.records(c.Handle) {
		s, current := t.index.server(r), r.covers(c) && !r.damaged()
		switch {
		case s == nil || s.state == dead:
		case s.state == silent:
			if current && !s.draining {
				h.waiting = append(h.waiting, s)
			}
		case !current:
			h.bad = append(h.bad, s)
		case s.draining:
			h.leaving = append(h.leaving, s)
		default:
			h.good = append(h.good, s)
		}
	}
}

// present is how many replicas can be read now.
func (h *locations) present() int { return len(h.good) + len(h.leaving) }

// need is the work that a sealed chunk calls for, the most urgent first.
type need int

const (
	needSecondCopy need = iota
	needThirdCopy
	needCopy
	needTrim
	needSpread
	needNothing
)

func (t *Table) need(c Chunk, h *locations) need {
	switch {
	case c.Open() || c.Length == 0 || c.Copies < 1 || c.Stripe != nil:
	case len(h.good)+len(h.waiting) < c.Copies:
		return min(need(max(h.present()-1, 0)), needCopy)
	case len(h.good) < c.Copies || t.sparedReplicas(c.Handle, c) > 0:
	case h.present()+len(h.bad) > c.Copies:
		return needTrim
	case countRacks(h.good) < min(c.Copies, len(t.racks)):
		return needSpread
	}
	return needNothing
}

func countRacks(servers []*server) (n int) {
	for i, s := range servers {
		if !slices.ContainsFunc(servers[:i], func(other *server) bool { return other.rack == s.rack }) {
			n++
		}
	}
	return n
}

// wanted returns how many replicas a chunk should have, or how many shards if it is coded.
func wanted(c Chunk) int {
	if c.Coded() {
		return c.Stripe.Shards()
	}
	return c.Copies
}

// unit returns the handle under which work on a chunk is filed: for a shard, that of its coded chunk.
func unit(c Chunk) uint64 { return cmp.Or(c.Stripe.GetHandle(), c.Handle) }

// sharedRack is the overlap of two servers in one rack.
const sharedRack = 1 << 16

// overlap is how much s shares its fate with the others. Lower is better, and
// any number of shared hosts is better than one more shared rack.
func overlap(s *server, others []*server) (n int) {
	for _, other := range others {
		if other != s && other.rack == s.rack {
			n += sharedRack
		}
		if other != s && other.host == s.host {
			n++
		}
	}
	return n
}

func without(servers []*server, s *server) []*server {
	return slices.DeleteFunc(slices.Clone(servers), func(other *server) bool { return other == s })
}

func addresses(servers []*server) []string {
	list := make([]string, len(servers))
	for i, s := range servers {
		list[i] = s.address
	}
	return list
}
