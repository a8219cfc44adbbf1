package vfs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/reader"
	"github.com/gfs/gfs/fs/wire"
)

// File is an open regular file. It keeps its inode alive, named or not.
type File struct {
	c         *Client
	n         *node
	id        uint64
	cred      *wire.Cred
	copies    uint32
	writable  bool
	created   bool
	flushed   bool // Its user may have gone, and would not hear of a loss.
	committed reader.File
	closing

	// lost is final: what was written through this File is not all there, and
	// nothing written after the gap should look as if it were.
	lost error
	// unreadable is final too: a write that had been accepted is gone, and a read
	// would give the bytes from before it. A File that lost only a lock can read.
	unreadable error
}

var (
	errFileClosed  = wire.Errorf(wire.Kind_BAD_HANDLE, "the file is closed")
	errNotWritable = wire.Errorf(wire.Kind_BAD_HANDLE, "the file is not open for writing")
)

func (f *File) lose(err error) { f.lost = cmp.Or(f.lost, err) }

// loseWrite is lose for a File whose user takes the lost change for made.
func (f *File) loseWrite(err error) {
	if f.lose(err); f.unreadable == nil {
		f.unreadable = fmt.Errorf("%w: a write to this open file was lost: %w", wire.Kind_IO, err)
	}
}

// ReadErr returns why the File can no longer be read, or nil.
func (f *File) ReadErr() error {
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	return f.unreadable
}

// Ino returns the file's inode number.
func (f *File) Ino() uint64 { return f.n.ino }

// ID is unique among the client's Files, and so can name the owner of a lock.
func (f *File) ID() uint64 { return f.id }

func (c *Client) newFile(cred *wire.Cred, n *node, writable bool) *File {
	c.opened++
	f := &File{c: c, n: n, id: c.opened, cred: cred, writable: writable}
	f.committed.Reader, f.committed.Layouts = c.reader, (*layouts)(f)
	n.files = append(n.files, f)
	return f
}

// Open opens a file. The caller has checked permissions.
func (c *Client) Open(ctx context.Context, cred *wire.Cred, ino uint64, writable bool) (*File, Entry, error) {
	if writable && c.ReadOnly() {
		return nil, Entry{}, errReadOnly
	}
	c.mu.Lock()
	_, doomed := slices.BinarySearch(c.doomed, ino)
	f := c.newFile(cred, c.node(ino), writable)
	c.mu.Unlock()
	e, err := c.Stat(ctx, ino)
	if err == nil {
		err = c.mayOpen(ctx, e.Attr, writable)
	}
	switch {
	case err != nil:
	case doomed && e.Attr.Nlink == 0: // Another client may have named it since.
		err = wire.Kind_STALE
	case writable && e.Attr.ReadOnly:
		err = wire.Errorf(wire.Kind_READ_ONLY, "part of a read-only snapshot")
	default:
		f.copies = e.Attr.Copies
		return f, e, nil
	}
	f.Release()
	return nil, e, err
}

// Create makes a regular file and opens it. With no name it makes a file that
// Link can name later.
func (c *Client) Create(ctx context.Context, cred *wire.Cred, op *wire.Create, writable bool) (*File, Entry, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var n *node
	var e Entry
	var err error
	if len(op.Name) > 0 {
		n, err = c.queueCreate(ctx, cred, op)
	} else {
		c.nameless++
		defer func() { c.nameless-- }()
	}
	if n != nil {
		e, _ = c.cachedEntry(n.ino)
	} else if err == nil {
		c.mu.Unlock()
		e, err = c.Make(ctx, cred, op)
		c.mu.Lock()
	}
	if err != nil {
		return nil, e, err
	}
	f := c.newFile(cred, c.node(e.Attr.Ino), writable)
	f.copies, f.created = e.Attr.Copies, true
	return f, e, nil
}

// Err returns why writes or locks of this File were lost, or nil.
func (f *File) Err() error {
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	return f.lost
}

// Sync returns when all that this client has done to the file is on disk, and
// every other client sees it.
func (f *File) Sync(ctx context.Context) error {
	c, n := f.c, f.n
	c.mu.Lock()
	// The data first: a queued create then goes in its batch, not in one before it.
	last := c.enqueueData(n)
	var err error
	if last != nil {
		c.syncing++
		c.crowd = max(c.crowd, c.syncing)
		if err = c.commit(ctx, last); err == nil {
			err = last.err // It may be another File's.
		}
		c.syncing--
	}
	if err == nil && (n.foreseen > 0 || c.config.Writeback) {
		err = c.commit(ctx, c.barrier())
	}
	if c.mu.Unlock(); err != nil {
		return err
	}
	if err := f.awaitSettled(ctx); err != nil {
		return err
	}
	return f.Err()
}

