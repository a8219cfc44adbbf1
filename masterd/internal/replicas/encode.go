package replicas

import (
	"context"
	"errors"

	"github.com/gfs/gfs/fs/wire"
)

// Pack has a server store an open chunk of the sources, compressed. It returns the length, or zero if they do not shrink.
func (t *Table) Pack(ctx context.Context, a *wire.Authority, handle uint64, address string, sources []*wire.BuildRequest_Source) (uint32, error) {
	s, err := t.at(address)
	if err != nil {
		return 0, err
	}
	req := t.rewriting(a, handle, sources)
	reply, err := t.order(ctx, s, buildTimeout(req), func(ctx context.Context, to wire.ChunkServerClient) (*wire.OrderReply, error) {
		return to.Pack(ctx, req)
	})
	if reply.GetLength() > 0 {
		t.awaitReport(ctx, handle, s)
	}
	return reply.GetLength(), err
}

// BuildStripe has each server of the chain build one shard, and returns their digests. sources has those of each data
// shard, and the parity is then decoded from the data shards as in any repair. Like Build, it waits briefly for the reports.
func (t *Table) BuildStripe(ctx context.Context, a *wire.Authority, of *wire.Stripe, chain []string, sources [][]*wire.BuildRequest_Source) ([]uint64, error) {
	digests, data := make([]uint64, len(chain)), int(of.Data)
	built := &wire.ShardMap{Stripe: of}
	build := func(first int, addresses []string) error {
		return errors.Join(onEach(addresses, func(i int, address string) error {
			i += first
			s, err := t.at(address)
			if err != nil {
				return err
			}
			req := &wire.ShardRequest{Build: t.rewriting(a, of.Shard(i), nil), Shards: built}
			if req.Decode = i >= data; !req.Decode {
				req.Build.Sources = sources[i]
			}
			if digests[i], err = t.buildShard(ctx, s, req); err == nil {
				t.awaitReport(ctx, of.Shard(i), s)
			}
			return err
		})...)
	}
	if err := build(0, chain[:data]); err != nil {
		return nil, err
	}
	for _, address := range chain[:data] {
		built.Shards = append(built.Shards, &wire.ShardMap_Shard{Replicas: []string{address}})
	}
	return digests, build(data, chain[data:])
}

func (t *Table) buildShard(ctx context.Context, s *server, req *wire.ShardRequest) (digest uint64, err error) {
	reply, err := t.order(ctx, s, buildTimeout(req.Build), func(ctx context.Context, to wire.ChunkServerClient) (*wire.OrderReply, error) {
		return to.BuildShard(ctx, req)
	})
	return reply.GetDigest(), err
}
