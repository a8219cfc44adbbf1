package masterd

import (
	"context"
	"errors"
	"slices"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// encode is rewrite for a coded chunk. If it is to be compressed, one chunkserver first packs it into a
// chunk that nothing will refer to. No file moves before every shard is on disk and the log has its digest.
func (l *leader) encode(j *rewriteJob, r *namespace.Rewrite, sources []*wire.BuildRequest_Source) (err error) {
	stripe := &wire.Stripe{Data: uint32(r.Code.Data), Parity: uint32(r.Code.Parity), Compress: r.Code.Compress, Length: wire.SpanOf(r.Length, 1)}
	stripe.ShardLength = stripe.Span()
	if !stripe.Compress {
		return l.buildStripe(j, r, stripe, nil, sources)
	}
	chain, release := l.replicas.PlaceShards(1, r.Length)
	defer release()
	if len(chain) == 0 {
		return errNoRoom
	}
	scratch, err := l.allocate(1, chain)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.seal(scratch, 1)) }()
	length, err := l.replicas.Pack(l.ctx, l.authority, scratch, chain[0], sources)
	if release(); err != nil { // From now on the server's reports count it.
		return err
	} else if length == 0 || wire.PackedIndex+wire.SpanOf(length-wire.PackedIndex, stripe.Data) >= stripe.ShardLength {
		return l.buildStripe(j, r, stripe, nil, sources)
	}
	stripe.Packed, stripe.ShardLength = true, wire.PackedIndex+wire.SpanOf(length-wire.PackedIndex, stripe.Data)
	packed := []*wire.BuildRequest_Source{{Handle: scratch, Length: length, Replicas: chain}}
	return l.buildStripe(j, r, stripe, cutSources(packed, 0, wire.PackedIndex), cutSources(packed, wire.PackedIndex, length))
}

// buildStripe starts each data shard with the head, and deals out the body between them.
func (l *leader) buildStripe(j *rewriteJob, r *namespace.Rewrite, stripe *wire.Stripe, head, body []*wire.BuildRequest_Source) (err error) {
	chain, release := l.replicas.PlaceShards(stripe.Shards(), stripe.ShardLength)
	defer release()
	if len(chain) == 0 {
		return errNoRoom
	}
	if stripe.Handle, err = l.allocate(1, slices.AppendSeq([][]string{chain}, slices.Chunk(chain, 1))...); err != nil {
		return err
	}
	j.made = append(j.made, stripe.Handle)
	_, part := stripe.Part()
	var sources [][]*wire.BuildRequest_Source
	for i := range stripe.Data {
		sources = append(sources, slices.Concat(head, cutSources(body, i*part, (i+1)*part)))
	}
	digests, err := l.replicas.BuildStripe(l.ctx, l.authority, stripe, chain, sources)
	if stripe.Digests = digests; err == nil {
		_, err = l.own(&wire.Op{Op: &wire.Op_MakeStripe{MakeStripe: stripe}})
	}
	if err == nil {
		err = l.relocate(r, stripe.Handle)
	}
	return errors.Join(err, l.seal(stripe.Handle, 1+stripe.Shards()))
}

// cutSources returns what lies from start up to end when the sources are laid end to end.
func cutSources(sources []*wire.BuildRequest_Source, start, end uint32) (cut []*wire.BuildRequest_Source) {
	var at uint32
	for _, s := range sources {
		if from, to := max(at, start), min(at+s.Length, end); from < to {
			cut = append(cut, &wire.BuildRequest_Source{Handle: s.Handle, Offset: s.Offset + from - at, Length: to - from, Replicas: s.Replicas})
		}
		at += s.Length
	}
	return cut
}

// FindShards implements wire.MasterServer.
func (m *master) FindShards(_ context.Context, req *wire.FindShardsRequest) (*wire.ShardMap, error) {
	if chunk, _ := m.store.Chunk(req.Handle); chunk.Coded() && req.Cluster == m.dir.Cluster() {
		return m.replicas.ShardMap(chunk.Stripe), nil
	}
	return &wire.ShardMap{}, nil
}
