package reader

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

const (
	minWindow  = 256 << 10 // Read-ahead goes as far as the run of reads so far, between this and maxWindow.
	maxWindow  = 8 << 20
	disorder   = 2 << 20 // The kernel's parallel reads may stray so far from their order.
	readerIdle = 5 * time.Second
	windowSize = 256 << 10 // Neighbouring small files are read in windows of this size.
)

// prefetch is up to a frame of a file.
type prefetch struct {
	pieces []Piece // They are in order, and there is at least one.
	done   chan struct{}
	data   []byte // It is laid out as the file is. It is set when done is closed, and nil if the fetch failed or was dropped.
}

func (p *prefetch) start() uint64 { return p.pieces[0].Offset }
func (p *prefetch) end() uint64   { return p.pieces[len(p.pieces)-1].end() }

// holds returns how many leading bytes of a piece p has. It has none if the file has changed there since.
func (p *prefetch) holds(want Piece) uint64 {
	if want.Offset < p.start() || want.Offset >= p.end() {
		return 0
	}
	has := &p.pieces[sort.Search(len(p.pieces), func(i int) bool { return p.pieces[i].end() > want.Offset })]
	if has.Offset > want.Offset || has.Handle != want.Handle || has.ChunkOffset+uint32(want.Offset-has.Offset) != want.ChunkOffset {
		return 0
	}
	return min(want.Length, has.end()-want.Offset)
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
		f.fetchNextPage(l)
		end := min(l.End, f.asked-f.asked%wire.FrameSize+wire.FrameSize)
		if pieces := slices.DeleteFunc(slices.Collect(Pieces(l, f.asked, end)), func(p Piece) bool { return p.inline != nil }); len(pieces) > 0 {
			// More than two pieces are fragments, whose depth in their chunks means nothing.
			if len(pieces) <= 2 && f.tooSoonFor(pieces[0]) || !f.room.TryAcquire(wire.FrameSize) {
				return
			}
			p := &prefetch{pieces: pieces, done: make(chan struct{})}
			f.fetched = append(f.fetched, p)
			go f.fetch(p)
		}
		f.asked = end
	}
}

// fetchNextPage has the page of the layout that follows l cached, before read-ahead gets there.
func (f *File) fetchNextPage(l *wire.Layout) {
	if l.End != f.paged && l.End < min(f.asked+maxWindow, wire.MaxFileSize) {
		f.paged = l.End
		go func() { _, _, _ = f.Layouts.Layout(f.mon.Life, l.End, false) }() // The read that wants it tries for itself.
	}
}

// tooSoonFor holds back all but the first frame of the next chunk until the reader is further into it than the kernel
// reads ahead. A map task stops at that chunk, which is on another machine.
func (f *File) tooSoonFor(p Piece) bool {
	depth := uint64(p.ChunkOffset)
	readersDepth := int64(depth) - int64(p.Offset-f.reached)
	return depth >= wire.FrameSize && depth < f.run && readersDepth < disorder+wire.FrameSize
}

func (f *File) fetch(p *prefetch) {
	defer close(p.done)
	data, ranges := chunkio.GetBuffer(int(p.end()-p.start())), make([]chunkio.Range, len(p.pieces))
	for i, piece := range p.pieces {
		ranges[i] = piece.into(data, p.start())
	}
	if chunkio.Gather(f.mon.Life, f.read, ranges, prefetchRequests) == nil {
		p.data = data
	} else {
		chunkio.PutBuffer(data) // The read that wants it tries for itself.
	}
}

// take copies the leading part of a piece that has been fetched, which may be none.
func (f *File) take(ctx context.Context, dst []byte, piece Piece) (int, error) {
	f.mu.RLock()
	i := slices.IndexFunc(f.fetched, func(p *prefetch) bool { return p.holds(piece) > 0 })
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
	return copy(dst[:p.holds(piece)], p.data[min(len(p.data), int(piece.Offset-p.start())):]), nil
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

// neighbours reads ahead across small files. Those that were written together lie
// together in a chunk, and tend to be read together.
type neighbours struct {
	most    int        // It bounds the number of windows.
	mu      sync.Mutex // It guards windows.
	windows []window   // The least recently used is first.
}

// window is a part of a chunk, whose bytes never change.
type window struct {
	handle uint64
	start  uint32
	data   []byte // It is nil until a second file is read from it.
}

// use stores w as the latest, and returns what was there before.
func (n *neighbours) use(w window) (data []byte, seen bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.windows, func(old window) bool { return old.handle == w.handle && old.start == w.start })
	if seen = i >= 0; seen {
		if data = n.windows[i].data; w.data == nil {
			w.data = data
		}
		n.windows = slices.Delete(n.windows, i, i+1)
	} else if len(n.windows) == n.most {
		n.windows = slices.Delete(n.windows, 0, 1)
	}
	n.windows = append(n.windows, w)
	return data, seen
}

// readSmallFile fills p with a piece that is a whole file, or reports that the caller must read it by itself.
func (r *Reader) readSmallFile(ctx context.Context, p []byte, piece Piece) bool {
	at := int(piece.ChunkOffset % windowSize)
	if len(p) > windowSize/8 || at+len(p) > windowSize {
		return false
	}
	w := window{handle: piece.Handle, start: piece.ChunkOffset - uint32(at)}
	if !piece.token.Covers(w.start, w.start+windowSize) {
		return false // A confined client may not see its neighbours.
	}
	data, seen := r.neighbours.use(w)
	if !seen {
		return false
	}
	if len(data) < at+len(p) {
		if data != nil {
			return false // The chunk is still growing: its reader is following a writer.
		}
		data = make([]byte, min(windowSize, piece.ChunkLength-w.start))
		if err := r.read(ctx, piece.source(), w.start, data); monitor.RefusesToken(err) {
			return false // The caller gets a new one, and comes back.
		} else if err != nil {
			data = []byte{} // Perhaps another file's block is bad.
		}
		w.data = data
		r.neighbours.use(w)
	}
	return len(data) >= at+len(p) && copy(p, data[at:]) > 0
}
