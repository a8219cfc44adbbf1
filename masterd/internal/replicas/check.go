package replicas

import (
	"context"
	"slices"
	"sync"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// Check asks every server that is up about its replica of the chunk: whether it
// is there or, if deep, whether it is sound and equals the others. Bad replicas
// are then replaced. One that cannot be asked is neither good nor bad.
func (t *Table) Check(ctx context.Context, a *wire.Authority, c Chunk, deep bool) *wire.ChunkHealth {
	if deep {
		if !t.awaitClaim(ctx, unit(c)) {
			return &wire.ChunkHealth{Wanted: uint32(wanted(c))}
		}
		defer func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.release(unit(c))
		}()
	}
	if c.Coded() {
		return t.checkStripe(ctx, a, c.Stripe, deep)
	}
	return t.checkReplicas(ctx, a, c, deep)
}

// checkStripe counts each shard once as good, however many replicas it has.
func (t *Table) checkStripe(ctx context.Context, a *wire.Authority, of *wire.Stripe, deep bool) *wire.ChunkHealth {
	shards := make([]*wire.ChunkHealth, of.Shards())
	var checks sync.WaitGroup
	for i := range shards {
		checks.Go(func() { shards[i] = t.checkReplicas(ctx, a, namespace.ShardOf(of, i), deep) })
	}
	checks.Wait()
	health := &wire.ChunkHealth{Wanted: uint32(len(shards))}
	for _, s := range shards {
		health.Good, health.Bad = append(health.Good, s.Good[:min(len(s.Good), 1)]...), append(health.Bad, s.Bad...)
	}
	if len(health.Good) < int(of.Data) {
		health.Good, health.Readable = nil, readable(of, func(i int) bool { return len(shards[i].Good) > 0 })
	}
	slices.Sort(health.Good)
	slices.Sort(health.Bad)
	health.Good = slices.Compact(health.Good) // Two shards on one server are no safer than one.
	return health
}

func (t *Table) checkReplicas(ctx context.Context, a *wire.Authority, c Chunk, deep bool) *wire.ChunkHealth {
	health := &wire.ChunkHealth{Wanted: uint32(c.Copies)}
	var length uint32
	if deep {
		length = c.Length
	}
	var h locations
	t.mu.RLock()
	t.survey(c, &h)
	asked := slices.Concat(h.good, h.leaving)
	for _, address := range c.Chain {
		if s := t.byAddress[address]; s != nil && s.state == up && !slices.Contains(asked, s) && !slices.Contains(h.bad, s) {
			asked = append(asked, s)
		}
	}
	t.mu.RUnlock()

	errs := make([]error, len(asked))
	if c.Length > 0 {
		errs = t.compare(ctx, a, asked, c, length)
	}

	t.mu.RLock()
	defer t.mu.RUnlock()
	health.Bad = addresses(h.bad)
	for i, s := range asked {
		if errs[i] == nil {
			health.Good = append(health.Good, s.address)
		} else if blamesReplica(errs[i]) {
			health.Bad = append(health.Bad, s.address)
		}
	}
	slices.Sort(health.Good)
	slices.Sort(health.Bad)
	return health
}

// compare verifies replicas, and returns for each nil or what is wrong. Those
// that differ from a majority are condemned. With no majority all are in error,
// but none is condemned, since any might be the true one.
func (t *Table) compare(ctx context.Context, a *wire.Authority, servers []*server, c Chunk, length uint32) []error {
	handle := c.Handle
	digests := make([]uint64, len(servers))
	errs := onEach(servers, func(i int, s *server) (err error) {
		digests[i], err = t.verify(ctx, a, s, c, length)
		return err
	})
	votes, voters, most := map[uint64]int{}, 0, 0
	for i, digest := range digests {
		if errs[i] == nil {
			votes[digest]++
			voters, most = voters+1, max(most, votes[digest])
		}
	}
	if length == 0 || most == voters {
		return errs
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, s := range servers {
		if errs[i] != nil || 2*votes[digests[i]] > voters {
			continue
		}
		errs[i] = wire.Errorf(wire.Kind_CORRUPT, "the replica on %s differs from the others", s.address)
		t.cfg.Logger.Error("replicas differ", "chunk", handle, "address", s.address)
		if _, ok := t.index.find(handle, s); ok && 2*most > voters {
			// Its checksums pass, so only a length of zero keeps it from being read.
			t.note(handle, s, wire.Replica_DAMAGED, 0)
		}
	}
	return errs
}

// claim takes the chunk for one job, unless another has it.
func (t *Table) claim(handle uint64) bool {
	if t.busy[handle] != nil {
		return false
	}
	t.busy[handle] = make(chan struct{})
	return true
}

func (t *Table) release(handle uint64) {
	close(t.busy[handle])
	delete(t.busy, handle)
}

func (t *Table) awaitClaim(ctx context.Context, handle uint64) bool {
	for {
		t.mu.Lock()
		claimed, released := t.claim(handle), t.busy[handle]
		t.mu.Unlock()
		if claimed {
			return true
		}
		select {
		case <-released:
		case <-ctx.Done():
			return false
		}
	}
}
