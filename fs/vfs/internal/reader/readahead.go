package reader

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

const (
	// The window is as long as the run of reads so far, between these bounds.
	minWindow = 256 << 10
	maxWindow = 8 << 20
	// disorder is how far the kernel's parallel reads may stray from their order.
	disorder = 2 << 20
	// maxPrefetches bounds the requests that a fragmented file causes.
	maxPrefetches = 32
	readerIdle    = 5 * time.Second
)

// readAhead fetches what a sequential reader will want next.
type readAhead struct {
	mu      sync.RWMutex // It guards the fields below, and is taken before the monitor's lock.
	run     uint64       // So many bytes have been read in sequence.
	reached uint64       // The furthest of those reads ended here.
	asked   uint64       // What has been fetched ends here.
	fetched []*prefetch
	idle    *time.Timer // It drops what was fetched when the reader pauses, as other files need the room.
}

type prefetch struct {
	Piece
	done chan struct{}
	data []byte // It is set when done is closed, and nil if the fetch failed or was dropped.
}

// fetchAhead notes a read, and fetches ahead of it.
func (f *File) fetchAhead(offset, length uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slack := min(f.run, disorder); offset+slack < f.reached || offset > f.reached+slack {
		f.run, f.reached, f.asked = 0, 0, 0
	}
	run := f.run
	f.run, f.reached = run+length, max(f.reached, offset+length)
	f.dropIf(func(p *prefetch) bool { return run == 0 || p.end()+disorder <= offset })
	f.asked = max(f.asked, f.reached)
	if f.idle != nil {
		f.idle.Reset(readerIdle)
	} else if run >= minWindow {
		f.idle = time.AfterFunc(readerIdle, f.Drop)
	}
	for run >= minWindow && f.asked < f.reached+min(run, maxWindow) {
		l := f.Layouts.Cached(f.asked)
		if l == nil {
			return
		}
		end := min(l.End, f.asked-f.asked%wire.FrameSize+wire.FrameSize)
		for piece := range Pieces(l, f.asked, end) {
			if f.tooSoonFor(piece) || len(f.fetched) == maxPrefetches || !f.room.TryAcquire(wire.FrameSize) {
				return
			}
			p := &prefetch{Piece: piece, done: make(chan struct{})}
			f.fetched, f.asked = append(f.fetched, p), piece.end()
			go f.fetch(p)
		}
		f.asked = end
	}
}

// tooSoonFor holds back all but the first frame of the next chunk until the reader
// is further into it than the kernel reads ahead. A map task stops at that chunk,
// which is on another machine.
func (f *File) tooSoonFor(p Piece) bool {
	depth := uint64(p.ChunkOffset)
	readersDepth := int64(depth) - int64(p.Offset-f.reached)
	return depth >= wire.FrameSize && depth < f.run && readersDepth < disorder+wire.FrameSize
}

func (f *File) fetch(p *prefetch) {
	defer close(p.done)
	data := chunkio.GetBuffer(int(p.Length))
	if f.read(f.mon.Life, p.source(), p.ChunkOffset, data) == nil {
		p.data = data
	} else {
		chunkio.PutBuffer(data) // The read that wants it tries for itself.
	}
}

// take copies the leading part of a range that has been fetched, which may be none.
func (f *File) take(ctx context.Context, dst []byte, handle uint64, offset uint32) (int, error) {
	f.mu.RLock()
	i := slices.IndexFunc(f.fetched, func(p *prefetch) bool {
		return p.Handle == handle && p.ChunkOffset <= offset && offset < p.ChunkOffset+uint32(p.Length)
	})
	if i < 0 {
		f.mu.RUnlock()
		return 0, nil
	}
	p := f.fetched[i]
	f.mu.RUnlock()
	select {
	case <-p.done:
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	if p.data == nil {
		return 0, nil
	}
	return copy(dst, p.data[offset-p.ChunkOffset:]), nil
}

func (f *File) dropIf(unwanted func(*prefetch) bool) {
	f.fetched = slices.DeleteFunc(f.fetched, func(p *prefetch) bool {
		if !unwanted(p) {
			return false
		}
		go func() {
			<-p.done
			f.mu.Lock()
			defer f.mu.Unlock()
			chunkio.PutBuffer(p.data)
			p.data = nil
			f.room.Release(wire.FrameSize)
		}()
		return true
	})
}

// Drop frees what has been fetched ahead.
func (f *File) Drop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.asked = 0
	f.dropIf(func(*prefetch) bool { return true })
}
