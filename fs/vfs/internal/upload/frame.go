package upload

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
const tokenGrace = monitor.Backoff(500 * time.Millisecond)

// frame is segments that go to disk together.
type frame struct {
	segments []*segment
	size     int
	open     bool          // The frame still takes small segments.
	tried    chan struct{} // It is closed when the frame has been sent once.
	done     bool
}

// send starts a segment on its way to disk.
func (u *Uploader) send(seg *segment) {
	s, size := u.streamFor(seg), len(seg.buffer)
	before, small := s.last, size <= smallSegment
	if before == nil || !before.open || !small || before.size+size > wire.FrameSize {
		if s.active++; s.active == 1 {
			s.progress = time.Now()
		}
		if before != nil && before.open {
			u.mon.Announce()
		}
		next := &frame{open: small, tried: make(chan struct{})}
		s.last = next
		u.mon.Go(func() { u.carry(s, before, next) })
	}
	f := s.last
	f.segments, f.size, seg.sent = append(f.segments, seg), f.size+size, true
	if seg.data.Sending++; len(f.segments) == u.peak && u.peak > 1 {
		u.mon.Announce()
	}
}

// Syncing counts a caller that begins (+1) or ceases (-1) to wait for a file's data.
func (u *Uploader) Syncing(delta int) {
	if u.syncing += delta; delta > 0 {
		u.peak = max(u.peak, u.syncing)
	}
}

// gather lets a frame take more segments while the disks are busy, or nobody waits for
// it. Then it gives the callers that were syncing just now a moment to come back with
// their next files, since a commit for all costs little more than one for each.
func (u *Uploader) gather(s *stream, before, f *frame) {
	const each, longest = 600 * time.Microsecond, 5 * time.Millisecond
	_ = u.mon.Until(u.mon.Life, func() bool { return !f.open || s.last != f || (before == nil || before.done) && u.queue.Awaited() })
	if f.open && u.peak > 1 {
		ctx, cancel := context.WithTimeout(u.mon.Life, min(time.Duration(u.peak-1)*each, longest))
		defer cancel()
		_ = u.mon.Until(ctx, func() bool { return s.last != f || len(f.segments) >= u.peak })
	}
	u.peak, f.open = u.syncing, false
}

// carry is the task that stores one frame.
func (u *Uploader) carry(s *stream, before, f *frame) {
	if before != nil && !monitor.Closed(before.tried) {
		u.mon.Unlocked(func() { <-before.tried }) // Frames go in order, so that a file's extents join up.
	}
	u.gather(s, before, f)
	k, offset, err := u.store(s, f)
	for _, seg := range f.segments {
		if seg.data.Sending--; err != nil {
			seg.data.Change.Lose(err)
			continue
		}
		seg.chunk, seg.offset, offset = k, offset, offset+uint32(len(seg.buffer))
		k.users++
	}
	if err == nil {
		s.progress = time.Now()
		u.leave(k)
	}
	f.segments, f.done = nil, true
	if s.active--; s.ended {
		u.end(s)
	}
	if s.active > 0 {
		u.mon.Announce()
	}
	u.queue.Wake()
}

// store returns once the frame is on disk on a whole chain. The caller must leave the chunk.
func (u *Uploader) store(s *stream, f *frame) (*chunk, uint32, error) {
	tried := sync.OnceFunc(func() { close(f.tried) })
	defer tried()
	first, data := f.segments[0].data, f.segments[0].buffer
	if len(f.segments) > 1 {
		data = chunkio.GetBuffer(f.size)[:0]
		defer chunkio.PutBuffer(data)
		for _, seg := range f.segments {
			data = append(data, seg.buffer...)
		}
	}
	for pause := monitor.Backoff(0); slices.ContainsFunc(f.segments, func(seg *segment) bool { return seg.data.Change.Err() == nil }); {
		ctx, cancel := context.WithDeadlineCause(u.mon.Life, s.progress.Add(u.mon.Timeout), monitor.ErrTimedOut)
		u.mon.Unlock()
		k, offset, err := u.place(ctx, s, data, first.Appends)
		if tried(); err == nil {
			err = k.writer.Wait(u.mon.Life, offset+uint32(len(data))) // This ends by itself, as the chain is watched.
		}
		u.mon.Lock()
		broken, retry := errors.AsType[*chunkio.ChainError](err)
		if retry {
			if (!monitor.RefusesToken(broken) || pause >= tokenGrace) && time.Since(u.avoid[broken.Server]) > time.Second {
				u.mon.Log.Warn("a write goes on in a new chunk", "error", broken)
				u.avoid[broken.Server] = time.Now()
			}
			err, retry = monitor.Outage(err), u.mon.Sleep(ctx, pause.Next()) == nil
		}
		if cancel(); err != nil {
			u.leave(k)
		}
		if !retry {
			return k, offset, err
		}
	}
	return nil, 0, first.Change.Err()
}
