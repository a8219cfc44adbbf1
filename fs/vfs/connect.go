package vfs

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/wire"
)

const (
	renewEvery = 500 * time.Millisecond
	// patience is how long a master may take to attach or renew, before the
	// client looks for another.
	patience = 2 * time.Second
	// downAfter is far longer than an election.
	downAfter = 5 * time.Second
	// farewell is how long a client that closes tries to end its session.
	farewell = 3 * time.Second
	// leaseMargin allows for clocks that run at different rates.
	leaseMargin = 200 * time.Millisecond
)

// connection is the client's standing with the masters.
type connection struct {
	cluster    string
	level      uint32   // The cluster's, as a master last told it; zero stands for 1.
	members    []string // The masters, as far as they have said.
	session    *session
	link       *link // Nil while no master serves this client.
	unlinkedAt time.Time
	leaseEnd   leaseclock.Time // The cache may be used until then.
	misfit     error           // Why the masters turn this client away, if they do.
	hopeless   bool            // A first connection need not wait for another answer.
	closing    bool
}

// coherent reports whether the cache may be used.
func (c *Client) coherent() bool { return c.leaseEnd.Left(c.leaseClock()) > 0 }

// Level returns the cluster's level. It can fall, when an older backup is restored.
func (c *Client) Level() uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(c.level, wire.FirstLevel)
}

// Down reports whether the masters have been out of reach for longer than a
// failover takes.
func (c *Client) Down() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link == nil && time.Since(c.unlinkedAt) > downAfter
}

// awaitLink returns a link that worked a moment ago.
func (c *Client) awaitLink(ctx context.Context) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	usable := func() bool { return c.link != nil && c.link.ctx.Err() == nil }
	err := c.until(ctx, func() bool { return usable() || c.hopeless && c.cluster == "" })
	switch {
	case err == nil && usable():
		return c.link, nil
	case c.misfit != nil:
		return nil, c.misfit
	case errors.Is(err, errTimedOut):
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "no leader among the masters at %s; check the addresses, and start a majority of them", strings.Join(c.config.Masters, ","))
	}
	return nil, err
}

// awaitFirstLink is awaitLink for as long as ctx lasts, which may be past the
// client's timeout. A master's refusal ends it sooner.
func (c *Client) awaitFirstLink(ctx context.Context) error {
	notice := time.AfterFunc(dialTimeout+time.Second, func() {
		c.config.Logger.Warn("waiting for the masters", "masters", strings.Join(c.config.Masters, ","))
	})
	defer notice.Stop()
	for {
		if _, err := c.awaitLink(ctx); wire.KindOf(err) != wire.Kind_UNAVAILABLE || ctx.Err() != nil {
			return err
		}
	}
}

func (c *Client) stayConnected() {
	for c.ctx.Err() == nil {
		// Shadows serve a read-only client while the search goes on.
		search, found := context.WithCancel(c.ctx)
		var shadows sync.WaitGroup
		if c.config.ReadOnly {
			shadows.Go(func() { c.useShadows(search) })
		}
		l := c.findLeader()
		found()
		shadows.Wait()
		if l != nil {
			c.use(l, c.renew)
		}
	}
}

func (c *Client) findLeader() *link {
	c.mu.Lock()
	s := c.session
	attach := &wire.Attach{Cluster: c.cluster, Session: s.id, Start: !s.started && !c.closing}
	c.mu.Unlock()
	l, expired := c.race(c.ctx, attach)
	if expired {
		c.expire(s)
	} else if l != nil {
		l.session = s
	}
	return l
}

func (c *Client) useShadows(ctx context.Context) {
	for pause := patience; sleep(ctx, pause) == nil; pause = 0 {
		if !c.mayUseShadows() {
			_ = sleep(ctx, patience)
			continue
		}
		c.mu.Lock()
		attach := &wire.Attach{Cluster: c.cluster, Shadow: true}
		c.mu.Unlock()
		if l, _ := c.race(ctx, attach); l != nil {
			c.config.Logger.Warn("no leader; reading from a shadow, which may be out of date")
			c.use(l, func(l *link) error {
				if !c.mayUseShadows() {
					return errBroken
				}
				_, err := l.call(c.ctx, &wire.Call{Call: &wire.Call_StatFs{StatFs: &wire.StatFS{}}})
				return err
			})
			// The kernel keeps ACLs with no timeout, and no leader knows of these.
			c.mu.Lock()
			observer := c.observer
			c.mu.Unlock()
			if observer != nil {
				observer.DropAll()
			}
		}
	}
}

// use makes l the client's link until it ends, or fails a probe.
func (c *Client) use(l *link, probe func(*link) error) {
	c.mu.Lock()
	// Another master knows nothing of what is cached, and the same one may have
	// answered a command on the old link.
	c.dropAll()
	if gap := time.Since(c.unlinkedAt); c.cluster != "" && gap > downAfter {
		c.config.Logger.Warn("the masters are back in reach", "after", gap.Round(time.Millisecond))
	}
	c.link, c.cluster, c.level, c.misfit = l, l.cluster, l.level, nil
	if l.session != nil {
		l.session.started = true
	}
	c.announce()
	c.mu.Unlock()

	var listener sync.WaitGroup
	listener.Go(func() { l.listen(c.handle) })
	for ; l.ctx.Err() == nil; _ = sleep(l.ctx, renewEvery) {
		c.check(l, probe)
	}
	listener.Wait()
	c.mu.Lock()
	c.link, c.unlinkedAt, c.leaseEnd = nil, time.Now(), leaseclock.Time{}
	c.mu.Unlock()
}

func (c *Client) check(l *link, probe func(*link) error) {
	defer time.AfterFunc(patience, l.close).Stop()
	if probe(l) != nil {
		l.close() // If the session is void, the next attach says so.
	}
}

func (c *Client) renew(l *link) error {
	sent := c.leaseClock()
	reply, err := l.call(c.ctx, &wire.Call{Call: &wire.Call_Renew{Renew: &wire.Renew{Revoked: l.revoked.Load()}}})
	if err != nil {
		return err
	}
	if len(reply.Revoked) > 0 {
		c.network.Keys.Revoke(reply.Revoked)
		l.revoked.Store(uint32(len(reply.Revoked)))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != l {
		return nil
	}
	c.members, c.level = reply.Masters, max(c.level, reply.Level)
	if end := sent.Add(time.Duration(reply.Lease) - leaseMargin); end.Compare(c.leaseEnd) > 0 {
		c.leaseEnd = end
	}
	return nil
}

// Ask makes a call that changes nothing, and rides through failovers.
func (c *Client) Ask(ctx context.Context, call *wire.Call) (*wire.Reply, error) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	for pause := backoff(0); ; {
		l, err := c.awaitLink(ctx)
		if err != nil {
			return nil, err
		}
		reply, err := l.call(ctx, call)
		if kind := wire.KindOf(err); kind != wire.Kind_NOT_LEADER && kind != wire.Kind_UNAVAILABLE || pause.wait(ctx) != nil {
			return reply, err
		}
	}
}
