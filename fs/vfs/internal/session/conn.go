// Package session is a client's standing with the masters. It finds the leader, keeps a stream to it and a lease from
// it, and carries calls and commands through failovers. It knows nothing of inodes. Its invariants:
//
//  1. A command is sent again under one sequence number until its outcome is known,
//     and never in another session. So it acts at most once.
//  2. The lease counts from when its renewal was sent, and ends with the link.
//  3. An event is handled before any reply that the master sent after it.
//
// The caller of an exported method holds the monitor's lock.
package session

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
)

const (
	renewEvery  = 500 * time.Millisecond
	patience    = 2 * time.Second        // A master may take so long to attach or renew, before the client looks for another.
	headStart   = 500 * time.Millisecond // The user's addresses may answer before the masters' own, which may lead to the same.
	downAfter   = 5 * time.Second        // This is far longer than an election.
	farewell    = 3 * time.Second        // A client that closes tries for so long to end its session.
	leaseMargin = 200 * time.Millisecond // This allows for clocks that run at different rates.
)

// Config says how to reach the masters, and whom to give their news.
type Config struct {
	Masters       []string
	Host          string // This machine's name.
	Network       transport.Network
	Clock         leaseclock.Clock
	MayUseShadows func() bool // It is nil unless the client began read-only, and is called without the lock.
	Handover      *Handover   // If it is not nil, the client goes on with another's session.

	// These are called with the lock held.
	OnLink      func()                                            // A master begins to serve the client, and knows nothing of its cache.
	OnShadowEnd func()                                            // A shadow, which sent no invalidations, has stopped serving it.
	OnExpiry    func()                                            // The current session is void, and is about to be replaced.
	OnEvent     func(*wire.Event) func(context.Context) *wire.Ack // Only its result may wait, in a task of its own.
}

// Session is what the log knows a client by.
type Session struct {
	ID          uint64
	Cluster     string // It is empty until a leader has taken the session.
	Expired     bool
	HadLocks    bool     // OnExpiry sets this if the session ends with locks.
	sequence    uint64   // This number was the last to be used.
	outstanding []uint64 // These commands have no outcome yet. They are in order.
}

func newSession() *Session { return &Session{ID: rand.Uint64() | 1} }

// Conn is a client's connection to whichever master serves it, in one session after another.
type Conn struct {
	Level    uint32          // A master last gave this as the cluster's level. Zero stands for 1.
	Members  []string        // A master last named these as the masters.
	LeaseEnd leaseclock.Time // The cache may be used until then.

	config     Config
	mon        *monitor.Monitor
	cluster    string
	session    *Session
	credit     uint32 // The link's master last allowed so many uncommitted inline bytes.
	link       *link  // It is nil while no master serves this client.
	unlinkedAt time.Time
	refusal    error // It says why the masters turn this client away, if they do.
	hopeless   bool  // A first connection need not wait for another answer.
	closing    bool
	settling   map[chan struct{}]bool // Each is closed, and leaves, when a command of Commit's is settled.
}

// New starts to look for the leader.
func New(mon *monitor.Monitor, config Config) *Conn {
	c := &Conn{config: config, mon: mon, session: newSession(), settling: map[chan struct{}]bool{}}
	if config.Handover != nil {
		c.takeOver(config.Handover)
	}
	mon.Go(c.stayConnected)
	return c
}

// Current returns the session in which new commands are made.
func (c *Conn) Current() *Session { return c.session }

// Cluster returns the cluster's id.
func (c *Conn) Cluster() string { return c.cluster }

// Coherent reports whether the lease still runs, so that the cache may be used.
func (c *Conn) Coherent() bool { return c.LeaseEnd.Left(c.config.Clock()) > 0 }

// Credit returns how many inline bytes the current session may have uncommitted.
func (c *Conn) Credit() uint64 {
	if c.link == nil || c.link.session != c.session {
		return 0
	}
	return uint64(c.credit)
}

// Linked reports whether a leader serves the client.
func (c *Conn) Linked() bool { return c.link != nil && c.link.session != nil }

// Down reports whether the masters have been out of reach for longer than a failover takes.
func (c *Conn) Down() bool { return c.link == nil && time.Since(c.unlinkedAt) > downAfter }

// AwaitMaster waits for a link for as long as ctx lasts, which may be past the
// client's timeout. A master's refusal ends it sooner.
func (c *Conn) AwaitMaster(ctx context.Context) error {
	for {
		if _, err := c.awaitLink(ctx); wire.KindOf(err) != wire.Kind_UNAVAILABLE || ctx.Err() != nil {
			return err
		}
	}
}

// awaitLink returns a link that worked a moment ago.
func (c *Conn) awaitLink(ctx context.Context) (*link, error) {
	usable := func() bool { return c.link != nil && c.link.ctx.Err() == nil }
	switch err := c.mon.Until(ctx, func() bool { return usable() || c.hopeless && c.cluster == "" }); {
	case err == nil && usable():
		return c.link, nil
	case c.refusal != nil:
		return nil, c.refusal
	case errors.Is(err, monitor.ErrTimedOut):
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "no leader among the masters at %s; check the addresses, and start a majority of them", strings.Join(c.config.Masters, ","))
	default:
		return nil, err
	}
}

