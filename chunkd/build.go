package chunkd

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/gfs/gfs/chunkd/internal/store"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

const (
	maxBuilds   = 8 // Run at once; others wait.
	buildWindow = 4 // Frames that one Build fetches ahead of its disk.
	buildReads  = 4 // Requests that are out at once for one frame.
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
	n, ranges := 0, make([]chunkio.Range, len(pieces))
	for i, p := range pieces {
		ranges[i] = chunkio.Range{Source: chunkio.Source{Handle: p.source.Handle, Replicas: p.source.Replicas}, Offset: p.offset, Dst: buf[n:][:p.length]}
		n += int(p.length)
	}
	// The order of the file is not that of its writes, and Gather joins only ranges that ascend.
	slices.SortFunc(ranges, func(a, b chunkio.Range) int { return cmp.Compare(a.Offset, b.Offset) })
	if err := limiter.WaitN(ctx, n); err != nil {
		return nil, wire.Errorf(wire.Kind_INTERRUPTED, "%v", err)
	}
	if err := chunkio.Gather(ctx, s.readForCopy, ranges, buildReads); err != nil {
		return nil, err
	}
	buf = buf[:wire.Blocks(n)*wire.BlockSize]
	clear(buf[n:])
	return buf, nil
}

// readForCopy is a chunkio.ReadFunc that brings its own tokens, each of which covers a whole chunk.
func (s *server) readForCopy(ctx context.Context, from chunkio.Source, offset uint32, dst []byte) error {
	err := wire.Errorf(wire.Kind_UNAVAILABLE, "it has not heard from a master lately")
	for _, from.Token = range s.tokens.ForCopy(from.Handle) {
		err = s.reader.Read(ctx, from, offset, dst)
		if !errors.Is(err, wire.Kind_ACCESS) {
			break
		}
	}
	return err
}
