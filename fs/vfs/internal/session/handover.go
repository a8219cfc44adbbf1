package session

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Handover is what another Conn needs to go on with a session. The masters take that for a new link of the
// same client: they go on tracking what it has read, and send again the events that were not acknowledged.
type Handover struct {
	Cluster  string
	Members  []string
	Level    uint32
	Session  uint64
	Sequence uint64
}

// Quiet reports whether a leader serves the client, and every command's outcome is known and settled.
func (c *Conn) Quiet() bool {
	return c.Linked() && c.link.session == c.session && len(c.session.outstanding) == 0 && len(c.settling) == 0
}

// AwaitQuiet returns once the commands that have been made so far no longer keep the Conn from being Quiet.
func (c *Conn) AwaitQuiet(ctx context.Context) error {
	s, last := c.session, c.session.sequence
	err := c.mon.Until(ctx, func() bool {
		return c.Linked() && c.link.session == c.session && (len(s.outstanding) == 0 || s.outstanding[0] > last)
	})
	for rest := slices.Collect(maps.Keys(c.settling)); len(rest) > 0 && err == nil; rest = rest[1:] {
		err = c.mon.Receive(ctx, rest[0])
	}
	return err
}

// Handover describes a Conn that is Quiet. If another takes over, this one must be stopped before the lock is let go.
func (c *Conn) Handover() Handover {
	return Handover{Cluster: c.cluster, Members: c.Members, Level: c.Level, Session: c.session.ID, Sequence: c.session.sequence}
}

func (c *Conn) takeOver(h *Handover) {
	c.cluster, c.Members, c.Level, c.unlinkedAt = h.Cluster, h.Members, h.Level, time.Now()
	c.session = &Session{ID: h.Session, Cluster: h.Cluster, sequence: h.Sequence}
}
