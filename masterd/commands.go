package masterd

import (
	"context"
	"errors"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// reclaimDelay is how long it takes for freed space to show in heartbeats.
const reclaimDelay = 3 * time.Second

// command logs a client's command. The reply does not wait for other clients'
// caches: the client asks for that with Settle, when it holds nothing that
// their acknowledgements could be waiting for.
func (t *talk) command(ctx context.Context, cmd *wire.Command) (*wire.Reply, error) {
	if len(cmd.Ops) == 0 || len(cmd.Ops) > wire.MaxOps {
		return nil, wire.Errorf(wire.Kind_INVALID, "a command has from 1 to %d operations", wire.MaxOps)
	}
	if err := cmd.Check(t.store.level()); err != nil {
		return nil, err
	}
	cmd.Session = t.session
	if err := t.admitInline(cmd); err != nil {
		return nil, err
	}
	for _, op := range cmd.Ops {
		if err := t.prepare(ctx, op); err != nil {
			return nil, err
		}
	}
	if snapshot := cmd.Ops[0].GetSnapshot(); snapshot != nil && !wire.IsSnapshotDir(snapshot.Parent) && !t.begun(cmd) && !t.lead.copyFits(snapshot.Source) {
		return nil, namespace.ErrMemoryFull
	}
	var applied *namespace.Applied
	err := t.lead.pastDelegations(ctx, func() (err error) {
		for err = namespace.ErrSaving; errors.Is(err, namespace.ErrSaving); {
			applied, err = t.lead.propose(ctx, cmd)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	reply := &wire.Reply{Outcome: t.grantWrites(applied.Outcome), Credit: t.lead.credit()}
	if applied.Unfinished {
		if reply.Outcome, err = t.awaitSnapshot(ctx, cmd.Sequence); err != nil {
			return nil, err
		}
	}
	reply.Unsettled = t.lead.caches.unsettled(t.session, cmd.Sequence) != nil
	return reply, nil
}

// begun reports whether a command is in the log already.
func (t *talk) begun(cmd *wire.Command) bool {
	return query(t.store, func(s *namespace.State) bool {
		outcome, done := s.Outcome(t.session, cmd.Sequence)
		return outcome != nil || !done
	})
}

// prepare does the part of an operation that needs more than the log knows.
func (t *talk) prepare(ctx context.Context, op *wire.Op) (err error) {
	if t.principal.ReadOnly { // Its refusals need not be logged.
		if err := t.check(func(c namespace.Caller) error { return c.Admit(op) }); err != nil {
			return err
		}
	}
	switch op := op.Op.(type) {
	case *wire.Op_Allocate:
		op.Allocate.Chain, err = t.replicas.Place(int(op.Allocate.Copies), t.host, op.Allocate.Avoid)
		op.Allocate.Avoid = nil
		if (err == nil && t.lead.awaitsLongerChain(op.Allocate) || errors.Is(err, wire.Kind_NO_SPACE)) && t.lead.mayFreeSpace() {
			return wire.Errorf(wire.Kind_UNAVAILABLE, "the chunkservers are full; room is being made")
		}
	case *wire.Op_Lease:
		if !op.Lease.Release && !op.Lease.Reserve {
			err = t.check(func(c namespace.Caller) error { return t.mayDelegate(c, op.Lease.Ino) })
		}
	case *wire.Op_RaiseLevel:
		return wire.Errorf(wire.Kind_UNSUPPORTED, "only gfsctl upgrade finish raises the level")
	case *wire.Op_Snapshot:
		err = t.lead.flushClients(ctx)
	case *wire.Op_SetLock:
		err = t.awaitLock(ctx, &wire.TestLock{Ino: op.SetLock.Ino, Lock: op.SetLock.Lock})
	}
	return err
}

func (t *talk) mayDelegate(c namespace.Caller, dir uint64) error {
	switch err := c.Reach(dir); {
	case err != nil:
		return err
	case c.Tight(dir):
		return wire.Errorf(wire.Kind_LOCKED, "the directory is near a quota")
	case t.lead.caches.usedByOthers(t.session, dir):
		return wire.Errorf(wire.Kind_LOCKED, "another client is using the directory")
	}
	return nil
}

func (t *talk) settle(ctx context.Context, sequence uint64) error {
	for {
		ticket := t.lead.caches.unsettled(t.session, sequence)
		if ticket == nil {
			return nil
		}
		if err := ticket.wait(ctx); err != nil {
			return err
		}
	}
}

func (t *talk) awaitSnapshot(ctx context.Context, sequence uint64) (outcome *wire.Outcome, err error) {
	t.lead.wakeCopier()
	for done := false; !done && err == nil; {
		err = t.lead.await(ctx, time.Minute, func(s *namespace.State) bool {
			outcome, done = s.Outcome(t.session, sequence)
			return done
		})
	}
	if err == nil && outcome == nil {
		err = wire.Kind_EXPIRED
	}
	return outcome, err
}

func (l *leader) wakeCopier() {
	select {
	case l.copying <- struct{}{}:
	default:
	}
}

// copySnapshots drives each snapshot to its end, an earlier leader's too.
func (l *leader) copySnapshots() {
	for {
		for query(l.store, (*namespace.State).Copying) {
			err := l.pastDelegations(l.ctx, func() error {
				_, err := l.propose(l.ctx, &wire.Command{Ops: []*wire.Op{{Op: &wire.Op_ContinueSnapshot{ContinueSnapshot: &wire.ContinueSnapshot{}}}}})
				return err
			})
			if l.report(err); err != nil {
				break
			}
		}
		select {
		case <-l.copying:
		case <-time.After(host.UntilNext(time.Second, time.Now())): // For one whose client has gone.
		case <-l.ctx.Done():
			return
		}
	}
}
