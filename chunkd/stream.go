package chunkd

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/chunkd/internal/store"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

const (
	// maxUnsynced bounds the bytes that one stream or Build leaves to one sync.
	maxUnsynced = 16 << 20
	// linger is how long the sender has to take an acknowledgement or a failure.
	linger = 5 * time.Second
)

// stream is this server's link of a write chain. Four goroutines run it: one
// receives, forwards and writes frames; one syncs; one follows the next server's
// acknowledgements; one sends keepalives and, at the end, the failure. Only the
// first two touch the disk, so a slow disk never looks like a frozen server.
type stream struct {
	*server
	up     *peer
	handle uint64
	rest   []string // The servers after this one.
	ctx    context.Context
	fail   context.CancelCauseFunc // The first cause is the one reported.
	tasks  sync.WaitGroup

	file          *store.Writer
	next          *chunkio.Writer // Nil at the tail.
	wrote, synced chan struct{}   // Wake the syncer and the receiver.

	// Lengths: arrived here, written here, durable here, durable further down.
	arrived, written, local, below atomic.Uint32

	mu    host.Mutex // Guards acked and writes to up.
	acked uint32
}

func (s *server) serveStream(ctx context.Context, up *peer, open chunkio.Header) {
	cluster, rest, err := chunkio.DecodeOpen(up.in, open)
	if err != nil {
		return
	}
	t := &stream{server: s, up: up, handle: open.Handle, rest: rest, wrote: make(chan struct{}, 1), synced: make(chan struct{}, 1)}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	t.tasks.Go(t.keepAlive)
	if !open.Token.Forwarded() {
		defer up.share.streams.Add(-1)
		if up.share.streams.Add(1) > maxStreams {
			err = wire.Errorf(wire.Kind_UNAVAILABLE, "this host is writing %d chunks to it already, the limit", maxStreams)
		}
	}
	if err == nil {
		err = t.open(cluster, open.Token)
	}
	if err == nil {
		err = t.receive()
	}
	t.fail(err)
	t.tasks.Wait()
	if t.file != nil {
		t.file.Close()
	}
	// Closing with unread input resets the connection, and may lose the failure.
	_ = up.conn.SetReadDeadline(time.Now().Add(linger))
	_, _ = io.Copy(io.Discard, up.conn)
}

func (t *stream) open(cluster string, token chunktoken.Token) (err error) {
	if err := t.identity.admit(t.ctx, cluster); err != nil {
		return err
	}
	if token, err = t.tokens.Write(token, t.handle, append([]string{t.address}, t.rest...)); err != nil {
		return err
	}
	if len(t.rest) == 0 {
		t.below.Store(wire.ChunkSize)
	} else {
		if t.next, err = chunkio.OpenWriter(t.ctx, t.network, cluster, t.handle, t.rest, token); err != nil {
			return err
		}
		t.tasks.Go(func() {
			defer t.next.Close()
			t.fail(t.follow())
		})
	}
	watchdog := t.watchdog()
	t.file, err = t.store.Create(t.handle)
	watchdog.Stop()
	if err != nil {
		return err
	}
	t.tasks.Go(func() { t.fail(t.syncLoop()) })
	return nil
}

