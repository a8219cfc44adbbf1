// Package queue holds the changes that a client has accepted and the master has yet to commit, sends them in batches,
// and shows inodes as they will be afterwards. It carries all writes (write.go), and the changes whose results a
// delegation (delegation.go) lets it predict (predict.go). It knows nothing of chunkservers. Its invariants:
//
//  1. A write is sent to the master only once its data is on disk on every replica. A small one
//     may instead be inline: its command carries its data, within the credit that the master gives.
//  2. One batch is out at a time. The changes of one inode commit in order, as do all
//     ordered changes. With Writeback, writes are ordered too.
//  3. A direct command (direct.go) waits for the queued changes that it may depend on.
//  4. A write that cannot be stored takes the later ones of its file with it, so it leaves
//     no gap. Each loss is told to the file's writers, or under Writeback to the next Sync.
//
// The caller of an exported method holds the monitor's lock.
package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs/internal/cache"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/session"
	"github.com/gfs/gfs/fs/vfs/internal/upload"
	"github.com/gfs/gfs/fs/wire"
)

const (
	maxDelay       = 400 * time.Millisecond // Tick sends a change that has waited so long.
	maxQueued      = 2 * wire.MaxOps        // A queue of half a batch is sent, and one of this length holds callers up.
	commitBytes    = 16 << 20               // A write is sent when it reaches this size or commitSpans, if not before.
	commitSpans    = 4096
	delegationIdle = time.Second // An unused delegation is kept only so long, as others must wait for a dead client's.
	yieldFor       = time.Second // A directory that others use is not asked for again for so long.
)

// Conn is what a Queue needs of a *session.Conn.
type Conn interface {
	Current() *session.Session
	Coherent() bool
	Credit() uint64
	Run(context.Context, *session.Session, *wire.Op, func([]*wire.Result)) (*wire.Result, error)
	Commit([]*wire.Op, func(error)) ([]*wire.Result, chan struct{}, error)
}

// Config is a Queue's settings. Its functions are called with the lock held.
type Config struct {
	Network   transport.Network
	Buffers   int64 // Writes wait while they hold so many bytes.
	Writeback bool
	ReadOnly  func() bool
	// OnLoss fails the open files that count on a lost change, and reports whether any user will hear of it.
	OnLoss func(*Node, error) (told bool)
}

// Queue is the uncommitted changes of one client.
type Queue struct {
	Draining   bool  // The client is closing, so no more changes are accepted.
	Unreported error // No open file could be told of this loss.

	config         Config
	mon            *monitor.Monitor
	conn           Conn
	cache          *cache.Cache[Inode]
	uploader       *upload.Uploader
	grants         *grants
	filling        map[*Node]*Change // These writes still take data, and are not queued.
	queued, flying []*Change
	lastOrdered    *Change
	hurried        int           // Somebody waits for so many of the queued changes.
	wake           chan struct{} // The sender waits on it.
	refusal        error         // It says why the master turns the flying batch away, if it does.
	inlineSyncers  upload.Syncers
	inline         uint64 // The uncommitted inline writes have so many bytes.
	room           int64  // Writes wait while they hold so many bytes.
}

// Node is a cached inode, with what this client has done to it since.
type Node = cache.Node[Inode]

// Inode is a Queue's state for one inode.
type Inode struct {
	Uncommitted bool   // The master has yet to hear of the inode.
	wrote       uint64 // The cache had this stamp when a change to the inode last left the queue.
	unsettled   []chan struct{}
	writes      []*Change // They are in order.
	upload      upload.File

	ahead     *wire.Attr // The inode will have these attributes once the predicted changes are committed.
	predicted int        // It counts those changes.
	pending   map[string]pendingName
	fresh     *delegation // The inode was made under this, which still hides it from others.

	delegation *delegation // Only a directory has this field and those below.
	snapshots  bool        // It had some of its own when the delegation was given, and so cannot be removed.
	asking     bool        // A request for the delegation is out.
	release    *Change     // This change last gave it up.
	yielded    time.Time   // It was last refused or recalled then.
}

// Pinned reports whether n must stay in the cache.
func Pinned(n *Node) bool {
	return n.Busy > 0 || n.Local.delegation != nil || n.Local.asking || n.Local.predicted > 0 || n.Local.Writing()
}

