package masterd

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/waste"
)

// What is deleted goes in three steps: from the trash, then its inode, then its
// chunks. The replica table deletes the replicas of a chunk that is forgotten.
const (
	upkeepTick  = host.Tick
	upkeepBatch = 4096
	// Below one part in lowSpace of free space, the trash gives way.
	lowSpace = 20
	// crampedWait is for how long writers wait for room for all their copies, before they make do with fewer.
	crampedWait = 10 * time.Second
)

// reclaimer knows of space that has been freed, and does not show in heartbeats yet.
type reclaimer struct {
	mu        sync.Mutex // Guards the fields below.
	freed     uint64     // With copies, since a time within reclaimDelay of freedAt.
	since     time.Time
	freedAt   time.Time
	emptiedAt time.Time // When the trash last gave way.
	// crampedAt has, for each number of copies, since when no chain has had room for them all.
	crampedAt [wire.MaxCopies + 1]time.Time
}

func (r *reclaimer) noteFreed(bytes uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.freedAt = time.Now(); r.freedAt.Sub(r.since) > reclaimDelay {
		r.freed, r.since = 0, r.freedAt
	}
	r.freed += bytes
}

// recentlyFreed returns about what was freed within reclaimDelay.
func (r *reclaimer) recentlyFreed() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.freedAt) > reclaimDelay {
		return 0
	}
	return r.freed
}

// awaitsLongerChain reports whether a writer should wait, since its chain lacks servers that are
// full. A server that is full in a cluster with room is only smaller than the others.
func (l *leader) awaitsLongerChain(op *wire.Allocate) bool {
	cramped := len(op.Chain) < int(op.Copies) && l.replicas.Cramped(int(op.Copies))
	if cramped {
		_, cramped = waste.Least(l.replicas.Space())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	since := &l.crampedAt[op.Copies]
	if !cramped {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = time.Now()
	}
	return cramped && time.Since(*since) < crampedWait
}

// mayFreeSpace reports whether a writer that has found no room should wait.
func (l *leader) mayFreeSpace() bool {
	l.compactor.starve()
	l.mu.Lock()
	emptying := time.Since(l.emptiedAt) < reclaimDelay
	l.mu.Unlock()
	return emptying || l.recentlyFreed() > 0 || !l.compactor.exhausted.Load() ||
		query(l.store, func(s *namespace.State) bool { return s.Counts().Trash > 0 || s.Untidy() })
}

// shortage returns how many bytes of files the trash should give up now.
func (l *leader) shortage() int64 {
	l.mu.Lock()
	emptying := time.Since(l.emptiedAt) < reclaimDelay
	l.mu.Unlock()
	if limit := l.config.stateLimit(); emptying {
		return 0
	} else if limit > 0 && l.memory() > limit/10*9 {
		return math.MaxInt64
	}
	total, free := l.replicas.Space()
	short := int64(total/lowSpace) - int64(free)
	if l.compactor.starved() {
		short = max(short, wire.DefaultCopies*wire.ChunkSize)
	}
	if !l.compactor.exhausted.Load() {
		short -= int64(l.compactor.backlog.Load())
	}
	return (short - int64(l.recentlyFreed())) / wire.DefaultCopies
}

func (l *leader) emptyTrash() error {
	short := l.shortage()
	for ; ; short = 0 {
		ids := query(l.store, func(s *namespace.State) []uint64 {
			surplus := int(s.Counts().Trash) - l.config.TrashLimit
			return s.OldTrash(time.Now().Add(-l.config.TrashTime).UnixNano(), surplus, short, upkeepBatch)
		})
		if len(ids) == 0 {
			return nil
		}
		if short > 0 {
			l.config.Logger.Info("emptying the oldest of the trash to free space", "entries", len(ids))
			l.mu.Lock()
			l.emptiedAt = time.Now()
			l.mu.Unlock()
		}
		if _, err := l.own(&wire.Op{Op: &wire.Op_Discard{Discard: &wire.Discard{Ids: ids}}}); err != nil {
			return err
		}
	}
}

// purgeOrphans frees the inodes that have no name, but for those that are open.
// Asking the clients now saves every open a commit.
//
// An open file keeps the emptied directories above it too, since they say whose
// subtree and quota it is in.
func (l *leader) purgeOrphans() error {
	var inUse []uint64
	defer func() { l.inUse.Store(&inUse) }()
	for first := uint64(0); ; {
		orphans := query(l.store, func(s *namespace.State) []uint64 { return s.Orphans(first, upkeepBatch) })
		if len(orphans) == 0 {
			if first > 0 { // Some are open, and may stay so for long.
				host.Sleep(l.ctx, 4*upkeepTick)
			}
			return nil
		}
		answers, err := l.caches.broadcast(l.ctx, func() *wire.Event { return &wire.Event{Purging: orphans} })
		if err != nil || answers.missed {
			return err
		}
		inUse = slices.Compact(slices.Sorted(slices.Values(append(inUse, answers.kept...))))
		above := query(l.store, func(s *namespace.State) map[uint64]bool { return s.EmptyAbove(slices.Concat(inUse, *l.inUse.Load())) })
		closed := slices.DeleteFunc(slices.Clone(orphans), func(ino uint64) bool {
			_, open := slices.BinarySearch(inUse, ino)
			return open || above[ino]
		})
		if len(closed) == 0 {
			first = orphans[len(orphans)-1] + 1
		} else if _, err := l.own(&wire.Op{Op: &wire.Op_Purge{Purge: &wire.Purge{Inos: closed}}}); err != nil {
			return err
		}
	}
}

// tidy takes the extents that were cut out in bulk off their chunks, and finishes the deletion of snapshots.
func (l *leader) tidy() (err error) {
	for err == nil && query(l.store, (*namespace.State).Untidy) {
		_, err = l.own(&wire.Op{Op: &wire.Op_Tidy{Tidy: &wire.Tidy{}}})
	}
	return err
}

func (l *leader) collectChunks() error {
	for {
		var bytes uint64
		handles := query(l.store, func(s *namespace.State) []uint64 {
			handles := s.Unreferenced(upkeepBatch)
			for _, handle := range handles {
				chunk, _ := s.Chunk(handle)
				bytes += chunk.Stored()
			}
			return handles
		})
		if len(handles) == 0 {
			return nil
		}
		if bytes > 0 {
			l.noteFreed(bytes)
		}
		if _, err := l.own(&wire.Op{Op: &wire.Op_Collect{Collect: &wire.Collect{Handles: handles}}}); err != nil {
			return err
		}
	}
}
