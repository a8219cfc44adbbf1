package reader

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// fixture has one chunk, each byte of which is the number of its block plus one.
type fixture struct {
	*Reader
	mu       sync.Mutex // It guards the fields below.
	reads    int
	failures []error // The next reads fail with these.
}

func run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{}
		f.Reader = New(monitor.New(time.Minute, nil), f.readChunk, 64<<20)
		test(t, f)
	})
}

func (f *fixture) readChunk(_ context.Context, _ chunkio.Source, offset uint32, dst []byte) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reads++; len(f.failures) > 0 {
		err, f.failures = f.failures[0], f.failures[1:]
		return err
	}
	for i := range dst {
		dst[i] = byte((int(offset)+i)/wire.BlockSize + 1)
	}
	return nil
}

// oneExtent is the layout of a file that ends with its only extent.
type oneExtent struct {
	*wire.Extent
	refetches int
}

func (e *oneExtent) Cached(uint64) *wire.Layout {
	return &wire.Layout{End: wire.MaxFileSize, Extents: []*wire.Extent{e.Extent}, Locations: []*wire.Location{{Length: wire.ChunkSize}}}
}

func (e *oneExtent) Layout(_ context.Context, offset uint64, refetch bool) (*wire.Layout, uint64, error) {
	if refetch {
		e.refetches++
	}
	return e.Cached(offset), e.Offset + uint64(e.Length), nil
}

func (f *fixture) open(t *testing.T, extent *wire.Extent) *File {
	file := &File{Reader: f.Reader, Layouts: &oneExtent{Extent: extent}}
	t.Cleanup(file.Drop)
	return file
}

func TestHolesAndTheEndReadAsZeros(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		p := []byte("xxxxxx")
		size, err := f.open(t, &wire.Extent{Offset: 2, Length: 2}).ReadAt(t.Context(), p, 0)
		if size != 4 || err != nil || !bytes.Equal(p, []byte{0, 0, 1, 1, 0, 0}) {
			t.Errorf("got %v, size %d, %v", p, size, err)
		}
	})
}

func TestAFailedReadAsksAgainWhereTheDataIs(t *testing.T) {
	for _, c := range []struct {
		failures  []error
		want      wire.Kind
		refetches int
	}{
		{[]error{wire.Kind_ACCESS}, wire.Kind_OK, 1},
		{[]error{wire.Kind_UNAVAILABLE, wire.Kind_NO_CHUNK}, wire.Kind_OK, 2},
		{[]error{wire.Kind_CORRUPT, wire.Kind_CORRUPT}, wire.Kind_CORRUPT, 1},
	} {
		run(t, func(t *testing.T, f *fixture) {
			f.failures = c.failures
			file := f.open(t, &wire.Extent{Length: 1 << 20})
			_, err := file.ReadAt(t.Context(), make([]byte, 1), 0)
			if got := file.Layouts.(*oneExtent).refetches; wire.KindOf(err) != c.want || got != c.refetches {
				t.Errorf("after %v: got %v with %d refetches", c.failures, err, got)
			}
		})
	}
}

func TestTokensThatStayRefusedAreAnOutage(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.failures = slices.Repeat([]error{wire.Kind_ACCESS}, 1000)
		if _, err := f.open(t, &wire.Extent{Length: 1 << 20}).ReadAt(t.Context(), make([]byte, 1), 0); wire.KindOf(err) != wire.Kind_UNAVAILABLE {
			t.Errorf("got %v", err)
		}
	})
}

func TestASequentialReaderIsServedAheadUntilItPauses(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		const size, step = 4 << 20, 64 << 10
		file, p := f.open(t, &wire.Extent{Length: size}), make([]byte, step)
		for at := uint64(0); at < size; at += step {
			if _, err := file.ReadAt(t.Context(), p, at); err != nil || p[0] != byte(at/wire.BlockSize+1) {
				t.Fatalf("at %d: got %d, %v", at, p[0], err)
			}
		}
		if synctest.Wait(); f.reads > minWindow/step+1+size/wire.FrameSize {
			t.Errorf("it took %d requests", f.reads)
		}
		time.Sleep(readerIdle)
		if synctest.Wait(); !f.room.TryAcquire(64 << 20 / 8) {
			t.Error("an idle reader keeps its room")
		}
	})
}

func TestNeighbouringSmallFilesShareARequest(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for i := range uint32(10) {
			p := make([]byte, 10)
			if _, err := f.open(t, &wire.Extent{ChunkOffset: i * wire.BlockSize, Length: 10}).ReadAt(t.Context(), p, 0); err != nil || p[9] != byte(i+1) {
				t.Fatalf("file %d: got %v, %v", i, p, err)
			}
		}
		if f.reads != 2 {
			t.Errorf("it took %d requests, want one for the first file and one for the rest", f.reads)
		}
	})
}
