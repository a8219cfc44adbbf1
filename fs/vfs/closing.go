package vfs

import (
	"context"
	"time"
)

// The locks of flock and F_OFD_SETLK end with an open file's last descriptor. The
// kernel tells of each close at once, but not whether it was the last. It tells of
// the end only after close has returned, beside the caller's next request. So a call
// that meets the lock of a File which has had a close gives that end time to come.

const (
	// lateRelease is the least that a call waits to hear of an open file's end.
	lateRelease = 50 * time.Millisecond
	// latestRelease is how long after a close it may still come, on a busy machine.
	latestRelease = 300 * time.Millisecond
)

// closing is how far a File is on the way to giving up its locks.
type closing struct {
	hadLocks     bool      // Only then does anybody wait for it.
	closedAt     time.Time // Of its latest descriptor, or zero if it has locked since.
	openedByThen uint64    // The id of the client's newest File at that time.
	unlocking    bool      // UnlockOwn has begun.
	unlocked     bool      // It has returned.
}

// DescriptorClosed notes that the kernel has closed one of the File's descriptors.
func (f *File) DescriptorClosed() {
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	f.closedAt, f.openedByThen = time.Now(), f.c.opened
}

// closingHolders returns the other Files that may be about to give up their locks.
func (f *File) closingHolders() (files []*File) {
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	for _, h := range f.n.locks {
		if other := h.through; other != f && (other.unlocking || !other.closedAt.IsZero()) {
			files = append(files, other)
		}
	}
	return files
}

// awaitUnlocked waits for those of the Files that turn out to be closed to give up
// their locks, and reports whether any has.
func (c *Client) awaitUnlocked(ctx context.Context, files []*File) (some bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	for _, f := range files {
		brief, cancel := context.WithTimeout(ctx, max(lateRelease-time.Since(began), latestRelease-time.Since(f.closedAt)))
		_ = c.until(brief, func() bool { return f.unlocking }) // If it is not told in time, a descriptor is left.
		cancel()
		if err := c.until(ctx, func() bool { return f.unlocking == f.unlocked }); err != nil {
			return false, err
		}
		some = some || f.unlocked
	}
	return some, nil
}
