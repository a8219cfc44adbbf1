// Package store keeps a chunkserver's replicas, one plain file each:
//
//	chunks/XX/HANDLE.chunk   XX is the handle's low byte
//	drafts/N                 replicas being built; emptied at each start
//	term.N                   the highest term of any leader obeyed
//
//	0                                     4 KiB                    68 KiB
//	| "GFSCHUNK" format handle CRC32 ...  | a checksum per block   | data ...
//
// A block is written once, and a replica grows only through the Writer that
// created it. What Writer.Sync has returned survives a loss of power. After one,
// a replica may end in garbage that fails its checksums; nothing refers to it,
// and the store checks only the ranges that it is asked to.
//
// A Store is safe for concurrent use. The lock order is Store.termMu,
// Store.names, Store.mu, fileCache.mu.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/gfs/gfs/fs/datadir"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// Store is the replicas on a set of disks.
type Store struct {
	volumes  []*volume
	capacity uint64
	log      *slog.Logger
	files    fileCache
	serial   atomic.Uint64 // Names scratch files.
	turn     atomic.Uint64 // Takes the disks in turn.
	// Condemned counts the replicas found damaged since Open.
	Condemned atomic.Uint64

	// names[handle%fanOut] orders the changes to a replica's file name with
	// those to its entry in the index.
	names [fanOut]host.Mutex

	// termMu guards changes of term, and each volume's term. An order holds one unit
	// of it, and whoever raises the term holds them all.
	termMu *semaphore.Weighted
	term   atomic.Uint64

	mu    sync.Mutex // Guards all below, and the marked fields of replica and volume.
	index map[uint64]*replica
	used  uint64 // The footprints of replicas, and the growth of open Writers.
	feeds map[*Feed]struct{}
}

// replica is one file. A rebuilt chunk gets a new one.
type replica struct {
	handle uint64
	volume *volume

	// Guarded by Store.mu.
	length  uint32
	damaged bool
	wrong   bool    // Its blocks pass their checksums, but some are not the right ones.
	writer  *Writer // Nil once closed.
}

// Open loads the replicas on the disks, and fails only if no disk works. A
// capacity of zero means all that the disks have.
func Open(disks []Dir, capacity uint64, log *slog.Logger) (*Store, error) {
	s := &Store{capacity: capacity, log: log, termMu: semaphore.NewWeighted(allOrders), index: map[uint64]*replica{}, feeds: map[*Feed]struct{}{}}
	var failures []error
	for _, disk := range disks {
		v := &volume{Dir: disk}
		s.volumes = append(s.volumes, v)
		if err := s.load(v); err != nil {
			s.failVolume(v, err)
			failures = append(failures, err)
		}
	}
	if len(failures) == len(disks) {
		return nil, fmt.Errorf("%w: %w", errNoDisk, datadir.Advise(cmp.Or(failures...)))
	}
	return s, nil
}

// Close closes the cached files. Every other call must have returned.
func (s *Store) Close() { s.files.clear() }

func noChunk(handle uint64) error {
	return wire.Errorf(wire.Kind_NO_CHUNK, "chunk %016x is not here", handle)
}

func (s *Store) lockName(handle uint64) *host.Mutex {
	mu := &s.names[handle%fanOut]
	mu.Lock()
	return mu
}

func (s *Store) lookup(handle uint64) *replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index[handle]
}

// Has reports whether the store has a replica, in any state.
func (s *Store) Has(handle uint64) bool { return s.lookup(handle) != nil }

// add indexes a replica in place of any other. The caller holds s.mu.
func (s *Store) add(r *replica) {
	if old := s.index[r.handle]; old != nil {
		s.drop(old)
	}
	s.index[r.handle] = r
	s.used += footprint(r.length)
	s.changed(r.handle)
}

// drop forgets a replica and aborts its writer. The caller holds s.mu.
func (s *Store) drop(r *replica) {
	if s.index[r.handle] != r {
		return
	}
	delete(s.index, r.handle)
	s.used -= footprint(r.length)
	if r.writer != nil {
		close(r.writer.dropped)
	}
	s.files.forget(r)
	s.changed(r.handle)
}

// resize sets the length of an indexed replica. The caller holds s.mu.
func (s *Store) resize(r *replica, length uint32) {
	s.used += footprint(length) - footprint(r.length)
	r.length = length
}

// Delete removes a replica, if there is one, and aborts its Writer. A loss of
// power may bring it back, to be reported and deleted again.
func (s *Store) Delete(handle uint64) error {
	defer s.lockName(handle).Unlock()
	r := s.lookup(handle)
	if r == nil {
		return nil
	}
	// The last close of a deleted file is slow, and must not happen under s.mu.
	s.files.forget(r)
	if err := r.volume.remove(nameOf(handle)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s.diskError(r.volume, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(r)
	return nil
}
