package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/session"
	"github.com/gfs/gfs/fs/vfs/internal/upload"
	"github.com/gfs/gfs/fs/wire"
)

// Session, Awaited and Seal, with Run and Wake, implement upload.Queue.
func (q *Queue) Session() *session.Session { return q.conn.Current() }
func (q *Queue) Awaited() bool             { return q.hurried > 0 || !q.config.Writeback }
func (q *Queue) Seal(handle uint64) {
	q.enqueue(q.newChange(nil, nil, &wire.Op{Op: &wire.Op_Seal{Seal: &wire.Seal{Handle: handle}}}), false)
}

// Writing reports whether the inode has uncommitted writes.
func (n *Inode) Writing() bool { return len(n.writes) > 0 }

// Appending reports whether some of them are appends, so that only the master can tell the file's size.
func (n *Inode) Appending() bool {
	return slices.ContainsFunc(n.writes, func(ch *Change) bool { return ch.data.Appends })
}

// AwaitRoom waits until the buffers can take a write, or until *lost is set.
func (q *Queue) AwaitRoom(ctx context.Context, lost *error) error {
	return q.mon.Until(ctx, func() bool {
		room := q.uploader.Buffered < q.room
		if !room {
			q.enqueueAllData()
			q.hurry(q.queued...)
		}
		return room || *lost != nil
	})
}

// Write adds p to n's newest write, or to a new one, and returns that with p's offset.
// An append's offset counts from the start of the change. copies is used unless n's own is known.
func (q *Queue) Write(ctx context.Context, cred *wire.Cred, n *Node, copies uint32, p []byte, offset uint64, appends bool) (*Change, uint64, error) {
	ch, alone := q.filling[n], mayNotFit(n, len(p))
	if alone || ch == nil || ch.data.Appends != appends || !sameRights(ch.op.Cred, cred) {
		q.enqueueData(n)
		if attr := q.Attr(n); attr != nil {
			copies = attr.Copies
		}
		ch = q.newChange(cred, n, &wire.Op{Op: &wire.Op_Write{Write: &wire.Write{Ino: n.Ino, Append: appends}}})
		ch.data = upload.Data{Change: ch, File: &n.Local.upload, Copies: copies, Appends: appends}
		q.filling[n], n.Local.writes = ch, append(n.Local.writes, ch)
	}
	if appends {
		offset = ch.data.End
	}
	ch.op.Time = time.Now().UnixNano()
	if q.uploader.Add(&ch.data, p, offset); alone {
		return ch, offset, q.commitAlone(ctx, ch)
	} else if ch.data.Length >= commitBytes || ch.data.Spans >= commitSpans {
		q.hurry(q.enqueueData(n))
	}
	return ch, offset, nil
}

func sameRights(a, b *wire.Cred) bool { return a == b || posix.Exempt(a) && posix.Exempt(b) }

// mayNotFit reports whether so many more bytes could take a file over a quota that the master has marked as nearly used
// up. Such a write is committed before it returns, so the call that goes over is the one to fail. Only if others take
// the room first is a write refused later, and reported as lost.
func mayNotFit(n *Node, bytes int) bool {
	if n.Attr == nil || n.Attr.Room == nil {
		return false
	}
	taken := uint64(bytes)
	for _, ch := range n.Local.writes {
		taken += ch.data.Length
	}
	return taken > *n.Attr.Room
}

// commitAlone commits a change that has one caller's data, and returns what became of it.
func (q *Queue) commitAlone(ctx context.Context, ch *Change) error {
	ch.alone = true
	if err := q.CommitData(ctx, ch.node); err != nil && !monitor.Closed(ch.done) {
		ch.alone = false
		return session.UnknownOutcome(err)
	}
	return ch.err
}

// enqueueData queues what has been written to n. It returns n's last uncommitted write, or nil. Under
// Writeback nobody waits for most writes, and they cost less if many share a frame than if each is inline.
func (q *Queue) enqueueData(n *Node) *Change { return q.enqueueWrite(n, !q.config.Writeback) }

