package masterd

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	maxCalls       = 4096 // In progress on one stream.
	maxIdleWorkers = 32
	maxHost        = 255
)

// talk is one client's stream.
type talk struct {
	*master
	lead      *leader // Nil for a shadow's.
	principal keys.Principal
	scope     *wire.Holder // The principal, as the log has it.
	root      uint64       // The directory that the client knows as the root.
	session   uint64
	host      string
	wake      chan struct{} // Yields when events are due. Nil for a shadow's.

	sending host.Mutex // Guards sends on stream, which wait for a slow client.
	stream  wire.Master_TalkServer
}

// send sends the events that are due, and then the reply, if there is one. So a
// client never has a reply before the news of an earlier change.
func (t *talk) send(reply *wire.Reply) {
	t.sending.Lock()
	defer t.sending.Unlock()
	// A broken stream shows in Recv.
	if t.wake != nil {
		for _, event := range t.lead.caches.takeUnsent(t.session, t.wake) {
			_ = t.stream.Send(t.outward(&wire.Reply{Event: t.screenEvent(event)}))
		}
	}
	if reply != nil {
		_ = t.stream.Send(t.outward(reply))
	}
}

// Talk implements wire.MasterServer. The stream ends with the term, which is
// how a client learns to look for the next leader.
func (m *master) Talk(stream wire.Master_TalkServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	t := &talk{master: m, stream: stream, principal: transport.Caller(stream.Context())}
	wake, err := t.attach(first.GetAttach())
	t.send(&wire.Reply{Id: first.Id, Failure: wire.Fail(err), Cluster: m.dir.Cluster(), Masters: m.log.Peers(), Revoked: m.revokedSince(0), Level: m.store.level()})
	if err != nil {
		return nil
	}
	t.wake = wake
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	m.talking.Go(func() { // It cannot end before Talk returns, which is what ends a Recv.
		defer cancel()
		t.receive(ctx)
	})
	if t.lead != nil {
		defer context.AfterFunc(t.lead.ctx, cancel)()
		m.talking.Go(func() {
			defer cancel()
			t.forwardEvents(ctx)
		})
	}
	<-ctx.Done()
	return nil
}

func (t *talk) attach(call *wire.Attach) (wake chan struct{}, err error) {
	if err := wire.CheckProtocol(call.GetOldestProtocol(), call.GetProtocol()); err != nil {
		return nil, err
	}
	if cluster := t.dir.Cluster(); call.Cluster != "" && cluster != "" && call.Cluster != cluster {
		return nil, wire.Errorf(wire.Kind_INCOMPATIBLE, "this master is of cluster %s, not %s; mount it afresh", cluster, call.Cluster)
	}
	if len(call.Host) > maxHost || call.Session == 0 && !call.Shadow {
		return nil, wire.Errorf(wire.Kind_INVALID, "a client needs a session id, and a host name of at most %d bytes", maxHost)
	}
	t.host, t.scope = call.Host, logged(t.principal)
	if call.Shadow {
		if !t.store.warm.Load() {
			return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "this master has not caught up since it started")
		}
		return nil, t.check(func(c namespace.Caller) error {
			t.root = c.Root()
			return c.Rooted()
		})
	}
	if t.lead = t.leader.Load(); t.lead == nil {
		return nil, wire.Kind_NOT_LEADER
	}
	if err := t.join(call); err != nil {
		return nil, err
	}
	return t.lead.caches.attach(call.Session)
}

// join starts the stream's session, or finds it. To any principal but the one that
// started it, a session does not exist.
func (t *talk) join(call *wire.Attach) error {
	started := func(s *namespace.State) bool { return s.StartedBy(t.scope, call.Session) }
	// A deposed leader must not refuse a session on the strength of what it last knew.
	if err := t.lead.term.Confirm(t.stream.Context()); err != nil {
		return logError(err)
	}
	if call.Start && !query(t.store, started) {
		// Asked first, so that a client which is turned away again and again logs nothing.
		if err := query(t.store, func(s *namespace.State) error { return s.MayStart(t.scope) }); err != nil {
			return err
		}
		start := &wire.StartSession{Session: call.Session, Host: call.Host, Holder: t.scope}
		if _, err := t.lead.own(&wire.Op{Op: &wire.Op_StartSession{StartSession: start}}); err != nil {
			return err
		}
	}
	if !query(t.store, started) {
		return wire.Kind_EXPIRED
	}
	t.session = call.Session
	t.root = query(t.store, func(s *namespace.State) uint64 { return t.caller(s, nil).Root() })
	if t.root == 0 {
		return t.endRootless()
	}
	return nil
}

