package vfs

import (
	"context"
	"iter"
	"sort"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

// Piece is a range of a file that lies in one chunk.
type Piece struct {
	Offset, Length uint64
	Handle         uint64
	ChunkOffset    uint32
	ChunkLength    uint32
	Replicas       []string // Nearest first.
	token          chunktoken.Token
}

func (p Piece) source() chunkio.Source {
	return chunkio.Source{Handle: p.Handle, Replicas: p.Replicas, Token: p.token}
}

func (p Piece) end() uint64 { return p.Offset + p.Length }

func (n *node) layoutAt(offset uint64) *wire.Layout {
	for _, l := range n.layouts {
		if l.Start <= offset && offset < l.End {
			return l
		}
	}
	return nil
}

// pieces yields what l has of [start, end).
func pieces(l *wire.Layout, start, end uint64) iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		first := sort.Search(len(l.Extents), func(i int) bool { return l.Extents[i].Offset+uint64(l.Extents[i].Length) > start })
		for i, e := range l.Extents[first:] {
			from, to := max(start, e.Offset), min(end, e.Offset+uint64(e.Length))
			if from >= to {
				return
			}
			at := sort.Search(len(l.Locations), func(i int) bool { return l.Locations[i].Handle >= e.Handle })
			token := chunktoken.From(l.Tokens[min(len(l.Tokens), (first+i)*chunktoken.Size):])
			if !yield(Piece{from, to - from, e.Handle, e.ChunkOffset + uint32(from-e.Offset), l.Locations[at].Length, l.Locations[at].Replicas, token}) {
				return
			}
		}
	}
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
			for p := range pieces(l, at, l.End) {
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
		offset = p.end()
	}
	if !hole {
		return 0, wire.Kind_NO_DATA
	}
	return offset, nil
}
