package replicas

import (
	"cmp"
	"slices"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// The index has each shard as a chunk of its own, but health and work are judged for the
// whole stripe, under the coded chunk's handle.

// shard is where one shard of a stripe is.
type shard struct {
	Chunk
	locations
	keeper *server // The good replica that is to stay. No two shards have the same.
}

// placed reports whether the shard needs no new replica.
func (s *shard) placed() bool { return s.keeper != nil || len(s.waiting) > 0 }

// surplus returns the replicas that are to go once the shard has a keeper.
func (s *shard) surplus() []*server {
	if s.keeper == nil {
		return nil
	}
	return without(slices.Concat(s.good, s.leaving, s.bad), s.keeper)
}

type stripe []shard

// surveyStripe chooses keepers that doubted, which may be nil, does not object to.
func (t *Table) surveyStripe(of *wire.Stripe, doubted func(Chunk, *server) bool) stripe {
	all := make(stripe, of.Shards())
	order := make([]*shard, len(all))
	for i := range all {
		all[i].Chunk, order[i] = namespace.ShardOf(of, i), &all[i]
		t.survey(all[i].Chunk, &all[i].locations)
	}
	slices.SortStableFunc(order, func(a, b *shard) int { return cmp.Compare(len(a.good), len(b.good)) })
	var kept []*server
	for _, s := range order {
		cost := func(candidate *server) int {
			if doubted != nil && doubted(s.Chunk, candidate) {
				return 1 << 30
			}
			return overlap(candidate, kept)
		}
		for _, candidate := range s.good {
			if !slices.Contains(kept, candidate) && (s.keeper == nil || cost(candidate) < cost(s.keeper)) {
				s.keeper = candidate
			}
		}
		if s.keeper != nil {
			kept = append(kept, s.keeper)
		}
	}
	return all
}

func (all stripe) keepers() (servers []*server) {
	for _, s := range all {
		if s.keeper != nil {
			servers = append(servers, s.keeper)
		}
	}
	return servers
}

// present returns how many shards can be read now, and how many of those count for safety, being on different servers.
func (all stripe) present() (shards, apart int) {
	var leaving []*server
	for _, s := range all {
		if s.present() > 0 {
			shards++
		}
		if s.keeper != nil {
			apart++
		} else if i := slices.IndexFunc(s.leaving, func(l *server) bool { return !slices.Contains(leaving, l) }); i >= 0 {
			apart, leaving = apart+1, append(leaving, s.leaving[i])
		}
	}
	return shards, apart
}

// lost reports whether too few shards are left to decode even a block, with those that are expected back.
func (all stripe) lost() bool {
	left := 0
	for _, s := range all {
		left += min(s.present()+len(s.waiting)+len(s.bad), 1)
	}
	return left < int(all[0].Stripe.Data)
}

// stripeNeed is need for a coded chunk. The fewer shards it has to spare, the sooner it is repaired.
func (t *Table) stripeNeed(c Chunk, all stripe) need {
	present, _ := all.present()
	switch {
	case c.Open():
	case slices.ContainsFunc(all, func(s shard) bool { return !s.placed() }):
		return min(need(max(present-int(c.Stripe.Data), 0)), needCopy)
	case slices.ContainsFunc(all, func(s shard) bool { return len(s.surplus()) > 0 }):
		return needTrim
	case len(t.racks) > 1 && mostInOneRack(all.keepers()) > t.fewestInOneRack(len(all)):
		return needSpread
	}
	return needNothing
}

// fewestInOneRack returns how many of so many shards the fullest rack must have.
func (t *Table) fewestInOneRack(shards int) (most int) {
	for held := 0; held < shards && most < shards; {
		held, most = 0, most+1
		for _, servers := range t.racks {
			held += min(servers, most)
		}
	}
	return most
}

func mostInOneRack(servers []*server) (most int) {
	for _, s := range servers {
		most = max(most, 1+overlap(s, servers)/sharedRack)
	}
	return most
}

// siblings returns the servers that have another shard of the same stripe, or nil if the handle is not a shard's.
// It needs no Catalog, since the coded chunk's handle parts each run of shards from the one before.
func (t *Table) siblings(handle uint64) (servers []*server) {
	if !t.shards.has(handle) {
		return nil
	}
	other := handle
	for t.shards.has(other - 1) {
		other--
	}
	for ; t.shards.has(other); other++ {
		for _, r := range t.index.records(other) {
			if s := t.index.server(r); other != handle && s != nil && s.state != dead && !s.draining {
				servers = append(servers, s)
			}
		}
	}
	return servers
}

// ShardMap says where a stripe's shards are.
func (t *Table) ShardMap(of *wire.Stripe) *wire.ShardMap {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.shardMap(of)
}

func (t *Table) shardMap(of *wire.Stripe) *wire.ShardMap {
	m := &wire.ShardMap{Stripe: of}
	for i := range of.Shards() {
		var sound, doubtful []string
		for _, r := range t.index.records(of.Shard(i)) {
			switch s := t.index.server(r); {
			case s == nil || r.length < of.ShardLength:
			case s.state == up && !r.damaged():
				sound = append(sound, s.address)
			default:
				doubtful = append(doubtful, s.address)
			}
		}
		m.Shards = append(m.Shards, &wire.ShardMap_Shard{Replicas: append(sound, doubtful...), Doubtful: len(sound) == 0})
	}
	return m
}

// locateShards lists the servers that have a shard of a coded chunk, as Locate orders them, and
// says for each data shard which of them has it sound. That is past their end if none has.
func (t *Table) locateShards(of *wire.Stripe, nearHost string) (list []string, homes []uint32) {
	choices := make([]choice, 0, of.Shards())
	t.mu.RLock()
	near := t.byHost[nearHost]
	for i := range of.Shards() {
		for _, r := range t.index.records(of.Shard(i)) {
			if s := t.index.server(r); s != nil && r.length >= of.ShardLength {
				choices = append(choices, choice{s.address, s.rankReplica(r, near), i})
			}
		}
	}
	t.mu.RUnlock()
	sortChoices(choices)
	homes = slices.Repeat([]uint32{uint32(len(choices))}, int(of.Data))
	for i, o := range choices {
		if o.rank >= rankDead && choices[0].rank < rankDead {
			break
		}
		if list = append(list, o.address); o.shard < len(homes) && o.rank < rankDamaged {
			homes[o.shard] = min(homes[o.shard], uint32(i))
		}
	}
	return list, homes
}

// readable returns the parts of a coded chunk that lie in those data shards which has reports. It knows none of a packed one.
func readable(of *wire.Stripe, has func(index int) bool) (ranges []*wire.Range) {
	for i := range int(of.Data) {
		start, end := uint64(i)*uint64(of.ShardLength), uint64(i+1)*uint64(of.ShardLength)
		switch last := len(ranges) - 1; {
		case of.Packed || !has(i):
		case last >= 0 && ranges[last].End == start:
			ranges[last].End = end
		default:
			ranges = append(ranges, &wire.Range{Start: start, End: end})
		}
	}
	return ranges
}

// Remains reports whether a chunk is coded and cannot be decoded, and if so returns what can be read of it.
func (t *Table) Remains(c Chunk) (ranges []*wire.Range, lost bool) {
	if !c.Coded() {
		return nil, false
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	all := t.surveyStripe(c.Stripe, nil)
	return readable(c.Stripe, func(i int) bool { return all[i].present() > 0 }), all.lost()
}
