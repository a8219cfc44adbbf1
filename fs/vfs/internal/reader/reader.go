// Package reader fetches the committed bytes of files from chunkservers, and reads
// ahead within a file and across small ones. It knows nothing of writes.
//
// All that it keeps is found by its place in a chunk, where bytes never change. So nothing is ever out of date, and the
// package needs no invalidations. Its types are safe for concurrent use, and are called without the monitor's lock.
package reader

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sort"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

// One read has at most so many requests out at a time, and one prefetch so many.
const readRequests, prefetchRequests = 8, 4

// Reader is what the files of one client share.
type Reader struct {
	mon        *monitor.Monitor // Only its Life and Timeout are used.
	read       chunkio.ReadFunc
	room       *semaphore.Weighted // It counts the bytes that are fetched ahead.
	neighbours neighbours
}

// New returns a Reader that keeps at most three sixteenths of buffers bytes.
func New(mon *monitor.Monitor, read chunkio.ReadFunc, buffers int64) *Reader {
	return &Reader{mon, read, semaphore.NewWeighted(buffers / 8), neighbours{most: int(buffers / 16 / windowSize)}}
}

// Layouts says where one file's committed data is.
type Layouts interface {
	// Layout returns extents from offset on, and the file's size. refetch passes over the cache.
	Layout(ctx context.Context, offset uint64, refetch bool) (*wire.Layout, uint64, error)
	// Cached returns the layout at offset if that takes no wait, and else nil.
	Cached(offset uint64) *wire.Layout
}

// File reads one open file. Drop must be called when that is closed.
type File struct {
	*Reader
	Layouts Layouts
	mu      sync.RWMutex // It guards the fields below, and is taken before the monitor's lock.
	run     uint64       // So many bytes have been read in sequence.
	reached uint64       // The furthest of those reads ended here.
	asked   uint64       // What has been fetched ahead ends here.
	paged   uint64       // The page of the layout that was last fetched ahead starts here.
	fetched []*prefetch
	idle    *time.Timer // It drops what was fetched when the reader pauses, as other files need the room.
}

// ReadAt fills all of p, with zeros for what the file lacks, and returns the file's size. When replicas fail it asks
// again where the data is, since that changes without notice, and tokens expire.
func (f *File) ReadAt(ctx context.Context, p []byte, offset uint64) (size uint64, err error) {
	began := time.Now()
	for pause, again := monitor.Backoff(0), false; ; again = true {
		var found []Piece
		if found, size, err = f.locate(ctx, offset, offset+uint64(len(p)), again); err != nil {
			return 0, err
		}
		if len(found) == 1 && found[0].Length == size && found[0].inline == nil && f.readSmallFile(ctx, p[:size], found[0]) {
			clear(p[size:])
			return size, nil
		}
		f.fetchAhead(offset, uint64(len(p)))
		err = f.readPieces(ctx, p, offset, found)
		if err == nil || again && errors.Is(err, wire.Kind_CORRUPT) || time.Since(began) > f.mon.Timeout {
			return size, monitor.Outage(err)
		}
		if !again && monitor.RefusesToken(err) {
			continue // A layout in the cache is expected to outlast its tokens.
		} else if !host.Sleep(ctx, pause.Next()) {
			return 0, context.Cause(ctx)
		}
	}
}

func (f *File) locate(ctx context.Context, start, end uint64, refetch bool) (found []Piece, size uint64, err error) {
	size = wire.MaxFileSize
	for at := start; at < min(end, size); refetch = false {
		l, sizeThen, err := f.Layouts.Layout(ctx, at, refetch)
		if err != nil {
			return nil, 0, err
		}
		// The least size counts, or the end of a growing file would be taken for a hole.
		found, size, at = slices.AppendSeq(found, Pieces(l, at, end)), min(size, sizeThen), l.End
	}
	return found, size, nil
}

