package vfs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

const (
	// maxDelay, with a tick, is the longest that a change waits for company.
	maxDelay = 400 * time.Millisecond
	// A queue of half a batch is sent, and one of maxQueued holds callers up.
	maxQueued = 2 * wire.MaxOps
)

// queue is the changes that callers have not waited for.
//
// With Writeback they commit strictly in order. Otherwise a write whose data is
// still on its way holds up only the later changes of its own file, and the
// ordered changes behind those.
type queue struct {
	queued, flying []*change
	lastOrdered    *change
	hurried        int   // Queued changes that somebody is waiting for.
	refusal        error // Why the master turns the flying batch away, if it does.
	unreported     error // A loss that no open file could be told of.
}

// change is one operation in the queue.
type change struct {
	op      *wire.Op
	made    time.Time
	session *session
	node    *node // The file or new inode that it is about, if any.
	ordered bool
	hurried bool
	alone   bool // A write whose caller waits to hear whether it fits in a quota.

	foresees []*node // Whose ahead includes it.
	dir      *node   // Has it as a pending name.
	name     string
	data     // Of a write.

	done  chan struct{} // Closed once it is committed or lost.
	err   error
	value uint64 // Of its result: where an append landed.
}

func newChange(cred *wire.Cred, n *node, op *wire.Op) *change {
	ch := &change{op: op, made: time.Now(), node: n, done: make(chan struct{})}
	op.Cred, op.Time = cred, ch.made.UnixNano()
	return ch
}

// transient reports whether the change is to what ends with the session anyway: its
// open chunks, leases and locks. Nothing is lost if it is never sent.
func (ch *change) transient() bool {
	return ch.op.GetSeal() != nil || ch.op.GetLease() != nil || ch.op.GetSetLock() != nil
}

func (c *Client) enqueue(ch *change, ordered bool) {
	if ch.ordered = ordered; ordered {
		c.lastOrdered = ch
	}
	ch.session, c.queued = c.session, append(c.queued, ch)
	if len(c.queued)%(wire.MaxOps/2) == 0 {
		c.hurry(ch)
	}
}

// barrier returns the change after which the master has all that a direct
// command could depend on, but for other files' data. It may be nil.
func (c *Client) barrier() *change {
	if c.config.Writeback {
		c.enqueueAllData()
	}
	return c.lastOrdered
}

// hurry has a change sent as soon as it can be.
func (c *Client) hurry(ch *change) {
	if !ch.hurried {
		ch.hurried = true
		if c.hurried++; c.hurried == 1 && c.config.Writeback {
			c.announce()
		}
	}
	c.wakeSender()
}

