package vfs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// smallSegment is the largest that waits for others, to share their syncs.
const smallSegment = wire.FrameSize / 8

// tokenGrace is the pause that retries reach after two seconds. Until then, a
// chunkserver that refuses a new token is only a heartbeat behind its master.
const tokenGrace = backoff(500 * time.Millisecond)

// frame is segments that go to disk together.
type frame struct {
	changes  []*change // Of each segment.
	segments []*segment
	size     int
	open     bool          // It still takes small segments.
	tried    chan struct{} // Closed when it has been sent once.
	done     bool
}

// send starts a segment on its way to disk.
func (c *Client) send(ch *change, seg *segment) {
	s, size := c.streamFor(ch, seg), len(seg.buffer)
	before, small := s.last, size <= smallSegment
	if before == nil || !before.open || !small || before.size+size > wire.FrameSize {
		if s.active == 0 {
			s.progress = time.Now()
		}
		s.active++
		s.last = &frame{open: small, tried: make(chan struct{})}
		if before != nil && before.open {
			c.announce()
		}
		go c.carry(s, before, s.last)
	}
	f := s.last
	f.changes, f.segments, f.size = append(f.changes, ch), append(f.segments, seg), f.size+size
	seg.sent = true
	if ch.sending++; len(f.segments) == c.crowd && c.crowd > 1 {
		c.announce()
	}
}

// awaitCrowd gives the other callers that were syncing just now a moment to come
// back with their next files. A commit for all costs little more than one for each.
func (c *Client) awaitCrowd(s *stream, f *frame) {
	const each, longest = 600 * time.Microsecond, 5 * time.Millisecond
	if f.open && c.crowd > 1 {
		ctx, cancel := context.WithTimeout(c.ctx, min(time.Duration(c.crowd-1)*each, longest))
		defer cancel()
		_ = c.until(ctx, func() bool { return s.last != f || len(f.segments) >= c.crowd })
	}
	c.crowd = c.syncing
}

func (c *Client) carry(s *stream, before, f *frame) {
	if before != nil {
		<-before.tried // In order, so that a file's extents join up.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A small frame gathers while the disks are busy, or nobody waits for it.
	_ = c.until(c.ctx, func() bool {
		return !f.open || s.last != f || (before == nil || before.done) && (c.hurried > 0 || !c.config.Writeback)
	})
	c.awaitCrowd(s, f)
	f.open = false
	k, offset, err := c.store(s, f)
	for i, seg := range f.segments {
		if f.changes[i].sending--; err != nil {
			c.failFrom(f.changes[i], err)
			continue
		}
		seg.chunk, seg.offset, offset = k, offset, offset+uint32(len(seg.buffer))
		k.users++
	}
	if err == nil {
		s.progress = time.Now()
		c.leave(k)
	}
	f.changes, f.segments, f.done = nil, nil, true
	if s.active--; s.ended {
		c.endStream(s)
	}
	if s.active > 0 {
		c.announce()
	}
	c.wakeSender()
}

// store returns once the frame is on disk on a whole chain. When one breaks, what
// it holds is never referred to, and the frame goes to a new chunk. The caller
// holds c.mu, which is let go meanwhile, and must leave the chunk.
func (c *Client) store(s *stream, f *frame) (*chunk, uint32, error) {
	tried := sync.OnceFunc(func() { close(f.tried) })
	defer tried()
	data := f.segments[0].buffer
	if len(f.segments) > 1 {
		data = chunkio.GetBuffer(f.size)[:0]
		defer chunkio.PutBuffer(data)
		for _, seg := range f.segments {
			data = append(data, seg.buffer...)
		}
	}
	for pause := backoff(0); slices.ContainsFunc(f.changes, func(ch *change) bool { return ch.err == nil }); {
		ctx, cancel := context.WithDeadlineCause(c.ctx, s.progress.Add(c.config.Timeout), errTimedOut)
		c.mu.Unlock()
		k, offset, err := c.place(ctx, s, data, f.changes[0].appends())
		if tried(); err == nil {
			// This ends by itself, as the chain is watched.
			err = k.writer.Wait(c.ctx, offset+uint32(len(data)))
		}
		broken, retry := errors.AsType[*chunkio.ChainError](err)
		if retry {
			if !monitor.RefusesToken(broken) || pause >= tokenGrace {
				c.blame(broken)
			}
			err, retry = monitor.Outage(err), pause.wait(ctx) == nil
		}
		cancel()
		if c.mu.Lock(); err != nil && k != nil {
			c.leave(k)
		}
		if !retry {
			return k, offset, err
		}
	}
	return nil, 0, f.changes[0].err
}

func (c *Client) blame(broken *chunkio.ChainError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.avoid[broken.Server]) > time.Second {
		c.config.Logger.Warn("a write goes on in a new chunk", "error", broken)
		c.avoid[broken.Server] = time.Now()
	}
}
