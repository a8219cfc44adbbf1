package vfs

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

// headStart lets the addresses that the user gave answer before those that the
// masters name, which may be other ways to the same ones.
const headStart = 500 * time.Millisecond

// Masters returns the masters' addresses as they are now.
func (c *Client) Masters() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.members)
}

// search is one race among the masters.
type search struct {
	*Client
	attach  *wire.Attach
	life    context.Context // Of the link that it finds.
	running context.Context
	finish  context.CancelFunc
	runners sync.WaitGroup
	asked   sync.Map        // Addresses.
	refused map[string]bool // Those that have said no. Client.mu guards it.

	first   sync.Once // Sets one of these.
	winner  *link
	expired bool
}

// race asks every master until one takes the client, or says that its session
// is void. Asking them side by side keeps a frozen one from costing any time.
func (c *Client) race(life context.Context, attach *wire.Attach) (winner *link, expired bool) {
	attach.Protocol, attach.OldestProtocol, attach.Host = wire.Protocol, wire.OldestProtocol, c.host
	s := &search{Client: c, attach: attach, life: life, refused: map[string]bool{}}
	s.running, s.finish = context.WithCancel(life)
	defer s.finish()
	s.enter(c.config.Masters, 0)
	s.enter(c.Masters(), headStart)
	s.runners.Wait()
	return s.winner, s.expired
}

func (s *search) enter(addresses []string, delay time.Duration) {
	for _, address := range addresses {
		if _, asked := s.asked.LoadOrStore(address, true); !asked {
			s.runners.Go(func() {
				if sleep(s.running, delay) == nil {
					s.pursue(address)
				}
			})
		}
	}
}

func (s *search) pursue(address string) {
	conn, err := s.network.DialGRPC(address, keys.Master)
	if err != nil {
		s.turnedAway(address, err)
		<-s.running.Done()
		return
	}
	for pause := backoff(0); s.running.Err() == nil; _ = pause.wait(s.running) {
		attempt, cancel := context.WithTimeout(s.running, 2*patience)
		l, reply, err := openLink(attempt, s.life, conn, s.attach)
		cancel()
		switch err = cmp.Or(transport.Refusal(err), err); wire.KindOf(err) {
		case wire.Kind_OK:
			context.AfterFunc(l.ctx, func() { _ = conn.Close() })
			s.win(l, reply)
			return
		case wire.Kind_EXPIRED:
			s.first.Do(func() { s.expired = true })
			s.finish()
		case wire.Kind_NOT_LEADER:
			s.enter(reply.GetMasters(), headStart)
			pause = min(pause, backoff(30*time.Millisecond)) // An election ends soon.
		case wire.Kind_IO, wire.Kind_INTERRUPTED, wire.Kind_UNAVAILABLE:
		default:
			s.turnedAway(address, err)
		}
	}
	_ = conn.Close()
}

func (s *search) win(l *link, reply *wire.Reply) {
	defer s.finish()
	if s.first.Do(func() { s.winner = l }); s.winner != l {
		l.close()
		return
	}
	s.network.Keys.Revoke(reply.Revoked)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = reply.Masters
}

func (s *search) turnedAway(address string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.misfit == nil && s.cluster != "" {
		s.config.Logger.Error("a master turns this client away", "cause", err)
	}
	// One master's bad certificate is no reason to give up on the others.
	s.refused[address] = true
	s.misfit = err
	s.hopeless = wire.KindOf(err) != wire.Kind_ACCESS || !slices.ContainsFunc(s.config.Masters, func(a string) bool { return !s.refused[a] })
	s.announce()
}
