package session

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
)

// headStart lets the addresses that the user gave answer before those that the
// masters name, which may be other ways to the same ones.
const headStart = 500 * time.Millisecond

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
	if monitor.Sleep(s.running, delay) != nil {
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
	for pause := monitor.Backoff(0); s.running.Err() == nil; _ = monitor.Sleep(s.running, pause.Next()) {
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
	s.mon.Lock()
	defer s.mon.Unlock()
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
