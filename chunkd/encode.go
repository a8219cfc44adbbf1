package chunkd

import (
	"context"

	"github.com/gfs/gfs/chunkd/internal/coding"
	"github.com/gfs/gfs/fs/wire"
)

// sized returns content of a length in whole blocks, which fill provides a frame at a time.
func sized(length int, fill func(ctx context.Context, offset int, frame []byte) error) content {
	return content{(length + wire.FrameSize - 1) / wire.FrameSize, func(ctx context.Context, index int, buf []byte) ([]byte, error) {
		buf = buf[:min(length-index*wire.FrameSize, wire.FrameSize)]
		return buf, fill(ctx, index*wire.FrameSize, buf)
	}}
}

// pack returns the length that it has stored.
func (s *server) pack(ctx context.Context, req *wire.BuildRequest) (length uint32, err error) {
	from, err := s.sourced(req)
	if err != nil {
		return 0, err
	}
	err = s.building(ctx, func() error {
		var packer coding.Packer
		err := from.each(ctx, func(data []byte) error { packer.Add(data); return nil })
		packed := packer.Packed()
		if length = uint32(len(packed)); err != nil || length == 0 {
			return err
		}
		padded := sized(wire.Blocks(len(packed))*wire.BlockSize, func(_ context.Context, offset int, frame []byte) error {
			clear(frame[copy(frame, packed[offset:]):])
			return nil
		})
		return s.create(ctx, req, padded, func(uint64) error { return nil })
	})
	return length, err
}

// buildShard returns the shard's digest.
func (s *server) buildShard(ctx context.Context, req *wire.ShardRequest) (digest uint64, err error) {
	stripe := req.Shards.GetStripe()
	if err := stripe.Check(); err != nil {
		return 0, err
	}
	index := stripe.Index(req.Build.GetHandle())
	if index < 0 || index >= stripe.Shards() {
		return 0, wire.Errorf(wire.Kind_INVALID, "chunk %016x is no shard of %016x", req.Build.GetHandle(), stripe.Handle)
	}
	from, err := s.shardContent(req, index)
	if err != nil {
		return 0, err
	}
	err = s.building(ctx, func() error {
		return s.create(ctx, req.Build, from, func(made uint64) error {
			if digest = made; len(stripe.Digests) > 0 && made != stripe.Digests[index] {
				return wire.Errorf(wire.Kind_CORRUPT, "shard %d of coded chunk %016x has not come out as it was coded", index, stripe.Handle)
			}
			return nil
		})
	})
	return digest, err
}

func (s *server) shardContent(req *wire.ShardRequest, index int) (content, error) {
	length := int(req.Shards.Stripe.ShardLength)
	if req.Decode {
		limiter := limiterFor(req.Build)
		reads := 1
		if index >= len(req.Shards.Shards) || req.Shards.Shards[index].Doubtful {
			reads = int(req.Shards.Stripe.Data)
		}
		return sized(length, func(ctx context.Context, offset int, frame []byte) error {
			for range reads { // The wait comes first, or the shards would seem slow.
				if err := limiter.WaitN(ctx, len(frame)); err != nil {
					return wire.Errorf(wire.Kind_INTERRUPTED, "%v", err)
				}
			}
			return s.shardsOf(req.Shards, nil).ReadShard(ctx, index, uint32(offset), frame)
		}), nil
	}
	from, err := s.sourced(req.Build)
	if from.frames*wire.FrameSize >= length+wire.FrameSize {
		err = wire.Errorf(wire.Kind_INVALID, "the sources are longer than the shard")
	}
	return sized(length, func(ctx context.Context, offset int, frame []byte) (err error) {
		var data []byte
		if offset/wire.FrameSize < from.frames {
			data, err = from.frame(ctx, offset/wire.FrameSize, frame[:wire.FrameSize])
		}
		clear(frame[min(len(data), len(frame)):])
		return err
	}), err
}
