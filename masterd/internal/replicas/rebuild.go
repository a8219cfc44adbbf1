package replicas

import (
	"cmp"
	"slices"
)

// planStripe finds one shard of a coded chunk to work on. To trim one can free a server for another, so each is tried.
func (l *leader) planStripe(j *job, all stripe, n need) outcome {
	result := stuck
	for _, plan := range []func(*job, stripe, *shard) outcome{l.planRebuild, l.planShardTrim} {
		for i := range all {
			*j = job{chunk: all[i].Chunk}
			if result = min(result, plan(j, all, &all[i])); result == planned {
				return result
			}
		}
	}
	if n == needSpread {
		return l.planShardSpread(j, all)
	} else if l.warm && all.lost() {
		l.unrepairable.add(all[0].Stripe.Handle)
	}
	return result
}

// planRebuild gives a shard a new replica, which its server copies or else decodes.
func (l *leader) planRebuild(j *job, all stripe, s *shard) outcome {
	if s.placed() || !l.warm && s.present()+len(s.bad) == 0 { // It may be on a server that has yet to report.
		return stuck
	}
	if j.sources = slices.Concat(s.good, s.leaving); len(j.sources) == 0 {
		for _, other := range all {
			if usable := slices.Concat(other.good, other.leaving, other.bad); len(usable) > 0 {
				j.sources = append(j.sources, usable[0])
			}
		}
		if len(j.sources) < int(s.Stripe.Data) {
			return stuck
		}
	}
	if slices.SortFunc(j.sources, func(a, b *server) int { return cmp.Compare(a.jobs, b.jobs) }); j.sources[0].jobs >= jobsPerServer {
		return blocked
	}
	return l.chooseTarget(j, append(l.siblings(s.Handle), s.good...), s.bad)
}

func (l *leader) planShardTrim(j *job, _ stripe, s *shard) outcome {
	if j.keep, j.drop = []*server{s.keeper}, s.surplus(); len(j.drop) == 0 {
		return stuck
	}
	return l.vouch(j)
}

// planShardSpread moves a shard from the rack that has most to one that has at least two fewer.
func (l *leader) planShardSpread(j *job, all stripe) outcome {
	kept := all.keepers()
	if !l.warm || len(kept) < len(all) {
		return stuck
	}
	s := slices.MaxFunc(all, func(a, b shard) int { return cmp.Compare(overlap(a.keeper, kept), overlap(b.keeper, kept)) })
	*j = job{chunk: s.Chunk, sources: s.good, drop: s.good}
	if result := l.chooseTarget(j, kept, nil); result != planned {
		return result
	}
	if overlap(j.target, without(kept, s.keeper))/sharedRack >= overlap(s.keeper, kept)/sharedRack {
		return stuck
	}
	j.keep = []*server{j.target}
	return l.vouch(j)
}
