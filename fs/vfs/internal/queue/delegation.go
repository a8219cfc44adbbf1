package queue

import (
	"context"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
)

// delegation is the sole use of a directory's names. Any other client's look at the directory recalls it, so this
// client knows what each change there will do, and can queue it. The protocol calls it a Lease.
type delegation struct {
	dir  *Node
	used time.Time
}

// grants is what the master has given to one session.
type grants struct {
	dirs            map[*Node]bool // These are delegated.
	nextIno, endIno uint64         // The inode numbers in this range are reserved.
	reserve         *Change        // This is the request for more, if one is out.
}

func newGrants() *grants { return &grants{dirs: map[*Node]bool{}} }

// WantsDelegation reports whether a new directory should come with one. Half of the
// limit is left, since the master may not have heard of every release.
func (q *Queue) WantsDelegation() bool { return len(q.grants.dirs) < wire.MaxDelegations/2 }

// mayPredict reports whether changes under d, which may be nil, may be queued now.
func (q *Queue) mayPredict(d *delegation) bool {
	return d != nil && d.dir.Local.delegation == d && d.dir.Busy == 0 && q.conn.Coherent() && q.refusal == nil && !q.Draining
}

// claim tries to get a directory's delegation, and some inode numbers. It returns the
// directory, with its attributes, if cred may queue changes to it now, or else nil.
func (q *Queue) claim(ctx context.Context, cred *wire.Cred, ino uint64) (*Node, *wire.Attr, error) {
	if q.config.ReadOnly() {
		return nil, nil, ErrReadOnly
	}
	var dir *Node
	err := q.mon.Until(ctx, func() bool {
		dir = q.cache.Node(ino)
		return !dir.Local.asking && (dir.Local.delegation == nil || dir.Busy == 0 && len(q.queued) < maxQueued)
	})
	lacking := dir.Local.delegation == nil || q.grants.nextIno == q.grants.endIno
	if err == nil && lacking && q.conn.Coherent() && time.Since(dir.Local.yielded) > yieldFor {
		err = q.ask(ctx, cred, dir)
	}
	// Access lists, and all refusals, are left to the master.
	attr := q.Attr(dir)
	if err != nil || !q.mayPredict(dir.Local.delegation) || attr == nil || attr.HasXattrs || attr.ReadOnly || attr.Nlink == 0 || !posix.Allowed(cred, attr, nil, posix.Write|posix.Search) {
		return nil, nil, err
	}
	dir.Local.delegation.used = time.Now()
	return dir, attr, nil
}

// ask requests what claim lacks. It fails only if the cluster does not answer.
func (q *Queue) ask(ctx context.Context, cred *wire.Cred, dir *Node) (err error) {
	s, g, began := q.conn.Current(), q.grants, time.Now()
	// A new range of numbers pushes an old one out of the master's memory. So there is one
	// request at a time, and it goes behind the creates that have used the last range.
	if g.nextIno == g.endIno && g.reserve == nil {
		g.reserve = q.enqueue(q.newChange(nil, nil, &wire.Op{Op: &wire.Op_Lease{Lease: &wire.Lease{Reserve: true}}}), true)
	}
	needed, reserve := dir.Local.delegation == nil, g.reserve
	if dir.Local.asking = true; needed {
		if err = q.Await(ctx, dir.Local.release); err == nil {
			var granted *wire.Result
			granted, err = q.Run(ctx, s, &wire.Op{Cred: cred, Op: &wire.Op_Lease{Lease: &wire.Lease{Ino: dir.Ino}}})
			dir.Local.snapshots = granted.GetValue() != 0
		}
	}
	if err == nil {
		_ = q.Await(ctx, reserve) // Without numbers, changes go to the master one by one.
	}
	dir.Local.asking = false
	q.mon.Announce()
	if reserve != nil && reserve == g.reserve && monitor.Closed(reserve.done) {
		if g.reserve = nil; reserve.err == nil {
			g.nextIno, g.endIno = reserve.value, reserve.value+wire.ReservedInos
		}
	}
	switch kind := wire.KindOf(err); {
	case kind == wire.Kind_UNAVAILABLE || kind == wire.Kind_UNKNOWN_OUTCOME || ctx.Err() != nil:
		return err
	case err != nil:
		dir.Local.yielded = time.Now()
	case dir.Local.yielded.After(began):
		q.release(dir)
	case needed && !s.Expired:
		q.hold(dir)
	}
	return nil
}

func (q *Queue) hold(dir *Node) {
	dir.Local.delegation, q.grants.dirs[dir] = &delegation{dir, time.Now()}, true
}

// release gives a delegation up, after the changes that were queued under it.
func (q *Queue) release(dir *Node) {
	dir.Local.delegation = nil
	delete(q.grants.dirs, dir)
	q.barrier()
	dir.Local.release = q.newChange(nil, nil, &wire.Op{Op: &wire.Op_Lease{Lease: &wire.Lease{Ino: dir.Ino, Release: true}}})
	q.hurry(q.enqueue(dir.Local.release, true))
}

// yield is release for a delegation that may be on its way, and is released on arrival.
func (q *Queue) yield(dir *Node) {
	n := &dir.Local
	released := n.delegation == nil && n.release != nil && !monitor.Closed(n.release.done)
	if n.yielded = time.Now(); !n.asking && !released {
		q.release(dir)
	}
}

// Recall gives up a directory that another client wants.
func (q *Queue) Recall(dir *Node) {
	q.cache.Invalidate(dir)
	q.yield(dir)
	q.releaseIdle(delegationIdle / 20) // Whoever looks at one directory tends to look at the next.
}

func (q *Queue) releaseIdle(idle time.Duration) {
	for dir := range q.grants.dirs {
		if time.Since(dir.Local.delegation.used) > idle && !dir.Local.asking {
			q.release(dir)
		}
	}
}

// heedQuota gives up all delegations if one is on or around an inode whose quota is nearly
// used up, where nothing can be predicted. Any of the others may be under that quota too.
func (q *Queue) heedQuota(attr *wire.Attr) {
	if nodes := q.cache.Nodes; attr != nil && attr.Room != nil && (q.grants.dirs[nodes[attr.Ino]] || q.grants.dirs[nodes[attr.Parent]]) {
		for dir := range q.grants.dirs {
			q.yield(dir)
		}
	}
}
