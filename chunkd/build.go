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

// content gives the frames of a new replica, each in whole blocks and in the buffer or any other memory. It is called for several at once.
type content struct {
	frames int
	frame  func(ctx context.Context, index int, buf []byte) ([]byte, error)
}

func limiterFor(req *wire.BuildRequest) *rate.Limiter {
	limiter := rate.NewLimiter(rate.Inf, wire.FrameSize)
	if req.BytesPerSecond > 0 {
		limiter.SetLimit(rate.Limit(req.BytesPerSecond))
	}
	return limiter
}

// sourced returns the content that an order's sources make up.
func (s *server) sourced(req *wire.BuildRequest) (content, error) {
	frames, err := planFrames(req.Sources)
	limiter := limiterFor(req)
	return content{len(frames), func(ctx context.Context, index int, buf []byte) ([]byte, error) {
		return s.fetch(ctx, limiter, frames[index], buf)
	}}, err
}

// building runs do when fewer than maxBuilds others are running.
func (s *server) building(ctx context.Context, do func() error) error {
	select {
	case s.builds <- struct{}{}:
		defer func() { <-s.builds }()
		return do()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *server) build(ctx context.Context, req *wire.BuildRequest) error {
	from, err := s.sourced(req)
	if err != nil {
		return err
	}
	return s.building(ctx, func() error { return s.create(ctx, req, from, func(uint64) error { return nil }) })
}

// create makes a replica, unless check objects to its digest.
func (s *server) create(ctx context.Context, req *wire.BuildRequest, from content, check func(digest uint64) error) error {
	begin := s.store.Draft
	if req.Compacts {
		begin = s.store.Rewrite
	}
	draft, err := begin(req.Handle)
	if err != nil {
		return err
	}
	defer draft.Close()
	digest, offset := store.NewDigest(), uint32(0)
	err = from.each(ctx, func(data []byte) error {
		if offset > 0 && offset%maxUnsynced == 0 {
			if _, err := draft.Sync(); err != nil {
				return err
			}
		}
		sums := chunkio.AppendSums(nil, req.Handle, offset, data)
		digest.Write(sums)
		offset += uint32(len(data))
		if err := draft.Append(sums, data); err != nil {
			return err
		}
		s.metrics.written.Add(float64(len(data)))
		return nil
	})
	if err == nil {
		err = check(digest.Sum64())
	}
	if err != nil {
		return err
	}
	// The long sync comes first, so that it does not hold up a new leader.
	if _, err := draft.Sync(); err != nil {
		return err
	}
	return s.store.Obey(req.Authority.GetTerm(), draft.Commit)
}

// each fetches several frames at a time, and passes on each in its turn.
func (c content) each(ctx context.Context, take func(data []byte) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(buildWindow)
	turns := make([]chan struct{}, c.frames+1)
	turns[0] = make(chan struct{})
	close(turns[0])
	for i := range c.frames {
		turns[i+1] = make(chan struct{})
		group.Go(func() error {
			buf := chunkio.GetBuffer(wire.FrameSize)
			defer chunkio.PutBuffer(buf)
			data, err := c.frame(ctx, i, buf)
			if err != nil {
				return err
			}
			select {
			case <-turns[i]:
			case <-ctx.Done():
				return ctx.Err()
			}
			if err := take(data); err != nil {
				return err
			}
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
