package fuse

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fuse/internal/abi"
)

const (
	maxRequest  = 4 << 20 // More than a command line.
	maxCommands = 16      // Of one user at a time.
)

// commands lets users who have no keys act with their own rights, through the mount's keys.
type commands struct {
	run    func(context.Context, *fs.Client, []byte) []byte // See Options.Command.
	config fs.Config

	mu        sync.Mutex           // Guards exchanges.
	exchanges map[uint64]*exchange // By directory handle.
}

// exchange is a request while its pieces come, and then what is left to send of its reply.
type exchange struct {
	uid      uint32
	data     []byte
	answered bool
	busy     bool // An ioctl has it.
}

// take returns a handle's exchange, which is the caller's alone until it is given back.
func (c *commands) take(fh uint64, uid uint32) (*exchange, syscall.Errno) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, own := cmp.Or(c.exchanges[fh], &exchange{uid: uid}), 0
	for _, other := range c.exchanges {
		if other.uid == uid && other != e {
			own++
		}
	}
	if e.busy || e.uid != uid || own >= maxCommands {
		return nil, syscall.EBUSY
	}
	e.busy, c.exchanges[fh] = true, e
	return e, 0
}

func (c *commands) giveBack(e *exchange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.busy = false
}

func (c *commands) end(fh uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.exchanges, fh)
}

// command takes a piece of a request. From the last on, it gives pieces of the reply.
func (d *driver) command(r *request, in *gofuse.IoctlIn, piece abi.Append, out []byte) gofuse.Status {
	e, errno := d.commands.take(in.Fh, r.caller.Uid)
	if errno != 0 {
		return gofuse.Status(errno)
	}
	defer d.commands.giveBack(e)
	if !e.answered {
		if e.data = append(e.data, piece.Data...); len(e.data) > maxRequest {
			d.commands.end(in.Fh)
			return gofuse.Status(syscall.E2BIG)
		} else if piece.Flags == abi.More {
			abi.Append{}.Encode(out)
			return gofuse.OK
		}
		var err error
		if e.data, err = d.runCommand(r, in.NodeId, e.data); err != nil {
			d.commands.end(in.Fh)
			return status(err)
		}
		e.answered = true
	}
	reply := abi.Append{Data: e.data[:min(len(e.data), abi.AppendPiece)], Flags: abi.More}
	if e.data = e.data[len(reply.Data):]; len(e.data) == 0 {
		reply.Flags = 0
		d.commands.end(in.Fh)
	}
	reply.Encode(out)
	return gofuse.OK
}

// runCommand uses a session of its own, so the kernel hears of its changes as of any other client's.
// Its root is the directory that the caller has open, since a bind mount must not lead out of itself.
func (d *driver) runCommand(r *request, dir uint64, request []byte) ([]byte, error) {
	config := d.commands.config
	config.Masters, config.ReadOnly, config.Writeback, config.Logger = d.client.Masters(), d.readOnlyFor(r, dir), false, slog.New(slog.DiscardHandler)
	where, err := d.client.Path(r, dir)
	if err != nil {
		return nil, err
	}
	client, err := fs.Dial(r, config)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	inside, err := client.As(0, 0).Sub(r, where)
	if err != nil {
		return nil, err
	} else if top, err := inside.Stat(r, "/"); err != nil || top.Ino() != dir {
		return nil, cmp.Or(err, error(wire.Kind_STALE))
	}
	cred := r.unchecked()
	var groups []int
	for _, gid := range cred.Groups {
		groups = append(groups, int(gid))
	}
	return d.commands.run(r, inside.As(int(cred.Uid), int(cred.Gid), groups...), request), nil
}
