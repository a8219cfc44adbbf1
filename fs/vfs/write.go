package vfs

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// A write is committed when it reaches one of these sizes, if not before.
const (
	commitBytes = 16 << 20
	commitSpans = 4096
)

// writes is the data that this client has taken and not yet committed.
type writes struct {
	filling        map[*node]*change // The writes that still take data, and are not queued.
	buffered       int64             // The capacity of all segments.
	syncing, crowd int               // Callers that wait for a file's data: now, and the most since the last frame.
	streams        map[*stream]bool
	avoid          map[string]time.Time // Chunkservers that broke a chain, and when.
}

// data is the bytes of a change that writes. They are kept until it is
// committed, to be sent again if a chain breaks, and to be read meanwhile.
type data struct {
	segments []*segment
	copies   uint32
	spans    int
	length   uint64
	end      uint64 // The highest offset written. An append's count from zero.
	sending  int    // Segments that are not yet on disk.
	included bool   // Its node's ahead shows it.
}

// segment is one frame's worth of data.
type segment struct {
	buffer []byte
	spans  []span
	sent   bool // It takes no more data.

	chunk  *chunk // Where it is on disk.
	offset uint32
}

// span says which part of a file the next bytes of a segment are.
type span struct {
	offset uint64
	length int
}

func (ch *change) appends() bool { return ch.op.GetWrite().Append }

func (n *node) appending() bool { return slices.ContainsFunc(n.writes, (*change).appends) }

// withWrites returns attr as the uncommitted writes will leave it.
func (n *node) withWrites(attr *wire.Attr) *wire.Attr {
	if len(n.writes) > 0 {
		attr = proto.CloneOf(attr)
	}
	for _, ch := range n.writes {
		if !ch.included || n.ahead == nil {
			ch.addTo(attr)
		}
	}
	return attr
}

func (ch *change) addTo(attr *wire.Attr) {
	if !ch.appends() {
		attr.Size = max(attr.Size, ch.end)
		attr.Stored = min(attr.Stored+ch.length, attr.Size)
		attr.Mtime, attr.Ctime = ch.op.Time, ch.op.Time
	}
}

// WriteAt takes data, and returns before it is stored.
func (f *File) WriteAt(ctx context.Context, p []byte, offset uint64) error {
	if offset > wire.MaxFileSize-uint64(len(p)) {
		return wire.Kind_FILE_TOO_BIG
	}
	for piece := range slices.Chunk(p, wire.FrameSize) {
		if _, err := f.write(ctx, piece, offset, false); err != nil {
			return err
		}
		offset += uint64(len(piece))
	}
	return nil
}

// Record is an append that is on its way.
type Record struct {
	file   *File
	change *change
	at     uint64 // Within the change.
}

// Append takes a record, and returns before it is stored. A client's records land
// in the order of these calls.
func (f *File) Append(ctx context.Context, record []byte) (Record, error) {
	switch {
	case len(record) > wire.MaxRecord:
		return Record{}, wire.Kind_RECORD_TOO_BIG
	case len(record) == 0:
		return Record{}, wire.Errorf(wire.Kind_INVALID, "a record cannot be empty")
	}
	return f.write(ctx, record, 0, true)
}

// Wait returns the record's offset, once it is on disk and every client sees it.
func (r Record) Wait(ctx context.Context) (uint64, error) {
	c, n := r.file.c, r.file.n
	c.mu.Lock()
	// While a batch is out, later records can still join this one.
	err := c.until(ctx, func() bool { return c.filling[n] != r.change || n.writes[0] == r.change })
	if c.filling[n] == r.change {
		c.enqueueData(n)
	}
	c.mu.Unlock()
	if err == nil {
		err = c.await(ctx, r.change)
	}
	if err == nil && r.change.err != nil {
		return 0, r.change.err
	}
	if err == nil {
		err = r.file.awaitSettled(ctx)
	}
	if err != nil {
		return 0, unknownOutcome(err)
	}
	return r.change.value + r.at, nil
}

func (f *File) write(ctx context.Context, p []byte, offset uint64, appends bool) (Record, error) {
	c, n := f.c, f.n
	c.mu.Lock()
	defer c.mu.Unlock()
	// Writes get five sixteenths of the buffers and read-ahead three, since the
	// garbage collector lets the heap grow to twice what is in use.
	err := c.until(ctx, func() bool {
		room := c.buffered < c.config.Buffers*5/16
		if !room {
			c.enqueueAllData()
			for _, ch := range c.queued {
				c.hurry(ch)
			}
		}
		return room || f.lost != nil
	})
	if err == nil {
		err = f.mayWrite()
	}
	if err != nil {
		return Record{}, err
	}
	ch, alone := c.filling[n], n.mayNotFit(len(p))
	if alone || ch == nil || ch.appends() != appends || !sameRights(ch.op.Cred, f.cred) {
		c.enqueueData(n)
		ch = newChange(f.cred, n, &wire.Op{Op: &wire.Op_Write{Write: &wire.Write{Ino: n.ino, Append: appends}}})
		ch.copies, c.filling[n], n.writes = f.copies, ch, append(n.writes, ch)
		if attr := c.known(n); attr != nil {
			ch.copies = attr.Copies
		}
	}
	if appends {
		offset = ch.end
	}
	f.flushed = false
	c.take(ch, p, offset)
	if alone {
		err = c.commitAlone(ctx, ch)
	} else if ch.length >= commitBytes || ch.spans >= commitSpans {
		c.hurry(c.enqueueData(n))
	}
	return Record{f, ch, offset}, err
}

