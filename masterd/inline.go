package masterd

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// This file has what clients see of inline chunks. mover.go takes those to the chunkservers.

const (
	// maxCredit is the most inline bytes that one client may have uncommitted.
	maxCredit = 256 << 10
	// maxInlineLimit bounds Config.InlineLimit, and with it the size of one move.
	maxInlineLimit = 1 << 30
	// overdraft is how far inline chunks may pass their limit before writes wait. Clients spend credit that is a moment old.
	overdraft = 16 << 20
	// A layout carries at most layoutInline bytes, and a reply replyInline.
	layoutInline = 2 * wire.MaxInline
	replyInline  = 1 << 20
	// moveWait is how long a call that needs bytes to be on chunkservers is held before it is answered, and asked again.
	moveWait = time.Second
)

var errInline = wire.Errorf(wire.Kind_UNAVAILABLE, "the masters have yet to move the file's newest bytes to chunkservers; see gfsctl status")

// inlineLimit returns how much inline chunks may take.
func (c *Config) inlineLimit() uint64 {
	if c.Memory == 0 {
		return c.InlineLimit
	}
	return min(c.InlineLimit, c.stateLimit()/16)
}

func (m *master) inlineBytes() uint64 { return query(m.store, (*namespace.State).InlineBytes) }

// credit returns how many inline bytes a client may have uncommitted. The credits of all add up to the room that is left.
func (l *leader) credit() uint32 {
	if !l.mover.keepsUp() {
		return 0
	}
	limit := l.config.inlineLimit()
	return query(l.store, func(s *namespace.State) uint32 {
		return uint32(min((limit-min(limit, s.InlineBytes()))/max(s.Counts().Sessions, 1), maxCredit))
	})
}

// admitInline has a command sent again if its inline bytes are damaged, or far beyond any credit.
func (t *talk) admitInline(cmd *wire.Command) error {
	var bytes uint64
	for _, op := range cmd.Ops {
		inline := op.GetWriteInline().GetInline()
		if bytes += uint64(len(inline.GetData())); !inline.Intact() {
			return wire.Errorf(wire.Kind_UNAVAILABLE, "a write was damaged on its way to the master")
		}
	}
	if bytes > maxCredit {
		return wire.Errorf(wire.Kind_INVALID, "a command has at most %d inline bytes", maxCredit)
	} else if bytes > 0 && bytes+t.inlineBytes() > t.config.inlineLimit()+overdraft && !t.begun(cmd) {
		return wire.Errorf(wire.Kind_UNAVAILABLE, "the masters hold too many small writes, which wait for chunkservers; see gfsctl status")
	}
	return nil
}

// fillInline adds the bytes of inline extents to a layout, as far as room goes, and ends the layout at the first that does not fit.
// It returns the bytes added. A client gets only its extents' bytes, since the rest of a chunk may be another file's.
func fillInline(s *namespace.State, layout *wire.Layout, room uint32) (added uint32) {
	for i, e := range layout.Extents {
		if !wire.IsInline(e.Handle) {
			continue
		} else if added+e.Length > room {
			layout.End, layout.Extents = e.Offset, slices.Clip(layout.Extents[:i])
			break
		}
		layout.Inline, added = append(layout.Inline, s.InlineOf(e)), added+e.Length
	}
	return added
}

// readMoved is read for the leader. A caller that takes no inline bytes waits until they are on chunkservers.
func (t *talk) readMoved(ctx context.Context, call *wire.Call) (*wire.Reply, error) {
	reply, err := t.read(call)
	if get := call.GetGetLayout(); errors.Is(err, errInline) {
		t.lead.mover.hurry()
		if err = t.lead.await(ctx, moveWait, func(s *namespace.State) bool { return !s.InlineAt(get.Ino, get.Offset) }); err == nil {
			return t.read(call)
		}
	}
	return reply, err
}
