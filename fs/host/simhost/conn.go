package simhost

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// window is how many bytes may be sent and not read before a write waits.
const window = 4 << 20

// segment is one write, or the error with which a stream ends.
type segment struct {
	data []byte
	err  error
	due  time.Time
}

// conn is one end of a connection. Network.mu guards it.
type conn struct {
	process *Process
	addr    *net.TCPAddr
	peer    *conn
	changed sync.Cond

	inbox                       []segment
	buffered                    int // The bytes in inbox.
	stalledUntil                time.Time
	readDeadline, writeDeadline time.Time
	closed                      bool
}

// newConn needs Network.mu.
func (p *Process) newConn(addr *net.TCPAddr) *conn {
	c := &conn{process: p, addr: addr}
	c.changed.L = &p.machine.net.mu
	p.machine.net.conns[c] = true
	return c
}

func (c *conn) inbound() link { return link{c.peer.process.machine, c.process.machine} }

// wake has this end's reader and both ends' writers look again.
func (c *conn) wake() {
	c.changed.Broadcast()
	c.peer.changed.Broadcast()
}

// wait returns when something has changed, or at the earlier of two times. A zero
// time is never.
func (c *conn) wait(a, b time.Time) {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		a = b
	}
	if !a.IsZero() {
		defer time.AfterFunc(time.Until(a), func() {
			c.changed.L.Lock()
			defer c.changed.L.Unlock()
			c.changed.Broadcast()
		}).Stop()
	}
	c.changed.Wait()
}

// arrival returns when a segment of the inbox can be read, or zero if that depends
// on the end of a fault.
func (c *conn) arrival(s segment) time.Time {
	l := c.inbound()
	if c.process.machine.net.cuts[l] > 0 || l.from.off || c.process.paused || c.peer.process.paused {
		return time.Time{}
	} else if c.stalledUntil.After(s.due) {
		return c.stalledUntil
	} else if s.due.IsZero() {
		return time.Now()
	}
	return s.due
}

func passed(t time.Time) bool { return !t.IsZero() && !t.After(time.Now()) }

func (c *conn) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.addr, Addr: c.peer.addr, Err: err}
}

func (c *conn) Read(p []byte) (n int, err error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		var next time.Time
		if len(c.inbox) > 0 {
			next = c.arrival(c.inbox[0])
		}
		switch {
		case c.closed:
			return 0, c.fail("read", net.ErrClosed)
		case passed(c.readDeadline):
			return 0, c.fail("read", os.ErrDeadlineExceeded)
		case n == len(p) || n > 0 && (!passed(next) || c.inbox[0].err != nil):
			return n, nil
		case !passed(next):
			c.wait(next, c.readDeadline)
		case c.inbox[0].err == io.EOF: //nolint:errorlint // Nothing wraps it.
			return 0, io.EOF
		case c.inbox[0].err != nil:
			return 0, c.fail("read", c.inbox[0].err)
		default:
			n += c.take(p[n:])
		}
	}
}

// take moves bytes of the first segment to p.
func (c *conn) take(p []byte) int {
	first := &c.inbox[0]
	n := copy(p, first.data)
	if first.data = first.data[n:]; len(first.data) == 0 {
		first.data, c.inbox = nil, c.inbox[1:]
	}
	if c.buffered >= window {
		c.peer.changed.Broadcast()
	}
	c.buffered -= n
	return n
}

// end returns the segment that ends the inbox, if the peer has sent one.
func (c *conn) end() (last segment, ended bool) {
	if len(c.inbox) > 0 {
		last = c.inbox[len(c.inbox)-1]
	}
	return last, last.err != nil
}

func (c *conn) Write(p []byte) (n int, err error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		var broken time.Time
		if last, ended := c.end(); ended {
			broken = c.arrival(last)
		}
		switch room := window - c.peer.buffered; {
		case c.closed:
			return n, c.fail("write", net.ErrClosed)
		case passed(c.writeDeadline):
			return n, c.fail("write", os.ErrDeadlineExceeded)
		case passed(broken):
			return n, c.fail("write", syscall.EPIPE)
		case room == 0:
			c.wait(broken, c.writeDeadline)
		default:
			part := p[n:min(len(p), n+room)]
			c.send(segment{data: bytes.Clone(part)})
			if n += len(part); n == len(p) {
				return n, nil
			}
		}
	}
}

func (c *conn) send(s segment) {
	if _, ended := c.peer.end(); !ended {
		s.due = time.Now().Add(c.process.machine.net.transit(c.peer.inbound()))
		// Or a write could fail at the stream's end while a read still waits for what precedes it. gRPC spins in between, which stops the clock.
		if last, _ := c.peer.end(); last.due.After(s.due) {
			s.due = last.due
		}
		c.peer.inbox, c.peer.buffered = append(c.peer.inbox, s), c.peer.buffered+len(s.data)
		if len(c.peer.inbox) == 1 || s.err != nil {
			c.peer.changed.Broadcast()
		}
	}
}

func (c *conn) Close() error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.close()
	return nil
}

// close is Close for a caller that holds Network.mu.
func (c *conn) close() {
	if !c.closed {
		c.closed = true
		delete(c.process.machine.net.conns, c)
		c.send(segment{err: io.EOF})
		c.changed.Broadcast()
	}
}

func (c *conn) LocalAddr() net.Addr  { return c.addr }
func (c *conn) RemoteAddr() net.Addr { return c.peer.addr }

func (c *conn) SetDeadline(t time.Time) error {
	return c.setDeadlines(t, &c.readDeadline, &c.writeDeadline)
}
func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadlines(t, &c.readDeadline) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeDeadline) }

func (c *conn) setDeadlines(t time.Time, deadlines ...*time.Time) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for _, deadline := range deadlines {
		*deadline = t
	}
	c.changed.Broadcast()
	return nil
}
