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
	hadLocks     bool      // Nobody waits for a File that never had a lock.
	closedAt     time.Time // A descriptor was last closed then. It is zero if the File has locked since.
	openedByThen uint64    // The client's newest File had this id at that time.
	unlocking    bool      // UnlockOwn has begun.
	unlocked     bool      // UnlockOwn has returned.
}

// DescriptorClosed notes that the kernel has closed one of the File's descriptors.
func (f *File) DescriptorClosed() {
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
	f.closedAt, f.openedByThen = time.Now(), f.c.opened
}

// closingOwners returns the other Files that may be about to give up their locks.
func (f *File) closingOwners() map[Owner]*File {
	files := map[Owner]*File{}
	for owner, h := range f.locks {
		if other := h.through; other != f && (other.unlocking || time.Since(other.closedAt) < latestRelease) {
			files[owner] = other
		}
	}
	return files
}

// lastingConflict returns a lock that stands in the way and is not about to go, or nil,
// and whether it is this client's. closing is from before the lock was first met.
func (f *File) lastingConflict(ctx context.Context, lock *wire.Lock, closing map[Owner]*File) (*wire.Lock, bool, error) {
	for {
		held, err := f.testLock(ctx, lock, false)
		if held == nil {
			return nil, false, err
		}
		owner, here := Owner{held.Owner, held.Flock}, held.Session == f.c.conn.Current().ID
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
	brief, cancel := context.WithTimeout(ctx, max(lateRelease, latestRelease-time.Since(f.closedAt)))
	defer cancel()
	_ = c.mon.Until(brief, func() bool { return f.unlocking }) // If it is not told in time, a descriptor is left.
	err := c.mon.Until(ctx, func() bool { return f.unlocking == f.unlocked })
	return f.unlocked, err
}
