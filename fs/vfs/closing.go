package vfs

import (
	"context"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// The locks of flock and F_OFD_SETLK end with an open file's last descriptor. The
// kernel tells of each close at once, but not whether it was the last. It tells of
// the end only after close has returned, beside the caller's next request. So a call
// that meets the lock of a File which has just had a close gives that end time to come.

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
func (f *File) closingHolders() map[Owner]*File {
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	files := map[Owner]*File{}
	for owner, h := range f.n.locks {
		if other := h.through; other != f && (other.unlocking || time.Since(other.closedAt) < latestRelease) {
			files[owner] = other
		}
	}
	return files
}

// lastingConflict returns a lock that stands in the way and is not about to go, or nil,
// and whether it is this client's. closing is from before the lock was first met.
func (f *File) lastingConflict(ctx context.Context, lock *wire.Lock, closing map[Owner]*File) (held *wire.Lock, here bool, err error) {
	for {
		if held, err = f.testLock(ctx, lock, false); held == nil {
			return nil, false, err
		}
		f.c.mu.Lock()
		here = held.Session == f.c.session.id
		f.c.mu.Unlock()
		owner := Owner{held.Owner, held.Flock}
		if !here || closing[owner] == nil {
			return held, here, nil
		}
		if unlocked, err := f.c.awaitUnlocked(ctx, closing[owner]); !unlocked {
			return held, here, err
		}
		delete(closing, owner)
	}
}

// awaitUnlocked waits for a File to give up its locks, if it turns out to be closed,
// and reports whether it has.
func (c *Client) awaitUnlocked(ctx context.Context, f *File) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	brief, cancel := context.WithTimeout(ctx, max(lateRelease, latestRelease-time.Since(f.closedAt)))
	defer cancel()
	_ = c.until(brief, func() bool { return f.unlocking }) // If it is not told in time, a descriptor is left.
	err := c.until(ctx, func() bool { return f.unlocking == f.unlocked })
	return f.unlocked, err
}
