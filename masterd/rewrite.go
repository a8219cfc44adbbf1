package masterd

import (
	"errors"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// errNoRoom means that a rewrite must wait for chunkservers, which is no fault of its chunks.
var errNoRoom = errors.New("too few chunkservers can take a rewritten chunk")

// rewriteJob is a plan that the compactor carries out.
type rewriteJob struct {
	plan    *namespace.Plan
	victims []uint64 // The chunks that it empties.
	made    []uint64
}

func (l *leader) carryOut(j *rewriteJob) error {
	for _, r := range j.plan.Rewrites() {
		if err := l.rewrite(j, r); err != nil {
			return err
		}
	}
	return l.collectChunks() // Writers may be waiting for the room.
}

func (l *leader) rewrite(j *rewriteJob, r *namespace.Rewrite) error {
	chain, release := l.replicas.PlaceRewrite(int(r.Copies), r.Length)
	defer release()
	sources, locations := make([]*wire.BuildRequest_Source, len(r.Sources)), map[uint64][]string{}
	for i, e := range r.Sources {
		if locations[e.Handle] == nil {
			chunk, ok := l.store.Chunk(e.Handle)
			if !ok {
				return wire.Errorf(wire.Kind_STALE, "chunk %d was deleted before it could be rewritten", e.Handle)
			}
			// Never trade data for fewer copies of it.
			if locations[e.Handle] = l.replicas.Locate(chunk, ""); len(chain) < max(min(len(locations[e.Handle]), int(r.Copies)), 1) {
				return errNoRoom
			}
		}
		sources[i] = &wire.BuildRequest_Source{Handle: e.Handle, Offset: e.ChunkOffset, Length: e.Length, Replicas: locations[e.Handle]}
	}
	allocated, err := l.own(&wire.Op{Op: &wire.Op_Allocate{Allocate: &wire.Allocate{Copies: r.Copies, Chain: chain}}})
	if err != nil {
		return err
	}
	handle := allocated.Value
	j.made = append(j.made, handle)
	if err = l.replicas.Build(l.ctx, l.authority, handle, chain, sources); err == nil {
		err = l.relocate(r, handle)
	}
	_, sealErr := l.own(&wire.Op{Op: &wire.Op_Seal{Seal: &wire.Seal{Handle: handle}}})
	return errors.Join(err, sealErr)
}

func (l *leader) relocate(r *namespace.Rewrite, handle uint64) error {
	op := &wire.Relocate{Handle: handle}
	flush := func() error {
		_, err := l.own(&wire.Op{Op: &wire.Op_Relocate{Relocate: op}})
		op.Moves = nil
		return err
	}
	for move := range r.Moves(l.store.freeze().View) {
		if op.Moves = append(op.Moves, move); len(op.Moves) == upkeepBatch {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
