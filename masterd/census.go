package masterd

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// censusRest is how many times its own length a census for monitoring waits for the next.
const censusRest = 50

// censuses is a leader's count of what holds the stored bytes. One reads every extent,
// so it is taken only when somebody asks and something has changed.
type censuses struct {
	taking host.Mutex
	last   atomic.Pointer[census]
	wanted atomic.Bool // Monitoring has asked since the last.
}

type census struct {
	*wire.Census
	of           censusKey
	began, ended time.Time
}

// censusKey is what must change before another census could differ.
type censusKey struct{ applied, used, heldBelow uint64 }

// takeCensus returns one that began after the call, or would be the same.
func (l *leader) takeCensus() *wire.Census {
	asked := time.Now()
	l.censuses.taking.Lock()
	defer l.censuses.taking.Unlock()
	now := &census{began: time.Now()}
	view := l.store.freeze()
	now.of = censusKey{view.applied, l.replicas.Used(), view.heldBelow}
	if last := l.censuses.last.Load(); last != nil && (last.of == now.of || last.began.After(asked)) {
		return last.Census
	}
	now.Census = view.Census(*l.inUse.Load(), view.heldBelow, l.replicas.Stored)
	held := now.Live + now.Snapshots + now.Trash + now.Backups
	now.Used = max(now.of.used, held) // The chunkservers' figures lag.
	now.Reclaimable, now.ended = now.Used-held, time.Now()
	l.censuses.last.Store(now)
	return now.Census
}

// recentCensus returns the leader's last one at once, or nil, and has another taken soon.
func (m *master) recentCensus() *wire.Census {
	l := m.leader.Load()
	if l == nil {
		return nil
	}
	if l.censuses.wanted.Store(true); l.censuses.last.Load() == nil {
		return nil
	}
	return l.censuses.last.Load().Census
}

func (l *leader) refreshCensus() error {
	if last := l.censuses.last.Load(); (last == nil || time.Since(last.ended) > censusRest*last.ended.Sub(last.began)) && l.censuses.wanted.Swap(false) {
		l.takeCensus()
	}
	return nil
}

// Census implements wire.AdminServer.
func (a admin) Census(ctx context.Context, _ *wire.AdminRequest) (*wire.AdminReply, error) {
	reply := &wire.AdminReply{}
	reply.Failure = a.asLeader(ctx, func(_ context.Context, l *leader) error {
		reply.Census = l.takeCensus()
		return nil
	})
	return reply, nil
}