// awaitSettled waits for other clients to hear of the file's committed changes.
func (f *File) awaitSettled(ctx context.Context) error {
	f.c.mu.Lock()
	unsettled := slices.Clone(f.n.unsettled)
	f.c.mu.Unlock()
	if len(unsettled) == 0 {
		return nil
	}
	ctx, cancel := f.c.bound(ctx)
	defer cancel()
	for _, settled := range unsettled {
		if err := f.c.receive(ctx, settled); err != nil {
			return err
		}
	}
	return nil
}

// Flush does what closing a descriptor must. The File stays open.
func (f *File) Flush(ctx context.Context) error {
	c := f.c
	c.mu.Lock()
	switch {
	case !f.writable && !f.created:
	case c.config.Writeback && c.mayForesee(f.n.fresh) && len(c.queued) < maxQueued:
		f.flushed = true
		c.barrier()
	default:
		f.n.fresh = nil
		c.mu.Unlock()
		return f.Sync(ctx)
	}
	defer c.mu.Unlock()
	return f.lost
}

// Release ends the File. What it wrote and did not flush is still committed.
func (f *File) Release() {
	f.committed.Drop()
	c, n := f.c, f.n
	c.mu.Lock()
	defer c.mu.Unlock()
	f.lost, f.unreadable = errFileClosed, errFileClosed
	n.files = slices.DeleteFunc(n.files, func(open *File) bool { return open == f })
	if len(n.files) > 0 {
		return
	}
	if c.enqueueData(n); n.stream != nil {
		c.endStream(n.stream)
	}
	n.files, n.stream = nil, nil
	c.discardIfGone(n)
}

// WaitPast returns the file's size once that is above the given one.
func (f *File) WaitPast(ctx context.Context, size uint64) (uint64, error) {
	c := f.c
	for {
		c.mu.Lock()
		news := c.nextAnnouncement()
		c.mu.Unlock()
		e, err := f.stat(ctx)
		if err != nil || e.Attr.Size > size {
			return e.Attr.GetSize(), err
		}
		select {
		case <-news:
		case <-time.After(time.Second): // A shadow sends no news.
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

func (f *File) mayWrite() error {
	switch {
	case f.lost != nil:
		return f.lost
	case !f.writable:
		return errNotWritable
	case f.c.draining:
		return errClosed
	}
	return nil
}

func (f *File) change(ctx context.Context, op *wire.Op, inos ...uint64) (*wire.Result, error) {
	f.c.mu.Lock()
	err := f.mayWrite()
	f.c.mu.Unlock()
	if err != nil && (op.GetClone() != nil || !f.overQuota(err)) {
		return nil, err
	}
	op.Cred = f.cred
	return f.c.Change(ctx, op, append(inos, f.n.ino)...)
}

// overQuota reports whether err leaves the File able to free space.
func (f *File) overQuota(err error) bool { return f.writable && wire.KindOf(err) == wire.Kind_QUOTA }

// Resize truncates or extends the file or, with growOnly, only extends it.
func (f *File) Resize(ctx context.Context, size uint64, growOnly bool) error {
	_, err := f.change(ctx, &wire.Op{Op: &wire.Op_SetAttr{SetAttr: &wire.SetAttr{Ino: f.n.ino, Size: &size, GrowOnly: growOnly}}})
	return err
}

// Punch makes a range a hole.
func (f *File) Punch(ctx context.Context, offset, length uint64) error {
	_, err := f.change(ctx, &wire.Op{Op: &wire.Op_Punch{Punch: &wire.Punch{Ino: f.n.ino, Offset: offset, Length: length}}})
	return err
}

// Clone shares a range of source with this file, and returns how much it did,
// which is zero only at the end of source.
func (f *File) Clone(ctx context.Context, offset uint64, source *File, sourceOffset, length uint64) (uint64, error) {
	op := &wire.Clone{Source: source.n.ino, SourceOffset: sourceOffset, Ino: f.n.ino, Offset: offset, Length: length}
	if e, err := source.stat(ctx); err != nil || sourceOffset >= e.Attr.Size {
		return 0, err // Every cp ends with such a call, which needs no commit.
	}
	result, err := f.change(ctx, &wire.Op{Op: &wire.Op_Clone{Clone: op}}, op.Source)
	return result.GetValue(), cmp.Or(err, source.ReadErr()) // The source's writes were committed first, or lost.
}

// stat is Stat for a call that goes on to read through the File.
func (f *File) stat(ctx context.Context) (Entry, error) {
	e, err := f.c.Stat(ctx, f.n.ino)
	return e, cmp.Or(f.ReadErr(), err)
}
