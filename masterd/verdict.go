package masterd

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/masterd/internal/dashboard"
)

const (
	watchedFor     = 5 * time.Minute
	unwatchedEvery = 30 * time.Second
)

// verdicts is what a master remembers of asking the masters how the cluster is.
type verdicts struct {
	last               atomic.Pointer[health.ClusterStatus]
	judgedAt, wantedAt atomic.Int64 // In Unix nanoseconds.
	// goal is how many commands a leader had applied, when one first answered.
	goal atomic.Pointer[uint64]
}

// latest is the zero status until there is one.
func (v *verdicts) latest() health.ClusterStatus {
	v.wantedAt.Store(time.Now().UnixNano())
	if status := v.last.Load(); status != nil {
		return *status
	}
	return health.ClusterStatus{}
}

// due reports whether the verdict is to be renewed. That takes a connection to each master, so it is seldom while nobody looks and all is well.
func (v *verdicts) due() bool {
	since := func(at *atomic.Int64) time.Duration { return time.Since(time.Unix(0, at.Load())).Abs() }
	last := v.last.Load()
	return last == nil || last.Health != health.HealthOK || since(&v.wantedAt) < watchedFor || since(&v.judgedAt) > unwatchedEvery
}

// knownMasters returns the members or, until this master is in a cluster, those of its flags.
func (m *master) knownMasters() []string {
	if peers := m.log.Peers(); len(peers) > 0 {
		return peers
	}
	return slices.Concat(m.config.Peers, m.config.Join)
}

// judge is what gfsctl status does, from here.
func (m *master) judge(ctx context.Context) health.ClusterStatus {
	status, err := health.Status(ctx, m.network, m.knownMasters())
	if err != nil {
		status = health.ClusterStatus{Health: health.HealthDown, Reasons: []string{err.Error()}}
	}
	if ctx.Err() == nil { // A caller that gave up has learned nothing of the cluster.
		m.metrics.verdicts.last.Store(&status)
		m.metrics.verdicts.judgedAt.Store(time.Now().UnixNano())
	}
	for _, peer := range status.Masters {
		if peer.Address == status.Leader {
			m.metrics.verdicts.goal.CompareAndSwap(nil, &peer.Applied)
		}
	}
	return status
}

// ownState says how far this master's own copy of the namespace can be trusted.
// After a start, that is its last checkpoint, or empty, until a leader says how much
// of the log is committed.
func (m *master) ownState(ctx context.Context) dashboard.OwnState {
	v, leader := &m.metrics.verdicts, m.log.Leader()
	if leader != "" && v.goal.Load() == nil {
		m.judge(ctx)
	}
	state := dashboard.OwnState{HasLeader: leader != "", LastVerdict: v.latest()}
	if goal := v.goal.Load(); goal != nil {
		state.Loaded = m.store.counts().Applied >= *goal
	} else {
		state.Loaded = m.store.warm.Load()
	}
	return state
}
