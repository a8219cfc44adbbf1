// Package upload takes written bytes, puts them on disk on a chain of chunkservers, and gives back their extents. It
// knows nothing of names. Add gathers the bytes of a write in segments, segments travel in frames, and a stream puts
// frames into one chunk after another (stream.go). Its invariants:
//
//  1. A segment gets its place only once it is on disk on a whole chain. What a broken
//     chain was given is never referred to, and goes to a new chunk.
//  2. A write's bytes are kept until Free, to be sent again, and to be read meanwhile.
//  3. A chunk is sealed only after its stream and every write in it have left it.
//
// The caller of an exported method holds the monitor's lock.
package upload

import (
	"context"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/session"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// Queue is the user of an Uploader. It is called with the lock held.
type Queue interface {
	Session() *session.Session
	Run(context.Context, *session.Session, *wire.Op) (*wire.Result, error)
	Seal(handle uint64) // It has a chunk of the current session sealed, in time.
	Awaited() bool      // It reports whether small frames should leave without waiting for more data.
	Wake()              // It tells that a frame has been stored or lost.
}

// Uploader is the written data of one client, and its open chunks.
type Uploader struct {
	Buffered int64   // This is the capacity of all segments, in bytes.
	Syncers  Syncers // They wait for frames.

	mon     *monitor.Monitor
	network transport.Network
	queue   Queue
	streams map[*stream]bool
	shared  map[uint32]*stream   // These take small segments, by their number of copies.
	avoid   map[string]time.Time // These chunkservers broke a chain, at these times.
}

// New returns an Uploader with no data.
func New(mon *monitor.Monitor, network transport.Network, queue Queue) *Uploader {
	return &Uploader{mon: mon, network: network, queue: queue, streams: map[*stream]bool{}, shared: map[uint32]*stream{}, avoid: map[string]time.Time{}}
}

// File is what the writes to one file share. Its zero value is ready for use.
type File struct{ stream *stream }

// Change is the operation that will commit some Data.
type Change interface {
	Err() error // It is not nil once the change is lost, and its data is no longer wanted.
	Lose(error) // It tells that the data cannot be stored.
}

// Data is the bytes of one write. Its user sets the first four fields, and reads the next four.
type Data struct {
	Change  Change
	File    *File
	Copies  uint32
	Appends bool

	Length   uint64
	End      uint64 // The highest offset written. An append's offsets count from zero.
	Spans    int    // The write has at most so many extents.
	Sending  int    // So many segments have left, and are not yet on disk.
	segments []*segment
}

// segment is at most one frame's worth of data.
type segment struct {
	data   *Data
	buffer []byte
	spans  []span
	sent   bool   // The segment takes no more data.
	chunk  *chunk // The segment is on disk in this chunk, at offset.
	offset uint32
}

// span says which part of a file the next bytes of a segment are.
type span struct {
	offset uint64
	length int
}

// Add copies p into d, and sends each segment that it fills.
func (u *Uploader) Add(d *Data, p []byte, offset uint64) {
	d.Length, d.End = d.Length+uint64(len(p)), max(d.End, offset+uint64(len(p)))
	for len(p) > 0 {
		if len(d.segments) == 0 || d.segments[len(d.segments)-1].sent {
			d.segments = append(d.segments, &segment{data: d})
		}
		seg := d.segments[len(d.segments)-1]
		n, size := min(len(p), wire.FrameSize-len(seg.buffer)), wire.FrameSize
		if len(d.segments) == 1 {
			size = len(seg.buffer) + n // The write may stay small.
		}
		if old := seg.buffer; cap(old) < size {
			seg.buffer = append(chunkio.GetBuffer(size)[:0], old...)
			u.Buffered += int64(cap(seg.buffer) - cap(old))
			chunkio.PutBuffer(old)
		}
		seg.buffer = append(seg.buffer, p[:n]...)
		if last := len(seg.spans) - 1; last >= 0 && seg.spans[last].offset+uint64(seg.spans[last].length) == offset {
			seg.spans[last].length += n
		} else {
			seg.spans = append(seg.spans, span{offset, n})
			d.Spans++
		}
		if p, offset = p[n:], offset+uint64(n); len(seg.buffer) == wire.FrameSize {
			u.send(seg)
		}
	}
}

// Flush sends the rest of d. All of it is stored or lost once d.Sending is zero.
func (u *Uploader) Flush(d *Data) {
	if seg := d.segments[len(d.segments)-1]; !seg.sent {
		u.send(seg)
	}
}

// Inline stands in for Flush, for a write of less than a frame. It returns a copy of d's bytes, and their extents in that copy.
func (d *Data) Inline() (bytes []byte, extents []*wire.Extent) {
	seg, at := d.segments[0], 0
	for _, s := range seg.spans {
		extents, at = append(extents, &wire.Extent{Offset: s.offset, ChunkOffset: uint32(at), Length: uint32(s.length)}), at+s.length
	}
	return slices.Clone(seg.buffer), extents
}

// Extents returns where d's bytes are, once all are stored.
func (d *Data) Extents() (extents []*wire.Extent) {
	var last *wire.Extent
	for _, seg := range d.segments {
		at := seg.offset
		for _, s := range seg.spans {
			if last != nil && last.Handle == seg.chunk.handle && last.ChunkOffset+last.Length == at && last.Offset+uint64(last.Length) == s.offset {
				last.Length += uint32(s.length)
			} else {
				last = &wire.Extent{Offset: s.offset, Handle: seg.chunk.handle, ChunkOffset: at, Length: uint32(s.length)}
				extents = append(extents, last)
			}
			at += uint32(s.length)
		}
	}
	return extents
}

// Free drops the bytes of a write that is committed or lost.
func (u *Uploader) Free(d *Data) {
	for _, seg := range d.segments {
		u.Buffered -= int64(cap(seg.buffer))
		chunkio.PutBuffer(seg.buffer)
		u.leave(seg.chunk)
	}
	d.segments = nil
}

// Patch is a copy of written bytes, and their offset in the file.
type Patch struct {
	Offset uint64
	Bytes  []byte
}

// AppendPatches appends what d has of [start, end), the oldest first.
func (d *Data) AppendPatches(patches []Patch, start, end uint64) []Patch {
	for _, seg := range d.segments {
		data := seg.buffer
		for _, s := range seg.spans {
			if from, to := max(start, s.offset), min(end, s.offset+uint64(s.length)); from < to {
				patches = append(patches, Patch{from, slices.Clone(data[from-s.offset : to-s.offset])})
			}
			data = data[s.length:]
		}
	}
	return patches
}
