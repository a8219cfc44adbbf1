package masterd

import (
	"hash/crc64"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/replicas"
)

// machine joins the namespace to the log, and lets others read it.
type machine struct {
	logger       *slog.Logger
	keys         *keys.Keys // Told of revocations; may be nil.
	chunkChanged func(handle uint64)
	replaced     func()                // Told when a checkpoint has replaced the state; may be nil.
	audit        atomic.Pointer[audit] // The last one that finished here.

	mu      sync.RWMutex // Guards the fields below.
	state   *namespace.State
	caches  *caches       // The leader's, or nil.
	changed chan struct{} // Closed by the next command; nil if nobody waits.
	warm    bool          // It has followed a leader since it started.
}

type audit struct{ applied, hash uint64 }

// notify has the table told of each change to the chunks from now on.
func (m *machine) notify(table *replicas.Table) {
	m.chunkChanged, m.replaced = table.Changed, table.Recheck
}

// Apply implements raftlog.Machine. Caches are told under the same lock as the
// change, so no read can slip between the two.
func (m *machine) Apply(encoded []byte) any {
	var cmd wire.Command
	if err := proto.Unmarshal(encoded, &cmd); err != nil {
		// Going on would make this master differ from the others.
		panic("the operation log is damaged; if a majority of the masters is intact, move this one's directory aside and they refill it; if not, see gfsctl restore --help: " + err.Error())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.warm = true
	revoked := len(m.state.Revoked())
	applied := m.state.Apply(&cmd)
	if len(m.state.Revoked()) != revoked {
		m.keys.Revoke(m.state.Revoked())
	}
	for _, handle := range applied.Chunks {
		m.chunkChanged(handle)
	}
	if m.caches != nil && applied.Err == nil && !applied.Replayed {
		m.caches.applied(&cmd, applied)
	}
	if applied.Audit {
		m.startAudit()
	}
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
	return applied
}

func (m *machine) startAudit() {
	checkpoint, ok := m.state.Checkpoint()
	if !ok {
		return
	}
	applied := m.state.Counts().Applied
	go func() {
		hash := crc64.New(crc64.MakeTable(crc64.ECMA))
		if _, err := checkpoint.WriteTo(hash); err != nil {
			m.logger.Error("cannot hash the namespace", "error", err)
			return
		}
		m.audit.Store(&audit{applied, hash.Sum64()})
	}()
}

// Checkpoint implements raftlog.Machine.
func (m *machine) Checkpoint() (io.WriterTo, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Checkpoint()
}

// Restore implements raftlog.Machine.
func (m *machine) Restore(r io.Reader) error {
	state, err := namespace.Restore(r)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = state
	m.keys.Revoke(state.Revoked())
	if m.replaced != nil {
		m.replaced()
	}
	return nil
}

// Levels implements raftlog.Leveled.
func (m *machine) Levels() (current, newest uint32) { return m.level(), wire.NewestLevel }

func (m *machine) level() uint32 { return query(m, (*namespace.State).Level) }

// nextChange returns a channel that the next command closes.
func (m *machine) nextChange() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

// query reads one thing from the state.
func query[T any](m *machine, read func(*namespace.State) T) T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return read(m.state)
}

func (m *machine) counts() namespace.Counts { return query(m, (*namespace.State).Counts) }

// Chunk and the four methods after it implement replicas.Catalog.
func (m *machine) Chunk(handle uint64) (replicas.Chunk, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if c, ok := m.state.Chunk(handle); ok {
		return replicas.Chunk(c), true
	}
	return replicas.Chunk{}, false // The table takes the zero Chunk for one that is gone.
}

func (m *machine) Chunks(from uint64, limit int) []replicas.Chunk {
	found := query(m, func(s *namespace.State) []namespace.Chunk { return s.Chunks(from, limit) })
	chunks := make([]replicas.Chunk, len(found))
	for i, c := range found {
		chunks[i] = replicas.Chunk(c)
	}
	return chunks
}

func (m *machine) ChunkCount() int    { return int(m.counts().Chunks) }
func (m *machine) NextHandle() uint64 { return m.counts().NextHandle }
func (m *machine) Draining() []string { return query(m, (*namespace.State).Draining) }
