package vfs

import (
	"cmp"
	"context"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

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
	size, err := f.committed.ReadAt(ctx, p, offset)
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

// layouts is a File as its reader.File sees it.
type layouts File

func (f *layouts) Layout(ctx context.Context, offset uint64, refetch bool) (*wire.Layout, uint64, error) {
	return f.c.layout(ctx, f.cred, f.n.ino, offset, refetch)
}

func (f *layouts) Cached(offset uint64) *wire.Layout {
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	return f.n.layoutAt(offset)
}
