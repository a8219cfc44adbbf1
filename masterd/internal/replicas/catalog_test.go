package replicas

import (
	"slices"
	"sync"

	"github.com/gfs/gfs/fs/wire"
)

// catalog is a Catalog that tests edit.
type catalog struct {
	mu       sync.RWMutex // Guards what follows.
	chunks   []Chunk      // By handle, and zero once forgotten.
	count    int
	draining []string
	roster   []*wire.RosterEntry
	spared   [][2]uint64
	reads    int // Calls of Chunk.
}

func (c *catalog) Chunk(handle uint64) (Chunk, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reads++
	if handle >= uint64(len(c.chunks)) {
		return Chunk{}, false
	}
	return c.chunks[handle], c.chunks[handle].Handle != 0
}

func (c *catalog) Chunks(from uint64, limit int) (list []Chunk) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for ; from < uint64(len(c.chunks)) && len(list) < limit; from++ {
		if chunk := c.chunks[from]; chunk.Handle != 0 && unit(chunk) == chunk.Handle {
			list = append(list, c.chunks[from])
		}
	}
	return list
}

func (c *catalog) ChunkCount() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.count
}

func (c *catalog) NextHandle() uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return uint64(max(len(c.chunks), 1))
}

func (c *catalog) Draining() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.draining)
}

func (c *catalog) Roster() []*wire.RosterEntry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.roster
}

// list puts entries in the roster, in place of any with the same id or address.
func (c *catalog) list(entries ...*wire.RosterEntry) {
	for _, e := range entries {
		c.unlist(e.Id, e.Address, e)
	}
}

func (c *catalog) unlist(id, address string, instead ...*wire.RosterEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := slices.DeleteFunc(slices.Clone(c.roster), func(e *wire.RosterEntry) bool { return e.Id == id || e.Address == address })
	c.roster = append(kept, instead...)
}

func (c *catalog) Spared() [][2]uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.spared
}

func (c *catalog) spare(handles ...[2]uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spared = handles
}

func (c *catalog) drain(addresses ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draining = addresses
}

func (c *catalog) allocate(chunk Chunk) Chunk {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chunks == nil {
		c.chunks = []Chunk{{}}
	}
	chunk.Handle = uint64(len(c.chunks))
	c.chunks = append(c.chunks, chunk)
	c.count++
	return chunk
}

// replace forgets the chunk if its successor is zero.
func (c *catalog) replace(handle uint64, chunk Chunk) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chunks[handle] = chunk; chunk.Handle == 0 {
		c.count--
	}
}

func (c *catalog) readCount() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.reads
}
