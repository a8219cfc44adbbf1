package chunkd

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/gfs/gfs/chunkd/internal/coding"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// maxDecoding bounds the bytes that reads of coded chunks hold in memory. Others wait.
const maxDecoding = 256 << 20

// sendCoded is Store.Send for a coded chunk of which this server has a shard. The reader sees
// only its own range of the chunk, however that is found, and never a shard.
func (s *server) sendCoded(ctx context.Context, w io.Writer, prefix []byte, m *shardMap, start, end uint32) (refusal, err error) {
	stripe := m.Stripe
	first, limit := start-start%wire.BlockSize, uint32(wire.Blocks(int(end))*wire.BlockSize)
	if shard := first / stripe.ShardLength; !stripe.Packed && limit <= min((shard+1)*stripe.ShardLength, stripe.Length) && s.store.Has(stripe.Shard(int(shard))) {
		base := shard * stripe.ShardLength
		reseed := func(sums []byte) { chunkio.Reseed(sums, stripe.Shard(int(shard)), first-base, stripe.Handle, first) }
		if refusal, err = s.store.Send(w, prefix, stripe.Shard(int(shard)), start-base, end-base, reseed); refusal == nil {
			return nil, err
		}
	}
	m = s.shardMaps.refresh(ctx, s.identity.cluster(), m)
	weight := int64(max(limit-first, wire.PackedFrame)) * int64(stripe.Data+2)
	if err := s.decoding.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	data := chunkio.GetBuffer(int(limit - first))
	defer chunkio.PutBuffer(data)
	refusal = s.shardsOf(m.ShardMap, func() { m.failed.Store(true) }).Read(ctx, first, data)
	if s.decoding.Release(weight); refusal != nil {
		return refusal, nil
	}
	clear(data[:start-first])
	clear(data[end-first:])
	if _, err = w.Write(chunkio.AppendSums(prefix, stripe.Handle, first, data)); err == nil {
		_, err = w.Write(data)
	}
	return nil, err
}

// findCoded returns nil unless the handle is that of a coded chunk. It asks no master unless a replica here could be its shard.
func (s *server) findCoded(ctx context.Context, handle uint64) (*shardMap, error) {
	if s.store.Has(handle) {
		return nil, nil
	} else if m := s.shardMaps.cached(handle); m != nil {
		return m, nil
	}
	for i := range uint64(wire.MaxShards) {
		if s.store.Has(handle + 1 + i) {
			return s.shardMaps.ask(ctx, s.identity.cluster(), handle)
		}
	}
	return nil, nil
}

// shardsOf reads shards where a map has them, and calls failed, which may be nil, when one is not to be had there.
func (s *server) shardsOf(m *wire.ShardMap, failed func()) *coding.Shards {
	shards := &coding.Shards{Stripe: m.Stripe, Fetch: func(ctx context.Context, shard int, offset uint32, dst []byte) error {
		handle := m.Stripe.Shard(shard)
		if slices.Contains(m.Shards[shard].Replicas, s.address) && s.store.Read(handle, offset, dst) == nil {
			return nil
		}
		began := time.Now()
		err := s.readForCopy(ctx, chunkio.Source{Handle: handle, Replicas: m.Shards[shard].Replicas}, offset, dst)
		if err != nil && ctx.Err() != nil && time.Since(began) >= coding.SlowAfter {
			s.reader.Demote(m.Shards[shard].Replicas[0]) // Other shards have come first.
		}
		if err != nil && failed != nil {
			failed()
		}
		return err
	}}
	for i, shard := range m.Shards[:min(len(m.Shards), m.Stripe.Shards())] {
		switch {
		case len(shard.Replicas) == 0:
		case shard.Doubtful || s.reader.Demoted(shard.Replicas[0]):
			shards.Doubtful = append(shards.Doubtful, i)
		case shard.Replicas[0] == s.address:
			shards.Sound = slices.Insert(shards.Sound, 0, i)
		default:
			shards.Sound = append(shards.Sound, i)
		}
	}
	return shards
}
