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
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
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
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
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

// setOwnLock is setLock for a request of the File's user. The kernel names an open
// file by its address, which a closed one may have had. That one's locks must go
// first, or they would pass to this File, or take its new lock with them.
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
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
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
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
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
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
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
