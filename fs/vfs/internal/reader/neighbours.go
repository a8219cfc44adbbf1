package reader

import (
	"context"
	"slices"
	"sync"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
)

const windowSize = 256 << 10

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

// readSmallFile fills p with a piece that is a whole file, or reports that the
// caller must read it by itself.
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
