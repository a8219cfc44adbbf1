package masterd

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/waste"
)

const (
	// A round examines chunks for at most examineTime, and at most examineBatch of them.
	examineTime  = 50 * time.Millisecond
	examineBatch = 4096
	// maxRewrites run at once, in a cluster with three chunkservers for each.
	maxRewrites = 16
	// starvedTime is for how long a writer that found no room counts as waiting.
	starvedTime = 2 * time.Second
)

// compactor is the one job that rewrites data. It frees dead bytes, gathers scattered
// files, and gives each chunk the copies or the code that its files want.
type compactor struct {
	*leader
	backlog   atomic.Uint64
	starvedAt atomic.Int64 // When a writer last found no room, in Unix nanoseconds.
	// exhausted is set while writers are starved and no rewrite would help them.
	exhausted atomic.Bool
	coding    atomic.Pointer[codingBacklog]

	mu       sync.Mutex      // Guards the news, which commands add to.
	news     map[uint64]bool // Chunks that changed, and whether they may have been sealed.
	rewanted map[uint64]bool // See Applied.Rewanted.

	// Only the compactor's own goroutine uses the rest.
	queue   *waste.Queue
	regions waste.Regions
	sharing namespace.Sharing
	urgent  map[uint64]bool // Chunks that may lack copies, or want another code.
	made    map[uint64]bool // Its own new chunks, until it hears of them.
	// A new leader knows nothing of earlier changes, so it examines each chunk below
	// sweepEnd once. It does so again at a new level, which may allow more.
	sweep, sweepEnd uint64
	level           uint32
	view            *frozen // This round's, once it has needed one.
}

func newCompactor(l *leader) *compactor {
	return &compactor{
		leader: l, news: map[uint64]bool{}, rewanted: map[uint64]bool{},
		queue: waste.NewQueue(), regions: waste.Regions{}, sharing: namespace.Sharing{}, urgent: map[uint64]bool{}, made: map[uint64]bool{},
	}
}

// applied is told of each command, under the store's lock.
func (c *compactor) applied(a *namespace.Applied) {
	if len(a.Chunks)+len(a.Shrunk)+len(a.Rewanted) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, handle := range a.Chunks {
		c.news[handle] = true
	}
	for _, handle := range a.Shrunk {
		if _, known := c.news[handle]; !known {
			c.news[handle] = false
		}
		c.exhausted.Store(false)
	}
	for _, ino := range a.Rewanted {
		c.rewanted[ino] = true
	}
}

func (c *compactor) starve() { c.starvedAt.Store(time.Now().UnixNano()) }

func (c *compactor) starved() bool { return time.Since(time.Unix(0, c.starvedAt.Load())) < starvedTime }

func (c *compactor) run() {
	for again := false; again && c.ctx.Err() == nil || host.Pace(c.ctx, upkeepTick); {
		worked, err := c.round()
		c.report(err)
		again = worked && err == nil
	}
}

// frozen returns the round's view. A round with nothing to do takes none.
func (c *compactor) frozen() *frozen {
	if c.view == nil {
		c.view = c.store.freeze()
	}
	return c.view
}

// round reports whether it rewrote anything.
func (c *compactor) round() (worked bool, err error) {
	defer func() { c.view = nil }()
	if err := c.sealLeftovers(); err != nil {
		return false, err
	}
	starved := c.starved()
	c.takeNews()
	finished, err := c.examine(starved)
	chooser := c.newChooser(starved)
	c.backlog.Store(c.queue.Backlog())
	c.coding.Store(chooser.codingBacklog())
	// A snapshot that is being copied would be left on the old chunks.
	if err != nil || query(c.store, (*namespace.State).Copying) || c.replicas.Collecting() {
		return false, err
	}
	jobs := chooser.choose()
	errs := make([]error, len(jobs))
	var rewrites sync.WaitGroup
	for i, j := range jobs {
		rewrites.Go(func() { errs[i] = c.carryOut(j) })
	}
	rewrites.Wait()
	for i, j := range jobs {
		worked = worked || errs[i] == nil
		for _, handle := range j.made {
			c.made[handle] = true
		}
		for _, handle := range j.victims {
			if errs[i] == nil {
				c.queue.Forget(handle) // If anything is left in it, that is news.
			} else if !errors.Is(errs[i], errNoRoom) {
				c.queue.Postpone(handle, len(j.victims))
			}
		}
		if !errors.Is(errs[i], errNoRoom) {
			err = cmp.Or(err, errs[i])
		}
	}
	c.exhausted.Store(starved && finished && !worked)
	return worked, err
}

