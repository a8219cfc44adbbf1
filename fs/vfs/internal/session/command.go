package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
)

// Ask makes a call that changes nothing, and rides through failovers.
func (c *Conn) Ask(ctx context.Context, call *wire.Call) (reply *wire.Reply, err error) {
	ctx, cancel := c.mon.Bound(ctx)
	defer cancel()
	for pause := monitor.Backoff(0); ; {
		l, err := c.awaitLink(ctx)
		if err != nil {
			return nil, err
		}
		c.mon.Unlocked(func() { reply, err = l.call(ctx, call) })
		if kind := wire.KindOf(err); kind != wire.Kind_NOT_LEADER && kind != wire.Kind_UNAVAILABLE || !c.mon.Sleep(ctx, pause.Next()) {
			return reply, err
		}
	}
}

// command is one entry for the log.
type command struct {
	session  *Session
	sequence uint64
	ops      []*wire.Op
	doubtful bool  // Some attempt may have been applied.
	refusal  error // It says why the last attempt was put off.
}

// nothing is what a command carries once its caller has given up. The answer to it is
// either the real outcome, or proof that there never will be one.
var nothing = []*wire.Op{{Op: &wire.Op_Seal{Seal: &wire.Seal{}}}}

func (s *Session) begin(ops ...*wire.Op) *command {
	s.sequence++
	s.outstanding = append(s.outstanding, s.sequence)
	return &command{session: s, sequence: s.sequence, ops: ops}
}

// conclude lets the masters forget a command's outcome.
func (c *Conn) conclude(cmd *command) {
	i := slices.Index(cmd.session.outstanding, cmd.sequence)
	cmd.session.outstanding = slices.Delete(cmd.session.outstanding, i, i+1)
	c.mon.Announce()
}

// Run sends one operation as a command of its own, and waits until it is settled.
// learn is given the results, if there are any, even after the caller has given up.
func (c *Conn) Run(ctx context.Context, s *Session, op *wire.Op, learn func([]*wire.Result)) (*wire.Result, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	op.Time = time.Now().UnixNano()
	cmd, done := s.begin(op), make(chan struct{})
	var reply *wire.Reply
	var err error
	c.mon.Go(func() {
		reply, err = c.deliver(cmd)
		c.conclude(cmd)
		learn(reply.GetOutcome().GetResults())
		close(done)
	})
	bounded, cancel := c.mon.Bound(ctx)
	defer cancel()
	if why := c.mon.Receive(bounded, done); why != nil {
		return nil, cmd.abandon(why)
	} else if errors.Is(err, wire.Kind_NO_SPACE) && cmd.doubtful {
		return nil, UnknownOutcome(err) // An earlier leader may have had room.
	} else if err != nil {
		return nil, err
	}
	// A new chunk changes nothing that is cached, and flushes must not wait for caches.
	if reply.Unsettled && op.GetAllocate() == nil {
		if err := c.settle(ctx, cmd); err != nil {
			return nil, UnknownOutcome(err)
		}
	}
	return reply.Outcome.Results[0], reply.Outcome.Results[0].Failure.Err()
}

func (cmd *command) abandon(why error) error {
	if cmd.ops = nothing; cmd.refusal != nil && errors.Is(why, monitor.ErrTimedOut) {
		why = cmd.refusal
	}
	if cmd.doubtful {
		return UnknownOutcome(why)
	}
	return why
}

// UnknownOutcome is the error of a change that may or may not have been made.
func UnknownOutcome(why error) error { return fmt.Errorf("%w: %w", wire.Kind_UNKNOWN_OUTCOME, why) }

// Commit sends operations that their callers take for made, as one command. It has no
// timeout, and outlasts a master's full disk, of which it tells refused. Unless settled
// is nil, other clients may use what the command made untrue until that is closed.
func (c *Conn) Commit(ops []*wire.Op, refused func(error)) (results []*wire.Result, settled chan struct{}, err error) {
	cmd, life := c.session.begin(ops...), c.mon.Life
	defer c.conclude(cmd)
	reply, err := c.deliver(cmd)
	for pause := monitor.Backoff(0); errors.Is(err, wire.Kind_NO_SPACE) && c.mon.Sleep(life, pause.Next()); {
		refused(err)
		reply, err = c.deliver(cmd)
	}
	if errors.Is(err, wire.Kind_UNKNOWN_OUTCOME) && cmd.session.Expired {
		err = UnknownOutcome(wire.Kind_EXPIRED) // A writer must hear that its locks are gone. Nobody retries these operations.
	}
	if reply.GetUnsettled() {
		settled = make(chan struct{})
		c.settling[settled] = true
		c.mon.Go(func() {
			for c.settle(life, cmd) != nil && c.mon.Sleep(life, renewEvery/2) {
			}
			delete(c.settling, settled)
			close(settled)
		})
	}
	return reply.GetOutcome().GetResults(), settled, err
}

// settle waits until no other client can use what a command made untrue.
func (c *Conn) settle(ctx context.Context, cmd *command) error {
	_, err := c.Ask(ctx, &wire.Call{Call: &wire.Call_Settle{Settle: &wire.Settle{Sequence: cmd.sequence}}})
	return err
}

// deliver returns the command's reply, or an error that no retry can mend.
func (c *Conn) deliver(cmd *command) (*wire.Reply, error) {
	for pause := monitor.Backoff(0); ; {
		reply, err := c.attempt(cmd)
		switch kind := wire.KindOf(err); {
		case kind == wire.Kind_EXPIRED && cmd.doubtful:
			return nil, wire.Errorf(wire.Kind_UNKNOWN_OUTCOME, "the client's session expired before it learnt the outcome")
		case kind == wire.Kind_UNAVAILABLE:
			cmd.refusal = err
		case kind != wire.Kind_NOT_LEADER:
			return reply, err
		}
		if !c.mon.Sleep(c.mon.Life, pause.Next()) {
			return nil, monitor.ErrClosed
		}
	}
}

func (c *Conn) attempt(cmd *command) (reply *wire.Reply, err error) {
	l, err := c.awaitLink(c.mon.Life)
	if err != nil {
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "%v", err)
	} else if l.session == nil {
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "the masters have no leader")
	} else if l.session != cmd.session {
		return nil, wire.Kind_EXPIRED
	}
	sent, doubtful := &wire.Command{Sequence: cmd.sequence, Acknowledged: cmd.session.outstanding[0], Ops: cmd.ops}, cmd.doubtful
	cmd.doubtful = true
	c.mon.Unlocked(func() { reply, err = l.call(c.mon.Life, &wire.Call{Call: &wire.Call_Command{Command: sent}}) })
	if err != nil && !errors.Is(err, wire.Kind_NOT_LEADER) {
		cmd.doubtful = doubtful
	}
	if errors.Is(err, wire.Kind_EXPIRED) {
		c.expire(cmd.session)
	} else if reply != nil && c.link == l {
		c.credit = reply.Credit
	}
	return reply, err
}
