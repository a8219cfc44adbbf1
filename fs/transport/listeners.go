package transport

import (
	"net"
	"net/netip"
	"sync"
)

// The most connections that a port holds. One more is closed at once.
const (
	maxConns        = 32768
	maxConnsPerHost = 4096
)

// limited is a listener that keeps one host from taking every connection.
type limited struct {
	*net.TCPListener
	most, mostPerHost int

	mu     sync.Mutex // Guards the counts.
	all    int
	byHost map[netip.Addr]int
}

func limit(listener *net.TCPListener, most, mostPerHost int) net.Listener {
	return &limited{TCPListener: listener, most: most, mostPerHost: mostPerHost, byHost: map[netip.Addr]int{}}
}

func (l *limited) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		host := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
		c := &counted{conn, sync.OnceFunc(func() { l.count(host, -1) })}
		if l.count(host, 1) {
			return c, nil
		}
		_ = c.Close()
	}
}

// count reports whether the limits still hold.
func (l *limited) count(host netip.Addr, change int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all += change
	if l.byHost[host] += change; l.byHost[host] == 0 {
		delete(l.byHost, host)
	}
	return l.all <= l.most && l.byHost[host] <= l.mostPerHost
}

type counted struct {
	*net.TCPConn
	release func()
}

func (c *counted) Close() error {
	c.release()
	return c.TCPConn.Close()
}

// handover is a listener whose connections were accepted elsewhere.
type handover struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func newHandover(from net.Listener) *handover {
	return &handover{address: from.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handover) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.closed:
		_ = conn.Close()
	}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handover) Addr() net.Addr { return h.address }