func (c *Client) wakeSender() {
	if c.hurried > 0 {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
}

func (c *Client) hurryOld() {
	for n, ch := range c.filling {
		if time.Since(ch.made) > maxDelay {
			c.enqueueData(n)
		}
	}
	for _, ch := range c.queued {
		if time.Since(ch.made) > maxDelay {
			c.hurry(ch)
		}
	}
}

// fail marks a queued change as lost. It still leaves the queue in its turn.
func (c *Client) fail(ch *change, err error) {
	ch.err = cmp.Or(ch.err, err)
	c.hurry(ch)
}

// await returns when the changes, which may be nil, are committed or lost. It
// tells only of a failure to wait: a loss is reported to the file's writers.
func (c *Client) await(ctx context.Context, changes ...*change) error {
	changes = slices.DeleteFunc(changes, func(ch *change) bool { return ch == nil || closed(ch.done) })
	if len(changes) == 0 {
		return nil
	}
	c.mu.Lock()
	for _, ch := range changes {
		c.hurry(ch)
	}
	c.mu.Unlock()
	ctx, cancel := c.bound(ctx)
	defer cancel()
	check := time.NewTicker(time.Second)
	defer check.Stop()
	for len(changes) > 0 {
		select {
		case <-changes[0].done:
			changes = changes[1:]
		case <-check.C:
			c.mu.Lock()
			err := cmp.Or(c.refusal, context.Cause(c.ctx))
			c.mu.Unlock()
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// commit is await for a caller that holds c.mu, which is let go meanwhile.
func (c *Client) commit(ctx context.Context, changes ...*change) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	return c.await(ctx, changes...)
}

// nextBatch moves what can be sent from queued to flying, if anybody waits for it.
func (c *Client) nextBatch() {
	var batch, rest []*change
	held := map[*node]bool{}
	orderHeld, wanted, extents := false, false, 0
	for _, ch := range c.queued {
		full := len(batch) == wire.MaxOps || extents > wire.MaxExtents
		if full || ch.sending > 0 || held[ch.node] || ch.ordered && orderHeld {
			rest = append(rest, ch)
			held[ch.node] = ch.node != nil
			orderHeld, wanted = orderHeld || ch.ordered, wanted || full
		} else {
			batch = append(batch, ch)
			extents, wanted = extents+ch.spans, wanted || ch.hurried
		}
	}
	if !wanted {
		return
	}
	c.flying, c.queued = batch, rest
	for _, ch := range batch {
		if ch.hurried {
			c.hurried--
		}
		ch.hurried = true // So that hurry no longer counts it.
	}
}

func (c *Client) sendQueue() {
	for {
		select {
		case <-c.wake:
			c.sendBatch()
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Client) sendBatch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nextBatch(); c.flying == nil {
		return
	}
	var sent []*change
	var ops []*wire.Op
	for _, ch := range c.flying {
		if ch.err == nil {
			ch.addExtents()
			sent, ops = append(sent, ch), append(ops, ch.op)
		}
	}
	var settled chan struct{}
	if len(ops) > 0 {
		cmd := c.newCommand(c.session, ops)
		reply, err := c.deliverBatch(cmd)
		c.conclude(cmd, reply)
		for i, ch := range sent {
			if ch.err = err; err == nil {
				ch.err, ch.value = reply.Outcome.Results[i].Failure.Err(), reply.Outcome.Results[i].Value
			}
		}
		if reply.GetUnsettled() {
			settled = make(chan struct{})
			go func() {
				for c.settle(c.ctx, cmd.sequence) != nil && sleep(c.ctx, tick) == nil {
				}
				close(settled)
			}()
		}
	}
	for _, ch := range c.flying {
		c.finish(ch, settled)
	}
	c.flying = nil
	c.announce()
	c.wakeSender()
}

// deliverBatch lets go of c.mu meanwhile. It outlasts a master's full disk, since
// the callers have been told that these changes are made.
func (c *Client) deliverBatch(cmd *command) (*wire.Reply, error) {
	for pause := backoff(0); ; {
		c.mu.Unlock()
		reply, err := c.deliver(cmd)
		again := errors.Is(err, wire.Kind_NO_SPACE) && pause.wait(c.ctx) == nil
		c.mu.Lock()
		if c.refusal = nil; !again {
			return reply, err
		}
		c.refusal = err
	}
}

func (c *Client) finish(ch *change, settled chan struct{}) {
	if ch.op.GetWrite() != nil {
		c.finishWrite(ch)
	}
	if ch.dir != nil && ch.dir.pending[ch.name].by == ch {
		if delete(ch.dir.pending, ch.name); len(ch.dir.pending) == 0 {
			ch.dir.pending = nil
		}
	}
	for _, n := range ch.foresees {
		if n.foreseen--; n.foreseen == 0 {
			n.ahead = nil
		}
		n.wrote = c.stamp
		c.discardIfGone(n)
	}
	if op := ch.op.GetSetLock(); op != nil {
		if ch.session == c.session {
			c.endLocking(ch.node, Owner{op.Lock.Owner, op.Lock.Flock}, ch.err != nil || ch.value > 0)
		}
	} else if n := ch.node; n != nil {
		n.unborn, n.wrote = false, c.stamp
		if n.unsettled = slices.DeleteFunc(n.unsettled, func(done chan struct{}) bool { return closed(done) }); settled != nil {
			n.unsettled = append(n.unsettled, settled)
		}
		if wire.KindOf(ch.err) == wire.Kind_QUOTA {
			c.overQuota(ch)
		} else if ch.err != nil {
			c.reportLoss(n, ch.err)
		}
	}
	close(ch.done)
}

// tellWriters fails the Files that count on a lost change of n. It reports whether
// the user of any is still there to hear of it.
func (c *Client) tellWriters(n *node, err error) (told bool) {
	for _, f := range n.files {
		if f.writable || f.created {
			f.loseWrite(err)
			told = told || !f.flushed
		}
	}
	if c.observer != nil {
		c.observer.Lost(n.ino)
	}
	return told
}

func (c *Client) reportLoss(n *node, err error) {
	if !c.tellWriters(n, err) && c.config.Writeback {
		c.unreported = cmp.Or(c.unreported, err)
	}
	c.config.Logger.Error("a change was lost", "inode", n.ino, "error", err)
}

// Sync commits all that this client has written or queued. It reports, once,
// the loss of a change that was made under Writeback.
func (c *Client) Sync(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enqueueAllData()
	return c.sync(ctx, slices.Concat(c.flying, c.queued)...)
}

// Settled reports whether there is nothing to commit or to report, and no file is open
// for writing, of which the kernel may have dirty pages.
func (c *Client) Settled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.nodes {
		if slices.ContainsFunc(n.files, func(f *File) bool { return f.writable && !f.unlocking }) {
			return false
		}
	}
	return c.unreported == nil && len(c.filling) == 0 && len(slices.DeleteFunc(slices.Concat(c.flying, c.queued), (*change).transient)) == 0
}

// SyncNames is Sync without other files' data, as far as order allows.
func (c *Client) SyncNames(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.barrier()
	if last == nil || !last.transient() {
		return c.sync(ctx, last)
	}
	return c.sync(ctx, slices.DeleteFunc(slices.Concat(c.flying, c.queued), func(ch *change) bool { return !ch.ordered || ch.transient() })...)
}

func (c *Client) sync(ctx context.Context, changes ...*change) (err error) {
	if err = c.commit(ctx, changes...); err == nil {
		err, c.unreported = c.unreported, nil
	}
	return err
}
