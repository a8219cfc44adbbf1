package masterd

import (
	"context"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// silentAfter is many renewals that did not come.
const silentAfter = 3 * time.Second

// Evict implements wire.ObserveServer. It goes on if its caller leaves.
//
// Once a session has ended, changes no longer wait for its cache. A client that is
// cut off cannot be told so, and would serve stale data for the rest of its lease.
// So the lease is left to run out first. If the term ends meanwhile, nothing is
// logged, and the next leader renews it.
func (o observer) Evict(ctx context.Context, request *wire.EvictRequest) (*wire.EvictReply, error) {
	return &wire.EvictReply{Failure: o.asLeader(ctx, func(ctx context.Context, l *leader) error { return l.evict(ctx, request.Session) })}, nil
}

func (l *leader) evict(ctx context.Context, session uint64) error {
	leaseEnd, ok := l.caches.refuseRenewals(session)
	if !ok {
		return wire.Kind_NOT_EXIST
	}
	l.config.Logger.Warn("evicting a client", "session", session, "host", query(l.store, (*namespace.State).Sessions)[session], "by", transport.Caller(ctx).Name)
	if !host.Sleep(l.ctx, time.Until(leaseEnd)) {
		return wire.Kind_NOT_LEADER
	}
	return l.endSession(session)
}

// refuseRenewals returns when a session's last lease ends.
func (c *caches) refuseRenewals(session uint64) (leaseEnd time.Time, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl := c.clients[session]
	if cl == nil {
		return time.Time{}, false
	}
	cl.evicted = true
	return cl.leaseEnd, true
}

// standing returns the state of a session, as operators see it.
func (c *caches) standing(session uint64) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch cl := c.clients[session]; {
	case cl != nil && cl.evicted:
		return "evicting"
	case cl == nil || cl.silence > silentAfter:
		return "silent"
	}
	return "up"
}
