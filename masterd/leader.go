package masterd

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/raftlog"
)

// leader is a master during one term.
type leader struct {
	*master
	term      *raftlog.Term
	ctx       context.Context // Ends with the term.
	authority *wire.Authority
	caches    *caches
	compactor *compactor
	mover     *mover
	censuses  censuses
	reclaimer

	copying   chan struct{}            // Wakes the copier of snapshots.
	rostering chan struct{}            // Holds a token while a change to the roster is made.
	inUse     atomic.Pointer[[]uint64] // The sorted orphans that were open at the last purge.
	diverged  atomic.Pointer[string]
}

func (m *master) leadWhenElected(ctx context.Context) error {
	for {
		term, err := m.log.Lead(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		m.config.Logger.Info("leading", "term", term.Number)
		m.lead(ctx, term)
		m.config.Logger.Info("no longer leading", "term", term.Number)
	}
}

func (m *master) lead(ctx context.Context, term *raftlog.Term) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term.Context(), cancel)()
	l := &leader{
		master: m, term: term, ctx: ctx, copying: make(chan struct{}, 1), rostering: make(chan struct{}, 1),
		authority: &wire.Authority{Cluster: m.dir.Cluster(), Term: term.Number},
	}
	l.inUse.Store(new([]uint64))
	l.compactor, l.mover = newCompactor(l), newMover(l)
	m.store.mu.Lock()
	l.caches = newCaches(m.store.state.Sessions())
	m.store.caches, m.store.compactor = l.caches, l.compactor
	m.store.mu.Unlock()
	l.report(l.raiseNewCluster())
	m.replicas.Review() // No chunk is placed on a server that the roster keeps out.
	m.leader.Store(l)

	var tasks sync.WaitGroup
	tasks.Go(func() { m.replicas.Lead(ctx, l.authority) })
	tasks.Go(l.copySnapshots)
	tasks.Go(func() { l.every(upkeepTick, l.runSchedules) })
	tasks.Go(func() { l.every(sessionTick, l.expireSessions) })
	tasks.Go(func() { l.every(upkeepTick, l.emptyTrash) })
	tasks.Go(func() { l.every(upkeepTick, l.purgeOrphans) })
	tasks.Go(func() { l.every(upkeepTick, l.collectChunks) })
	tasks.Go(func() { l.every(upkeepTick, l.endHolds) })
	tasks.Go(func() { l.every(upkeepTick, l.keepRoster) })
	tasks.Go(func() { l.every(upkeepTick, l.revokeAgain) })
	tasks.Go(func() { l.every(upkeepTick, l.tidy) })
	tasks.Go(func() { l.every(sessionTick, l.watchMemory) })
	tasks.Go(func() { l.every(upkeepTick, l.refreshCensus) })
	tasks.Go(l.compactor.run)
	tasks.Go(l.mover.run)
	tasks.Go(func() { l.every(m.config.AuditEvery, l.audit) })
	<-ctx.Done()
	m.leader.Store(nil)
	tasks.Wait()
	m.store.mu.Lock()
	m.store.caches, m.store.compactor = nil, nil
	m.store.mu.Unlock()
}

// every runs a task once in each period, as far as it keeps up, until the term ends.
func (l *leader) every(period time.Duration, task func() error) {
	for host.Pace(l.ctx, period) {
		l.report(task())
	}
}

func (l *leader) report(err error) {
	if err != nil && l.ctx.Err() == nil && !errors.Is(err, wire.Kind_NOT_LEADER) {
		l.config.Logger.Warn("upkeep failed, and will be tried again", "error", err)
	}
}

// logError turns the log's errors into those that clients know.
func logError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raftlog.ErrNoSpace):
		return wire.Errorf(wire.Kind_NO_SPACE, "the master's disk is full")
	}
	return wire.Kind_NOT_LEADER
}

func (l *leader) propose(ctx context.Context, cmd *wire.Command) (*namespace.Applied, error) {
	cmd.Time = time.Now().UnixNano()
	encoded, err := proto.Marshal(cmd)
	if err != nil {
		return nil, wire.Errorf(wire.Kind_INVALID, "malformed command: %v", err)
	}
	// Only the entry that raises the level is marked with it: no master gets past
	// that one without knowing the level.
	value, err := l.term.ProposeAt(ctx, max(cmd.Ops[0].GetRaiseLevel().GetLevel(), wire.FirstLevel), encoded)
	if err != nil {
		return nil, logError(err)
	}
	applied := value.(*namespace.Applied)
	return applied, applied.Err
}

// own logs one of the master's own operations.
func (l *leader) own(op *wire.Op) (*wire.Result, error) {
	applied, err := l.propose(l.ctx, &wire.Command{Ops: []*wire.Op{op}})
	if err != nil {
		return nil, err
	}
	result := applied.Outcome.Results[0]
	return result, result.Failure.Err()
}

const (
	sessionTick = host.Tick
	recallEvery = 500 * time.Millisecond
)

func (l *leader) expireSessions() error {
	for _, session := range l.caches.tick(sessionTick, l.config.SessionTimeout) {
		if err := l.expire(session); err != nil {
			return err
		}
	}
	return nil
}

func (l *leader) expire(session uint64) error {
	l.config.Logger.Warn("expiring a silent client", "session", session, "host", query(l.store, (*namespace.State).Sessions)[session])
	return l.endSession(session)
}

func (l *leader) endSession(session uint64) error {
	_, err := l.own(&wire.Op{Op: &wire.Op_EndSession{EndSession: &wire.EndSession{Session: session}}})
	return err
}

// await returns when the state passes the test, or the time is up.
func (l *leader) await(ctx context.Context, limit time.Duration, test func(*namespace.State) bool) error {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		changed := l.store.nextChange()
		if query(l.store, test) {
			return nil
		}
		select {
		case <-changed:
		case <-timer.C:
			return nil
		case <-ctx.Done():
			return wire.Kind_NOT_LEADER
		}
	}
}

// pastDelegations runs try until no other session's delegation is in its way.
func (l *leader) pastDelegations(ctx context.Context, try func() error) error {
	for {
		err := try()
		delegation, ok := errors.AsType[*namespace.Delegated](err)
		if !ok {
			return err
		}
		if l.caches.gone(delegation.Session) {
			err = l.expire(delegation.Session)
		} else {
			l.caches.recall(delegation.Session, delegation.Ino)
			err = l.await(ctx, recallEvery, func(s *namespace.State) bool { return !s.Holds(delegation) })
		}
		if err != nil {
			return err
		}
	}
}
