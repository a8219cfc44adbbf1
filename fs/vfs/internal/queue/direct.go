package queue

import (
	"context"
	"errors"

	"github.com/gfs/gfs/fs/vfs/internal/session"
	"github.com/gfs/gfs/fs/wire"
)

// ErrReadOnly refuses the changes of a read-only client.
var ErrReadOnly = wire.Errorf(wire.Kind_READ_ONLY, "the client is read-only")

// Direct makes a command that the caller waits for, after all that this client has
// queued. inos are the inodes that it reads or changes, as far as they are known.
func (q *Queue) Direct(ctx context.Context, op *wire.Op, inos ...uint64) (*wire.Result, error) {
	if q.config.ReadOnly() {
		return nil, ErrReadOnly
	}
	s := q.conn.Current()
	var before []*Change
	for _, ino := range inos {
		n := q.cache.Node(ino)
		n.Busy++
		defer func() {
			n.Busy--
			q.cache.DiscardIfGone(n)
			q.mon.Announce()
		}()
		before = append(before, q.enqueueData(n))
	}
	if err := q.Await(ctx, append(before, q.barrier())...); err != nil {
		return nil, err
	}
	// The operation means the same in a new session, unless it may rest on a lock of the old.
	for ; ; s = q.conn.Current() {
		if result, err := q.Run(ctx, s, op); !errors.Is(err, wire.Kind_EXPIRED) || !s.Expired || s.HadLocks {
			return result, err
		}
	}
}

// Run makes a command in s at once, and has the cache learn its result.
func (q *Queue) Run(ctx context.Context, s *session.Session, op *wire.Op) (*wire.Result, error) {
	began := q.cache.Stamp
	return q.conn.Run(ctx, s, op, func(results []*wire.Result) { q.learn(s, []*wire.Op{op}, results, began) })
}

// learn applies this client's own command to the cache, and to its delegations.
func (q *Queue) learn(s *session.Session, ops []*wire.Op, results []*wire.Result, began uint64) {
	raced := q.cache.Learn(results, began)
	for i, result := range results {
		for _, change := range result.Changes {
			q.heedQuota(change.Attr)
		}
		// A delegation says whether its directory has snapshots, so the next must be asked for anew.
		if dir := q.cache.Nodes[ops[i].GetSnapshot().GetSource()]; dir != nil && wire.InSnapshot(result.Attr.GetIno()) && (dir.Local.delegation != nil || dir.Local.asking) {
			q.yield(dir)
		}
		// A new directory comes with its delegation. If it has changed already, that may have been recalled.
		if create := ops[i].GetCreate(); create.GetLease() && create.Ino == 0 && result.Attr != nil && result.Attr.Room == nil && !s.Expired {
			if dir := q.cache.Nodes[result.Attr.Ino]; raced[dir] {
				q.yield(dir)
			} else {
				q.hold(dir)
				dir.MarkNew()
			}
		}
	}
	for n := range raced {
		q.cache.DiscardIfGone(n)
	}
}
