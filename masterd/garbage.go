package masterd

import (
	"slices"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// What is deleted goes in three steps: from the trash, then its inode, then its
// chunks. The replica table deletes the replicas of a chunk that is forgotten.
const (
	upkeepTick  = 250 * time.Millisecond
	upkeepBatch = 4096
	// Below one part in lowSpace of free space, the trash gives way.
	lowSpace = 20
)

// mayFreeSpace reports whether a writer that has found no room should wait.
func (l *leader) mayFreeSpace() bool {
	l.starved.Store(true)
	return l.store.counts().Trash > 0 || l.reclaiming()
}

func (l *leader) reclaiming() bool {
	return time.Since(time.Unix(0, l.reclaimed.Load())) < reclaimDelay
}

func (l *leader) emptyTrash() error {
	var short int64
	if !l.reclaiming() {
		total, free := l.replicas.Space()
		if short = (int64(total/lowSpace) - int64(free)) / wire.DefaultCopies; l.starved.Swap(false) {
			short = max(short, wire.ChunkSize)
		}
	}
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
			l.reclaimed.Store(time.Now().UnixNano())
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
	defer func() { l.inUse = inUse }()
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
		above := query(l.store, func(s *namespace.State) map[uint64]bool { return s.EmptyAbove(slices.Concat(inUse, l.inUse)) })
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

func (l *leader) collectChunks() error {
	for {
		var bytes uint64
		handles := query(l.store, func(s *namespace.State) []uint64 {
			handles := s.Unreferenced(upkeepBatch)
			for _, handle := range handles {
				chunk, _ := s.Chunk(handle)
				bytes += uint64(chunk.Length)
			}
			return handles
		})
		if len(handles) == 0 {
			return nil
		}
		if bytes > 0 {
			l.reclaimed.Store(time.Now().UnixNano())
		}
		if _, err := l.own(&wire.Op{Op: &wire.Op_Collect{Collect: &wire.Collect{Handles: handles}}}); err != nil {
			return err
		}
	}
}
