package vfs

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// Owner is who holds a lock, among this client's users.
type Owner struct {
	ID    uint64
	Flock bool
}

// holder is an owner that may have locks on a file.
type holder struct {
	through  *File
	changing int // Calls that are out.
}

// TestLock returns a lock that stands in the way of the given one, or nil.
func (f *File) TestLock(ctx context.Context, lock *wire.Lock) (*wire.Lock, error) {
	held, _, err := f.lastingConflict(ctx, lock, f.closingHolders())
	return held, err
}

func (f *File) testLock(ctx context.Context, lock *wire.Lock, wait bool) (*wire.Lock, error) {
	reply, err := f.c.Ask(ctx, &wire.Call{Call: &wire.Call_TestLock{TestLock: &wire.TestLock{Ino: f.n.ino, Lock: lock, Wait: wait}}})
	if held := reply.GetConflict(); held != nil {
		f.c.mu.Lock()
		defer f.c.mu.Unlock()
		if held.Session != f.c.session.id {
			held.Pid = 0 // It would name some other process here.
		}
	}
	return reply.GetConflict(), err
}

// TryLock takes, changes or gives up a lock, or fails with Kind_LOCKED.
func (f *File) TryLock(ctx context.Context, lock *wire.Lock) error {
	closing := f.closingHolders()
	err := f.setOwnLock(ctx, lock)
	if !errors.Is(err, wire.Kind_LOCKED) || len(closing) == 0 && !lock.Flock {
		return err
	}
	held, here, late := f.lastingConflict(ctx, lock, closing)
	free := held == nil && late == nil
	if lock.Flock && held != nil && !here { // The holder may have been closed on another mount.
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
	owner := Owner{lock.Owner, lock.Flock}
	f.c.mu.Lock()
	f.closedAt = time.Time{} // It has a descriptor.
	other := f.n.locks[owner].through
	predecessor := other != nil && other != f && !other.closedAt.IsZero() && f.id > other.openedByThen
	f.c.mu.Unlock()
	if predecessor {
		if _, err := f.c.awaitUnlocked(ctx, other); err != nil {
			return err
		}
	}
	return f.setLock(ctx, lock)
}

// Lock is TryLock, but waits its turn until patient ends. Nothing is taken after
// that, while ctx alone can leave the outcome unknown.
func (f *File) Lock(ctx, patient context.Context, lock *wire.Lock) error {
	for {
		err := f.setOwnLock(ctx, lock)
		if !errors.Is(err, wire.Kind_LOCKED) {
			return err
		}
		// As on a local disk, or two that both upgrade would wait for ever.
		if lock.Flock {
			if err := f.UnlockAll(ctx, Owner{lock.Owner, true}); err != nil {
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
	f.c.mu.Lock()
	var owners []Owner
	for owner, h := range f.n.locks {
		if h.through == f {
			owners = append(owners, owner)
		}
	}
	if f.unlocking = true; f.hadLocks {
		f.c.announce()
	}
	f.c.mu.Unlock()
	for _, owner := range owners {
		err = cmp.Or(err, f.UnlockAll(ctx, owner))
	}
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	if f.unlocked = true; f.hadLocks {
		f.c.announce()
	}
	return err
}

// UnlockAll gives up an owner's locks on the file, if it has any.
func (f *File) UnlockAll(ctx context.Context, owner Owner) error {
	f.c.mu.Lock()
	_, held := f.n.locks[owner]
	f.c.mu.Unlock()
	if !held {
		return nil
	}
	return f.setLock(ctx, &wire.Lock{Owner: owner.ID, Flock: owner.Flock, Last: math.MaxInt64})
}

func (f *File) setLock(ctx context.Context, lock *wire.Lock) error {
	c, n, owner := f.c, f.n, Owner{lock.Owner, lock.Flock}
	op := &wire.Op{Op: &wire.Op_SetLock{SetLock: &wire.SetLock{Ino: n.ino, Lock: lock}}}
	// The next holder must see what was written under the lock.
	err := f.Sync(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	// One change at a time for each owner, so that the last result is the truth.
	err = cmp.Or(err, c.until(ctx, func() bool { return n.locks[owner].changing == 0 }))
	_, held := n.locks[owner]
	if lock.Type == wire.Lock_UNLOCK && held {
		// Whatever has failed, the lock must go. The queue never gives up, and
		// keeps this behind the file's writes.
		c.enqueueData(n)
		ch := newChange(nil, n, op)
		c.beginLocking(f, owner)
		c.enqueue(ch, true)
		if late := c.commit(ctx, ch); late != nil {
			return cmp.Or(err, late)
		}
		return cmp.Or(err, ch.err)
	}
	if err = cmp.Or(err, f.lost); err != nil || lock.Type == wire.Lock_UNLOCK {
		return err
	}
	s := c.session
	c.beginLocking(f, owner)
	c.mu.Unlock()
	_, err = c.run(ctx, s, op)
	if c.mu.Lock(); c.session != s {
		return wire.Kind_EXPIRED
	}
	c.endLocking(n, owner, held || err == nil || errors.Is(err, wire.Kind_UNKNOWN_OUTCOME))
	return err
}

func (c *Client) beginLocking(f *File, owner Owner) {
	if f.n.locks == nil {
		f.n.locks = map[Owner]holder{}
	}
	f.hadLocks = true
	f.n.locks[owner], c.session.locked[f.n] = holder{f, f.n.locks[owner].changing + 1}, true
}

func (c *Client) endLocking(n *node, owner Owner, held bool) {
	h, known := n.locks[owner]
	if h.changing--; known && (held || h.changing > 0) {
		n.locks[owner] = h
	} else if delete(n.locks, owner); len(n.locks) == 0 {
		delete(c.session.locked, n)
	}
	c.announce()
}
