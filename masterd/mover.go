package masterd

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	// inlineTime is how long inline chunks wait for more, so that a trickle of writes does not make a chunk of each.
	inlineTime = 5 * time.Second
	// inlineRoom is the free space that chunkservers must have for clients to get credit. Other writers would take
	// longer to fill it than the mover takes to notice, so a cluster is not left full with inline chunks to store.
	inlineRoom = 1 << 30
)

// mover is the leader's job that copies inline chunks to chunkservers, many to a chunk, as a client would write them.
type mover struct {
	*leader
	turn      host.Mutex // It is held while the mover has a chunk open.
	wake      chan struct{}
	able      atomic.Bool  // The chunkservers have room, and the last move did not fail.
	hurriedAt atomic.Int64 // When a reader last waited for a move, in Unix nanoseconds.

	// Only the mover's own goroutine uses the rest.
	emptyAt time.Time            // No inline chunk is older.
	avoid   map[string]time.Time // These chunkservers broke a chain, at these times.
}

func newMover(l *leader) *mover {
	return &mover{leader: l, wake: make(chan struct{}, 1), avoid: map[string]time.Time{}}
}

// hurry has all inline chunks moved at once. For a while no client gets credit, or a writer could keep a reader waiting for ever.
func (m *mover) hurry() {
	m.hurriedAt.Store(time.Now().UnixNano())
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *mover) hurried() bool { return time.Since(time.Unix(0, m.hurriedAt.Load())) < inlineTime }

// keepsUp reports whether more inline chunks are welcome.
func (m *mover) keepsUp() bool { return m.able.Load() && !m.hurried() }

func (m *mover) run() {
	for {
		err := m.round()
		if kind := wire.KindOf(err); kind == wire.Kind_NO_SPACE {
			m.mayFreeSpace()
		} else if kind != wire.Kind_UNAVAILABLE { // The status tells of chunkservers that are down.
			m.report(err)
		}
		select {
		case <-m.wake:
		case <-time.After(host.UntilNext(upkeepTick, time.Now())):
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *mover) round() error {
	held := m.inlineBytes()
	roomy := m.store.level() >= wire.InlineLevel && m.replicas.Roomy(query(m.store, (*namespace.State).RootCopies), inlineRoom)
	if held == 0 {
		m.emptyAt = time.Now()
		m.able.Store(roomy)
		return nil
	} else if roomy && m.keepsUp() && held < m.config.inlineLimit()/4 && time.Since(m.emptyAt) < inlineTime {
		return nil
	}
	if m.emptyAt = time.Now(); !roomy {
		m.able.Store(false)
	}
	err := m.moveAll()
	m.able.Store(roomy && err == nil)
	return err
}

func (m *mover) moveAll() (err error) {
	view := m.store.freeze()
	plan := view.NewPlan(nil)
	for handle, bytes := range view.InlineChunks() {
		if bytes.Intact() {
			plan.Empty(handle)
		} else {
			err = wire.Errorf(wire.Kind_CORRUPT, "a small write is damaged in this master's memory; empty its directory, and restart it")
		}
	}
	for _, r := range plan.Rewrites() {
		err = cmp.Or(m.move(view.View, r), err)
	}
	return cmp.Or(m.collectChunks(), err)
}

func (m *mover) move(view *namespace.View, r *namespace.Rewrite) error {
	maps.DeleteFunc(m.avoid, func(_ string, since time.Time) bool { return time.Since(since) > inlineTime })
	chain, err := m.replicas.Place(int(r.Copies), "", slices.Collect(maps.Keys(m.avoid)))
	if err != nil {
		return err
	} else if len(chain) < min(int(r.Copies), m.replicas.Expected(), 2) && !m.hurried() {
		return wire.Errorf(wire.Kind_UNAVAILABLE, "one replica would be less safe than the masters' log")
	}
	m.turn.Lock()
	defer m.turn.Unlock()
	handle, err := m.allocate(uint32(r.Copies), chain)
	if err != nil {
		return err
	}
	data := make([]byte, 0, r.Length)
	for _, e := range r.Sources {
		data = append(data, view.InlineOf(e).Data...)
	}
	err = m.upload(m.ctx, handle, chain, data)
	if broken, ok := errors.AsType[*chunkio.ChainError](err); ok && wire.KindOf(err) != wire.Kind_ACCESS { // A token is good a heartbeat later.
		m.avoid[broken.Server] = time.Now()
	} else if err == nil {
		err = m.relocate(r, handle)
	}
	return cmp.Or(err, m.seal(handle, 1))
}

// upload returns once data is on disk on the whole chain.
func (m *master) upload(ctx context.Context, handle uint64, chain []string, data []byte) error {
	var token chunktoken.Token
	if m.tokens != nil {
		token = m.tokens.Write(handle, chain)
	}
	w, err := chunkio.OpenWriter(ctx, m.network, m.dir.Cluster(), handle, chain, token)
	if err != nil {
		return err
	}
	defer w.Close()
	defer context.AfterFunc(ctx, w.Close)()
	for frame := range slices.Chunk(data, wire.FrameSize) {
		if _, err := w.Append(frame); err != nil {
			return err
		}
	}
	return w.Wait(ctx, uint32(len(data)))
}
