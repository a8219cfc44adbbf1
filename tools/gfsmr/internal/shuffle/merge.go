package shuffle

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
)

// fanIn is the most runs that are open at once.
const fanIn = 64

// Limits are what one sort or merge may use.
type Limits struct {
	Memory  int64  // in bytes; a line longer than that is held all the same
	TempDir string // for what does not fit
}

// A run opens itself at or before the first item of a range.
type run func(Range) (io.ReadCloser, error)

// A merger collects runs and merges them. The runs that it makes share one
// nameless file, so nothing is left of them after a crash.
type merger struct {
	limits  Limits
	within  Range
	runs    []run
	scratch *os.File
	spilled int64 // the size of scratch
}

func (m *merger) close() {
	if m.scratch != nil {
		m.scratch.Close()
	}
}

// readSize leaves three quarters of the memory to a Sorter's buffer.
func (m *merger) readSize() int {
	return int(min(max(m.limits.Memory/4/fanIn, 4<<10), 1<<20))
}

// spill adds a run of items.
func (m *merger) spill(items source) error {
	if m.scratch == nil {
		file, err := os.CreateTemp(m.limits.TempDir, "gfsmr-")
		if err != nil {
			return fmt.Errorf("%w: choose another --temp-dir", err)
		}
		m.scratch = file
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
	}
	w := newRunWriter(m.scratch)
	err := items(w.write)
	if flushErr := w.out.Flush(); flushErr != nil {
		return fmt.Errorf("%w: choose another --temp-dir", flushErr)
	}
	start, size := m.spilled, w.size
	m.spilled += size
	m.runs = append(m.runs, func(Range) (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(m.scratch, start, size)), nil
	})
	return err
}

// merged returns the items of all the runs.
func (m *merger) merged(ctx context.Context) source {
	return func(yield yieldFunc) error {
		for len(m.runs) > fanIn {
			n := min(fanIn, len(m.runs)-fanIn+1)
			some := m.runs[:n]
			m.runs = m.runs[n:]
			if err := m.spill(func(yield yieldFunc) error { return m.merge(ctx, some, yield) }); err != nil {
				return err
			}
		}
		return m.merge(ctx, m.runs, yield)
	}
}

func (m *merger) merge(ctx context.Context, runs []run, yield yieldFunc) error {
	var heap []*cursor
	for _, open := range runs {
		in, err := open(m.within)
		if err != nil {
			return err
		}
		defer in.Close()
		c := &cursor{in: bufio.NewReaderSize(in, m.readSize()), within: m.within}
		if more, err := c.advance(); err != nil {
			return err
		} else if more {
			heap = append(heap, c)
		}
	}
	for i := len(heap)/2 - 1; i >= 0; i-- {
		siftDown(heap, i)
	}
	var item []byte // held back, to add up its repeats in every run
	var repeats uint64
	for step := 0; len(heap) > 0; step++ {
		if step%4096 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		least := heap[0]
		if repeats == 0 {
			item, least.item = least.item, item
		}
		repeats += least.repeats
		if more, err := least.advance(); err != nil {
			return err
		} else if !more {
			heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
		}
		siftDown(heap, 0)
		if len(heap) == 0 || !bytes.Equal(heap[0].item, item) {
			if err := yield(item, repeats); err != nil {
				return err
			}
			repeats = 0
		}
	}
	return nil
}

// siftDown avoids container/heap's indirect calls, two per comparison.
func siftDown(heap []*cursor, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && bytes.Compare(heap[child+1].item, heap[child].item) < 0 {
			child++
		}
		if bytes.Compare(heap[i].item, heap[child].item) <= 0 {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}

// Merge writes to w, in order, the lines of the saved runs that lie within a
// range. It returns the number of bytes that it spilled on the way.
func Merge(ctx context.Context, w io.Writer, paths []string, within Range, limits Limits) (spilled int64, err error) {
	m := merger{limits: limits, within: within}
	defer m.close()
	for _, path := range paths {
		m.runs = append(m.runs, func(within Range) (io.ReadCloser, error) { return openSaved(path, within) })
	}
	err = writeLines(w, m.merged(ctx))
	return m.spilled, err
}