func (q *Queue) enqueueWrite(n *Node, mayInline bool) *Change {
	if ch := q.filling[n]; ch != nil {
		delete(q.filling, n)
		if size := ch.data.Length; mayInline && 0 < size && size <= wire.MaxInline && q.inline+size <= q.conn.Credit() {
			q.makeInline(ch)
		} else {
			q.uploader.Flush(&ch.data)
		}
		q.enqueue(ch, q.config.Writeback)
	}
	if !n.Local.Writing() {
		return nil
	}
	return n.Local.writes[len(n.Local.writes)-1]
}

func (q *Queue) makeInline(ch *Change) {
	write := ch.op.GetWrite()
	bytes, extents := ch.data.Inline()
	write.Extents, ch.op.Op = extents, &wire.Op_WriteInline{WriteInline: &wire.WriteInline{Write: write, Inline: wire.NewInline(bytes)}}
	q.inline += ch.data.Length
}

// enqueueAllData queues every file's writes, the oldest first.
func (q *Queue) enqueueAllData() {
	all := slices.AppendSeq(make([]*Change, 0, len(q.filling)), maps.Values(q.filling))
	slices.SortFunc(all, func(a, b *Change) int { return a.made.Compare(b.made) })
	for _, ch := range all {
		q.enqueueData(ch.node)
	}
}

// CommitData waits until what has been written to n is committed or lost.
func (q *Queue) CommitData(ctx context.Context, n *Node) error { return q.Await(ctx, q.enqueueData(n)) }

// PlaceAppends commits the appends of n, which may be nil, since only the master knows where they go.
func (q *Queue) PlaceAppends(ctx context.Context, n *Node) error {
	if n == nil || !n.Local.Appending() {
		return nil
	}
	return q.CommitData(ctx, n)
}

// SyncFile commits all that this client has done to n, and waits until it is settled.
func (q *Queue) SyncFile(ctx context.Context, n *Node) (err error) {
	// The data goes first, so that a queued create is in its batch, not in one before it.
	if last := q.enqueueWrite(n, true); last != nil {
		syncers := &q.uploader.Syncers
		if last.op.GetWriteInline() != nil {
			syncers = &q.inlineSyncers
		}
		syncers.Add(q.mon, +1)
		if err = q.Await(ctx, last); err == nil {
			err = last.err // The write may be another open file's.
		}
		syncers.Add(q.mon, -1)
	}
	if err == nil && (n.Local.predicted > 0 || q.config.Writeback) {
		err = q.Await(ctx, q.barrier())
	}
	if err != nil {
		return err
	}
	return q.settle(ctx, n)
}

// settle waits for other clients to hear of n's committed changes.
func (q *Queue) settle(ctx context.Context, n *Node) (err error) {
	if len(n.Local.unsettled) > 0 {
		ctx, cancel := q.mon.Bound(ctx)
		defer cancel()
		for rest := slices.Clone(n.Local.unsettled); len(rest) > 0 && err == nil; rest = rest[1:] {
			err = q.mon.Receive(ctx, rest[0])
		}
	}
	return err
}

// AwaitAppend returns where an append landed, once it is committed and settled.
func (q *Queue) AwaitAppend(ctx context.Context, ch *Change) (uint64, error) {
	n := ch.node
	// While a batch is out, later records can still join this one.
	err := q.mon.Until(ctx, func() bool { return q.filling[n] != ch || n.Local.writes[0] == ch })
	if q.filling[n] == ch {
		q.enqueueData(n)
	}
	if err == nil {
		err = q.Await(ctx, ch)
	}
	if err == nil && ch.err != nil {
		return 0, ch.err
	} else if err == nil {
		err = q.settle(ctx, n)
	}
	if err != nil {
		return 0, session.UnknownOutcome(err)
	}
	return ch.value, nil
}

