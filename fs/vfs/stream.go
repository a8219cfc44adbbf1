package vfs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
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
	session  *session
	copies   uint32
	turn     sync.Mutex // Held while a chunk is chosen and written to. Taken before Client.mu.
	last     *frame
	chunk    *chunk
	active   int // Frames that are not yet on disk.
	progress time.Time
	ended    bool
}

// chunk is open to this client's session.
type chunk struct {
	session *session
	handle  uint64
	writer  *chunkio.Writer
	expires time.Time
	users   int // Its stream, and the uncommitted segments in it.
}

func (c *Client) streamFor(ch *change, seg *segment) *stream {
	n, shared := ch.node, c.session.packs
	if s := n.stream; s != nil && !s.ended && s.copies == ch.copies {
		return s
	}
	own := len(seg.buffer) == wire.FrameSize
	if s := shared[ch.copies]; !own && s != nil && !s.ended {
		return s
	}
	s := &stream{session: c.session, copies: ch.copies}
	if c.streams[s] = true; own {
		n.stream = s
	} else {
		shared[ch.copies] = s
	}
	return s
}

// place sends data to the stream's chunk. The caller must leave a chunk that is
// returned, even with an error.
func (c *Client) place(ctx context.Context, s *stream, data []byte, awaited bool) (*chunk, uint32, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	c.mu.Lock()
	if k := s.chunk; k != nil && (k.writer.Err() != nil || k.writer.Room() < len(data) || time.Now().After(k.expires)) {
		if broken, ok := errors.AsType[*chunkio.ChainError](k.writer.Err()); ok && !monitor.RefusesToken(broken) {
			c.avoid[broken.Server] = time.Now()
		}
		c.retire(s)
	}
	if s.chunk == nil {
		if err := c.allocate(ctx, s); err != nil {
			c.mu.Unlock()
			return nil, 0, err
		}
	}
	k := s.chunk
	k.users++
	c.mu.Unlock()
	frame, offset := wire.FrameSize, uint32(wire.ChunkSize-k.writer.Room())
	if awaited && k.writer.Durable() == offset {
		frame = firstFrames
	}
	for piece := range slices.Chunk(data, frame) {
		if _, err := k.writer.Append(piece); err != nil {
			return k, 0, err
		}
	}
	return k, offset, nil
}

// allocate gives s a new chunk. The caller holds c.mu, which is let go meanwhile.
func (c *Client) allocate(ctx context.Context, s *stream) error {
	maps.DeleteFunc(c.avoid, func(_ string, since time.Time) bool { return time.Since(since) > avoidFor })
	op := &wire.Allocate{Copies: s.copies, Avoid: slices.Collect(maps.Keys(c.avoid))}
	cluster := c.cluster
	c.mu.Unlock()
	result, err := c.run(ctx, s.session, &wire.Op{Op: &wire.Op_Allocate{Allocate: op}})
	if err != nil {
		c.mu.Lock()
		return err
	}
	k := &chunk{session: s.session, handle: result.Value, users: 1, expires: time.Now().Add(chunkAge)}
	if len(result.Chain) < int(s.copies) {
		k.expires = time.Now().Add(avoidFor)
	}
	k.writer, err = chunkio.OpenWriter(c.ctx, c.network, cluster, k.handle, result.Chain, chunktoken.From(result.Token))
	if c.mu.Lock(); err != nil {
		c.leave(k)
		return err
	}
	s.chunk = k
	return nil
}

// leave seals a chunk when its last user has gone.
func (c *Client) leave(k *chunk) {
	if k.users--; k.users > 0 {
		return
	}
	if k.writer != nil {
		k.writer.Close()
	}
	if k.session == c.session {
		c.enqueue(newChange(nil, nil, &wire.Op{Op: &wire.Op_Seal{Seal: &wire.Seal{Handle: k.handle}}}), false)
	}
}

func (c *Client) retire(s *stream) {
	if s.chunk != nil {
		c.leave(s.chunk)
		s.chunk = nil
	}
}

// endStream takes no more segments, and retires the chunk after those it has.
func (c *Client) endStream(s *stream) {
	if s.ended = true; s.active == 0 {
		c.retire(s)
		delete(c.streams, s)
	}
}

func (c *Client) retireIdle() {
	for s := range c.streams {
		if s.active == 0 && time.Since(s.progress) > chunkIdle {
			c.endStream(s)
		}
	}
}
