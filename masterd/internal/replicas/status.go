package replicas

import (
	"cmp"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// Space returns the raw bytes of the servers that are up.
func (t *Table) Space() (total, free uint64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.servers {
		if s.state == up {
			total += s.capacity
			free += s.free
		}
	}
	return total, free
}

// Used returns the bytes on the servers that are up.
func (t *Table) Used() (used uint64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.servers {
		if s.state == up {
			used += s.used
		}
	}
	return used
}

// Stored returns the bytes of a chunk's replicas or shards that the servers which are up have reported.
func (t *Table) Stored(c Chunk) (bytes uint64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	first, n, length := c.Handle, 1, c.Length
	if c.Coded() {
		first, n, length = c.Stripe.Shard(0), c.Stripe.Shards(), c.Stripe.ShardLength
	}
	for i := range uint64(n) {
		for _, r := range t.index.records(first + i) {
			if s := t.index.server(r); s != nil && s.state == up {
				bytes += uint64(length)
			}
		}
	}
	return bytes
}

// Live returns how many servers are up, draining or not.
func (t *Table) Live() (n int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.servers {
		if s.state == up {
			n++
		}
	}
	return n
}

// Status costs by servers, not by chunks. A chunk is missing if no server that
// is up has a sound replica, or too few shards are left to decode it. It is under-replicated if it lacks fewer.
func (t *Table) Status() *wire.ReplicaStatus {
	status := &wire.ReplicaStatus{Total: uint64(t.cfg.Catalog.ChunkCount())}
	t.mu.RLock()
	status.UnderReplicated, status.Missing = uint64(t.under.count), uint64(t.missing.count)
	status.Copying, status.CopiedBytes, status.Collecting = t.copying, t.copiedBytes, t.collecting
	status.Unknown = t.sparedTotal
	for _, n := range t.unknown {
		status.Unknown += uint64(n)
	}
	for _, s := range t.servers {
		if s.address == "" {
			continue // Its first heartbeat is being applied.
		}
		status.Servers = append(status.Servers, &wire.ReplicaStatus_Server{
			Address: s.address, State: t.stateOf(s), Rack: s.rack, Host: s.host, Release: s.release,
			NewestLevel: s.newestLevel, Dead: s.state == dead, Refused: t.refused(s.address),
			Capacity: s.capacity, Used: s.used, Free: s.free,
			Chunks: uint64(s.replicas()), FailedDisks: slices.Clone(s.failedDisks),
		})
	}
	t.mu.RUnlock()
	slices.SortFunc(status.Servers, func(a, b *wire.ReplicaStatus_Server) int { return cmp.Compare(a.Address, b.Address) })
	return status
}

// drained reports whether the server is draining, and has nothing left.
func (t *Table) drained(s *server) bool {
	if !s.reported() {
		return s.draining && t.roster[s.id].GetDrained()
	}
	return s.draining && s.complete && s.replicas() == 0 && t.clock-s.chainedAt > reportsDue
}

func (t *Table) stateOf(s *server) string {
	switch {
	case t.drained(s):
		return "drained" // Also once it is switched off, which is no fault.
	case s.draining && s.state == up:
		return "draining"
	}
	return s.state.String()
}
