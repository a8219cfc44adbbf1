package vfs

import (
	"context"
	"iter"

	"github.com/gfs/gfs/fs/vfs/internal/reader"
	"github.com/gfs/gfs/fs/wire"
)

// Piece is a range of a file that lies in one chunk.
type Piece = reader.Piece

func (n *node) layoutAt(offset uint64) *wire.Layout {
	for _, l := range n.layouts {
		if l.Start <= offset && offset < l.End {
			return l
		}
	}
	return nil
}

// layout returns a file's committed size, and its extents from offset on, or as
// many as one reply holds.
func (c *Client) layout(ctx context.Context, cred *wire.Cred, ino, offset uint64, refetch bool) (*wire.Layout, uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.node(ino)
	if refetch {
		n.layouts = nil
	}
	switch l := n.layoutAt(offset); {
	case n.unborn:
		return &wire.Layout{End: wire.MaxFileSize}, 0, nil
	case n.attr == nil || !c.coherent():
	case offset >= n.attr.Size || n.attr.Stored == 0:
		return &wire.Layout{End: wire.MaxFileSize}, n.attr.Size, nil
	case l != nil:
		return l, n.attr.Size, nil
	}
	reply, began, err := c.fetch(ctx, ino, &wire.Call{Cred: cred, Call: &wire.Call_GetLayout{GetLayout: &wire.GetLayout{Ino: ino, Offset: offset}}})
	if err != nil {
		return nil, 0, err
	}
	e := reply.Entries[0]
	c.fill(e, began)
	return e.Layout, e.Attr.Size, nil
}

// Pieces yields where a file's data is, from offset on, as the master knows it now.
func (c *Client) Pieces(ctx context.Context, cred *wire.Cred, ino, offset uint64) iter.Seq2[Piece, error] {
	return c.pieces(ctx, cred, ino, offset, true)
}

func (c *Client) pieces(ctx context.Context, cred *wire.Cred, ino, offset uint64, refetch bool) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		c.mu.Lock()
		last := c.enqueueData(c.node(ino))
		c.mu.Unlock()
		err := c.await(ctx, last)
		for at := offset; err == nil && at < wire.MaxFileSize; {
			var l *wire.Layout
			if l, _, err = c.layout(ctx, cred, ino, at, refetch); err != nil {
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

// Find returns the first offset, from the given one on, that is in a hole or in
// data. The end of the file counts as a hole.
func (f *File) Find(ctx context.Context, offset uint64, hole bool) (uint64, error) {
	e, err := f.stat(ctx)
	if err != nil {
		return 0, err
	} else if offset >= e.Attr.Size {
		return 0, wire.Kind_NO_DATA
	}
	for p, err := range f.c.pieces(ctx, f.cred, f.n.ino, offset, false) {
		switch {
		case err != nil:
			return 0, err
		case !hole:
			return p.Offset, nil
		case p.Offset > offset:
			return offset, nil
		}
		offset = p.Offset + p.Length
	}
	if !hole {
		return 0, wire.Kind_NO_DATA
	}
	return offset, nil
}
