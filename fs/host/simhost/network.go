// Package simhost makes the Hosts of a simulation: machines whose network and disks
// are in memory, take their time from package time, and fail on demand. It is meant
// for a testing/synctest bubble, where that time is fake. No shipped program
// imports it.
package simhost

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	latency    = 100 * time.Microsecond // The least time that bytes take to cross.
	synRetry   = time.Second            // How often a dial that gets no answer tries again.
	maxBackoff = 3 * time.Second        // How long TCP may take to notice that a link is back.
	firstPort  = 32768                  // Of those that nobody asked for.
)

// Network joins machines by TCP.
type Network struct {
	mu       sync.Mutex // Guards the fields below, and every Machine, Process and connection.
	rng      *rand.Rand
	machines map[string]*Machine // By IP address.
	cuts     map[link]int        // How many faults have cut each link.
	delays   map[link]time.Duration
	conns    map[*conn]bool // The ends that are not closed.
	lastPort int
}

// link is one direction between two machines.
type link struct{ from, to *Machine }

// NewNetwork returns a network with no machines, whose delays come from the seed.
func NewNetwork(seed uint64) *Network {
	return &Network{
		rng: rand.New(rand.NewPCG(seed, 0)), machines: map[string]*Machine{}, cuts: map[link]int{},
		delays: map[link]time.Duration{}, conns: map[*conn]bool{}, lastPort: firstPort,
	}
}

// Cut stops all that one machine sends to another, until heal is called. As in TCP,
// the bytes then arrive after all if the connection is still open.
func (n *Network) Cut(from, to *Machine) (heal func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l, began := link{from, to}, time.Now()
	n.cuts[l]++
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.cuts[l]--
		n.stall(l, min(time.Since(began), maxBackoff))
	}
}

// Delay makes each write from one machine to another take up to so much longer,
// until undo is called. One connection may thus overtake another.
func (n *Network) Delay(from, to *Machine, most time.Duration) (undo func()) {
	add := func(d time.Duration) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.delays[link{from, to}] += d
	}
	add(most)
	return func() { add(-most) }
}

// Reset breaks all connections of a machine, as a firewall that lost its tables
// would. What was on its way is lost.
func (n *Network) Reset(m *Machine) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.process.machine == m || c.peer.process.machine == m {
			c.inbox, c.buffered = []segment{{err: syscall.ECONNRESET}}, 0
			c.wake()
		}
	}
}

// stall holds what each connection receives over a link for a time of its own. The
// caller holds n.mu.
func (n *Network) stall(l link, most time.Duration) {
	for c := range n.conns {
		if c.inbound() == l {
			c.stalledUntil = time.Now().Add(n.upTo(most))
			c.wake()
		}
	}
}

// upTo returns a random time. The caller holds n.mu.
func (n *Network) upTo(most time.Duration) time.Duration {
	return time.Duration(n.rng.Int64N(int64(most) + 1))
}

// transit returns how long a write takes over a link. The caller holds n.mu.
func (n *Network) transit(l link) time.Duration {
	return latency + n.upTo(latency+n.delays[l])
}

// Dial implements host.Net.
func (p *Process) Dial(ctx context.Context, address string) (net.Conn, error) {
	to, err := net.ResolveTCPAddr("tcp", address)
	for pause := 2 * latency; err == nil; pause = synRetry {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(pause):
			var c *conn
			if c, err = p.connect(to); c != nil {
				return c, nil
			}
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: to, Err: err}
}

// connect returns neither a connection nor an error if there is no answer.
func (p *Process) connect(to *net.TCPAddr) (*conn, error) {
	n := p.machine.net
	n.mu.Lock()
	defer n.mu.Unlock()
	m := n.machines[to.IP.String()]
	switch {
	case p.dead:
		return nil, errDead
	case m == nil || m.off || p.paused || n.cuts[link{p.machine, m}] > 0 || n.cuts[link{m, p.machine}] > 0:
		return nil, nil
	case m.listeners[to.Port] == nil:
		return nil, syscall.ECONNREFUSED
	}
	l := m.listeners[to.Port]
	n.lastPort++
	near, far := p.newConn(&net.TCPAddr{IP: p.machine.ip, Port: n.lastPort}), l.process.newConn(l.addr)
	near.peer, far.peer = far, near
	l.backlog = append(l.backlog, far)
	l.process.changed.Broadcast()
	return near, nil
}

// Listen implements host.Net. The listener is on the machine's one address.
func (p *Process) Listen(at *net.TCPAddr) (net.Listener, error) {
	m := p.machine
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	l := &listener{process: p, addr: &net.TCPAddr{IP: m.ip, Port: at.Port}}
	if at.Port == 0 {
		m.net.lastPort++
		l.addr.Port = m.net.lastPort
	}
	if p.dead {
		return nil, errDead
	} else if m.listeners[l.addr.Port] != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Addr: at, Err: syscall.EADDRINUSE}
	}
	m.listeners[l.addr.Port] = l
	return l, nil
}

type listener struct {
	process *Process
	addr    *net.TCPAddr
	backlog []*conn
	closed  bool
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	p := l.process
	p.machine.net.mu.Lock()
	defer p.machine.net.mu.Unlock()
	for ; !l.closed; p.changed.Wait() {
		if len(l.backlog) > 0 && !p.paused {
			c := l.backlog[0]
			l.backlog = l.backlog[1:]
			return c, nil
		}
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.process.machine.net.mu.Lock()
	defer l.process.machine.net.mu.Unlock()
	l.close()
	return nil
}

// close is Close for a caller that holds Network.mu.
func (l *listener) close() {
	if !l.closed {
		l.closed = true
		delete(l.process.machine.listeners, l.addr.Port)
		for _, c := range l.backlog {
			c.close()
		}
		l.process.changed.Broadcast()
	}
}
