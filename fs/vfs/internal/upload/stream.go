package upload

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/session"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

// Only a sealed chunk can be repaired or collected, so none stays open for long.
const (
	chunkIdle = 3 * time.Second
	chunkAge  = time.Minute
	// avoidFor is how long a chunkserver that broke a chain is left out of new
	// ones. By then the master knows if it is down.
	avoidFor = 5 * time.Second
)

// firstFrames is the size of frames for records that find their chain idle. A
// server forwards only whole frames, so one large frame would cross the links in turn.
const firstFrames = 10 * wire.BlockSize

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

// enter makes the caller a user of the stream's chunk, or of a new one if that cannot take size bytes.
func (u *Uploader) enter(ctx context.Context, s *stream, size int) (_ *chunk, err error) {
	if k := s.chunk; k != nil && (k.writer.Err() != nil || k.writer.Room() < size || time.Now().After(k.expires)) {
		if broken, ok := errors.AsType[*chunkio.ChainError](k.writer.Err()); ok && !monitor.RefusesToken(broken) {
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
