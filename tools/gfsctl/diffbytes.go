package main

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"github.com/gfs/gfs/fs"
)

// span is a range of a file.
type span struct{ start, end int64 }

// sameBytes compares two files, and reads only where their extents differ.
func sameBytes(ctx context.Context, a, b *treeFile) (bool, error) {
	if a.Size() != b.Size() {
		return false, nil
	}
	var extents [2][]fs.Extent
	var files [2]*fs.File
	for i, s := range []*treeFile{a, b} {
		var err error
		if files[i], err = s.client.Open(ctx, s.path); err != nil {
			return false, s.explain(err)
		}
		defer files[i].Close()
		if extents[i], err = collect(s.client.Extents(ctx, s.path, 0)); err != nil {
			return false, s.explain(err)
		}
	}
	for _, s := range unshared(extents[0], extents[1], a.Size()) {
		size := min(s.end-s.start, 1<<20)
		one, other := make([]byte, size), make([]byte, size)
		for at := s.start; at < s.end; at += size {
			n := min(size, s.end-at)
			_, errA := files[0].ReadAt(one[:n], at)
			_, errB := files[1].ReadAt(other[:n], at)
			if err := cmp.Or(a.explain(errA), b.explain(errB)); err == io.EOF {
				return false, nil // It has just been cut short.
			} else if err != nil || !bytes.Equal(one[:n], other[:n]) {
				return false, err
			}
		}
	}
	return true, nil
}

// unshared returns the ranges below size where two files have neither the same
// bytes of the same chunk, nor both a hole.
func unshared(a, b []fs.Extent, size int64) (spans []span) {
	// place is equal for two files exactly where they share their data.
	type place struct {
		stored bool
		chunk  uint64
		shift  int64
	}
	next := func(extents *[]fs.Extent, at int64) (_ place, until int64) {
		for ; len(*extents) > 0; *extents = (*extents)[1:] {
			if e := (*extents)[0]; at < e.Offset {
				return place{}, e.Offset
			} else if at < e.Offset+e.Length {
				return place{true, e.Chunk, e.ChunkOffset - e.Offset}, e.Offset + e.Length
			}
		}
		return place{}, size
	}
	for at := int64(0); at < size; {
		one, endA := next(&a, at)
		other, endB := next(&b, at)
		end := min(endA, endB, size)
		if last := len(spans) - 1; one != other && last >= 0 && spans[last].end == at {
			spans[last].end = end
		} else if one != other {
			spans = append(spans, span{at, end})
		}
		at = end
	}
	return spans
}
