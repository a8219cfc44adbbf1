package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/gfs/gfs/fs/host"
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
	l.send(&wire.Call{Id: id, Cred: call.Cred, Call: call.Call})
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
