package vfs

import (
	"context"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/session"
	"github.com/gfs/gfs/fs/wire"
)

// Handover is what a Client passes to the one that replaces it, which may be of another release. It has no
// uncommitted change and nothing that is cached. Package fuse encodes it by the names of its fields.
type Handover struct {
	Session    session.Handover
	Inodes     []handedInode
	Opened     uint64
	Purging    []uint64
	Unreported *wire.Failure
}

type handedInode struct {
	Ino   uint64
	Files []handedFile
	Locks map[Owner]uint64 // Each owner last locked through the File of this id.
}

type handedFile struct {
	ID                         uint64
	Cred                       *wire.Cred
	Copies                     uint32
	Writable, Created, Flushed bool
	HadLocks, Closed           bool
	OpenedByThen               uint64
	Lost, Unreadable           *wire.Failure
}

// Prepare commits what the Client has now, while it stays in use, and so takes about as long as HandOver would.
// Each call leaves writers less room, until CarryOn.
func (c *Client) Prepare(ctx context.Context) error {
	defer c.mon.Enter().Unlock()
	c.queue.Narrow()
	if err := c.queue.Await(ctx, c.queue.All()...); err != nil {
		return err
	}
	return c.conn.AwaitQuiet(ctx)
}

// CarryOn follows the calls of Prepare that have led to no other Client.
func (c *Client) CarryOn() {
	defer c.mon.Enter().Unlock()
	c.queue.Widen()
}

// Unpaused tells the Client that the kernel's requests have been held up, and may bring the end of a File
// that had a descriptor closed before that.
func (c *Client) Unpaused() {
	defer c.mon.Enter().Unlock()
	for _, in := range c.open {
		for _, f := range in.files {
			if !f.closedAt.IsZero() {
				f.closedAt = time.Now()
			}
		}
	}
}

// HandOver commits everything, and calls pass with the Client locked. Nobody may be making a call meanwhile.
// If pass succeeds the Client is closed, but leaves its session, locks and open files to Resume. Otherwise it goes on.
func (c *Client) HandOver(ctx context.Context, pass func(*Handover) error) error {
	defer c.mon.Enter().Unlock()
	for !c.queue.Empty() || !c.conn.Quiet() {
		if err := c.queue.GiveUp(ctx); err != nil {
			return err
		} else if err := c.conn.AwaitQuiet(ctx); err != nil {
			return err
		}
	}
	if c.queue.Draining {
		return monitor.ErrClosed
	}
	h := &Handover{Session: c.conn.Handover(), Opened: c.opened, Purging: c.purging, Unreported: wire.Fail(c.queue.Unreported)}
	for _, in := range c.open {
		h.Inodes = append(h.Inodes, in.handed())
	}
	if err := pass(h); err != nil {
		return err
	}
	c.stop()
	return nil
}

func (in *openInode) handed() handedInode {
	h := handedInode{Ino: in.n.Ino, Locks: map[Owner]uint64{}}
	for _, f := range in.files {
		h.Files = append(h.Files, handedFile{
			ID: f.id, Cred: f.cred, Copies: f.copies, Writable: f.writable, Created: f.created, Flushed: f.flushed,
			HadLocks: f.hadLocks, Closed: !f.closedAt.IsZero(), OpenedByThen: f.openedByThen, Lost: wire.Fail(f.lost), Unreadable: wire.Fail(f.unreadable),
		})
	}
	for owner, state := range in.locks {
		h.Locks[owner] = state.through.id
	}
	return h
}

// Resume returns a Client that goes on where another has handed over, and its Files by their ids. It does not wait
// for a master. observe is called before the first event, with the Client locked, and may return nil.
func Resume(ctx context.Context, config Config, h *Handover, observe func(*Client) Observer) (*Client, map[uint64]*File, error) {
	c, masters, err := newClient(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	defer c.mon.Enter().Unlock()
	masters.Handover = &h.Session
	c.start(masters)
	c.confined.read(c.keys)
	files := map[uint64]*File{}
	for _, in := range h.Inodes {
		c.reopen(in, files)
	}
	c.opened, c.purging, c.queue.Unreported, c.observer = h.Opened, h.Purging, h.Unreported.Err(), observe(c)
	return c, files, nil
}

// reopen makes an inode's Files and the owners of its locks again, and adds the former to files.
func (c *Client) reopen(h handedInode, files map[uint64]*File) {
	in := &openInode{n: c.cache.Node(h.Ino), locks: map[Owner]ownerState{}}
	c.open[in.n] = in
	for _, old := range h.Files {
		f := c.newFile(old.Cred, h.Ino, old.Writable)
		f.id, f.copies, f.created, f.flushed = old.ID, old.Copies, old.Created, old.Flushed
		f.hadLocks, f.openedByThen, f.lost, f.unreadable = old.HadLocks, old.OpenedByThen, old.Lost.Err(), old.Unreadable.Err()
		if files[f.id] = f; old.Closed {
			f.closedAt = time.Now()
		}
	}
	for owner, id := range h.Locks {
		through := files[id]
		if through == nil { // It has been released, and could not give up the lock.
			through = &File{c: c, openInode: in, id: id, closing: closing{unlocking: true, unlocked: true}}
		}
		in.locks[owner] = ownerState{through: through}
	}
}
