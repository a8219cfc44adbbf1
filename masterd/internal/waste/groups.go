package waste

import (
	"cmp"
	"iter"

	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	// minGain is the least that a rewrite must free, without copies.
	minGain = 256 << 10
	// maxGroup is the most chunks that one rewrite empties.
	maxGroup = 4096
)

// Groups returns at most so many groups of the candidates from the handle first on. Each fits in one
// new chunk, and is worth it. rooms has the longest chunk that can be made with one copy, with two and so on.
func (q *Queue) Groups(candidates iter.Seq[namespace.Use], rooms []uint64, first uint64, most int) (groups [][]uint64) {
	if len(rooms) == 0 {
		return nil
	}
	var group []uint64
	var live, gain uint64
	limit := maxGroup
	end := func() {
		if gain >= minGain || limit < maxGroup {
			groups = append(groups, group)
		}
		group, live, gain, limit = nil, 0, 0, maxGroup
	}
	for use := range candidates {
		room, own := rooms[min(int(use.Wanted), len(rooms))-1], cmp.Or(q.limits[use.Handle], maxGroup)
		if uint64(use.Live) > room || use.Handle < first {
			continue
		}
		if live+uint64(use.Live) > room || len(group) >= min(limit, own) {
			if end(); len(groups) == most {
				return groups
			}
		}
		group, live, gain, limit = append(group, use.Handle), live+uint64(use.Live), gain+use.Dead()/uint64(use.Copies), min(limit, own)
	}
	end()
	return groups
}
