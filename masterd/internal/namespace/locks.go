package namespace

import (
	"math"
	"slices"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

func sameOwner(a, b *wire.Lock) bool {
	return a.Session == b.Session && a.Owner == b.Owner && a.Flock == b.Flock
}

// lockOver returns a copy of l over another range.
func lockOver(l *wire.Lock, start, last uint64) *wire.Lock {
	return &wire.Lock{Session: l.Session, Owner: l.Owner, Flock: l.Flock, Type: l.Type, Start: start, Last: last, Pid: l.Pid}
}

// Conflict returns a lock that stands in the way of want, or nil.
func (c Caller) Conflict(ino uint64, want *wire.Lock) *wire.Lock {
	if want.GetType() == wire.Lock_UNLOCK || c.mayLock(ino) != nil {
		return nil
	}
	for _, held := range c.locks.at(ino) {
		own := held.Session == c.Session && held.Owner == want.Owner
		exclusive := held.Type == wire.Lock_EXCLUSIVE || want.Type == wire.Lock_EXCLUSIVE
		if !own && held.Flock == want.Flock && exclusive && held.Start <= want.Last && want.Start <= held.Last {
			return held
		}
	}
	return nil
}

// mayLock refuses a file that the caller could not have opened.
func (c Caller) mayLock(ino uint64) error {
	if err := c.Reach(ino); err != nil || c.principal.GetUser() == nil {
		return err
	}
	if n, _ := c.node(ino); !posix.Owns(c.Cred, n.Attr) && n.permit(c.Cred, posix.Read) != nil {
		return n.permit(c.Cred, posix.Write)
	}
	return nil
}

// OutOfScope reports whether a lock's file has left the scope of its owner's session.
func (s *State) OutOfScope(ino uint64, held *wire.Lock) bool {
	c := s.CallerOf(held.Session, nil)
	return c.inSubtree() && c.Reach(ino) == wire.Kind_STALE
}

// setLock's result has as its value the ranges that the owner now holds.
func (t *tx) setLock(op *wire.SetLock) error {
	c := t.sessions[t.Session]
	if c == nil || op.Lock == nil || op.Lock.Start > op.Lock.Last || op.Lock.Last > math.MaxInt64 || wire.Lock_Type_name[int32(op.Lock.Type)] == "" {
		return wire.Kind_INVALID
	}
	// What it holds it can give up, wherever the file is by now.
	own := func(l *wire.Lock) bool { return l.Session == t.Session }
	if err := t.mayLock(op.Ino); err != nil && (op.Lock.Type != wire.Lock_UNLOCK || !slices.ContainsFunc(t.locks[op.Ino], own)) {
		return err
	}
	if t.Conflict(op.Ino, op.Lock) != nil {
		return wire.Kind_LOCKED
	}
	want := lockOver(op.Lock, op.Lock.Start, op.Lock.Last)
	want.Session = t.Session
	old := t.locks[op.Ino]
	locks := make([]*wire.Lock, 0, len(old)+2)
	for _, held := range old {
		switch {
		case !sameOwner(held, want):
			locks = append(locks, held)
		case held.Type == want.Type && held.Start <= op.Lock.Last+1 && op.Lock.Start <= held.Last+1:
			want.Start, want.Last = min(want.Start, held.Start), max(want.Last, held.Last)
		default:
			if held.Start < op.Lock.Start {
				locks = append(locks, lockOver(held, held.Start, min(held.Last, op.Lock.Start-1)))
			}
			if held.Last > op.Lock.Last {
				locks = append(locks, lockOver(held, max(held.Start, op.Lock.Last+1), held.Last))
			}
		}
	}
	if want.Type != wire.Lock_UNLOCK {
		locks = append(locks, want)
	}
	if c.locks += len(locks) - len(old); c.locks > wire.MaxLocks {
		c.locks -= len(locks) - len(old)
		return wire.Kind_TOO_MANY_LOCKS
	}
	t.storeLocks(op.Ino, locks)
	for _, held := range locks {
		if sameOwner(held, want) {
			t.result.Value++
		}
	}
	return nil
}

func (m *Machine) storeLocks(ino uint64, locks []*wire.Lock) {
	if len(locks) == 0 {
		delete(m.locks, ino)
	} else {
		m.locks[ino] = locks
	}
}
