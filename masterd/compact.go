package masterd

import (
	"errors"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	compactEvery = 5 * time.Second
	// A plan reads every extent, so the pause after it grows with its cost.
	compactRest = 100
	// An idle namespace is still looked at this often, for rewrites that failed.
	compactRetry = time.Minute
)

// compact rewrites wasteful chunks and fragmented files, and sets each chunk's
// copies to what its files want.
func (l *leader) compact() {
	var wasteful map[uint64]uint64
	var planned time.Time
	var applied uint64
	var unplanned bool // The last plan met wasteful chunks for the first time.
	for pause := compactEvery; host.Sleep(l.ctx, pause); {
		now := l.store.counts().Applied
		if now == applied && !unplanned && time.Since(planned) < compactRetry {
			continue
		}
		planned = time.Now()
		plan := l.store.freeze().Plan(wasteful)
		pause = max(compactEvery, compactRest*time.Since(planned))
		unplanned = now != applied && len(plan.Wasteful) > 0
		applied, wasteful = now, plan.Wasteful
		l.report(l.carryOut(plan))
	}
}

func (l *leader) carryOut(plan *namespace.Plan) error {
	for batch := range slices.Chunk(plan.Copies, wire.MaxOps) {
		cmd := &wire.Command{}
		for _, op := range batch {
			cmd.Ops = append(cmd.Ops, &wire.Op{Op: &wire.Op_SetChunkCopies{SetChunkCopies: op}})
		}
		if _, err := l.propose(l.ctx, cmd); err != nil {
			return err
		}
	}
	// Session zero has the chunks of rewrites that a failure cut short.
	if query(l.store, (*namespace.State).Rewriting) {
		if err := l.endSession(0); err != nil {
			return err
		}
	}
	var failed error
	for _, r := range plan.Rewrites {
		if err := l.rewrite(r); err != nil {
			failed = err
		}
	}
	return failed
}

func (l *leader) rewrite(r *namespace.Rewrite) error {
	chain, err := l.replicas.Place(int(r.Copies), "", nil)
	if err != nil {
		return err
	}
	var sources []*wire.BuildRequest_Source
	for _, e := range r.Sources {
		chunk, ok := l.store.Chunk(e.Handle)
		if !ok {
			return nil // Its files have changed; the next plan will know.
		}
		locations := l.replicas.Locate(chunk, "")
		if len(chain) < min(len(locations), int(r.Copies)) {
			return nil // Never trade data for fewer copies of it.
		}
		sources = append(sources, &wire.BuildRequest_Source{Handle: e.Handle, Offset: e.ChunkOffset, Length: e.Length, Replicas: locations})
	}
	allocated, err := l.own(&wire.Op{Op: &wire.Op_Allocate{Allocate: &wire.Allocate{Copies: r.Copies, Chain: chain}}})
	if err != nil {
		return err
	}
	handle := allocated.Value
	err = l.replicas.Build(l.ctx, l.authority, handle, chain, sources)
	for moves := range slices.Chunk(r.Moves, upkeepBatch) {
		if err == nil {
			_, err = l.own(&wire.Op{Op: &wire.Op_Relocate{Relocate: &wire.Relocate{Handle: handle, Moves: moves}}})
		}
	}
	_, sealErr := l.own(&wire.Op{Op: &wire.Op_Seal{Seal: &wire.Seal{Handle: handle}}})
	return errors.Join(err, sealErr)
}
