package queue

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// pendingName is what a name will mean once the queue is committed.
type pendingName struct {
	ino uint64
	by  *Change
}

// Attr returns the attributes of n but for its uncommitted writes, or nil if they or n are not known.
func (q *Queue) Attr(n *Node) *wire.Attr {
	if n != nil && n.Local.ahead != nil {
		return n.Local.ahead
	} else if n != nil && q.cache.Current(n) {
		return n.Attr
	}
	return nil
}

// Lookup returns what a name means once the queue is committed. dir may be nil.
func (q *Queue) Lookup(dir *Node, name string) (ino uint64, known bool) {
	if dir == nil {
		return 0, false
	}
	dir.Used = time.Now()
	if p, ok := dir.Local.pending[name]; ok {
		return p.ino, true
	}
	return q.cache.Lookup(dir, name)
}

// HasPendingNames reports whether a listing of the directory would lack queued changes.
func (n *Inode) HasPendingNames() bool { return len(n.pending) > 0 }

// Overtook reports whether the reply to a call that began at a stamp may lack a change by this client.
func (n *Inode) Overtook(began uint64) bool { return n.wrote > began || n.ahead != nil }

// Expose has no more changes to the inode predicted, since other clients may get to see it.
func (n *Inode) Expose() { n.fresh = nil }

// CommitNames waits until every predicted change is committed or lost.
func (q *Queue) CommitNames(ctx context.Context) error { return q.Await(ctx, q.barrier()) }

// predict returns the attributes of n for ch to change, starting from attr.
func (ch *Change) predict(n *Node, attr *wire.Attr) *wire.Attr {
	ch.predicts = append(ch.predicts, n)
	n.Local.predicted, n.Local.ahead = n.Local.predicted+1, proto.CloneOf(attr)
	return n.Local.ahead
}

func (q *Queue) finishPrediction(ch *Change) {
	if dir := ch.dir; dir != nil && dir.Local.pending[ch.name].by == ch {
		if delete(dir.Local.pending, ch.name); len(dir.Local.pending) == 0 {
			dir.Local.pending = nil
		}
	}
	for _, n := range ch.predicts {
		if n.Local.predicted--; n.Local.predicted == 0 {
			n.Local.ahead = nil
		}
		n.Local.wrote = q.cache.Stamp
		q.cache.DiscardIfGone(n)
	}
}

// enqueueName queues a change that gives a name to ch.node or, if ino is zero, takes it away.
func (q *Queue) enqueueName(ch *Change, dir *Node, attr *wire.Attr, name string, ino uint64) {
	q.barrier()
	attr = ch.predict(dir, attr)
	attr.Mtime, attr.Ctime = ch.op.Time, ch.op.Time
	if isDir := posix.IsDir(ch.node.Local.ahead); isDir && ino != 0 {
		attr.Nlink++
	} else if isDir {
		attr.Nlink--
	}
	if dir.Local.pending == nil {
		dir.Local.pending = map[string]pendingName{}
	}
	dir.Local.pending[name], ch.dir, ch.name = pendingName{ino, ch}, dir, name
	q.enqueue(ch, true)
}

// Create queues op if its result is certain, and then sets op.Ino.
func (q *Queue) Create(ctx context.Context, cred *wire.Cred, op *wire.Create) (queued bool, err error) {
	if err := posix.CheckName(op.Name); err != nil {
		return false, err
	}
	dir, attr, err := q.claim(ctx, cred, op.Parent)
	name, g := string(op.Name), q.grants
	if ino, known := q.Lookup(dir, name); !known || ino != 0 || g.nextIno == g.endIno {
		return false, err
	}
	op.Ino, g.nextIno = g.nextIno, g.nextIno+1
	n := q.cache.Node(op.Ino)
	ch := q.newChange(cred, n, &wire.Op{Op: &wire.Op_Create{Create: op}})
	ch.predict(n, posix.NewAttr(attr, op, cred, ch.op.Time))
	if n.Local.Uncommitted, n.Local.fresh = true, dir.Local.delegation; op.Lease {
		q.hold(n)
		n.MarkNew()
	}
	q.enqueueName(ch, dir, attr, name, n.Ino)
	return true, nil
}

