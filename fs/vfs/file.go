package vfs

import (
	"cmp"
	"context"
	"slices"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/queue"
	"github.com/gfs/gfs/fs/vfs/internal/reader"
	"github.com/gfs/gfs/fs/wire"
)

// File is an open regular file. It keeps its inode alive, named or not.
type File struct {
	c *Client
	*openInode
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

// openInode is what the Files of one inode share. It is in Client.open while it has Files or locks.
type openInode struct {
	n     *queue.Node
	files []*File
	locks map[Owner]ownerState
}

var (
	errFileClosed  = wire.Errorf(wire.Kind_BAD_HANDLE, "the file is closed")
	errNotWritable = wire.Errorf(wire.Kind_BAD_HANDLE, "the file is not open for writing")
)

func (c *Client) forgetIfUnused(in *openInode) {
	if len(in.files) == 0 && len(in.locks) == 0 && c.open[in.n] == in {
		delete(c.open, in.n)
	}
}

func (c *Client) newFile(cred *wire.Cred, ino uint64, writable bool) *File {
	n := c.cache.Node(ino)
	if c.opened++; c.open[n] == nil {
		c.open[n] = &openInode{n: n}
	}
	f := &File{c: c, openInode: c.open[n], id: c.opened, cred: cred, writable: writable}
	f.files, f.committed.Reader, f.committed.Layouts = append(f.files, f), c.reader, (*layouts)(f)
	n.Opens++
	return f
}

// Open opens a file. The caller has checked permissions.
func (c *Client) Open(ctx context.Context, cred *wire.Cred, ino uint64, writable bool) (*File, Entry, error) {
	if writable && c.ReadOnly() {
		return nil, Entry{}, queue.ErrReadOnly
	}
	c.mon.Lock()
	_, purging := slices.BinarySearch(c.purging, ino)
	f := c.newFile(cred, ino, writable)
	e, err := c.stat(ctx, ino)
	if c.mon.Unlock(); err == nil {
		err = c.mayOpen(ctx, e.Attr, writable)
	}
	switch {
	case err != nil:
	case purging && e.Attr.Nlink == 0: // Another client may have named it since.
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

// Create makes a regular file and opens it. With no name it makes a file that Link can name later.
func (c *Client) Create(ctx context.Context, cred *wire.Cred, op *wire.Create, writable bool) (*File, Entry, error) {
	defer c.mon.Enter().Unlock()
	if floor := c.unnamed; len(op.Name) == 0 {
		c.nameless = append(c.nameless, floor)
		defer func() {
			i := slices.Index(c.nameless, floor)
			c.nameless = slices.Delete(c.nameless, i, i+1)
		}()
	}
	e, err := c.create(ctx, cred, op, len(op.Name) > 0)
	if err != nil {
		return nil, e, err
	} else if len(op.Name) == 0 {
		c.unnamed = max(c.unnamed, e.Attr.Ino)
	}
	f := c.newFile(cred, e.Attr.Ino, writable)
	f.copies, f.created = e.Attr.Copies, true
	return f, e, nil
}

// Ino returns the file's inode number.
func (f *File) Ino() uint64 { return f.n.Ino }

// ID is unique among the client's Files, and so can name the owner of a lock.
func (f *File) ID() uint64 { return f.id }

// Err returns why writes or locks of this File were lost, or nil.
func (f *File) Err() error {
	defer f.c.mon.Enter().Unlock()
	return f.lost
}

// ReadErr returns why the File can no longer be read, or nil.
func (f *File) ReadErr() error {
	defer f.c.mon.Enter().Unlock()
	return f.unreadable
}

// Release ends the File. What it wrote and did not flush is still committed.
func (f *File) Release() {
	f.committed.Drop()
	defer f.c.mon.Enter().Unlock()
	f.lost, f.unreadable = errFileClosed, errFileClosed
	before := len(f.files)
	f.files = slices.DeleteFunc(f.files, func(open *File) bool { return open == f })
	if f.n.Opens -= before - len(f.files); f.n.Opens == 0 {
		f.c.queue.CloseFile(f.n)
		f.c.forgetIfUnused(f.openInode)
		f.c.cache.DiscardIfGone(f.n)
	}
}

// WriteAt takes data, and returns before it is stored.
func (f *File) WriteAt(ctx context.Context, p []byte, offset uint64) error {
	if offset > wire.MaxFileSize-uint64(len(p)) {
		return wire.Kind_FILE_TOO_BIG
	}
	for piece := range slices.Chunk(p, wire.FrameSize) {
		if _, err := f.write(ctx, piece, offset, false); err != nil {
			return err
		}
		offset += uint64(len(piece))
	}
	return nil
}

// Record is an append that is on its way.
type Record struct {
	client *Client
	change *queue.Change
	at     uint64 // The record is at this offset within the change.
}

// Append takes a record, and returns before it is stored. A client's records land in the order of these calls.
func (f *File) Append(ctx context.Context, record []byte) (Record, error) {
	if len(record) > wire.MaxRecord {
		return Record{}, wire.Kind_RECORD_TOO_BIG
	} else if len(record) == 0 {
		return Record{}, wire.Errorf(wire.Kind_INVALID, "a record cannot be empty")
	}
	return f.write(ctx, record, 0, true)
}

// write takes the lock.
func (f *File) write(ctx context.Context, p []byte, offset uint64, appends bool) (Record, error) {
	defer f.c.mon.Enter().Unlock()
	err := f.c.queue.AwaitRoom(ctx, &f.lost)
	if err = cmp.Or(err, f.mayWrite()); err != nil {
		return Record{}, err
	}
	f.flushed = false
	change, at, err := f.c.queue.Write(ctx, f.cred, f.n, f.copies, p, offset, appends)
	return Record{f.c, change, at}, err
}

func (f *File) mayWrite() error {
	switch {
	case f.lost != nil:
		return f.lost
	case !f.writable:
		return errNotWritable
	case f.c.queue.Draining:
		return monitor.ErrClosed
	}
	return nil
}

// Wait returns the record's offset, once it is on disk and every client sees it.
func (r Record) Wait(ctx context.Context) (uint64, error) {
	defer r.client.mon.Enter().Unlock()
	start, err := r.client.queue.AwaitAppend(ctx, r.change)
	if err != nil {
		return 0, err
	}
	return start + r.at, nil
}

// Sync returns when all that this client has done to the file is on disk, and every other client sees it.
func (f *File) Sync(ctx context.Context) error {
	defer f.c.mon.Enter().Unlock()
	return f.sync(ctx)
}

func (f *File) sync(ctx context.Context) error {
	err := f.c.queue.SyncFile(ctx, f.n)
	return cmp.Or(err, f.lost)
}

// Flush does what closing a descriptor must. The File stays open.
func (f *File) Flush(ctx context.Context) error {
	defer f.c.mon.Enter().Unlock()
	if f.writable || f.created {
		if !f.c.queue.DeferClose(f.n) {
			return f.sync(ctx)
		}
		f.flushed = true
	}
	return f.lost
}

// change takes the lock, and makes a direct command. That waits for the File's writes, and is
// refused if one is lost, as it would hide the gap. A File that is over its quota may still free space.
func (f *File) change(ctx context.Context, op *wire.Op, inos ...uint64) (*wire.Result, error) {
	defer f.c.mon.Enter().Unlock()
	err := f.mayWrite()
	if err == nil {
		err = f.sync(ctx)
	}
	if err != nil && (op.GetClone() != nil || !f.writable || wire.KindOf(err) != wire.Kind_QUOTA) {
		return nil, err
	}
	op.Cred = f.cred
	return f.c.queue.Direct(ctx, op, append(inos, f.n.Ino)...)
}

// Resize truncates or extends the file or, with growOnly, only extends it.
func (f *File) Resize(ctx context.Context, size uint64, growOnly bool) error {
	_, err := f.change(ctx, &wire.Op{Op: &wire.Op_SetAttr{SetAttr: &wire.SetAttr{Ino: f.n.Ino, Size: &size, GrowOnly: growOnly}}})
	return err
}

// Punch makes a range a hole.
func (f *File) Punch(ctx context.Context, offset, length uint64) error {
	_, err := f.change(ctx, &wire.Op{Op: &wire.Op_Punch{Punch: &wire.Punch{Ino: f.n.Ino, Offset: offset, Length: length}}})
	return err
}

// Clone shares a range of source with this file, and returns how much it did, which is zero only at the end of source.
func (f *File) Clone(ctx context.Context, offset uint64, source *File, sourceOffset, length uint64) (uint64, error) {
	op := &wire.Clone{Source: source.n.Ino, SourceOffset: sourceOffset, Ino: f.n.Ino, Offset: offset, Length: length}
	if size, err := source.size(ctx); err != nil || sourceOffset >= size {
		return 0, err // Every cp ends with such a call, which needs no commit.
	}
	f.c.mon.Lock()
	err := f.c.queue.CommitData(ctx, source.n)
	err = cmp.Or(source.unreadable, err) // A lost write of the source must not be copied as a hole.
	if f.c.mon.Unlock(); err != nil {
		return 0, err
	}
	result, err := f.change(ctx, &wire.Op{Op: &wire.Op_Clone{Clone: op}}, op.Source)
	return result.GetValue(), cmp.Or(err, source.ReadErr())
}
