package vfs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs/wire"
)

// parallelPieces bounds the requests that one read has out at a time.
const parallelPieces = 8

// patch is a copy of uncommitted data.
type patch struct {
	offset uint64
	data   []byte
}

// ReadAt fills p, or as much of it as the file has, with all that this client has
// written.
func (f *File) ReadAt(ctx context.Context, p []byte, offset uint64) (int, error) {
	c := f.c
	if offset >= wire.MaxFileSize || len(p) == 0 {
		return 0, nil
	}
	c.mu.Lock()
	err := c.placeAppends(ctx, f.n)
	err = cmp.Or(f.unreadable, err)
	// Taken first, so that what is committed meanwhile is in one or both.
	patches, written := f.n.patches(offset, offset+uint64(len(p)))
	c.mu.Unlock()
	if err != nil {
		return 0, err
	}
	size, err := f.readCommitted(ctx, p, offset)
	if err != nil {
		return 0, err
	}
	for _, patch := range patches {
		copy(p[patch.offset-offset:], patch.data)
	}
	return int(min(uint64(len(p)), max(size, written, offset)-offset)), nil
}

// patches returns the uncommitted data in a range, oldest first, and the highest
// offset written anywhere.
func (n *node) patches(start, end uint64) (patches []patch, written uint64) {
	for _, ch := range n.writes {
		if ch.appends() || ch.err != nil {
			continue
		}
		written = max(written, ch.end)
		for _, seg := range ch.segments {
			data := seg.buffer
			for _, s := range seg.spans {
				if from, to := max(start, s.offset), min(end, s.offset+uint64(s.length)); from < to {
					patches = append(patches, patch{from, slices.Clone(data[from-s.offset : to-s.offset])})
				}
				data = data[s.length:]
			}
		}
	}
	return patches, written
}

// readCommitted fills all of p, with zeros for what the file lacks, and returns
// the file's size. When replicas fail it asks again where the data is, since that
// changes without notice, and tokens expire.
func (f *File) readCommitted(ctx context.Context, p []byte, offset uint64) (size uint64, err error) {
	began := time.Now()
	for pause, again := backoff(0), false; ; again = true {
		var found []Piece
		if found, size, err = f.locate(ctx, offset, offset+uint64(len(p)), again); err != nil {
			return 0, err
		}
		if len(found) == 1 && found[0].Length == size && f.c.readSmallFile(ctx, p[:size], found[0]) {
			clear(p[size:])
			return size, nil
		}
		f.readAhead(offset, uint64(len(p)))
		err = f.readPieces(ctx, p, offset, found)
		if err == nil || again && errors.Is(err, wire.Kind_CORRUPT) || time.Since(began) > f.c.config.Timeout {
			return size, outage(err)
		}
		if !again && refusesToken(err) {
			continue // A layout in the cache is expected to outlast its tokens.
		}
		if err := pause.wait(ctx); err != nil {
			return 0, err
		}
	}
}

func (f *File) locate(ctx context.Context, start, end uint64, refetch bool) (found []Piece, size uint64, err error) {
	size = wire.MaxFileSize
	for at := start; at < min(end, size); refetch = false {
		l, sizeThen, err := f.c.layout(ctx, f.cred, f.n.ino, at, refetch)
		if err != nil {
			return nil, 0, err
		}
		// The least, lest the end of a growing file be taken for a hole.
		found, size, at = slices.AppendSeq(found, pieces(l, at, end)), min(size, sizeThen), l.End
	}
	return found, size, nil
}

func (f *File) readPieces(ctx context.Context, p []byte, offset uint64, found []Piece) error {
	if len(found) == 1 && found[0].Length == uint64(len(p)) {
		return f.readPiece(ctx, p, found[0])
	}
	clear(p)
	var group errgroup.Group
	group.SetLimit(parallelPieces)
	for i, piece := range found {
		read := func() error { return f.readPiece(ctx, p[piece.Offset-offset:][:piece.Length], piece) }
		if i < len(found)-1 {
			group.Go(read)
		} else if err := read(); err != nil {
			_ = group.Wait()
			return err
		}
	}
	return group.Wait()
}

func (f *File) readPiece(ctx context.Context, p []byte, piece Piece) error {
	for len(p) > 0 {
		n, err := f.ahead.take(ctx, p, piece.Handle, piece.ChunkOffset)
		if err != nil {
			return err
		} else if n == 0 {
			return f.c.reader.Read(ctx, piece.source(), piece.ChunkOffset, p)
		}
		p, piece.ChunkOffset = p[n:], piece.ChunkOffset+uint32(n)
	}
	return nil
}

// refusesToken reports whether that is why a chunkserver failed a read or a write.
func refusesToken(err error) bool { return errors.Is(err, wire.Kind_ACCESS) }

// outage keeps chunkservers that go on refusing new tokens from looking like a
// lack of permission.
func outage(err error) error {
	if refusesToken(err) {
		return wire.Errorf(wire.Kind_UNAVAILABLE, "%v", err)
	}
	return err
}
