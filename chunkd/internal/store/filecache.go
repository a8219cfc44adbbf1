package store

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/gfs/gfs/fs/host"
)

const maxOpenFiles = 512

// sharedFile is an open replica, closed when its last holder releases it.
type sharedFile struct {
	host.File
	replica *replica
	holders atomic.Int32
}

func (f *sharedFile) release() {
	if f.holders.Add(-1) == 0 {
		_ = f.Close()
	}
}

// fileCache holds the most recently read replicas open.
type fileCache struct {
	mu      sync.Mutex // Guards all below.
	recent  list.List  // Of *sharedFile, newest first.
	entries map[*replica]*list.Element
}

// get returns a file that the caller must release, or nil.
func (c *fileCache) get(r *replica) *sharedFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[r]
	if entry == nil {
		return nil
	}
	c.recent.MoveToFront(entry)
	f := entry.Value.(*sharedFile)
	f.holders.Add(1)
	return f
}

// put takes a file over, and returns it for the caller to release.
func (c *fileCache) put(r *replica, file host.File) *sharedFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(r)
	if len(c.entries) == maxOpenFiles {
		c.remove(c.recent.Back().Value.(*sharedFile).replica)
	}
	if c.entries == nil {
		c.entries = map[*replica]*list.Element{}
	}
	f := &sharedFile{File: file, replica: r}
	f.holders.Store(2)
	c.entries[r] = c.recent.PushFront(f)
	return f
}

func (c *fileCache) forget(r *replica) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(r)
}

func (c *fileCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for r := range c.entries {
		c.remove(r)
	}
}

func (c *fileCache) remove(r *replica) {
	if entry := c.entries[r]; entry != nil {
		delete(c.entries, r)
		c.recent.Remove(entry).(*sharedFile).release()
	}
}
