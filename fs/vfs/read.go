package vfs

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/reader"
	"github.com/gfs/gfs/fs/wire"
)

// ReadAt fills p, or as much of it as the file has, with all that this client has written.
func (f *File) ReadAt(ctx context.Context, p []byte, offset uint64) (int, error) {
	if offset >= wire.MaxFileSize || len(p) == 0 {
		return 0, nil
	}
	f.c.mon.Lock()
	err := f.c.queue.PlaceAppends(ctx, f.n)
	err = cmp.Or(f.unreadable, err)
	// The uncommitted data is taken first, so that what is committed meanwhile is in one or both.
	patches, written := f.n.Local.Patches(offset, offset+uint64(len(p)))
	if f.c.mon.Unlock(); err != nil {
		return 0, err
	}
	size, err := f.committed.ReadAt(ctx, p, offset)
	if err != nil {
		return 0, err
	}
	for _, patch := range patches {
		copy(p[patch.Offset-offset:], patch.Bytes)
	}
	return int(min(uint64(len(p)), max(size, written, offset)-offset)), nil
}

// layouts is a File as package reader sees it.
type layouts File

func (f *layouts) Layout(ctx context.Context, offset uint64, refetch bool) (*wire.Layout, uint64, error) {
	if refetch {
		return f.c.layout(ctx, f.cred, f.n.Ino, offset, freshLayout)
	}
	return f.c.layout(ctx, f.cred, f.n.Ino, offset, anyLayout)
}

func (f *layouts) Cached(offset uint64) *wire.Layout {
	defer f.c.mon.Enter().Unlock()
	return f.n.LayoutAt(offset)
}

// layoutKind says what a layout must be like.
type layoutKind int

const (
	anyLayout    layoutKind = iota
	freshLayout             // It is not from the cache.
	storedLayout            // It is fresh, and all its bytes are on chunkservers. The master may have to move them first.
)

// layout takes the lock. It returns a file's extents from offset on, or as many as one reply holds, and its committed size.
func (c *Client) layout(ctx context.Context, cred *wire.Cred, ino, offset uint64, kind layoutKind) (*wire.Layout, uint64, error) {
	defer c.mon.Enter().Unlock()
	n := c.cache.Node(ino)
	if kind != anyLayout {
		n.Layouts = nil
	}
	switch l := n.LayoutAt(offset); {
	case n.Local.Uncommitted:
		return &wire.Layout{End: wire.MaxFileSize}, 0, nil
	case n.Attr == nil || !c.conn.Coherent():
	case offset >= n.Attr.Size || n.Attr.Stored == 0:
		return &wire.Layout{End: wire.MaxFileSize}, n.Attr.Size, nil
	case l != nil:
		return l, n.Attr.Size, nil
	}
	reply, began, err := c.fetch(ctx, ino, &wire.Call{Cred: cred, TakesInline: kind != storedLayout, Call: &wire.Call_GetLayout{GetLayout: &wire.GetLayout{Ino: ino, Offset: offset}}})
	if err != nil {
		return nil, 0, err
	}
	c.cache.Fill(reply.Entries[0], began)
	return reply.Entries[0].Layout, reply.Entries[0].Attr.Size, nil
}

// Piece is a range of a file that lies in one chunk.
type Piece = reader.Piece

// Pieces yields where a file's data is on the chunkservers, from offset on, as the master knows it now.
func (c *Client) Pieces(ctx context.Context, cred *wire.Cred, ino, offset uint64) iter.Seq2[Piece, error] {
	return c.pieces(ctx, cred, ino, offset, storedLayout)
}

// pieces runs without the lock.
func (c *Client) pieces(ctx context.Context, cred *wire.Cred, ino, offset uint64, kind layoutKind) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		c.mon.Lock()
		err := c.queue.CommitData(ctx, c.cache.Node(ino))
		c.mon.Unlock()
		for at := offset; err == nil && at < wire.MaxFileSize; {
			var l *wire.Layout
			if l, _, err = c.layout(ctx, cred, ino, at, kind); err != nil {
				break
			}
			for p := range reader.Pieces(l, at, l.End) {
				if !yield(p, nil) {
					return
				}
			}
			at = l.End
		}
		if err != nil {
			yield(Piece{}, err)
		}
	}
}

// size takes the lock. It is for a call that goes on to read through the File.
func (f *File) size(ctx context.Context) (uint64, error) {
	e, err := f.c.Stat(ctx, f.n.Ino)
	return e.Attr.GetSize(), cmp.Or(f.ReadErr(), err)
}

// Find returns the first offset, from the given one on, that is in a hole or in
// data. The end of the file counts as a hole.
func (f *File) Find(ctx context.Context, offset uint64, hole bool) (uint64, error) {
	if size, err := f.size(ctx); err != nil || offset >= size {
		return 0, cmp.Or(err, error(wire.Kind_NO_DATA))
	}
	for p, err := range f.c.pieces(ctx, f.cred, f.n.Ino, offset, anyLayout) {
		if err != nil || !hole {
			return p.Offset, err
		} else if p.Offset > offset {
			break
		}
		offset = p.Offset + p.Length
	}
	if !hole {
		return 0, wire.Kind_NO_DATA
	}
	return offset, nil
}

// WaitPast returns the file's size once that is above the given one.
func (f *File) WaitPast(ctx context.Context, size uint64) (uint64, error) {
	for {
		f.c.mon.Lock()
		news := f.c.mon.NextAnnouncement()
		f.c.mon.Unlock()
		if now, err := f.size(ctx); err != nil || now > size {
			return now, err
		}
		select {
		case <-news:
		case <-time.After(time.Second): // A shadow sends no news.
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}
