package chunkio

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs/wire"
)

// ReadFunc is (*Reader).Read, or a function that wraps it.
type ReadFunc func(ctx context.Context, from Source, offset uint32, dst []byte) error

// Range is a part of a chunk, and the buffer that it is to fill.
type Range struct {
	Source
	Offset uint32
	Dst    []byte
}

func (r *Range) end() uint32 { return r.Offset + uint32(len(r.Dst)) }

// Gather fills all the ranges, with at most parallel requests out at a time. Ranges of a chunk that ascend, and are
// at most wire.MaxReadGap apart, share a request of up to a frame if the first one's token covers it. The masters'
// compactor counts on that when it judges a file to be cheap to read. Gather's errors are those of read.
func Gather(ctx context.Context, read ReadFunc, ranges []Range, parallel int) error {
	requests := requestsFor(ranges)
	if len(requests) == 1 {
		return requests[0].fill(ctx, read)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, r := range requests {
		group.Go(func() error { return r.fill(ctx, read) })
	}
	return group.Wait()
}

// request is ascending ranges of one chunk, which are fetched with the gaps between them.
type request []*Range

func requestsFor(ranges []Range) (requests []request) {
	latest := map[uint64]int{} // It has the index of each chunk's latest request.
	for i := range ranges {
		next := &ranges[i]
		if at, ok := latest[next.Handle]; ok && requests[at].admits(next) {
			requests[at] = append(requests[at], next)
		} else {
			latest[next.Handle], requests = len(requests), append(requests, request{next})
		}
	}
	return requests
}

func (r request) admits(next *Range) bool {
	start, end := r[0].Offset, r[len(r)-1].end()
	return end <= next.Offset && next.Offset-end <= wire.MaxReadGap &&
		next.end()-(start-start%wire.BlockSize) <= wire.FrameSize && r[0].Token.Covers(start, next.end())
}

func (r request) fill(ctx context.Context, read ReadFunc) error {
	if first := r[0]; len(r) > 1 {
		buf := GetBuffer(int(r[len(r)-1].end() - first.Offset))
		defer PutBuffer(buf)
		err := read(ctx, first.Source, first.Offset, buf)
		if err == nil {
			for _, part := range r {
				copy(part.Dst, buf[part.Offset-first.Offset:])
			}
			return nil
		}
		// A bad block in a gap must fail nobody, and its error has any kind if a replica is also down or short.
		if errors.Is(err, wire.Kind_ACCESS) || ctx.Err() != nil {
			return err
		}
	}
	for _, part := range r {
		if err := read(ctx, part.Source, part.Offset, part.Dst); err != nil {
			return err
		}
	}
	return nil
}