// Remove queues op if its result is certain.
func (q *Queue) Remove(ctx context.Context, cred *wire.Cred, op *wire.Remove) (queued bool, err error) {
	dir, dirAttr, err := q.claim(ctx, cred, op.Parent)
	if dir == nil {
		return false, err
	}
	ino, _ := q.Lookup(dir, string(op.Name))
	n := q.cache.Nodes[ino]
	attr := q.Attr(n)
	switch {
	case attr == nil || attr.ReadOnly || n.Local.snapshots || n.Busy > 0 || n.Opens > 0:
		return false, nil
	case op.What == wire.Remove_FILE && !posix.IsDir(attr) && attr.Nlink == 1:
	case op.What == wire.Remove_EMPTY_DIR && q.mayPredict(n.Local.delegation) && knownEmpty(n):
	default:
		return false, nil
	}
	ch := q.newChange(cred, n, &wire.Op{Op: &wire.Op_Remove{Remove: op}})
	attr = ch.predict(n, attr)
	attr.Nlink, attr.Ctime = 0, time.Now().UnixNano()
	q.enqueueName(ch, dir, dirAttr, string(op.Name), 0)
	return true, nil
}

// knownEmpty reports whether a directory is certain to have no names.
func knownEmpty(dir *Node) bool {
	for _, p := range dir.Local.pending {
		if p.ino != 0 {
			return false
		}
	}
	return dir.AllNames(func(name string) bool { return dir.Local.pending[name].by != nil })
}

// SetAttr queues op if its result is certain, and returns that. Otherwise it returns nil.
func (q *Queue) SetAttr(cred *wire.Cred, op *wire.SetAttr) *wire.Attr {
	n := q.cache.Nodes[op.Ino]
	attr := q.Attr(n)
	if attr == nil || attr.HasXattrs || attr.ReadOnly || n.Busy > 0 || n.Local.Appending() || len(q.queued) >= maxQueued {
		return nil
	}
	d, onlyTimes := n.Local.fresh, op.Mode == nil && op.Uid == nil && op.Gid == nil
	if posix.IsDir(attr) && q.config.Writeback {
		d = n.Local.delegation
	}
	if allowed := posix.Exempt(cred) || onlyTimes && posix.Owns(cred, attr); !allowed || op.Size != nil || op.Copies != nil || !q.mayPredict(d) {
		return nil
	}
	q.enqueueData(n)
	q.barrier()
	ch := q.newChange(cred, n, &wire.Op{Op: &wire.Op_SetAttr{SetAttr: op}})
	if attr = ch.predict(n, n.Local.WithWrites(attr)); op.Uid != nil || op.Gid != nil {
		posix.DropSetID(attr)
	}
	posix.SetAttr(attr, op, ch.op.Time)
	for _, w := range n.Local.writes {
		w.included = true
	}
	q.enqueue(ch, true)
	return attr
}

// DeferClose reports whether Writeback lets a new file be closed before it is committed.
func (q *Queue) DeferClose(n *Node) (deferred bool) {
	if deferred = q.config.Writeback && q.mayPredict(n.Local.fresh) && len(q.queued) < maxQueued; deferred {
		q.barrier()
	} else {
		n.Local.Expose()
	}
	return deferred
}

// Unlinking returns the inodes of a direct command that takes a name away: the directory
// and, if it is known, what the name means. That inode is exposed, as it leaves the directory.
func (q *Queue) Unlinking(ino uint64, name []byte) []uint64 {
	dir := q.cache.Node(ino)
	named, known := q.Lookup(dir, string(name))
	if !known && dir.Local.delegation != nil {
		q.hold(dir) // The name may mean any inode, and none was made under a new delegation.
	}
	if named == 0 {
		return []uint64{ino}
	}
	q.cache.Node(named).Local.Expose()
	return []uint64{ino, named}
}
