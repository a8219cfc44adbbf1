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

// readsOnly reports whether all the job's sources lie within some ranges of their one chunk.
func (j *rewriteJob) readsOnly(ranges []*wire.Range) bool {
	for _, r := range j.plan.Rewrites() {
		for _, e := range r.Sources {
			if !wire.Within(ranges, uint64(e.ChunkOffset), uint64(e.ChunkOffset+e.Length)) {
				return false
			}
		}
	}
	return true
}

func (l *leader) rewrite(j *rewriteJob, r *namespace.Rewrite) error {
	sources, copies, err := l.locateSources(r)
	if err != nil {
		return err
	} else if r.Code.Data > 0 {
		return l.encode(j, r, sources)
	}
	chain, release := l.replicas.PlaceRewrite(int(r.Copies), r.Length)
	defer release()
	if len(chain) < max(min(copies, int(r.Copies)), 1) { // Never trade data for fewer copies of it.
		return errNoRoom
	}
	handle, err := l.allocate(uint32(r.Copies), chain)
	if err != nil {
		return err
	}
	j.made = append(j.made, handle)
	if err = l.replicas.Build(l.ctx, l.authority, handle, chain, sources); err == nil {
		err = l.relocate(r, handle)
	}
	return errors.Join(err, l.seal(handle, 1))
}

// locateSources also returns the most locations that one of them has.
func (l *leader) locateSources(r *namespace.Rewrite) (sources []*wire.BuildRequest_Source, most int, err error) {
	locations := map[uint64][]string{}
	for _, e := range r.Sources {
		if locations[e.Handle] == nil {
			chunk, ok := l.store.Chunk(e.Handle)
			if !ok {
				return nil, 0, wire.Errorf(wire.Kind_STALE, "chunk %d was deleted before it could be rewritten", e.Handle)
			}
			found := l.replicas.Locate(chunk, "")
			if chunk.Coded() { // Any holder of a shard serves all of it, and the order must fit in a message.
				found = found[:min(len(found), wire.MaxCopies)]
			}
			locations[e.Handle], most = found, max(most, len(found))
		}
		sources = append(sources, &wire.BuildRequest_Source{Handle: e.Handle, Offset: e.ChunkOffset, Length: e.Length, Replicas: locations[e.Handle]})
	}
	return sources, most, nil
}

// allocate opens a chunk on each chain, with handles that follow each other, and returns the first.
func (l *leader) allocate(copies uint32, chains ...[]string) (uint64, error) {
	cmd := &wire.Command{}
	for _, chain := range chains {
		cmd.Ops = append(cmd.Ops, &wire.Op{Op: &wire.Op_Allocate{Allocate: &wire.Allocate{Copies: copies, Chain: chain}}})
	}
	applied, err := l.propose(l.ctx, cmd)
	if err != nil {
		return 0, err
	}
	first := applied.Outcome.Results[0]
	return first.Value, first.Failure.Err()
}

// seal seals those of n chunks that are open.
func (l *leader) seal(first uint64, n int) error {
	cmd := &wire.Command{}
	for i := range uint64(n) {
		cmd.Ops = append(cmd.Ops, &wire.Op{Op: &wire.Op_Seal{Seal: &wire.Seal{Handle: first + i}}})
	}
	_, err := l.propose(l.ctx, cmd)
	return err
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
