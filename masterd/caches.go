package masterd

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	// maxTracked bounds the inodes tracked for one client. Past it, the client
	// is told to drop them all.
	maxTracked = 1 << 19
	// ackPatience is how long an event may go unacknowledged before the client's
	// lease is no longer renewed.
	ackPatience = wire.SessionLease / 2
	// flushPatience is the same for a flush, which may have to wait for chunkservers.
	flushPatience = 2 * time.Minute
)

// caches is a leader's record of what each client may have cached, and of the
// events that clients have yet to acknowledge.
//
// A client may use its cache only until its lease ends. So an event is settled
// when it is acknowledged, or when that lease has run out.
type caches struct {
	mu      sync.Mutex // Guards all that is reached from here.
	clients map[uint64]*client
	tickets map[[2]uint64]*ticket // By session and sequence, while unsettled.
	// takeover settles when every client has dropped what it cached under an
	// earlier leader, of which this one knows nothing.
	takeover *ticket
}

type client struct {
	leaseEnd time.Time
	lapsed   bool          // The lease has run out, and has not been renewed since.
	evicted  bool          // Its lease is never renewed again.
	silence  time.Duration // Since the last renewal, as counted by tick.
	// tracked has the inodes that the client may hold, each with the id of the
	// last event before it was read. Only a later event's acknowledgement
	// removes it.
	tracked   map[uint64]uint64
	lastEvent uint64
	pending   map[uint64]*pendingEvent
	dropping  uint64        // The id of an unacknowledged drop_all, or zero.
	unsent    []*wire.Event // For the attached stream.
	wake      chan struct{} // Of the attached stream, or nil.
}

type pendingEvent struct {
	event  *wire.Event
	since  time.Time
	ticket *ticket // May be nil.
}

// overdue reports whether the event costs its client its lease. Others may be
// waiting for it, and only the end of that lease frees them.
func (p *pendingEvent) overdue(now time.Time) bool {
	if p.event.Flush {
		return now.Sub(p.since) > flushPatience
	}
	return p.event.DropAll || now.Sub(p.since) > ackPatience
}

// ticket waits for a set of events.
type ticket struct {
	key     [2]uint64
	waiting int
	done    chan struct{}
	kept    []uint64 // From the acknowledgements.
	missed  bool     // Some client lapsed instead of answering.
}

func newTicket(key [2]uint64) *ticket {
	return &ticket{key: key, waiting: 1, done: make(chan struct{})}
}

// release ends one wait: that of an event, or the ticket's maker's own.
func (c *caches) release(t *ticket) {
	if t == nil {
		return
	}
	if t.waiting--; t.waiting == 0 {
		close(t.done)
		delete(c.tickets, t.key)
	}
}

func newCaches(sessions map[uint64]string) *caches {
	c := &caches{clients: map[uint64]*client{}, tickets: map[[2]uint64]*ticket{}, takeover: newTicket([2]uint64{})}
	for id := range sessions {
		c.add(id).dropAll(c.takeover)
	}
	c.release(c.takeover)
	return c
}

func (c *caches) add(id uint64) *client {
	cl := &client{leaseEnd: time.Now().Add(wire.SessionLease), tracked: map[uint64]uint64{}, pending: map[uint64]*pendingEvent{}}
	c.clients[id] = cl
	return cl
}

func (cl *client) send(event *wire.Event, t *ticket) {
	cl.lastEvent++
	event.Id = cl.lastEvent
	cl.pending[event.Id] = &pendingEvent{event, time.Now(), t}
	if t != nil {
		t.waiting++
	}
	if cl.wake != nil {
		cl.unsent = append(cl.unsent, event)
		cl.signal()
	}
}

func (cl *client) signal() {
	select {
	case cl.wake <- struct{}{}:
	default:
	}
}

func (cl *client) dropAll(t *ticket) {
	cl.send(&wire.Event{DropAll: true}, t)
	cl.dropping = cl.lastEvent
}

func (cl *client) track(ino uint64) {
	if wire.InSnapshot(ino) || wire.IsSnapshotDir(ino) {
		return
	}
	cl.tracked[ino] = cl.lastEvent
	if len(cl.tracked) > maxTracked && cl.dropping == 0 {
		cl.dropAll(nil)
	}
}

// track notes what a reply lets a session cache. The state is locked.
func (c *caches) track(session uint64, reply *wire.Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl := c.clients[session]
	if cl == nil {
		return
	}
	if reply.Dir != nil {
		cl.track(reply.Dir.Ino)
	}
	for _, e := range reply.Entries {
		cl.track(e.Attr.Ino)
	}
}

// applied tells clients what a command has changed. The state is locked.
func (c *caches) applied(cmd *wire.Command, a *namespace.Applied) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var changes []*wire.Change
	for i, result := range a.Outcome.Results {
		changes = append(changes, result.Changes...)
		if start := cmd.Ops[i].GetStartSession(); start != nil && result.Failure == nil && c.clients[start.Session] == nil {
			c.add(start.Session)
		}
		if end := cmd.Ops[i].GetEndSession(); end != nil && result.Failure == nil {
			c.remove(end.Session)
		}
	}
	var t *ticket
	for id, cl := range c.clients {
		var stale []*wire.Change
		for _, change := range changes {
			if id == a.Session { // It learns from the reply.
				cl.track(change.Ino)
			} else if _, ok := cl.tracked[change.Ino]; ok {
				stale = append(stale, &wire.Change{Ino: change.Ino, Names: change.Names, AllNames: change.AllNames})
			}
		}
		if stale == nil || cl.lapsed {
			continue
		}
		if t == nil {
			t = newTicket([2]uint64{a.Session, a.Sequence})
			c.tickets[t.key] = t
		}
		cl.send(&wire.Event{Changes: stale}, t)
	}
	c.release(t)
}

