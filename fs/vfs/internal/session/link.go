package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
)

var errBroken = wire.Errorf(wire.Kind_NOT_LEADER, "the connection to the master broke")

// link is one stream to one master. Its methods are called without the monitor's lock.
type link struct {
	session *Session // It is nil for a shadow.
	cluster string
	level   uint32          // The cluster had this level when the link was made.
	revoked atomic.Uint32   // The master last sent so many revoked serials.
	ctx     context.Context // It ends when the link does.
	close   context.CancelFunc

	sending host.Mutex // It is held across a send on stream.
	stream  wire.Master_TalkClient

	mu    sync.Mutex // It guards the fields below.
	last  uint64
	calls map[uint64]chan *wire.Reply
}

// openLink attaches to a master. The link lasts as long as life; ctx covers only
// the opening. The master's answer is returned even if it is no.
func openLink(ctx, life context.Context, conn *grpc.ClientConn, attach *wire.Attach) (_ *link, reply *wire.Reply, err error) {
	l := &link{calls: map[uint64]chan *wire.Reply{}}
	l.ctx, l.close = context.WithCancel(life)
	stop := context.AfterFunc(ctx, l.close)
	defer func() {
		if !stop() && err == nil {
			err = errBroken
		}
		if err != nil {
			l.close()
		}
	}()
	if l.stream, err = wire.NewMasterClient(conn).Talk(l.ctx); err != nil {
		return nil, nil, err
	}
	l.send(&wire.Call{Call: &wire.Call_Attach{Attach: attach}})
	if reply, err = l.stream.Recv(); err != nil {
		return nil, nil, err
	}
	l.cluster, l.level = reply.Cluster, reply.Level
	l.revoked.Store(uint32(len(reply.Revoked)))
	return l, reply, reply.Failure.Err()
}

func (l *link) send(call *wire.Call) {
	l.sending.Lock()
	defer l.sending.Unlock()
	_ = l.stream.Send(call) // A broken stream shows in Recv.
}

// listen hands out replies until the link ends.
func (l *link) listen(handle func(*link, *wire.Event)) {
	defer l.close()
	for {
		reply, err := l.stream.Recv()
		if err != nil {
			return
		}
		if reply.Event != nil {
			handle(l, reply.Event)
		} else if waiter := l.forget(reply.Id); waiter != nil {
			waiter <- reply
		}
	}
}

// check closes the link unless it passes a probe in time. If the session is void, the next attach says so.
func (l *link) check(probe func(*link) error) {
	defer time.AfterFunc(patience, l.close).Stop()
	if probe(l) != nil {
		l.close()
	}
}

func (l *link) forget(id uint64) chan *wire.Reply {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer delete(l.calls, id)
	return l.calls[id]
}

// call makes one attempt.
func (l *link) call(ctx context.Context, call *wire.Call) (*wire.Reply, error) {
	waiter := make(chan *wire.Reply, 1)
	l.mu.Lock()
	l.last++
	id := l.last
	l.calls[id] = waiter
	l.mu.Unlock()
	l.send(&wire.Call{Id: id, Cred: call.Cred, TakesInline: call.TakesInline, Call: call.Call})
	select {
	case reply := <-waiter:
		err := reply.Failure.Err()
		if errors.Is(err, wire.Kind_NOT_LEADER) {
			l.close()
		}
		return reply, err
	case <-l.ctx.Done():
		return nil, errBroken
	case <-ctx.Done():
		l.forget(id)
		return nil, context.Cause(ctx)
	}
}

// search is one race among the masters. The monitor's lock guards its last three fields.
type search struct {
	*Conn
	attach  *wire.Attach
	life    context.Context // The link that is found lasts as long as this.
	running context.Context
	finish  context.CancelFunc
	runners sync.WaitGroup
	refused map[string]bool // It has the addresses that were asked, and whether each has said no.
	winner  *link
	expired bool
}

// race asks every master until one takes the client, or says that its session
// is void. Asking them side by side keeps a frozen one from costing any time.
func (c *Conn) race(life context.Context, attach *wire.Attach) (winner *link, expired bool) {
	attach.Protocol, attach.OldestProtocol, attach.Host, attach.Cluster = wire.Protocol, wire.OldestProtocol, c.config.Host, c.cluster
	s := &search{Conn: c, attach: attach, life: life, refused: map[string]bool{}}
	s.running, s.finish = context.WithCancel(life)
	defer s.finish()
	s.enter(c.config.Masters, 0)
	s.enter(c.Members, headStart)
	c.mon.Unlocked(s.runners.Wait)
	return s.winner, s.expired
}

func (s *search) enter(addresses []string, delay time.Duration) {
	for _, address := range addresses {
		if _, asked := s.refused[address]; !asked {
			s.refused[address] = false
			s.runners.Go(func() { s.pursue(address, delay) })
		}
	}
}

// pursue asks one master until the race is over. It is called without the lock.
func (s *search) pursue(address string, delay time.Duration) {
	if !host.Sleep(s.running, delay) {
		return
	}
	conn, err := s.config.Network.DialGRPC(address, keys.Master)
	if err != nil {
		s.mon.Lock()
		s.turnedAway(address, err)
		s.mon.Unlock()
		<-s.running.Done()
		return
	}
	for pause := monitor.Backoff(0); s.running.Err() == nil; host.Sleep(s.running, pause.Next()) {
		attempt, cancel := context.WithTimeout(s.running, 2*patience)
		l, reply, err := openLink(attempt, s.life, conn, s.attach)
		cancel()
		if err = cmp.Or(transport.Refusal(err), err); s.wins(address, l, reply, err) {
			context.AfterFunc(l.ctx, func() { _ = conn.Close() })
			s.config.Network.Keys.Revoke(reply.Revoked)
			return
		} else if wire.KindOf(err) == wire.Kind_NOT_LEADER {
			pause = min(pause, monitor.Backoff(30*time.Millisecond)) // An election ends soon.
		}
	}
	_ = conn.Close()
}

// wins takes in one master's answer, and reports whether its link is the winner.
func (s *search) wins(address string, l *link, reply *wire.Reply, err error) bool {
	defer s.mon.Enter().Unlock()
	switch wire.KindOf(err) {
	case wire.Kind_OK:
		if s.finish(); s.winner == nil && !s.expired {
			s.winner, s.Members = l, reply.Masters
			return true
		}
		l.close()
	case wire.Kind_EXPIRED:
		s.expired = s.winner == nil
		s.finish()
	case wire.Kind_NOT_LEADER:
		s.enter(reply.GetMasters(), headStart)
	case wire.Kind_IO, wire.Kind_INTERRUPTED, wire.Kind_UNAVAILABLE:
	default:
		s.turnedAway(address, err)
	}
	return false
}

func (s *search) turnedAway(address string, err error) {
	if s.refusal == nil && s.cluster != "" {
		s.mon.Log.Error("a master turns this client away", "cause", err)
	}
	// One master's bad certificate is no reason to give up on the others.
	s.refused[address], s.refusal = true, err
	s.hopeless = wire.KindOf(err) != wire.Kind_ACCESS || !slices.ContainsFunc(s.config.Masters, func(a string) bool { return !s.refused[a] })
	s.mon.Announce()
}
