package vfs

import (
	"context"
	"slices"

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

func (c *Client) filesOf(n *queue.Node) []*File {
	if in := c.open[n]; in != nil {
		return in.files
	}
	return nil
}

func (c *Client) isOpen(n *queue.Node) bool { return len(c.filesOf(n)) > 0 }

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
	c.mon.Lock()
	defer c.mon.Unlock()
	if len(op.Name) == 0 {
		c.nameless++
		defer func() { c.nameless-- }()
	}
	e, err := c.create(ctx, cred, op, len(op.Name) > 0)
	if err != nil {
		return nil, e, err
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
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
	return f.lost
}

// ReadErr returns why the File can no longer be read, or nil.
func (f *File) ReadErr() error {
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
	return f.unreadable
}

// Release ends the File. What it wrote and did not flush is still committed.
func (f *File) Release() {
	f.committed.Drop()
	f.c.mon.Lock()
	defer f.c.mon.Unlock()
	f.lost, f.unreadable = errFileClosed, errFileClosed
	if f.files = slices.DeleteFunc(f.files, func(open *File) bool { return open == f }); !f.c.isOpen(f.n) {
		f.c.queue.CloseFile(f.n)
		f.c.forgetIfUnused(f.openInode)
		f.c.cache.DiscardIfGone(f.n)
	}
}