func (c *caches) remove(session uint64) {
	if cl := c.clients[session]; cl != nil {
		c.abandon(cl)
		if cl.wake != nil {
			close(cl.wake)
		}
		delete(c.clients, session)
	}
}

func (c *caches) abandon(cl *client) {
	for _, p := range cl.pending {
		if p.ticket != nil {
			p.ticket.missed = true
		}
		c.release(p.ticket)
	}
	clear(cl.pending)
	cl.unsent = nil
}

// attach makes a stream the session's own. The stream takes unsent events each
// time that the channel yields, until it is closed.
func (c *caches) attach(session uint64) (chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl := c.clients[session]
	if cl == nil {
		return nil, wire.Kind_EXPIRED
	}
	if cl.wake != nil {
		close(cl.wake)
	}
	cl.wake, cl.unsent = make(chan struct{}, 1), nil
	for _, id := range slices.Sorted(maps.Keys(cl.pending)) {
		cl.unsent = append(cl.unsent, cl.pending[id].event)
	}
	cl.signal()
	return cl.wake, nil
}

func (c *caches) takeUnsent(session uint64, wake chan struct{}) (events []*wire.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cl := c.clients[session]; cl != nil && cl.wake == wake {
		events, cl.unsent = cl.unsent, nil
	}
	return events
}

func (c *caches) acknowledge(session uint64, ack *wire.Ack) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl := c.clients[session]
	if cl == nil || cl.pending[ack.Event] == nil {
		return
	}
	p := cl.pending[ack.Event]
	delete(cl.pending, ack.Event)
	// No client has more to say: a changed inode may be kept by it, and by its kernel.
	ack.Kept = ack.Kept[:min(len(ack.Kept), len(p.event.Purging)+2*len(p.event.Changes))]
	for _, change := range p.event.Changes {
		if cl.tracked[change.Ino] < ack.Event && !slices.Contains(ack.Kept, change.Ino) {
			delete(cl.tracked, change.Ino)
		}
	}
	if cl.dropping == ack.Event {
		newer := map[uint64]uint64{} // A new map, since a map never shrinks.
		for ino, event := range cl.tracked {
			if event >= ack.Event {
				newer[ino] = event
			}
		}
		cl.tracked, cl.dropping = newer, 0
	}
	if p.ticket != nil {
		p.ticket.kept = append(p.ticket.kept, ack.Kept...)
	}
	c.release(p.ticket)
}

// renew returns how long the client may now use its cache, which may be zero.
func (c *caches) renew(session uint64) (time.Duration, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl := c.clients[session]
	if cl == nil {
		return 0, wire.Kind_EXPIRED
	} else if cl.evicted {
		return 0, nil
	}
	now := time.Now()
	if cl.lapsed {
		// It has missed events. From here on it gets them again, and it must
		// drop everything before it gets a lease.
		cl.lapsed, cl.leaseEnd = false, now.Add(wire.SessionLease)
		cl.dropAll(nil)
	}
	for _, p := range cl.pending {
		if p.overdue(now) {
			return 0, nil
		}
	}
	cl.leaseEnd, cl.silence = now.Add(wire.SessionLease), 0
	return wire.SessionLease, nil
}

// tick lets leases lapse, and returns the sessions that have been silent for
// the timeout. Silence is counted in ticks, so a stall of the master itself
// expires nobody.
func (c *caches) tick(period, timeout time.Duration) (expired []uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for id, cl := range c.clients {
		if !cl.lapsed && now.After(cl.leaseEnd) {
			cl.lapsed = true
			c.abandon(cl)
		}
		if cl.silence += period; cl.silence >= timeout {
			expired = append(expired, id)
		}
	}
	return expired
}

// gone reports whether a session has been silent for a whole lease, so that it
// must make way for one that wants its lock or directory.
func (c *caches) gone(session uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl := c.clients[session]
	return cl != nil && cl.lapsed && cl.silence >= wire.SessionLease
}

// usedByOthers reports whether any other session may have an inode cached.
func (c *caches) usedByOthers(session, ino uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, cl := range c.clients {
		if _, ok := cl.tracked[ino]; ok && id != session && !cl.lapsed {
			return true
		}
	}
	return false
}

func (c *caches) recall(session, dir uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cl := c.clients[session]; cl != nil && !cl.lapsed {
		cl.send(&wire.Event{Recall: []uint64{dir}}, nil)
	}
}

// broadcast sends an event to every client, and waits until it is settled.
func (c *caches) broadcast(ctx context.Context, event func() *wire.Event) (*ticket, error) {
	t := newTicket([2]uint64{})
	c.mu.Lock()
	for _, cl := range c.clients {
		if cl.lapsed {
			t.missed = true
		} else {
			cl.send(event(), t)
		}
	}
	c.release(t)
	c.mu.Unlock()
	return t, t.wait(ctx)
}

func (t *ticket) wait(ctx context.Context) error {
	select {
	case <-t.done:
		return nil
	case <-ctx.Done():
		return wire.Kind_NOT_LEADER
	}
}

// unsettled returns something that a command still waits for, or nil.
func (c *caches) unsettled(session, sequence uint64) *ticket {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.takeover.waiting > 0 {
		return c.takeover
	}
	return c.tickets[[2]uint64{session, sequence}]
}
