package fuse

import (
	"sync"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// moves follows where the kernel believes each directory to be.
//
// The kernel has one place for a directory, and moves it when a lookup finds it in
// another. It cannot do so during a rename, which then fails with ESTALE and is
// tried once more. So the old name is dropped between the two tries.
type moves struct {
	mu       sync.Mutex // Guards the fields below.
	places   map[uint64]place
	dirs     map[place]uint64 // The inverse.
	dropping <-chan struct{}  // Closed when the latest drop is done.
	until    time.Time        // The end of waiting for that.
}

type place struct {
	dir  uint64
	name string
}

func newMoves() *moves { return &moves{places: map[uint64]place{}, dirs: map[place]uint64{}} }

// put records what is at a place: a directory or, with zero, anything else.
func (m *moves) put(at place, ino uint64) {
	delete(m.places, m.dirs[at])
	delete(m.dirs, at)
	if ino != 0 {
		delete(m.dirs, m.places[ino])
		m.places[ino], m.dirs[at] = at, ino
	}
}

// found notes what the kernel is told of a name, and drops a directory's old one.
func (m *moves) found(at place, attr *wire.Attr, drop func(old place)) {
	var ino uint64
	if attr != nil && posix.IsDir(attr) {
		ino = attr.Ino
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if old, known := m.places[ino]; known && old.dir != at.dir {
		done := make(chan struct{})
		m.dropping, m.until = done, time.Now().Add(slack)
		go func() {
			defer close(done)
			drop(old)
		}()
	}
	m.put(at, ino)
}

// await holds a lookup back, briefly, as it may be the start of a second try.
func (m *moves) await() {
	m.mu.Lock()
	dropping, left := m.dropping, time.Until(m.until)
	m.mu.Unlock()
	if left > 0 {
		select {
		case <-dropping:
		case <-time.After(left):
		}
	}
}

func (m *moves) renamed(from, to place, exchange bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	moved, other := m.dirs[from], m.dirs[to]
	if m.put(to, moved); exchange {
		m.put(from, other)
	}
}

func (m *moves) forget(ino uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.put(m.places[ino], 0)
}
