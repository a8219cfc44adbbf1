package masterd

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/replicas"
)

// store is how all of a master but its log sees the namespace. It offers no way to
// change that, so every change is a command of the log.
type store struct {
	audit atomic.Pointer[audit] // The last audit that finished here.
	warm  atomic.Bool           // The master has applied a command since it started.

	mu        sync.RWMutex // Guards the fields below, and the state itself.
	state     *namespace.State
	copier    copier
	caches    *caches       // The leader's, or nil.
	compactor *compactor    // Likewise.
	changed   chan struct{} // Closed by the next command; nil if nobody waits.
}

// copier copies the state. It marks the pages that it shares, so it needs the write lock.
type copier interface {
	Freeze() *namespace.View
	Checkpoint() (io.WriterTo, bool)
}

// query reads one thing from the state.
func query[T any](s *store, read func(*namespace.State) T) T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return read(s.state)
}

func (s *store) level() uint32            { return query(s, (*namespace.State).Level) }
func (s *store) counts() namespace.Counts { return query(s, (*namespace.State).Counts) }

// frozen is the tables at one instant.
type frozen struct {
	*namespace.View
	applied, heldBelow uint64
}

func (s *store) freeze() *frozen {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &frozen{s.copier.Freeze(), s.state.Counts().Applied, s.state.HeldBelow(time.Now().UnixNano())}
}

// checkpoint returns the state and its counts at one instant, or false during a snapshot.
func (s *store) checkpoint() (io.WriterTo, namespace.Counts, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	checkpoint, ok := s.copier.Checkpoint()
	return checkpoint, s.state.Counts(), ok
}

// nextChange returns a channel that the next command closes.
func (s *store) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Chunk and the methods after it implement replicas.Catalog.
func (s *store) Chunk(handle uint64) (replicas.Chunk, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if c, ok := s.state.Chunk(handle); ok {
		return c, true
	}
	return replicas.Chunk{}, false // The table takes the zero Chunk for one that is gone.
}

func (s *store) Chunks(from uint64, limit int) []replicas.Chunk {
	return query(s, func(state *namespace.State) []replicas.Chunk { return state.Chunks(from, limit) })
}

func (s *store) ChunkCount() int             { return int(s.counts().Chunks) }
func (s *store) NextHandle() uint64          { return s.counts().NextHandle }
func (s *store) Draining() []string          { return query(s, (*namespace.State).Draining) }
func (s *store) Spared() [][2]uint64         { return query(s, (*namespace.State).Spared) }
func (s *store) Roster() []*wire.RosterEntry { return query(s, (*namespace.State).Roster) }