// Change is one operation in the queue.
type Change struct {
	q        *Queue
	op       *wire.Op
	made     time.Time
	node     *Node // The change is about this inode, if any.
	ordered  bool
	hurried  bool
	predicts []*Node // The predicted attributes of these include the change.
	dir      *Node   // The change is behind a pending name in this directory.
	name     string
	unlocked func() // Only a change that gives up a lock has this.

	data     upload.Data // Only a write has this and the next two.
	included bool        // The predicted attributes of node include the write.
	alone    bool        // Its caller waits to hear whether it fits in a quota.

	done  chan struct{} // It is closed once the change is committed or lost.
	err   error
	value uint64 // This is from the result. For an append, it is where that landed.
}

// New starts a Queue's sender.
func New(mon *monitor.Monitor, conn Conn, inodes *cache.Cache[Inode], config Config) *Queue {
	q := &Queue{config: config, room: config.Buffers, mon: mon, conn: conn, cache: inodes, grants: newGrants(), filling: map[*Node]*Change{}, wake: make(chan struct{}, 1)}
	q.uploader = upload.New(mon, config.Network, q)
	mon.Go(func() {
		for mon.Receive(mon.Life, q.wake) == nil {
			q.inlineSyncers.Gather(mon, func() int { return q.hurried })
			q.sendBatch()
		}
	})
	return q
}

func (q *Queue) newChange(cred *wire.Cred, n *Node, op *wire.Op) *Change {
	ch := &Change{q: q, op: op, made: time.Now(), node: n, done: make(chan struct{})}
	op.Cred, op.Time = cred, ch.made.UnixNano()
	return ch
}

// Err returns why the change is lost, or nil.
func (ch *Change) Err() error { return ch.err }

// transient reports whether the change is to what ends with the session anyway: its
// open chunks, delegations and locks. Nothing is lost if it is never sent.
func (ch *Change) transient() bool {
	return ch.op.GetSeal() != nil || ch.op.GetLease() != nil || ch.op.GetSetLock() != nil
}

func (q *Queue) enqueue(ch *Change, ordered bool) *Change {
	if ch.ordered = ordered; ordered {
		q.lastOrdered = ch
	}
	if q.queued = append(q.queued, ch); len(q.queued)%(wire.MaxOps/2) == 0 {
		q.hurry(ch)
	}
	return ch
}

// barrier returns the change after which the master has all that a direct
// command could depend on, but for other files' data. It may be nil.
func (q *Queue) barrier() *Change {
	if q.config.Writeback {
		q.enqueueAllData()
	}
	return q.lastOrdered
}

// hurry has changes sent as soon as they can be.
func (q *Queue) hurry(changes ...*Change) {
	for _, ch := range changes {
		if !ch.hurried {
			ch.hurried = true
			if q.hurried++; q.hurried == 1 && q.config.Writeback {
				q.mon.Announce()
			}
		}
		q.Wake()
	}
}

