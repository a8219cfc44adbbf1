package vfs

import (
	"context"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// pendingName is what a name will mean once the queue is committed.
type pendingName struct {
	ino uint64
	by  *change
}

// foresee returns the attributes of n for ch to change, starting from attr.
func (ch *change) foresee(n *node, attr *wire.Attr) *wire.Attr {
	ch.foresees = append(ch.foresees, n)
	n.foreseen++
	n.ahead = proto.CloneOf(attr)
	return n.ahead
}

// queueName queues a change that gives a name to ch.node, or takes it away.
func (c *Client) queueName(ch *change, dir *node, attr *wire.Attr, name string, ino uint64) {
	c.barrier()
	attr = ch.foresee(dir, attr)
	attr.Mtime, attr.Ctime = ch.op.Time, ch.op.Time
	if isDir := posix.IsDir(ch.node.ahead); isDir && ino != 0 {
		attr.Nlink++
	} else if isDir {
		attr.Nlink--
	}
	if dir.pending == nil {
		dir.pending = map[string]pendingName{}
	}
	dir.pending[name], ch.dir, ch.name = pendingName{ino, ch}, dir, name
	c.enqueue(ch, true)
}

// queueCreate queues op if its result is certain, and else returns nil. The
// caller holds c.mu, which is let go meanwhile.
func (c *Client) queueCreate(ctx context.Context, cred *wire.Cred, op *wire.Create) (*node, error) {
	name := string(op.Name)
	if err := posix.CheckName(op.Name); err != nil {
		return nil, err
	}
	cred = c.as(cred)
	dir, attr, err := c.claim(ctx, cred, op.Parent)
	if dir == nil {
		return nil, err
	}
	s := c.session
	if ino, known := c.knownName(dir, name); !known || ino != 0 || s.nextIno == s.endIno {
		return nil, nil
	}
	op.Ino = s.nextIno
	s.nextIno++
	n := c.node(op.Ino)
	ch := newChange(cred, n, &wire.Op{Op: &wire.Op_Create{Create: op}})
	ch.foresee(n, posix.NewAttr(attr, op, cred, ch.op.Time))
	n.unborn, n.fresh = true, dir.lease
	if op.Lease {
		c.adoptNewDir(s, n, false)
	}
	c.queueName(ch, dir, attr, name, n.ino)
	return n, nil
}

// Make makes anything but an open file.
func (c *Client) Make(ctx context.Context, cred *wire.Cred, op *wire.Create) (Entry, error) {
	kind := op.Mode & syscall.S_IFMT
	c.mu.Lock()
	op.Lease = kind == syscall.S_IFDIR && len(c.session.leases) < wire.MaxLeases/2 // The master may not have heard of every release.
	c.mu.Unlock()
	plainLink := kind == syscall.S_IFLNK && len(op.Target) > 0 && len(op.Target) <= wire.MaxTarget && !strings.Contains(string(op.Target), "\x00")
	if c.config.Writeback && (op.Lease || plainLink) {
		c.mu.Lock()
		n, err := c.queueCreate(ctx, cred, op)
		if n != nil || err != nil {
			defer c.mu.Unlock()
			e, _ := c.cachedEntry(op.Ino)
			return e, err
		}
		c.mu.Unlock()
	}
	result, err := c.Change(ctx, &wire.Op{Cred: cred, Op: &wire.Op_Create{Create: op}}, op.Parent)
	if err != nil {
		return Entry{}, err
	}
	return c.made(op.Parent, string(op.Name), result.Attr), nil
}

// made returns the entry for a name that a direct command has just made.
func (c *Client) made(dir uint64, name string, attr *wire.Attr) Entry {
	if e, ok := c.Cached(dir, name); ok && e.Attr.Ino == attr.Ino {
		return e
	}
	return Entry{Attr: attr}
}

// Link gives an inode another name.
func (c *Client) Link(ctx context.Context, cred *wire.Cred, ino, dir uint64, name string) (Entry, error) {
	c.mu.Lock()
	c.node(ino).fresh = nil
	c.mu.Unlock()
	result, err := c.Change(ctx, &wire.Op{Cred: cred, Op: &wire.Op_Link{Link: &wire.Link{Ino: ino, Parent: dir, Name: []byte(name)}}}, dir, ino)
	if err != nil {
		return Entry{}, err
	}
	return c.made(dir, name, result.Attr), nil
}

// involved returns a directory and, if it is known, what a name in it means. That
// inode stops being fresh, as it is about to leave the directory.
func (c *Client) involved(dir uint64, name []byte) []uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.node(dir)
	ino, known := c.knownName(n, string(name))
	if !known && n.lease != nil {
		c.hold(n) // It could be any of them, and a new lease is fresh for none.
	}
	if ino == 0 {
		return []uint64{dir}
	}
	c.node(ino).fresh = nil
	return []uint64{dir, ino}
}

// Rename moves a name.
func (c *Client) Rename(ctx context.Context, cred *wire.Cred, op *wire.Rename) error {
	// A file whose data was lost must not replace a good one.
	if err := c.SyncNames(ctx); err != nil {
		return err
	}
	inos := append(c.involved(op.Parent, op.Name), c.involved(op.NewParent, op.NewName)...)
	_, err := c.Change(ctx, &wire.Op{Cred: cred, Op: &wire.Op_Rename{Rename: op}}, inos...)
	return err
}

// Remove moves a name to the trash.
func (c *Client) Remove(ctx context.Context, cred *wire.Cred, op *wire.Remove) error {
	if c.config.Writeback && posix.Exempt(c.as(cred)) {
		if queued, err := c.queueRemove(ctx, cred, op); queued || err != nil {
			return err
		}
	}
	_, err := c.Change(ctx, &wire.Op{Cred: cred, Op: &wire.Op_Remove{Remove: op}}, c.involved(op.Parent, op.Name)...)
	return err
}

func (c *Client) queueRemove(ctx context.Context, cred *wire.Cred, op *wire.Remove) (queued bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dir, dirAttr, err := c.claim(ctx, cred, op.Parent)
	if dir == nil {
		return false, err
	}
	ino, _ := c.knownName(dir, string(op.Name))
	n := c.nodes[ino]
	attr := c.known(n)
	switch {
	case attr == nil || attr.ReadOnly || n.busy > 0 || len(n.files) > 0:
		return false, nil
	case op.What == wire.Remove_FILE && !posix.IsDir(attr) && attr.Nlink == 1:
	case op.What == wire.Remove_EMPTY_DIR && c.mayForesee(n.lease) && c.knownEmpty(n):
	default:
		return false, nil
	}
	ch := newChange(cred, n, &wire.Op{Op: &wire.Op_Remove{Remove: op}})
	attr = ch.foresee(n, attr)
	attr.Nlink, attr.Ctime = 0, time.Now().UnixNano()
	c.queueName(ch, dir, dirAttr, string(op.Name), 0)
	return true, nil
}
