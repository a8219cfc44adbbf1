package chunkio

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	maxIdle   = 128 // Connections, to all servers together.
	demoteFor = 10 * time.Second
)

// pool keeps idle connections, and remembers which servers failed lately.
type pool struct {
	mu      sync.Mutex           // Guards all below.
	idle    []*readConn          // Oldest first.
	demoted map[string]time.Time // Until when each server that failed is tried last.
	closed  bool
}

// take returns an idle connection to the server, or nil.
func (p *pool) take(server string) *readConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.idle) {
		if c.server == server {
			p.idle = slices.Delete(p.idle, i, i+1)
			return c
		}
	}
	return nil
}

// put keeps a connection that has just worked.
func (p *pool) put(c *readConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.demoted, c.server)
	if p.closed {
		c.close()
		return
	}
	if len(p.idle) == maxIdle {
		p.idle[0].close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	p.idle = append(p.idle, c)
}

// demote puts a server last for a while, and drops its idle connections.
func (p *pool) demote(server string) {
	for c := p.take(server); c != nil; c = p.take(server) {
		c.close()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(p.demoted, func(_ string, until time.Time) bool { return now.After(until) })
	p.demoted[server] = now.Add(demoteFor)
}

// isDemoted needs the lock.
func (p *pool) isDemoted(server string) bool {
	until, ok := p.demoted[server]
	return ok && time.Now().Before(until)
}

// order returns a copy of servers with the one at home first, but the demoted ones last.
func (p *pool) order(servers []string, home int) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := make([]string, 0, len(servers))
	var last []string
	for i, server := range servers {
		if p.isDemoted(server) {
			last = append(last, server)
		} else if i == home {
			first = slices.Insert(first, 0, server)
		} else {
			first = append(first, server)
		}
	}
	return append(first, last...)
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close()
	}
	p.idle, p.closed = nil, true
}