// Wake has the sender look for a batch, if anybody waits for one.
func (q *Queue) Wake() {
	if q.hurried > 0 {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
}

// Tick sends what has waited long enough, and gives up idle delegations and chunks.
func (q *Queue) Tick() {
	for n, ch := range q.filling {
		if time.Since(ch.made) > maxDelay {
			q.enqueueData(n)
		}
	}
	for _, ch := range q.queued {
		if time.Since(ch.made) > maxDelay {
			q.hurry(ch)
		}
	}
	q.releaseIdle(delegationIdle)
	q.uploader.EndStreams(false)
}

// Await returns when the changes, which may be nil, are committed or lost. It
// tells only of a failure to wait: a loss is reported to the file's writers.
func (q *Queue) Await(ctx context.Context, changes ...*Change) error {
	changes = slices.DeleteFunc(changes, func(ch *Change) bool { return ch == nil || monitor.Closed(ch.done) })
	if len(changes) == 0 {
		return nil
	}
	q.hurry(changes...)
	q.mon.Unlock()
	defer q.mon.Lock()
	ctx, cancel := q.mon.Bound(ctx)
	defer cancel()
	check := time.NewTicker(time.Second)
	defer check.Stop()
	for len(changes) > 0 {
		select {
		case <-changes[0].done:
			changes = changes[1:]
		case <-check.C:
			q.mon.Lock()
			err := cmp.Or(q.refusal, context.Cause(q.mon.Life))
			if q.mon.Unlock(); err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// nextBatch moves what can be sent from queued to flying, if anybody waits for it.
func (q *Queue) nextBatch() {
	var batch, rest []*Change
	held := map[*Node]bool{}
	orderHeld, wanted, extents := false, false, 0
	for _, ch := range q.queued {
		full := len(batch) == wire.MaxOps || extents > wire.MaxExtents
		if full || ch.data.Sending > 0 || held[ch.node] || ch.ordered && orderHeld {
			rest = append(rest, ch)
			held[ch.node] = ch.node != nil
			orderHeld, wanted = orderHeld || ch.ordered, wanted || full
		} else {
			batch = append(batch, ch)
			extents, wanted = extents+ch.data.Spans, wanted || ch.hurried
		}
	}
	if !wanted {
		return
	}
	q.flying, q.queued = batch, rest
	for _, ch := range batch {
		if ch.hurried {
			q.hurried--
		}
		ch.hurried = true // So hurry no longer counts it.
	}
}

func (q *Queue) sendBatch() {
	if q.nextBatch(); q.flying == nil {
		return
	}
	var sent []*Change
	var ops []*wire.Op
	for _, ch := range q.flying {
		if ch.err == nil {
			if op := ch.op.GetWrite(); op != nil {
				op.Extents = ch.data.Extents()
			}
			sent, ops = append(sent, ch), append(ops, ch.op)
		}
	}
	var settled chan struct{}
	if len(ops) > 0 {
		s, began := q.conn.Current(), q.cache.Stamp
		results, done, err := q.conn.Commit(ops, func(why error) { q.refusal = why })
		q.refusal, settled = nil, done
		q.learn(s, ops, results, began)
		for i, ch := range sent {
			if ch.err = err; err == nil {
				ch.err, ch.value = results[i].Failure.Err(), results[i].Value
			}
		}
	}
	for _, ch := range q.flying {
		q.finish(ch, settled)
	}
	q.flying = nil
	q.mon.Announce()
	q.Wake()
}

// finish takes a change that is committed or lost out of its inodes' state.
func (q *Queue) finish(ch *Change, settled chan struct{}) {
	if ch.op.AnyWrite() != nil {
		q.finishWrite(ch)
	}
	q.finishPrediction(ch)
	if ch.unlocked != nil {
		ch.unlocked()
	} else if ch.node != nil {
		n := &ch.node.Local
		n.Uncommitted, n.wrote = false, q.cache.Stamp
		if n.unsettled = slices.DeleteFunc(n.unsettled, func(done chan struct{}) bool { return monitor.Closed(done) }); settled != nil {
			n.unsettled = append(n.unsettled, settled)
		}
		if ch.err != nil {
			q.reportLoss(ch)
		}
	}
	close(ch.done)
}

// Unlock queues op, which gives up a lock on n, behind the file's writes, and waits for
// it. The queue never gives up. Unless the session expires, done hears whether the owner still has locks.
func (q *Queue) Unlock(ctx context.Context, n *Node, op *wire.Op, done func(held bool)) error {
	q.enqueueData(n)
	s, ch := q.conn.Current(), q.newChange(nil, n, op)
	ch.unlocked = func() {
		if !s.Expired {
			done(ch.err != nil || ch.value > 0)
		}
	}
	if err := q.Await(ctx, q.enqueue(ch, true)); err != nil {
		return err
	}
	return ch.err
}

// All queues what has been written, and returns every uncommitted change.
func (q *Queue) All() []*Change {
	q.enqueueAllData()
	return slices.Concat(q.flying, q.queued)
}

// Sync is Await, but also reports, once, a loss that no open file could be told of.
func (q *Queue) Sync(ctx context.Context, changes ...*Change) (err error) {
	if err = q.Await(ctx, changes...); err == nil {
		err, q.Unreported = q.Unreported, nil
	}
	return err
}

// SyncNames is Sync for all but files' data, as far as order allows.
func (q *Queue) SyncNames(ctx context.Context) error {
	if last := q.barrier(); last == nil || !last.transient() {
		return q.Sync(ctx, last)
	}
	return q.Sync(ctx, slices.DeleteFunc(slices.Concat(q.flying, q.queued), func(ch *Change) bool { return !ch.ordered || ch.transient() })...)
}

// Drain accepts no more changes, and is Sync for those that would outlast the session.
func (q *Queue) Drain() error {
	q.Draining = true
	return q.Sync(q.mon.Life, slices.DeleteFunc(q.All(), (*Change).transient)...)
}

// Idle reports whether there is nothing to commit or to report.
func (q *Queue) Idle() bool {
	return q.Unreported == nil && len(q.filling) == 0 && len(slices.DeleteFunc(slices.Concat(q.flying, q.queued), (*Change).transient)) == 0
}

// Size returns the number of uncommitted changes, and the bytes of memory that hold their data.
func (q *Queue) Size() (changes int, bytes int64) {
	return len(q.queued) + len(q.flying) + len(q.filling), q.uploader.Buffered
}