// readPieces fills p, which starts at offset, from what has been fetched ahead and else from chunkservers.
func (f *File) readPieces(ctx context.Context, p []byte, offset uint64, found []Piece) error {
	var missing []chunkio.Range
	filled := offset
	for _, piece := range found {
		clear(p[filled-offset : piece.Offset-offset])
		if filled = piece.end(); piece.inline != nil {
			if copy(p[piece.Offset-offset:], piece.inline.Data); !piece.inline.Intact() {
				return wire.Errorf(wire.Kind_CORRUPT, "a small write that the masters hold fails its checksum")
			}
			continue
		}
		for piece.Length > 0 {
			n, err := f.take(ctx, p[piece.Offset-offset:][:piece.Length], piece)
			if err != nil {
				return err
			} else if n == 0 {
				missing = append(missing, piece.into(p, offset))
				break
			}
			piece.Offset, piece.ChunkOffset, piece.Length = piece.Offset+uint64(n), piece.ChunkOffset+uint32(n), piece.Length-uint64(n)
		}
	}
	if clear(p[filled-offset:]); missing == nil {
		return nil
	}
	return chunkio.Gather(ctx, f.read, missing, readRequests)
}

// Piece is a range of a file that lies in one chunk and, if that is coded, in one span of it.
type Piece struct {
	Offset, Length uint64
	Handle         uint64
	ChunkOffset    uint32
	ChunkLength    uint32
	Replicas       []string // The nearest is first. Of a coded chunk, only the server that has the span, if one has.
	servers        []string // All that serve it.
	home           int
	token          chunktoken.Token
	inline         *wire.Inline // It has the bytes if the masters hold them. No other field then says where they are.
}

func (p Piece) source() chunkio.Source {
	return chunkio.Source{Handle: p.Handle, Replicas: p.servers, Home: p.home, Token: p.token}
}

// into gives the piece its place in buf, which holds the file from offset on.
func (p Piece) into(buf []byte, offset uint64) chunkio.Range {
	return chunkio.Range{Source: p.source(), Offset: p.ChunkOffset, Dst: buf[p.Offset-offset:][:p.Length]}
}

func (p Piece) end() uint64 { return p.Offset + p.Length }

// Pieces yields what l has of [start, end).
func Pieces(l *wire.Layout, start, end uint64) iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		first := sort.Search(len(l.Extents), func(i int) bool { return l.Extents[i].Offset+uint64(l.Extents[i].Length) > start })
		inline := l.Inline
		for i := 0; i < first && len(inline) > 0; i++ {
			if wire.IsInline(l.Extents[i].Handle) {
				inline = inline[1:]
			}
		}
		for i, e := range l.Extents[first:] {
			from, to := max(start, e.Offset), min(end, e.Offset+uint64(e.Length))
			if from >= to {
				return
			} else if wire.IsInline(e.Handle) {
				if !yield(Piece{Offset: from, Length: to - from, inline: inline[0].Part(uint32(from-e.Offset), uint32(to-from))}) {
					return
				}
				inline = inline[1:]
				continue
			}
			at := sort.Search(len(l.Locations), func(i int) bool { return l.Locations[i].Handle >= e.Handle })
			token := chunktoken.From(l.Tokens[min(len(l.Tokens), (first+i)*chunktoken.Size):])
			for from < to {
				p := pieceAt(l.Locations[at], from, to-from, e.ChunkOffset+uint32(from-e.Offset))
				if p.token, from = token, p.end(); !yield(p) {
					return
				}
			}
		}
	}
}

// pieceAt returns a piece of at most the given length.
func pieceAt(l *wire.Location, offset, length uint64, chunkOffset uint32) Piece {
	p := Piece{Offset: offset, Length: length, Handle: l.Handle, ChunkOffset: chunkOffset, ChunkLength: l.Length, Replicas: l.Replicas, servers: l.Replicas}
	if l.Span > 0 {
		p.Length = min(length, uint64(l.Span-chunkOffset%l.Span))
		if span := int(chunkOffset / l.Span); span < len(l.Homes) && int(l.Homes[span]) < len(l.Replicas) {
			p.home = int(l.Homes[span])
			p.Replicas = l.Replicas[p.home : p.home+1]
		}
	}
	return p
}
