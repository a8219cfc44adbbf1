package replicas

import (
	"context"
	"fmt"
	"slices"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// Heard lists the servers that are up, and have reported all that they have.
func (t *Table) Heard() (addresses []string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.servers {
		if s.state == up && s.complete {
			addresses = append(addresses, s.address)
		}
	}
	return addresses
}

// Needed says why the servers at these addresses must not all stop now, if they
// must not. It reads every chunk. Its answer means nothing once ctx has ended.
func (t *Table) Needed(ctx context.Context, addresses []string) (reasons []string) {
	staying := t.answering(ctx, addresses)
	t.mu.RLock()
	writable := 0
	for s := range staying {
		if s.takes(0) {
			writable++
		}
	}
	takes := false
	for _, address := range addresses {
		if s := t.byAddress[address]; s == nil {
			reasons = append(reasons, fmt.Sprintf("%s is neither a master nor a chunkserver that has reported to the leader; gfsctl status lists them", address))
		} else if !s.reported() && s.state != dead && !t.drained(s) {
			reasons = append(reasons, fmt.Sprintf("chunkserver %s has not reported to the leader yet; try again", address))
		} else if s.state == up && !s.complete {
			reasons = append(reasons, fmt.Sprintf("chunkserver %s is still reporting what it has; try again", address))
		} else {
			takes = takes || s.takes(0)
		}
	}
	t.mu.RUnlock()
	if takes && writable < t.cfg.MinCopies {
		reasons = append(reasons, fmt.Sprintf("%d chunkservers would be left to take new data, which needs %d", writable, t.cfg.MinCopies))
	}

	lost := 0
	for from := uint64(1); ctx.Err() == nil; {
		chunks := t.cfg.Catalog.Chunks(from, slice)
		if len(chunks) == 0 {
			break
		}
		t.mu.RLock()
		for _, c := range chunks {
			if t.dependsOn(c, addresses, staying) {
				lost++
			}
		}
		t.mu.RUnlock()
		from = chunks[len(chunks)-1].Handle + 1
	}
	if lost > 0 {
		reasons = append(reasons, fmt.Sprintf("chunks that would have no good replica in reach: %d; start the other chunkservers, wait for repair, or run gfsctl drain", lost))
	}
	return reasons
}

// answering returns the other servers that are heard from during the call. One
// that has just been stopped would count as up for some seconds more.
func (t *Table) answering(ctx context.Context, except []string) map[*server]bool {
	t.mu.RLock()
	began := t.clock
	t.mu.RUnlock()
	for {
		heard, awaited := map[*server]bool{}, false
		t.mu.RLock()
		for _, s := range t.servers {
			switch {
			case s.state != up || slices.Contains(except, s.address):
			case s.heardAt <= began:
				awaited = true
			case s.complete:
				heard[s] = true
			}
		}
		t.mu.RUnlock()
		if !awaited || !host.Sleep(ctx, tick) {
			return heard
		}
	}
}

// dependsOn reports whether a server at these addresses has some of the chunk,
// and those that stay do not have all of it.
func (t *Table) dependsOn(c Chunk, addresses []string, staying map[*server]bool) bool {
	if !c.Coded() {
		held, kept := t.heldBy(c, addresses, staying)
		return held && !kept && c.Length > 0
	}
	anyHeld, left := false, 0
	for i := range c.Stripe.Shards() {
		held, kept := t.heldBy(namespace.ShardOf(c.Stripe, i), addresses, staying)
		if kept {
			left++
		} else if held {
			anyHeld = true
		}
	}
	return anyHeld && left < int(c.Stripe.Data)
}

// heldBy reports whether a server that stays has a sound replica and, if none has, whether one at these addresses has any.
func (t *Table) heldBy(c Chunk, addresses []string, staying map[*server]bool) (held, kept bool) {
	for _, r := range t.index.records(c.Handle) {
		s := t.index.server(r)
		if staying[s] && r.covers(c) && !r.damaged() {
			return false, true
		}
		held = held || s != nil && s.state == up && slices.Contains(addresses, s.address)
	}
	// A writer's commit can come before the reports of its chain.
	for _, address := range c.Chain {
		s := t.byAddress[address]
		if _, reported := t.index.find(c.Handle, s); staying[s] && !reported {
			return false, true
		}
		held = held || slices.Contains(addresses, address)
	}
	return held, false
}
