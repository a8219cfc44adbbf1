package chunkd

import (
	"context"

	"github.com/gfs/gfs/fs/wire"
)

// order runs do if the authority is good, and wraps the outcome in a reply. The
// steps of do that destroy something check the term again, through Store.Obey.
func (s *server) order(ctx context.Context, from *wire.Authority, do func(*wire.OrderReply) error) (*wire.OrderReply, error) {
	s.load.Add(1)
	defer s.load.Add(-1)
	reply := &wire.OrderReply{}
	err := s.identity.admit(ctx, from.GetCluster())
	if err == nil {
		err = s.store.Obey(from.GetTerm(), func() error { return nil })
	}
	if err == nil {
		err = do(reply)
	}
	reply.Failure = wire.Fail(err)
	return reply, nil
}

func (s *server) Build(ctx context.Context, req *wire.BuildRequest) (*wire.OrderReply, error) {
	return s.order(ctx, req.Authority, func(*wire.OrderReply) error { return s.build(ctx, req) })
}

func (s *server) Pack(ctx context.Context, req *wire.BuildRequest) (*wire.OrderReply, error) {
	return s.order(ctx, req.Authority, func(reply *wire.OrderReply) (err error) {
		reply.Length, err = s.pack(ctx, req)
		return err
	})
}

func (s *server) BuildShard(ctx context.Context, req *wire.ShardRequest) (*wire.OrderReply, error) {
	return s.order(ctx, req.Build.GetAuthority(), func(reply *wire.OrderReply) (err error) {
		reply.Digest, err = s.buildShard(ctx, req)
		return err
	})
}

func (s *server) Verify(ctx context.Context, req *wire.VerifyRequest) (*wire.OrderReply, error) {
	return s.order(ctx, req.Authority, func(reply *wire.OrderReply) (err error) {
		if req.Length > wire.ChunkSize {
			return errTooLong
		}
		if req.Digest != nil {
			reply.Digest = *req.Digest
			return s.store.CheckShard(req.Handle, req.Length, *req.Digest)
		}
		reply.Digest, err = s.store.Check(req.Handle, 0, req.Length)
		return err
	})
}

// Delete goes on past a replica that it cannot remove, and reports the first.
func (s *server) Delete(ctx context.Context, req *wire.DeleteRequest) (*wire.OrderReply, error) {
	return s.order(ctx, req.Authority, func(*wire.OrderReply) (first error) {
		for _, handle := range req.Handles {
			if err := ctx.Err(); err != nil {
				return err
			}
			err := s.store.Obey(req.Authority.GetTerm(), func() error { return s.store.Delete(handle) })
			if first == nil {
				first = err
			}
		}
		return first
	})
}