func (c *Conn) stayConnected() {
	for c.mon.Life.Err() == nil {
		searching, found := context.WithCancel(c.mon.Life)
		var shadows sync.WaitGroup
		if c.config.MayUseShadows != nil { // Shadows serve a read-only client while the search goes on.
			shadows.Go(func() { c.useShadows(searching) })
		}
		s := c.session
		l, expired := c.race(c.mon.Life, &wire.Attach{Session: s.ID, Start: s.Cluster == "" && !c.closing})
		if expired {
			c.expire(s)
		}
		found()
		if c.mon.Unlocked(shadows.Wait); l != nil {
			l.session, s.Cluster = s, l.cluster
			c.use(l, c.renew)
		}
	}
}

// useShadows is called without the lock.
func (c *Conn) useShadows(ctx context.Context) {
	for pause := patience; host.Sleep(ctx, pause); {
		if pause = patience; !c.config.MayUseShadows() {
			continue
		}
		c.mon.Lock()
		if l, _ := c.race(ctx, &wire.Attach{Shadow: true}); l != nil {
			c.mon.Log.Warn("no leader; reading from a shadow, which may be out of date")
			c.use(l, func(l *link) error {
				if !c.config.MayUseShadows() {
					return errBroken
				}
				_, err := l.call(c.mon.Life, &wire.Call{Call: &wire.Call_StatFs{StatFs: &wire.StatFS{}}})
				return err
			})
			c.config.OnShadowEnd()
		}
		c.mon.Unlock()
		pause = 0
	}
}

// use makes l the client's link until it ends, or fails a probe. Probes run without the lock.
func (c *Conn) use(l *link, probe func(*link) error) {
	c.config.OnLink() // Even the same master may have answered a command on the old link.
	if gap := time.Since(c.unlinkedAt); c.cluster != "" && gap > downAfter {
		c.mon.Log.Warn("the masters are back in reach", "after", gap.Round(time.Millisecond))
	}
	c.link, c.cluster, c.Level, c.refusal = l, l.cluster, l.level, nil
	c.mon.Announce()
	c.mon.Unlocked(func() {
		var listener sync.WaitGroup
		listener.Go(func() { l.listen(c.handle) })
		for ; l.ctx.Err() == nil; host.Sleep(l.ctx, renewEvery) {
			l.check(probe)
		}
		listener.Wait()
	})
	c.link, c.unlinkedAt, c.LeaseEnd, c.credit = nil, time.Now(), leaseclock.Time{}, 0
}

// renew is the probe of a leader.
func (c *Conn) renew(l *link) error {
	sent := c.config.Clock()
	reply, err := l.call(c.mon.Life, &wire.Call{Call: &wire.Call_Renew{Renew: &wire.Renew{Revoked: l.revoked.Load()}}})
	if err != nil {
		return err
	}
	if len(reply.Revoked) > 0 {
		c.config.Network.Keys.Revoke(reply.Revoked)
		l.revoked.Store(uint32(len(reply.Revoked)))
	}
	defer c.mon.Enter().Unlock()
	if c.link == l {
		c.Members, c.Level, c.credit = reply.Masters, max(c.Level, reply.Level), reply.Credit
		if end := sent.Add(time.Duration(reply.Lease) - leaseMargin); end.Compare(c.LeaseEnd) > 0 {
			c.LeaseEnd = end
		}
	}
	return nil
}

// handle passes an event on at once, and acknowledges it when all that it asks for is done.
func (c *Conn) handle(l *link, event *wire.Event) {
	defer c.mon.Enter().Unlock()
	acknowledge := c.config.OnEvent(event)
	c.mon.Announce()
	c.mon.Go(func() {
		ack := acknowledge(l.ctx)
		c.mon.Unlocked(func() {
			if l.send(&wire.Call{Call: &wire.Call_Ack{Ack: ack}}); event.DropAll {
				l.check(c.renew) // The master grants no lease until it has that acknowledgement.
			}
		})
	})
}

// expire gives up a void session, and starts another.
func (c *Conn) expire(s *Session) {
	if s.Expired {
		return
	} else if c.closing { // End waits for nothing else.
		c.mon.Stop()
		return
	}
	c.mon.Log.Warn("this client's session expired; its locks and unsent writes are lost")
	c.config.OnExpiry()
	s.Expired, c.session, c.LeaseEnd = true, newSession(), leaseclock.Time{}
	if c.link != nil {
		c.link.close()
	}
	c.mon.Announce()
}

// End tries to end the session, and starts no other. A new leader holds up all changes
// for a session that is left behind, so an election is worth waiting for.
func (c *Conn) End() {
	s, l := c.session, c.link
	c.closing = true
	if l == nil && s.Cluster != "" && c.refusal == nil && !c.Down() || l != nil && l.session == s {
		ctx, cancel := context.WithTimeout(c.mon.Life, farewell)
		defer cancel()
		// If this fails, the master expires the session by itself.
		_, _ = c.Run(ctx, s, &wire.Op{Op: &wire.Op_EndSession{EndSession: &wire.EndSession{Session: s.ID}}}, func([]*wire.Result) {})
	}
}