// CloseFile queues what has been written to a file that nobody has open any more.
func (q *Queue) CloseFile(n *Node) {
	q.enqueueData(n)
	q.uploader.EndFile(&n.Local.upload)
}

// Patches returns the uncommitted data in a range, the oldest first, and the highest offset written anywhere.
func (n *Inode) Patches(start, end uint64) (patches []upload.Patch, written uint64) {
	for _, ch := range n.writes {
		if !ch.data.Appends && ch.err == nil {
			patches, written = ch.data.AppendPatches(patches, start, end), max(written, ch.data.End)
		}
	}
	return patches, written
}

// WithWrites returns attr as the uncommitted writes will leave it.
func (n *Inode) WithWrites(attr *wire.Attr) *wire.Attr {
	if n.Writing() {
		attr = proto.CloneOf(attr)
	}
	for _, ch := range n.writes {
		if !ch.included || n.ahead == nil {
			ch.addTo(attr)
		}
	}
	return attr
}

func (ch *Change) addTo(attr *wire.Attr) {
	if !ch.data.Appends {
		attr.Size = max(attr.Size, ch.data.End)
		attr.Stored = min(attr.Stored+ch.data.Length, attr.Size)
		attr.Mtime, attr.Ctime = ch.op.Time, ch.op.Time
	}
}

func (q *Queue) finishWrite(ch *Change) {
	n := &ch.node.Local
	n.writes = slices.DeleteFunc(n.writes, func(w *Change) bool { return w == ch })
	if n.ahead != nil && !ch.included && ch.err == nil {
		n.ahead = proto.CloneOf(n.ahead)
		if ch.addTo(n.ahead); ch.data.Appends {
			n.ahead.Size, n.ahead.Stored = ch.value+ch.data.Length, n.ahead.Stored+ch.data.Length
		}
	}
	if ch.op.GetWriteInline() != nil {
		q.inline -= ch.data.Length
	}
	q.uploader.Free(&ch.data)
}

// fail marks queued changes as lost. They still leave the queue in their turn.
func (q *Queue) fail(err error, changes []*Change) {
	for _, ch := range changes {
		ch.err = cmp.Or(ch.err, err)
		q.hurry(ch)
	}
}

// Lose fails a write, and the later ones of its file, which would leave a gap.
func (ch *Change) Lose(err error) {
	q, n := ch.q, ch.node
	q.enqueueData(n)
	q.fail(err, n.Local.writes[slices.Index(n.Local.writes, ch):])
	q.config.OnLoss(n, err)
}

// reportLoss deals with a change that leaves the queue with an error.
func (q *Queue) reportLoss(ch *Change) {
	n, overQuota := ch.node, wire.KindOf(ch.err) == wire.Kind_QUOTA
	if overQuota && ch.alone {
		return
	} else if overQuota {
		q.cache.Invalidate(n) // Its room was wrong.
	}
	if !q.config.OnLoss(n, ch.err) && q.config.Writeback {
		q.Unreported = cmp.Or(q.Unreported, ch.err)
	}
	q.mon.Log.Error("a change was lost", "inode", n.Ino, "error", ch.err)
	// A later write would leave a gap. The master refuses the rest of the batch itself.
	if i := slices.IndexFunc(n.Local.writes, func(w *Change) bool { return !slices.Contains(q.flying, w) }); i >= 0 {
		n.Local.writes[i].Lose(ch.err)
	}
}

// Expire gives up all that belongs to the current session, which is void.
func (q *Queue) Expire() {
	q.enqueueAllData()
	q.fail(wire.Kind_EXPIRED, q.queued)
	q.uploader.EndStreams(true)
	q.grants = newGrants()
	for _, n := range q.cache.Nodes {
		if n.Local.delegation = nil; n.Local.Writing() {
			q.config.OnLoss(n, wire.Kind_EXPIRED)
		}
	}
}
