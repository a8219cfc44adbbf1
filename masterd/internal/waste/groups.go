package waste

import (
	"cmp"
	"iter"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	// minGain is the least that a rewrite must free, without copies.
	minGain = 256 << 10
	// maxGroup is the most chunks that one rewrite empties.
	maxGroup = 4096
)

// group is chunks of one code that are to be emptied together.
type group struct {
	handles    []uint64
	live, gain uint64
	limit      int
}

// Groups returns at most so many groups of the candidates from the handle first on. Each fits in one
// new chunk, and is worth it. room gives the longest chunk that can be made in a form.
func (q *Queue) Groups(candidates iter.Seq[namespace.Use], room func(namespace.Form) uint64, first uint64, most int) (groups [][]uint64) {
	open := map[wire.Code]*group{}
	end := func(g *group) {
		if len(groups) < most && (g.gain >= minGain || g.limit < maxGroup) {
			groups = append(groups, g.handles)
		}
		*g = group{limit: maxGroup}
	}
	for use := range candidates {
		longest, own := room(namespace.Form{Code: use.Code, Copies: use.Wanted}), q.limit(use.Handle)
		if uint64(use.Live) > longest || use.Handle < first {
			continue
		}
		if open[use.Code] == nil {
			open[use.Code] = &group{limit: maxGroup}
		}
		g := open[use.Code]
		if g.live+uint64(use.Live) > longest || len(g.handles) >= min(g.limit, own) {
			if end(g); len(groups) == most {
				return groups
			}
		}
		*g = group{append(g.handles, use.Handle), g.live + uint64(use.Live), g.gain + use.Dead()/uint64(use.Copies), min(g.limit, own)}
	}
	for _, g := range open {
		end(g)
	}
	return groups
}

// limit returns the largest group that a chunk may be in.
func (q *Queue) limit(handle uint64) int { return cmp.Or(q.limits[handle], maxGroup) }
