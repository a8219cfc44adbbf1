package vfs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/wire"
)

// session is what the log knows this client by, with all that is void once the
// master expires it.
type session struct {
	id          uint64
	started     bool
	sequence    uint64   // The last one used.
	outstanding []uint64 // In order.
	leases      map[*node]bool
	packs       map[uint32]*stream // By number of copies.
	locked      map[*node]bool
	nextIno     uint64 // Reserved numbers run from here to endIno.
	endIno      uint64
	reserve     *change // The request for more, if one is out.
	fenced      bool    // It expired while it held locks.
}

func newSession() *session {
	return &session{id: rand.Uint64() | 1, leases: map[*node]bool{}, packs: map[uint32]*stream{}, locked: map[*node]bool{}}
}

// expire gives up all that belonged to a void session, and starts another.
func (c *Client) expire(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != s {
		return
	} else if c.closing { // Close waits for nothing else.
		c.cancel(errClosed)
		return
	}
	c.config.Logger.Warn("this client's session expired; its locks and unsent writes are lost")
	c.enqueueAllData()
	for _, ch := range c.queued {
		c.fail(ch, wire.Kind_EXPIRED)
	}
	for stream := range c.streams {
		c.endStream(stream)
	}
	for n := range s.leases {
		n.lease = nil
	}
	// A lock may stand for any file, so no open file may be written on its strength.
	s.fenced = len(s.locked) > 0
	for _, n := range c.nodes {
		if len(n.writes) > 0 {
			c.tellWriters(n, wire.Kind_EXPIRED)
		}
		for _, f := range n.files {
			if f.writable && s.fenced || s.locked[n] {
				f.lose(wire.Kind_EXPIRED)
			}
		}
		n.locks = nil
	}
	c.session, c.leaseEnd = newSession(), leaseclock.Time{}
	if c.observer != nil { // The old session missed events, and the new one tracks nothing.
		go c.observer.DropAll()
	}
	if c.link != nil {
		c.link.close()
	}
	c.announce()
}

// command is one entry for the log. It is sent again, under the same sequence
// number, until a master says what became of it.
type command struct {
	session  *session
	sequence uint64
	began    uint64 // The cache's stamp.
	ops      []*wire.Op

	// abandoned has later attempts carry a harmless operation instead. Their
	// answer is either the real outcome, or proof that there never will be one.
	abandoned atomic.Bool
	doubtful  atomic.Bool           // Some attempt may have been applied.
	refusal   atomic.Pointer[error] // Why the last attempt was put off.
}

var nothing = []*wire.Op{{Op: &wire.Op_Seal{Seal: &wire.Seal{}}}}

func (c *Client) newCommand(s *session, ops []*wire.Op) *command {
	s.sequence++
	s.outstanding = append(s.outstanding, s.sequence)
	return &command{session: s, sequence: s.sequence, began: c.stamp, ops: ops}
}

// deliver returns the command's reply, or an error that no retry can mend.
func (c *Client) deliver(cmd *command) (*wire.Reply, error) {
	for pause := backoff(0); ; {
		reply, err := c.attempt(cmd)
		switch kind := wire.KindOf(err); {
		case kind == wire.Kind_EXPIRED && cmd.doubtful.Load():
			return nil, wire.Errorf(wire.Kind_UNKNOWN_OUTCOME, "the client's session expired before it learnt the outcome")
		case kind == wire.Kind_UNAVAILABLE:
			cmd.refusal.Store(&err)
		case kind != wire.Kind_NOT_LEADER:
			return reply, err
		}
		if err := pause.wait(c.ctx); err != nil {
			return nil, err
		}
	}
}

func (c *Client) attempt(cmd *command) (*wire.Reply, error) {
	l, err := c.awaitLink(c.ctx)
	if err != nil {
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "%v", err)
	}
	if l.session == nil {
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "the masters have no leader")
	} else if l.session != cmd.session {
		return nil, wire.Kind_EXPIRED
	}
	c.mu.Lock()
	sent := &wire.Command{Sequence: cmd.sequence, Acknowledged: cmd.session.outstanding[0], Ops: cmd.ops}
	c.mu.Unlock()
	doubtful := cmd.doubtful.Swap(true)
	if cmd.abandoned.Load() {
		sent.Ops = nothing
	}
	reply, err := l.call(c.ctx, &wire.Call{Call: &wire.Call_Command{Command: sent}})
	if err != nil && !errors.Is(err, wire.Kind_NOT_LEADER) {
		cmd.doubtful.Store(doubtful)
	}
	if errors.Is(err, wire.Kind_EXPIRED) {
		c.expire(cmd.session)
	}
	return reply, err
}

