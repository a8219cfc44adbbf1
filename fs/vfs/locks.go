package vfs

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// Owner is who has a lock, among this client's users.
type Owner struct {
	ID    uint64
	Flock bool
}

// ownerState is kept for an owner that may have locks on a file.
type ownerState struct {
	through  *File // The owner last locked through this File.
	changing int   // So many changes to its locks are out.
}

// TestLock returns a lock that stands in the way of the given one, or nil.
func (f *File) TestLock(ctx context.Context, lock *wire.Lock) (*wire.Lock, error) {
	defer f.c.mon.Enter().Unlock()
	held, _, err := f.lastingConflict(ctx, lock, f.closingOwners())
	return held, err
}

func (f *File) testLock(ctx context.Context, lock *wire.Lock, wait bool) (*wire.Lock, error) {
	reply, err := f.c.conn.Ask(ctx, &wire.Call{Call: &wire.Call_TestLock{TestLock: &wire.TestLock{Ino: f.n.Ino, Lock: lock, Wait: wait}}})
	if held := reply.GetConflict(); held != nil && held.Session != f.c.conn.Current().ID {
		held.Pid = 0 // It would name some other process here.
	}
	return reply.GetConflict(), err
}

// TryLock takes, changes or gives up a lock, or fails with Kind_LOCKED.
func (f *File) TryLock(ctx context.Context, lock *wire.Lock) error {
	defer f.c.mon.Enter().Unlock()
	closing := f.closingOwners()
	err := f.setOwnLock(ctx, lock)
	if !errors.Is(err, wire.Kind_LOCKED) || len(closing) == 0 && !lock.Flock {
		return err
	}
	held, here, late := f.lastingConflict(ctx, lock, closing)
	free := held == nil && late == nil
	if lock.Flock && held != nil && !here { // The owner may have been closed on another mount.
		brief, cancel := context.WithTimeout(ctx, lateRelease)
		defer cancel()
		held, err := f.testLock(brief, lock, true)
		free = held == nil && err == nil
	}
	if !free {
		return cmp.Or(late, err)
	}
	return f.setOwnLock(ctx, lock)
}

// setOwnLock is setLock for a request of the File's user. The kernel names an open file by its address, which a closed
// one may have had. That one's locks must go first, or they would pass to this File, or take its new lock with them.
func (f *File) setOwnLock(ctx context.Context, lock *wire.Lock) error {
	f.closedAt = time.Time{} // The File has a descriptor.
	if other := f.locks[Owner{lock.Owner, lock.Flock}].through; other != nil && !other.closedAt.IsZero() && f.id > other.openedByThen {
		if _, err := f.c.awaitUnlocked(ctx, other); err != nil {
			return err
		}
	}
	return f.setLock(ctx, lock)
}

// Lock is TryLock, but waits its turn until patient ends. Nothing is taken after
// that, while ctx alone can leave the outcome unknown.
func (f *File) Lock(ctx, patient context.Context, lock *wire.Lock) error {
	defer f.c.mon.Enter().Unlock()
	for {
		err := f.setOwnLock(ctx, lock)
		if !errors.Is(err, wire.Kind_LOCKED) {
			return err
		} else if lock.Flock { // The old lock goes first, as on a local disk, or two that upgrade would wait for ever.
			if err := f.unlockAll(ctx, Owner{lock.Owner, true}); err != nil {
				return err
			}
		}
		for held := lock; held != nil; {
			if held, err = f.testLock(patient, lock, true); err != nil {
				return err
			}
		}
	}
}

// UnlockOwn gives up the locks of every owner that last locked through this File.
// Those of flock and F_OFD_SETLK last as long as the open file does.
func (f *File) UnlockOwn(ctx context.Context) (err error) {
	defer f.c.mon.Enter().Unlock()
	var owners []Owner
	for owner, state := range f.locks {
		if state.through == f {
			owners = append(owners, owner)
		}
	}
	if f.unlocking = true; f.hadLocks {
		f.c.mon.Announce()
	}
	for _, owner := range owners {
		err = cmp.Or(err, f.unlockAll(ctx, owner))
	}
	if f.unlocked = true; f.hadLocks {
		f.c.mon.Announce()
	}
	return err
}

// UnlockAll gives up an owner's locks on the file, if it has any.
func (f *File) UnlockAll(ctx context.Context, owner Owner) error {
	defer f.c.mon.Enter().Unlock()
	return f.unlockAll(ctx, owner)
}

func (f *File) unlockAll(ctx context.Context, owner Owner) error {
	if _, held := f.locks[owner]; !held {
		return nil
	}
	return f.setLock(ctx, &wire.Lock{Owner: owner.ID, Flock: owner.Flock, Last: math.MaxInt64})
}

func (f *File) setLock(ctx context.Context, lock *wire.Lock) error {
	c, owner := f.c, Owner{lock.Owner, lock.Flock}
	op := &wire.Op{Op: &wire.Op_SetLock{SetLock: &wire.SetLock{Ino: f.n.Ino, Lock: lock}}}
	err := f.sync(ctx) // The next owner must see what was written under the lock.
	// Each owner makes one change at a time, so that the last result is the truth.
	err = cmp.Or(err, c.mon.Until(ctx, func() bool { return f.locks[owner].changing == 0 }))
	_, held := f.locks[owner]
	if lock.Type == wire.Lock_UNLOCK && held { // Whatever has failed, the lock must go.
		return cmp.Or(err, c.queue.Unlock(ctx, f.n, op, f.beginLocking(owner)))
	} else if err = cmp.Or(err, f.lost); err != nil || lock.Type == wire.Lock_UNLOCK {
		return err
	}
	s, end := c.conn.Current(), f.beginLocking(owner)
	if _, err = c.queue.Run(ctx, s, op); s.Expired {
		return wire.Kind_EXPIRED
	}
	end(held || err == nil || errors.Is(err, wire.Kind_UNKNOWN_OUTCOME))
	return err
}

// beginLocking notes a change to an owner's locks. end is told whether the owner may have any after it.
func (f *File) beginLocking(owner Owner) (end func(held bool)) {
	if f.locks == nil {
		f.locks = map[Owner]ownerState{}
	}
	f.hadLocks, f.locks[owner] = true, ownerState{f, f.locks[owner].changing + 1}
	return func(held bool) {
		state, known := f.locks[owner]
		if state.changing--; known && (held || state.changing > 0) {
			f.locks[owner] = state
		} else {
			delete(f.locks, owner)
			f.c.forgetIfUnused(f.openInode)
		}
		f.c.mon.Announce()
	}
}

// The locks of flock and F_OFD_SETLK end with an open file's last descriptor. The kernel tells of each close at once,
// but not whether it was the last. It tells of the end only after close has returned, beside the caller's next request.
// So a call that meets the lock of a File which has just had a close gives that end time to come.

const (
	lateRelease   = 50 * time.Millisecond  // A call waits at least so long to hear of an open file's end.
	latestRelease = 300 * time.Millisecond // On a busy machine that end may come so long after a close.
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
	defer f.c.mon.Enter().Unlock()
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

// awaitUnlocked waits for a File to give up its locks, if it turns out to be closed, and reports whether it has.
func (c *Client) awaitUnlocked(ctx context.Context, f *File) (bool, error) {
	brief, cancel := context.WithTimeout(ctx, max(lateRelease, latestRelease-time.Since(f.closedAt)))
	defer cancel()
	_ = c.mon.Until(brief, func() bool { return f.unlocking }) // If it is not told in time, a descriptor is left.
	err := c.mon.Until(ctx, func() bool { return f.unlocking == f.unlocked })
	return f.unlocked, err
}
