package chunkd

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/gfs/gfs/chunkd/internal/store"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

const (
	maxBuilds   = 8 // Run at once; others wait.
	buildWindow = 4 // Frames that one Build fetches ahead of its disk.
)

var errTooLong = wire.Errorf(wire.Kind_INVALID, "a chunk holds at most %d bytes", wire.ChunkSize)

// piece is the part of a source that falls in one frame of the new chunk.
type piece struct {
	source         *wire.BuildRequest_Source
	offset, length uint32
}

// planFrames lays the sources end to end, and cuts them into frames.
func planFrames(sources []*wire.BuildRequest_Source) ([][]piece, error) {
	var frames [][]piece
	var total uint32
	for _, source := range sources {
		if source.Length > wire.ChunkSize-total || source.Offset > wire.ChunkSize-source.Length {
			return nil, errTooLong
		}
		for done := uint32(0); done < source.Length; {
			if total%wire.FrameSize == 0 {
				frames = append(frames, nil)
			}
			n := min(source.Length-done, wire.FrameSize-total%wire.FrameSize)
			frames[len(frames)-1] = append(frames[len(frames)-1], piece{source, source.Offset + done, n})
			done, total = done+n, total+n
		}
	}
	return frames, nil
}

func (s *server) build(ctx context.Context, req *wire.BuildRequest) error {
	frames, err := planFrames(req.Sources)
	if err != nil {
		return err
	}
	select {
	case s.builds <- struct{}{}:
		defer func() { <-s.builds }()
	case <-ctx.Done():
		return ctx.Err()
	}
	begin := s.store.Draft
	if req.Compacts {
		begin = s.store.Rewrite
	}
	draft, err := begin(req.Handle)
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := s.fill(ctx, draft, req, frames); err != nil {
		return err
	}
	// The long sync comes first, so that it does not hold up a new leader.
	if _, err := draft.Sync(); err != nil {
		return err
	}
	return s.store.Obey(req.Authority.GetTerm(), draft.Commit)
}

// fill fetches several frames at a time, and appends each in its turn.
func (s *server) fill(ctx context.Context, draft *store.Writer, req *wire.BuildRequest, frames [][]piece) error {
	limiter := rate.NewLimiter(rate.Inf, wire.FrameSize)
	if req.BytesPerSecond > 0 {
		limiter.SetLimit(rate.Limit(req.BytesPerSecond))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(buildWindow)
	turns := make([]chan struct{}, len(frames)+1)
	turns[0] = make(chan struct{})
	close(turns[0])
	for i, pieces := range frames {
		turns[i+1] = make(chan struct{})
		group.Go(func() error {
			buf := chunkio.GetBuffer(wire.FrameSize)
			defer chunkio.PutBuffer(buf)
			data, err := s.fetch(ctx, limiter, pieces, buf)
			if err != nil {
				return err
			}
			offset := uint32(i * wire.FrameSize)
			sums := chunkio.AppendSums(nil, req.Handle, offset, data)
			select {
			case <-turns[i]:
			case <-ctx.Done():
				return ctx.Err()
			}
			if offset > 0 && offset%maxUnsynced == 0 {
				if _, err := draft.Sync(); err != nil {
					return err
				}
			}
			if err := draft.Append(sums, data); err != nil {
				return err
			}
			s.metrics.written.Add(float64(len(data)))
			close(turns[i+1])
			return nil
		})
	}
	return group.Wait()
}

// fetch reads one frame's pieces into buf, and pads them to whole blocks.
func (s *server) fetch(ctx context.Context, limiter *rate.Limiter, pieces []piece, buf []byte) ([]byte, error) {
	n := 0
	for _, p := range pieces {
		if err := limiter.WaitN(ctx, int(p.length)); err != nil {
			return nil, wire.Errorf(wire.Kind_INTERRUPTED, "%v", err)
		}
		if err := s.readPiece(ctx, p, buf[n:n+int(p.length)]); err != nil {
			return nil, err
		}
		n += int(p.length)
	}
	buf = buf[:wire.Blocks(n)*wire.BlockSize]
	clear(buf[n:])
	return buf, nil
}

func (s *server) readPiece(ctx context.Context, p piece, dst []byte) error {
	err := wire.Errorf(wire.Kind_UNAVAILABLE, "it has not heard from a master lately")
	for _, token := range s.tokens.ForCopy(p.source.Handle) {
		err = s.reader.Read(ctx, chunkio.Source{Handle: p.source.Handle, Replicas: p.source.Replicas, Token: token}, p.offset, dst)
		if !errors.Is(err, wire.Kind_ACCESS) {
			break
		}
	}
	return err
}