// watchdog fails the stream unless it is stopped in time.
func (t *stream) watchdog() *time.Timer {
	return time.AfterFunc(t.stall, func() {
		t.fail(wire.Errorf(wire.Kind_UNAVAILABLE, "its disk has made no progress for %v", t.stall))
	})
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (t *stream) receive() error {
	table := make([]byte, chunkio.SumsSize(wire.FrameSize))
	for t.ctx.Err() == nil {
		if t.written.Load() >= t.local.Load()+maxUnsynced {
			select {
			case <-t.synced:
			case <-t.ctx.Done():
			}
			continue
		}
		h, err := chunkio.ReadHeader(t.up.in)
		if err != nil {
			return inputError(err)
		}
		if h.Type != chunkio.Data || h.Handle != t.handle || h.Offset != t.arrived.Load() {
			return wire.Errorf(wire.Kind_INVALID, "a frame is out of place in the stream of chunk %016x", t.handle)
		}
		if err := t.receiveFrame(h, table[:chunkio.SumsSize(int(h.Length))]); err != nil {
			return err
		}
	}
	return t.ctx.Err()
}

func inputError(err error) error {
	return wire.Errorf(wire.Kind_UNAVAILABLE, "the stream to it ended: %v", err)
}

func (t *stream) receiveFrame(h chunkio.Header, sums []byte) error {
	data := chunkio.GetBuffer(int(h.Length))
	defer chunkio.PutBuffer(data)
	for _, part := range [...][]byte{sums, data} {
		if _, err := io.ReadFull(t.up.in, part); err != nil {
			return inputError(err)
		}
	}
	if chunkio.Verified(sums, t.handle, h.Offset, data) < len(data) {
		return wire.Errorf(wire.Kind_CORRUPT, "a frame of chunk %016x was damaged on its way here", t.handle)
	}
	t.arrived.Add(h.Length)
	if t.next != nil {
		if err := t.next.Forward(sums, data); err != nil {
			return err
		}
	}
	defer t.watchdog().Stop()
	if err := t.file.Append(sums, data); err != nil {
		return err
	}
	t.written.Add(h.Length)
	wake(t.wrote)
	t.metrics.written.Add(float64(h.Length))
	return nil
}

// syncLoop syncs whenever there is something to sync, so what arrives during one
// sync shares the next.
func (t *stream) syncLoop() error {
	for {
		select {
		case <-t.ctx.Done():
			return nil
		case <-t.file.Dropped():
			return wire.Errorf(wire.Kind_NO_CHUNK, "chunk %016x was deleted or lost while being written", t.handle)
		case <-t.wrote:
		}
		if t.written.Load() <= t.local.Load() {
			continue
		}
		watchdog, began := t.watchdog(), time.Now()
		length, err := t.file.Sync()
		t.metrics.syncs.Observe(time.Since(began).Seconds())
		watchdog.Stop()
		if err != nil {
			return err
		}
		t.local.Store(length)
		t.acknowledge(chunkio.Ack, false)
		wake(t.synced)
	}
}

func (t *stream) follow() error {
	for {
		if err := t.next.Wait(t.ctx, t.below.Load()+1); err != nil {
			return err
		}
		t.below.Store(t.next.Durable())
		t.acknowledge(chunkio.Ack, false)
	}
}

func (t *stream) acknowledge(kind chunkio.Type, always bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if durable := min(t.local.Load(), t.below.Load()); always || durable > t.acked {
		t.acked = durable
		t.send(chunkio.Header{Type: kind, Handle: t.handle, Offset: durable, Length: t.arrived.Load()}.Append(nil))
	}
}

// send writes a frame to the sender. The caller holds t.mu.
func (t *stream) send(frame []byte) {
	_ = t.up.conn.SetWriteDeadline(time.Now().Add(linger))
	if _, err := t.up.conn.Write(frame); err != nil {
		t.fail(err)
		_ = t.up.conn.Close()
	}
}

func (t *stream) keepAlive() {
	tick := time.NewTicker(chunkio.Keepalive)
	defer tick.Stop()
	for before := uint64(0); ; {
		select {
		case <-tick.C:
		case <-t.ctx.Done():
			t.reportFailure(context.Cause(t.ctx))
			return
		}
		kind, now := chunkio.Ack, t.up.waiting.Load()
		if now == before && now%2 == 1 {
			kind = chunkio.Starved
		}
		before = now
		t.acknowledge(kind, true)
	}
}

// reportFailure makes the sender hang up, which ends a receiver that is reading.
func (t *stream) reportFailure(err error) {
	hops := 0
	if below, ok := errors.AsType[*chunkio.ChainError](err); ok {
		hops, err = 1+slices.Index(t.rest, below.Server), below.Err
	} else if errors.Is(err, context.Canceled) {
		err = wire.Errorf(wire.Kind_UNAVAILABLE, "it is stopping")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.send(chunkio.EncodeFail(hops, err))
}
