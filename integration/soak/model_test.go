//go:build soak

package soak

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// pieceBlocks is the most blocks that one call reads or writes.
const pieceBlocks = mib / blockSize

// model is what a file should hold: the seed of each of its blocks.
type model struct {
	name  string
	seeds []uint64
}

// create makes a file of a size, and leaves it open until the test ends.
func create(t testing.TB, mount *cluster.Mount, name string, size int) (*model, *os.File) {
	f, err := os.Create(mount.Join(name))
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	m := &model{name, make([]uint64, size/blockSize)}
	must(t, m.write(f, 0, len(m.seeds)))
	must(t, f.Sync())
	return m, f
}

// write puts new contents in n blocks from first on.
func (m *model) write(f *os.File, first, n int) error {
	for piece := range slices.Chunk(m.seeds[first:first+n], pieceBlocks) {
		for i := range piece {
			piece[i] = rand.Uint64()
		}
		if _, err := f.WriteAt(contents(piece), int64(first)*blockSize); err != nil {
			return err
		}
		first += len(piece)
	}
	return nil
}

// append adds n blocks through a descriptor of its own, and makes the file if it is missing.
func (m *model) append(mount *cluster.Mount, n int) error {
	f, err := os.OpenFile(mount.Join(m.name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	for range n {
		m.seeds = append(m.seeds, rand.Uint64())
	}
	if _, err := f.Write(contents(m.seeds[len(m.seeds)-n:])); err != nil {
		_ = f.Close()
		return err
	}
	return f.Close()
}

// check compares the file's length, and n blocks from first on, with the model.
func (m *model) check(mount *cluster.Mount, first, n int) error {
	f, err := os.Open(mount.Join(m.name))
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil {
		return err
	} else if want := int64(len(m.seeds)) * blockSize; info.Size() != want {
		return fmt.Errorf("%s has %d bytes, want %d", f.Name(), info.Size(), want)
	}
	for piece := range slices.Chunk(m.seeds[first:first+n], pieceBlocks) {
		got, offset := make([]byte, len(piece)*blockSize), int64(first)*blockSize
		if _, err := f.ReadAt(got, offset); err != nil {
			return err
		} else if !bytes.Equal(got, contents(piece)) {
			return fmt.Errorf("%s has wrong bytes among the %d at %d", f.Name(), len(got), offset)
		}
		first += len(piece)
	}
	return nil
}

func (m *model) checkAll(mount *cluster.Mount) error { return m.check(mount, 0, len(m.seeds)) }
