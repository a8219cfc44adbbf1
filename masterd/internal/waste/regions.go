package waste

import (
	"iter"
	"time"

	"github.com/gfs/gfs/masterd/internal/namespace"
)

// Regions is the parts of files that have gained fragments, by inode.
type Regions map[uint64]*file

type file struct {
	regions    map[uint64]bool
	generation uint64
	since      time.Time // When it was first seen with that generation.
}

// Add notes a region of a file that has the given generation.
func (all Regions) Add(r namespace.Region, generation uint64) {
	if all[r.Ino] == nil {
		all[r.Ino] = &file{regions: map[uint64]bool{}, generation: generation, since: time.Now()}
	}
	all[r.Ino].regions[r.Index] = true
}

// Due yields, and forgets, the regions of files that nobody has overwritten lately.
// Gathering the others would only multiply their writes.
func (all Regions) Due(generationOf func(ino uint64) uint64) iter.Seq[namespace.Region] {
	return func(yield func(namespace.Region) bool) {
		for ino, f := range all {
			if time.Since(f.since) < Quiet {
				continue
			} else if now := generationOf(ino); now != f.generation {
				f.generation, f.since = now, time.Now()
				continue
			}
			for index := range f.regions {
				if delete(f.regions, index); len(f.regions) == 0 {
					delete(all, ino)
				}
				if !yield(namespace.Region{Ino: ino, Index: index}) {
					return
				}
			}
		}
	}
}