// conclude brings the cache up to date with a command. reply may be nil.
func (c *Client) conclude(cmd *command, reply *wire.Reply) {
	i := slices.Index(cmd.session.outstanding, cmd.sequence)
	cmd.session.outstanding = slices.Delete(cmd.session.outstanding, i, i+1)
	c.learn(cmd, reply.GetOutcome().GetResults())
	c.announce()
}

// settle waits until no other client can use what a command made untrue.
func (c *Client) settle(ctx context.Context, sequence uint64) error {
	_, err := c.Ask(ctx, &wire.Call{Call: &wire.Call_Settle{Settle: &wire.Settle{Sequence: sequence}}})
	return err
}

// run sends one operation as a command of its own, and waits until it is settled.
func (c *Client) run(ctx context.Context, s *session, op *wire.Op) (*wire.Result, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	op.Time = time.Now().UnixNano()
	c.mu.Lock()
	cmd := c.newCommand(s, []*wire.Op{op})
	c.mu.Unlock()
	var reply *wire.Reply
	var err error
	done := make(chan struct{})
	go func() { // It outlives a caller that gives up: the cache must hear the outcome.
		defer close(done)
		reply, err = c.deliver(cmd)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.conclude(cmd, reply)
	}()
	bounded, cancel := c.bound(ctx)
	defer cancel()
	if why := c.receive(bounded, done); why != nil {
		return nil, cmd.abandon(why)
	}
	if errors.Is(err, wire.Kind_NO_SPACE) && cmd.doubtful.Load() {
		return nil, unknownOutcome(err) // An earlier leader may have had room.
	} else if err != nil {
		return nil, err
	}
	result := reply.Outcome.Results[0]
	// A new chunk changes nothing that is cached, and flushes must not wait for caches.
	if reply.Unsettled && op.GetAllocate() == nil {
		if err := c.settle(ctx, cmd.sequence); err != nil {
			return nil, unknownOutcome(err)
		}
	}
	return result, result.Failure.Err()
}

func unknownOutcome(why error) error { return fmt.Errorf("%w: %w", wire.Kind_UNKNOWN_OUTCOME, why) }

func (cmd *command) abandon(why error) error {
	cmd.abandoned.Store(true)
	if refusal := cmd.refusal.Load(); refusal != nil && errors.Is(why, errTimedOut) {
		why = *refusal
	}
	if cmd.doubtful.Load() {
		return unknownOutcome(why)
	}
	return why
}

// runInAnySession is run for an operation that means the same in a new session,
// unless it may have been made on the strength of a lock of s.
func (c *Client) runInAnySession(ctx context.Context, s *session, op *wire.Op) (*wire.Result, error) {
	for {
		result, err := c.run(ctx, s, op)
		c.mu.Lock()
		again := errors.Is(err, wire.Kind_EXPIRED) && c.session != s && !s.fenced
		s = c.session
		c.mu.Unlock()
		if !again {
			return result, err
		}
	}
}

var errReadOnly = wire.Errorf(wire.Kind_READ_ONLY, "the client is read-only")

// Change makes a direct command, after all that this client has queued. inos are
// the inodes that it reads or changes, as far as they are known.
func (c *Client) Change(ctx context.Context, op *wire.Op, inos ...uint64) (*wire.Result, error) {
	if c.ReadOnly() {
		return nil, errReadOnly
	}
	c.mu.Lock()
	s := c.session
	var before []*change
	for _, ino := range inos {
		n := c.node(ino)
		n.busy++
		defer c.unbusy(n)
		before = append(before, c.enqueueData(n))
	}
	before = append(before, c.barrier())
	c.mu.Unlock()
	if err := c.await(ctx, before...); err != nil {
		return nil, err
	}
	return c.runInAnySession(ctx, s, op)
}

func (c *Client) unbusy(n *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n.busy--
	c.discardIfGone(n)
	c.announce()
}
