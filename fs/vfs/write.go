package vfs

import (
	"cmp"
	"context"
	"slices"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/queue"
	"github.com/gfs/gfs/fs/wire"
)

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
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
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
	r.client.mon.Lock()
	defer r.client.mon.Unlock()
	start, err := r.client.queue.AwaitAppend(ctx, r.change)
	if err != nil {
		return 0, err
	}
	return start + r.at, nil
}

// Sync returns when all that this client has done to the file is on disk, and every other client sees it.
func (f *File) Sync(ctx context.Context) error {
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
	return f.sync(ctx)
}

func (f *File) sync(ctx context.Context) error {
	err := f.c.queue.SyncFile(ctx, f.n)
	return cmp.Or(err, f.lost)
}

// Flush does what closing a descriptor must. The File stays open.
func (f *File) Flush(ctx context.Context) error {
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
	if f.writable || f.created {
		if !f.c.queue.DeferClose(f.n) {
			return f.sync(ctx)
		}
		f.flushed = true
	}
	return f.lost
}

// change takes the lock, and makes a direct command. A File that is over its quota may still free space.
func (f *File) change(ctx context.Context, op *wire.Op, inos ...uint64) (*wire.Result, error) {
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
	if err := f.mayWrite(); err != nil && (op.GetClone() != nil || !f.writable || wire.KindOf(err) != wire.Kind_QUOTA) {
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

// Clone shares a range of source with this file, and returns how much it did,
// which is zero only at the end of source.
func (f *File) Clone(ctx context.Context, offset uint64, source *File, sourceOffset, length uint64) (uint64, error) {
	op := &wire.Clone{Source: source.n.Ino, SourceOffset: sourceOffset, Ino: f.n.Ino, Offset: offset, Length: length}
	if size, err := source.size(ctx); err != nil || sourceOffset >= size {
		return 0, err // Every cp ends with such a call, which needs no commit.
	}
	result, err := f.change(ctx, &wire.Op{Op: &wire.Op_Clone{Clone: op}}, op.Source)
	return result.GetValue(), cmp.Or(err, source.ReadErr()) // The source's writes were committed first, or lost.
}