// endRootless ends a session whose subtree has been moved, removed or replaced. Its
// client starts another, in whatever has the path by then.
func (t *talk) endRootless() error {
	return cmp.Or(t.lead.endSession(t.session), error(wire.Kind_EXPIRED))
}

func (t *talk) forwardEvents(ctx context.Context) {
	for {
		select {
		case _, attached := <-t.wake:
			if !attached {
				return
			}
			t.send(nil)
		case <-ctx.Done():
			return
		}
	}
}

func (t *talk) receive(ctx context.Context) {
	workers := &workers{calls: make(chan *wire.Call)}
	defer close(workers.calls)
	for {
		call, err := t.stream.Recv()
		if err != nil {
			return
		}
		t.inward(call)
		if ack := call.GetAck(); ack != nil && t.lead != nil {
			t.screenAck(ack)
			t.lead.caches.acknowledge(t.session, ack)
			continue
		}
		select {
		case workers.calls <- call:
		default:
			if workers.all.Load() < maxCalls {
				workers.all.Add(1)
				t.talking.Go(func() { t.work(ctx, workers, call) })
			} else {
				t.send(&wire.Reply{Id: call.Id, Failure: wire.Fail(wire.Errorf(wire.Kind_UNAVAILABLE, "too many calls at once"))})
			}
		}
	}
}

// workers is the goroutines that answer a stream's calls. Some stay for the next
// ones, since growing a new goroutine's stack costs as much as a lookup.
type workers struct {
	calls     chan *wire.Call // Those that are idle wait on it.
	all, idle atomic.Int32
}

func (t *talk) work(ctx context.Context, w *workers, call *wire.Call) {
	defer w.all.Add(-1)
	for call != nil {
		t.send(t.answer(ctx, call))
		if call = nil; w.idle.Add(1) <= maxIdleWorkers {
			call = <-w.calls
		}
		w.idle.Add(-1)
	}
}

func (t *talk) answer(ctx context.Context, call *wire.Call) *wire.Reply {
	began := time.Now()
	reply, err := t.dispatch(ctx, call)
	if err != nil {
		reply = &wire.Reply{Failure: wire.Fail(err)}
	}
	reply.Id = call.Id
	t.observe(call, began)
	return reply
}

func (t *talk) dispatch(ctx context.Context, call *wire.Call) (*wire.Reply, error) {
	if t.lead == nil && call.GetTestLock() != nil {
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "locks need a leader, and the masters have none")
	} else if t.lead == nil {
		return t.read(call)
	}
	switch c := call.Call.(type) {
	case *wire.Call_Renew:
		if err := t.lead.term.Confirm(ctx); err != nil {
			return nil, logError(err)
		}
		if t.principal.Subtree != "" && t.check(namespace.Caller.Rooted) != nil {
			return nil, t.endRootless()
		}
		lease, err := t.lead.caches.renew(t.session)
		return &wire.Reply{Lease: int64(lease), Masters: t.log.Peers(), Revoked: t.revokedSince(c.Renew.Revoked), Level: t.store.level(), Credit: t.lead.credit()}, err
	case *wire.Call_Command:
		return t.command(ctx, c.Command)
	case *wire.Call_Settle:
		return &wire.Reply{}, t.settle(ctx, c.Settle.Sequence)
	case *wire.Call_TestLock:
		if err := t.awaitLock(ctx, c.TestLock); err != nil {
			return nil, err
		}
	case *wire.Call_CheckChunk:
		if err := t.check(func(caller namespace.Caller) error { return caller.MayCheck(c.CheckChunk.Deep) }); err != nil {
			return nil, err
		}
		chunk, ok := t.store.Chunk(c.CheckChunk.Handle)
		if !ok {
			return nil, wire.Kind_NO_CHUNK
		}
		return &wire.Reply{Chunk: t.replicas.Check(ctx, t.lead.authority, chunk, c.CheckChunk.Deep)}, nil
	}
	var reply *wire.Reply
	err := t.lead.pastDelegations(ctx, func() (err error) {
		reply, err = t.readMoved(ctx, call)
		return err
	})
	// Leading now proves that the state was the newest when it was read.
	if lost := t.lead.term.Confirm(ctx); lost != nil {
		return nil, logError(lost)
	}
	return reply, err
}