// sealLeftovers ends session zero, which has the chunks of rewrites and moves that a failure cut short.
func (c *compactor) sealLeftovers() error {
	c.mover.turn.Lock()
	defer c.mover.turn.Unlock()
	if query(c.store, (*namespace.State).Rewriting) {
		return c.endSession(0)
	}
	return nil
}

func (c *compactor) takeNews() {
	c.mu.Lock()
	news, rewanted := c.news, c.rewanted
	c.news, c.rewanted = map[uint64]bool{}, map[uint64]bool{}
	c.mu.Unlock()
	for batch := range slices.Chunk(slices.Collect(maps.Keys(news)), examineBatch) {
		c.store.mu.RLock()
		for _, handle := range batch {
			if use, ok := c.store.state.Estimate(handle); ok {
				c.queue.Changed(use, news[handle] && !c.made[handle])
			} else {
				c.queue.Forget(handle)
			}
			delete(c.made, handle)
		}
		c.store.mu.RUnlock()
	}
	for ino := range rewanted {
		for handle := range c.frozen().ChunksOf(ino) {
			c.urgent[handle] = true
		}
	}
}

// examine finds out how some chunks are really used, and reports whether none is left.
func (c *compactor) examine(starved bool) (finished bool, err error) {
	if level := c.store.level(); level != c.level {
		c.level, c.sweep, c.sweepEnd = level, 0, c.store.NextHandle()
	}
	set, began, count := &wire.SetWantedCopies{}, time.Now(), 0
	for handle, fresh := range c.due(starved) {
		use, used := c.frozen().Examine(handle)
		if used && c.level >= namespace.BoundedLevel && (use.Wanted > use.Copies || use.Wanted < use.Copies && use.Sealed) {
			set.Chunks = append(set.Chunks, &wire.SetWantedCopies_Chunk{Handle: handle, Copies: uint32(use.Wanted)})
			use.Stored, use.Copies = use.Stored/uint64(use.Copies)*uint64(use.Wanted), use.Wanted
		}
		if used {
			c.queue.Examined(use)
		} else {
			c.queue.Forget(handle)
		}
		if fresh && use.Sealed {
			for region := range c.view.Fragments(handle) {
				c.regions.Add(region, c.view.Generation(region.Ino))
			}
		}
		if count++; count == examineBatch || time.Since(began) > examineTime {
			return false, c.setCopies(set)
		}
	}
	return true, c.setCopies(set)
}

// due yields the chunks to examine, the most urgent first, and whether each may have new fragments.
func (c *compactor) due(starved bool) func(yield func(uint64, bool) bool) {
	return func(yield func(uint64, bool) bool) {
		urgent := func(yield func(uint64, bool) bool) {
			for handle := range c.urgent {
				if delete(c.urgent, handle); !yield(handle, false) {
					return
				}
			}
		}
		order := []iter.Seq2[uint64, bool]{urgent, c.queue.Due(starved)}
		if starved { // Only those that have lost bytes can make room.
			slices.Reverse(order)
		}
		for _, chunks := range order {
			for handle, fresh := range chunks {
				if !yield(handle, fresh) {
					return
				}
			}
		}
		for c.sweep < c.sweepEnd {
			next := c.store.Chunks(c.sweep, 1)
			if len(next) == 0 {
				c.sweep = c.sweepEnd
			} else if c.sweep = next[0].Handle + 1; next[0].Handle < c.sweepEnd && !yield(next[0].Handle, true) {
				return
			}
		}
	}
}

// setCopies gives chunks the copies that their files want. At the first level commands
// raise all copies themselves, and there is no safe way to lower them.
func (c *compactor) setCopies(set *wire.SetWantedCopies) error {
	if len(set.Chunks) == 0 {
		return nil
	}
	set.Applied = c.view.applied
	_, err := c.own(&wire.Op{Op: &wire.Op_SetWantedCopies{SetWantedCopies: set}})
	for _, want := range set.Chunks {
		if chunk, ok := c.store.Chunk(want.Handle); ok && chunk.Copies != int(want.Copies) {
			c.urgent[want.Handle] = true
		}
	}
	return err
}
