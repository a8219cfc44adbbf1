package masterd

import (
	"hash/crc64"
	"io"
	"log/slog"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/replicas"
)

// machine applies the log's commands to a store. Only the log has it.
type machine struct {
	*store
	writable *namespace.Machine // The store's state, under the store's lock.
	keys     *keys.Keys         // Told of revocations; may be nil.
	replicas *replicas.Table    // Told of changes to chunks; may be nil.
	logger   *slog.Logger
	auditing sync.WaitGroup
}

// audit is the hash of the state after so many commands.
type audit struct{ applied, hash uint64 }

func newMachine(own *keys.Keys, logger *slog.Logger) *machine {
	empty := namespace.New()
	return &machine{store: &store{state: empty.State, copier: empty}, writable: empty, keys: own, logger: logger}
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
	m.warm.Store(true)
	revoked := len(m.state.Revoked())
	applied := m.writable.Apply(&cmd)
	if len(m.state.Revoked()) != revoked {
		m.keys.Revoke(m.state.Revoked()) // Under the lock, so that no revoked peer gets the next token secrets.
	}
	if m.replicas != nil && len(applied.Chunks) > 0 {
		m.replicas.Changed(applied.Chunks...)
	}
	if m.caches != nil && applied.Err == nil && !applied.Replayed {
		m.caches.applied(&cmd, applied)
		m.compactor.applied(applied)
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
	checkpoint, ok := m.writable.Checkpoint()
	if !ok {
		return
	}
	applied := m.state.Counts().Applied
	m.auditing.Go(func() {
		hash := crc64.New(crc64.MakeTable(crc64.ECMA))
		if _, err := checkpoint.WriteTo(hash); err != nil {
			m.logger.Error("cannot hash the namespace", "error", err)
			return
		}
		m.audit.Store(&audit{applied, hash.Sum64()})
	})
}

// Checkpoint implements raftlog.Machine.
func (m *machine) Checkpoint() (io.WriterTo, bool) {
	checkpoint, _, ok := m.checkpoint()
	return checkpoint, ok
}

// Restore implements raftlog.Machine.
func (m *machine) Restore(r io.Reader) error {
	state, err := namespace.Restore(r)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.writable, m.state, m.copier = state, state.State, state
	m.keys.Revoke(state.Revoked())
	if m.replicas != nil {
		m.replicas.Recheck()
	}
	return nil
}

// Levels implements raftlog.Leveled.
func (m *machine) Levels() (current, newest uint32) { return m.level(), wire.NewestLevel }