func sameRights(a, b *wire.Cred) bool { return a == b || posix.Exempt(a) && posix.Exempt(b) }

func (c *Client) take(ch *change, p []byte, offset uint64) {
	ch.op.Time = time.Now().UnixNano()
	ch.length, ch.end = ch.length+uint64(len(p)), max(ch.end, offset+uint64(len(p)))
	for len(p) > 0 {
		if len(ch.segments) == 0 || ch.segments[len(ch.segments)-1].sent {
			ch.segments = append(ch.segments, &segment{})
		}
		seg := ch.segments[len(ch.segments)-1]
		n := min(len(p), wire.FrameSize-len(seg.buffer))
		if need := len(seg.buffer) + n; len(ch.segments) > 1 {
			c.reserve(seg, wire.FrameSize)
		} else {
			c.reserve(seg, need)
		}
		seg.buffer = append(seg.buffer, p[:n]...)
		if last := len(seg.spans) - 1; last >= 0 && seg.spans[last].offset+uint64(seg.spans[last].length) == offset {
			seg.spans[last].length += n
		} else {
			seg.spans = append(seg.spans, span{offset, n})
			ch.spans++
		}
		if p, offset = p[n:], offset+uint64(n); len(seg.buffer) == wire.FrameSize {
			c.send(ch, seg)
		}
	}
}

func (c *Client) reserve(seg *segment, size int) {
	if old := seg.buffer; cap(old) < size {
		seg.buffer = append(chunkio.GetBuffer(size)[:0], old...)
		c.buffered += int64(cap(seg.buffer) - cap(old))
		chunkio.PutBuffer(old)
	}
}

// enqueueData queues what has been written to n. It returns n's last
// uncommitted write, or nil.
func (c *Client) enqueueData(n *node) *change {
	if ch := c.filling[n]; ch != nil {
		delete(c.filling, n)
		if seg := ch.segments[len(ch.segments)-1]; !seg.sent {
			c.send(ch, seg)
		}
		c.enqueue(ch, c.config.Writeback)
	}
	if len(n.writes) == 0 {
		return nil
	}
	return n.writes[len(n.writes)-1]
}

func (c *Client) enqueueAllData() {
	all := make([]*change, 0, len(c.filling))
	for _, ch := range c.filling {
		all = append(all, ch)
	}
	slices.SortFunc(all, func(a, b *change) int { return a.made.Compare(b.made) })
	for _, ch := range all {
		c.enqueueData(ch.node)
	}
}

// placeAppends commits n's appends, since only the master knows where they go.
// The caller holds c.mu, which is let go meanwhile.
func (c *Client) placeAppends(ctx context.Context, n *node) error {
	if n == nil || !n.appending() {
		return nil
	}
	return c.commit(ctx, c.enqueueData(n))
}

// failFrom loses a write and the later ones of its file, which would leave a gap.
func (c *Client) failFrom(ch *change, err error) {
	n := ch.node
	c.enqueueData(n)
	for _, later := range n.writes[slices.Index(n.writes, ch):] {
		c.fail(later, err)
	}
	c.tellWriters(n, err)
}

// addExtents completes a write's operation, now that its data has a place.
func (ch *change) addExtents() {
	op := ch.op.GetWrite()
	var last *wire.Extent
	for _, seg := range ch.segments {
		at := seg.offset
		for _, s := range seg.spans {
			if last != nil && last.Handle == seg.chunk.handle && last.ChunkOffset+last.Length == at && last.Offset+uint64(last.Length) == s.offset {
				last.Length += uint32(s.length)
			} else {
				last = &wire.Extent{Offset: s.offset, Handle: seg.chunk.handle, ChunkOffset: at, Length: uint32(s.length)}
				op.Extents = append(op.Extents, last)
			}
			at += uint32(s.length)
		}
	}
}

func (c *Client) finishWrite(ch *change) {
	n := ch.node
	n.writes = slices.DeleteFunc(n.writes, func(w *change) bool { return w == ch })
	if n.ahead != nil && !ch.included && ch.err == nil {
		n.ahead = proto.CloneOf(n.ahead)
		if ch.addTo(n.ahead); ch.appends() {
			n.ahead.Size, n.ahead.Stored = ch.value+ch.length, n.ahead.Stored+ch.length
		}
	}
	for _, seg := range ch.segments {
		c.buffered -= int64(cap(seg.buffer))
		chunkio.PutBuffer(seg.buffer)
		if seg.chunk != nil {
			c.leave(seg.chunk)
		}
	}
	ch.segments = nil
}
