package upload

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/session"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

const (
	smallSegment = wire.FrameSize / 8 // A segment of up to this size waits for others, to share their syncs.
	chunkIdle    = 3 * time.Second    // Only a sealed chunk can be repaired or collected, so none stays open for long.
	chunkAge     = time.Minute
	avoidFor     = 5 * time.Second // A chunkserver that broke a chain is left out of new ones until the master knows if it is down.
	// tokenGrace is the pause that retries reach after two seconds. Until then, a
	// chunkserver that refuses a new token is only a heartbeat behind its master.
	tokenGrace = monitor.Backoff(500 * time.Millisecond)
	// firstFrames is the size of frames for records that find their chain idle. A
	// server forwards only whole frames, so one large frame would cross the links in turn.
	firstFrames = 10 * wire.BlockSize
)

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
	if seg.data.Sending++; len(f.segments) == u.Syncers.peak && u.Syncers.peak > 1 {
		u.mon.Announce()
	}
}

// gather lets a frame take more segments while the disks are busy, or nobody waits for it, or more syncers are expected.
func (u *Uploader) gather(s *stream, before, f *frame) {
	_ = u.mon.Until(u.mon.Life, func() bool { return !f.open || s.last != f || (before == nil || before.done) && u.queue.Awaited() })
	u.Syncers.Gather(u.mon, func() int {
		if !f.open || s.last != f {
			return math.MaxInt
		}
		return len(f.segments)
	})
	f.open = false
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
			if (!passes(broken) || pause >= tokenGrace) && time.Since(u.avoid[broken.Server]) > time.Second {
				u.mon.Log.Warn("a write goes on in a new chunk", "error", broken)
				u.avoid[broken.Server] = time.Now()
			}
			err, retry = monitor.Outage(err), u.mon.Sleep(ctx, pause.Next())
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

// stream puts segments into one chunk after another. A file that fills segments
// has its own; all others share one, since a new chunk costs several syncs.
type stream struct {
	session  *session.Session
	copies   uint32
	turn     host.Mutex // It is held while a chunk is chosen and written to, and taken before the monitor's lock.
	last     *frame
	chunk    *chunk
	active   int // So many frames are not yet on disk.
	progress time.Time
	ended    bool // The stream takes no more segments.
}

// chunk is open to one of this client's sessions.
type chunk struct {
	session *session.Session
	handle  uint64
	writer  *chunkio.Writer
	expires time.Time
	users   int           // It counts the stream, and the uncommitted segments in the chunk.
	unused  chan struct{} // It is closed when the last user has left.
}

func (u *Uploader) streamFor(seg *segment) *stream {
	d, own := seg.data, len(seg.buffer) == wire.FrameSize
	if s := d.File.stream; s != nil && !s.ended && s.copies == d.Copies {
		return s
	} else if s := u.shared[d.Copies]; !own && s != nil && !s.ended {
		return s
	}
	s := &stream{session: u.queue.Session(), copies: d.Copies}
	if u.streams[s] = true; own {
		d.File.stream = s
	} else {
		u.shared[d.Copies] = s
	}
	return s
}

// place sends data to the stream's chunk. It is called without the lock. The caller
// must leave a chunk that is returned, even with an error.
func (u *Uploader) place(ctx context.Context, s *stream, data []byte, records bool) (*chunk, uint32, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	u.mon.Lock()
	k, err := u.enter(ctx, s, len(data))
	if u.mon.Unlock(); err != nil {
		return nil, 0, err
	}
	frame, offset := wire.FrameSize, uint32(wire.ChunkSize-k.writer.Room())
	if records && k.writer.Durable() == offset {
		frame = firstFrames
	}
	for piece := range slices.Chunk(data, frame) {
		if _, err := k.writer.Append(piece); err != nil {
			return k, 0, err
		}
	}
	return k, offset, nil
}

// passes reports whether the master is about to deal with what broke a chain: a token that a
// server cannot check yet, or a full disk. To avoid the server meanwhile could cost a copy.
func passes(broken error) bool {
	return monitor.RefusesToken(broken) || errors.Is(broken, wire.Kind_NO_SPACE)
}

// enter makes the caller a user of the stream's chunk, or of a new one if that cannot take size bytes.
func (u *Uploader) enter(ctx context.Context, s *stream, size int) (_ *chunk, err error) {
	if k := s.chunk; k != nil && (k.writer.Err() != nil || k.writer.Room() < size || time.Now().After(k.expires)) {
		if broken, ok := errors.AsType[*chunkio.ChainError](k.writer.Err()); ok && !passes(broken) {
			u.avoid[broken.Server] = time.Now()
		}
		u.leave(k)
		s.chunk = nil
	}
	if s.chunk == nil {
		if s.chunk, err = u.allocate(ctx, s); err != nil {
			return nil, err
		}
	}
	s.chunk.users++
	return s.chunk, nil
}

// allocate has the master log a new chunk for s, and connects to its chain.
func (u *Uploader) allocate(ctx context.Context, s *stream) (*chunk, error) {
	maps.DeleteFunc(u.avoid, func(_ string, since time.Time) bool { return time.Since(since) > avoidFor })
	op := &wire.Allocate{Copies: s.copies, Avoid: slices.Collect(maps.Keys(u.avoid))}
	result, err := u.queue.Run(ctx, s.session, &wire.Op{Op: &wire.Op_Allocate{Allocate: op}})
	if err != nil {
		return nil, err
	}
	k := &chunk{session: s.session, handle: result.Value, users: 1, unused: make(chan struct{}), expires: time.Now().Add(chunkAge)}
	if len(result.Chain) < int(s.copies) {
		k.expires = time.Now().Add(avoidFor)
	}
	life, cluster := u.mon.Life, s.session.Cluster
	u.mon.Unlock()
	k.writer, err = chunkio.OpenWriter(life, u.network, cluster, k.handle, result.Chain, chunktoken.From(result.Token))
	if u.mon.Lock(); err != nil {
		u.leave(k)
		return nil, err
	}
	u.mon.Go(func() {
		_ = u.mon.Receive(life, k.unused)
		u.mon.Unlocked(k.writer.Close)
	})
	return k, nil
}

// leave seals a chunk, which may be nil, when its last user has gone.
func (u *Uploader) leave(k *chunk) {
	if k == nil {
		return
	} else if k.users--; k.users == 0 {
		if close(k.unused); !k.session.Expired {
			u.queue.Seal(k.handle)
		}
	}
}

// end has a stream take no more segments, and leave its chunk after those that it has.
func (u *Uploader) end(s *stream) {
	if s.ended = true; s.active == 0 {
		u.leave(s.chunk)
		s.chunk = nil
		delete(u.streams, s)
	}
}

// EndFile ends the stream of a file that nobody has open, if it has one of its own.
func (u *Uploader) EndFile(f *File) {
	if f.stream != nil {
		u.end(f.stream)
		f.stream = nil
	}
}

// EndStreams ends the streams that have been idle for a while, or all of them.
func (u *Uploader) EndStreams(all bool) {
	for s := range u.streams {
		if all || s.active == 0 && time.Since(s.progress) > chunkIdle {
			u.end(s)
		}
	}
}

// Idle reports whether every stream has ended, and left its chunk.
func (u *Uploader) Idle() bool { return len(u.streams) == 0 }
