package chunkio

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

// silence is how long the next server may be unheard, or hear nothing of what is
// sent to it. Each hop watches only the next, so only one blames.
const silence = 2 * time.Second

// ChainError says which replica broke a chain.
type ChainError struct {
	Server string
	Err    error // Has a wire.Kind: NO_SPACE if the server is full, ACCESS if it refuses the token.
}

func (e *ChainError) Error() string { return fmt.Sprintf("chunkserver %s: %v", e.Server, e.Err) }
func (e *ChainError) Unwrap() error { return e.Err }

func unreachable(server string, err error) error {
	return &ChainError{server, wire.Errorf(wire.Kind_UNAVAILABLE, "%v", err)}
}

var errClosed = wire.Errorf(wire.Kind_BAD_HANDLE, "the chunk's writer is closed")

// Writer streams one new chunk down a chain of servers. Append and Forward take
// one caller at a time; the other methods are safe for concurrent use.
//
// A failure of the chain is a *ChainError, and is final. Servers end a stream
// that carries nothing for two minutes.
type Writer struct {
	handle  uint64
	chain   []string
	conn    net.Conn
	prefix  []byte        // Scratch for a frame's header and checksums.
	sent    atomic.Uint32 // Counts a frame from when its sending starts.
	stopped chan struct{} // Closed when watch has set err and returned.

	mu      sync.Mutex // Guards all below.
	durable uint32
	err     error
	changed chan struct{} // Closed and replaced when durable or err changes.
}

// OpenWriter connects to the first server of the chain, and does not wait for
// its answer: a refusal comes from later calls. ctx covers only the opening.
func OpenWriter(ctx context.Context, network transport.Network, cluster string, handle uint64, chain []string, token chunktoken.Token) (*Writer, error) {
	if len(chain) == 0 || len(chain) > wire.MaxCopies {
		return nil, wire.Errorf(wire.Kind_INVALID, "a chain has 1 to %d servers, not %d", wire.MaxCopies, len(chain))
	}
	dialing, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	conn, err := network.DialData(dialing, chain[0])
	if err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, unreachable(chain[0], err)
	}
	if _, err := conn.Write(encodeOpen(handle, token, cluster, chain[1:])); err != nil {
		_ = conn.Close()
		return nil, unreachable(chain[0], err)
	}
	w := &Writer{handle: handle, chain: slices.Clone(chain), conn: conn, stopped: make(chan struct{}), changed: make(chan struct{})}
	go func() {
		defer close(w.stopped)
		w.fail(w.watch())
	}()
	return w, nil
}

// Room returns how many bytes still fit in the chunk.
func (w *Writer) Room() int { return wire.ChunkSize - int(w.sent.Load()) }

// Append sends 1 to FrameSize bytes, padded with zeros to whole blocks, and
// returns their offset in the chunk. It returns once the socket has taken them,
// and keeps no reference to data.
func (w *Writer) Append(data []byte) (offset uint32, err error) {
	offset = w.sent.Load()
	w.prefix = AppendSums(w.header(data), w.handle, offset, data)
	return offset, w.send(data)
}

// Forward is Append for a server, which has the checksums already.
func (w *Writer) Forward(sums, data []byte) error {
	w.prefix = append(w.header(data), sums...)
	return w.send(data)
}

func padded(data []byte) int { return wire.Blocks(len(data)) * wire.BlockSize }

func (w *Writer) header(data []byte) []byte {
	return Header{Type: Data, Handle: w.handle, Offset: w.sent.Load(), Length: uint32(padded(data))}.Append(w.prefix[:0])
}

func (w *Writer) send(data []byte) error {
	if err := w.Err(); err != nil {
		return err
	}
	if most := min(wire.FrameSize, w.Room()); len(data) == 0 || len(data) > most {
		return wire.Errorf(wire.Kind_INVALID, "cannot append %d bytes to chunk %016x: the next frame takes 1 to %d", len(data), w.handle, most)
	}
	w.sent.Add(uint32(padded(data)))
	frame := net.Buffers{w.prefix, data}
	if pad := padded(data) - len(data); pad > 0 {
		frame = append(frame, padding[:pad])
	}
	if _, err := frame.WriteTo(w.conn); err != nil {
		// The reason, and who is to blame, may still be on its way up.
		<-w.stopped
		return w.Err()
	}
	return nil
}

// Wait returns nil once the first end bytes are on disk on every replica, even
// if the chain has broken since.
func (w *Writer) Wait(ctx context.Context, end uint32) error {
	for {
		w.mu.Lock()
		durable, err, changed := w.durable, w.err, w.changed
		w.mu.Unlock()
		if durable >= end {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Durable returns how many bytes are on disk on every replica.
func (w *Writer) Durable() uint32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.durable
}

// Err returns why the stream has ended, or nil.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Close ends the stream, and any call in progress. What has not been waited for
// may be dropped.
func (w *Writer) Close() {
	w.fail(errClosed)
	<-w.stopped
}

func (w *Writer) fail(err error) {
	w.mu.Lock()
	if w.err == nil {
		w.err = err
		w.announce()
	}
	w.mu.Unlock()
	_ = w.conn.Close()
}

func (w *Writer) advance(durable uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil && durable > w.durable {
		w.durable = durable
		w.announce()
	}
}

func (w *Writer) announce() {
	close(w.changed)
	w.changed = make(chan struct{})
}

// watch reads acknowledgements until the chain breaks.
func (w *Writer) watch() error {
	in := bufio.NewReaderSize(keepaliveReader{w.conn}, 512)
	var starved time.Duration // How long the server has waited for bytes that were sent.
	for {
		h, err := ReadHeader(in)
		switch {
		case err != nil:
			return unreachable(w.chain[0], err)
		case h.Type == Fail && int(h.Offset) < len(w.chain):
			reported, _ := decodeFail(in, h)
			return &ChainError{w.chain[h.Offset], reported}
		case h.Type != Ack && h.Type != Starved, h.Length > w.sent.Load():
			return unreachable(w.chain[0], errors.New("malformed acknowledgement"))
		case h.Type == Starved && h.Length < w.sent.Load():
			// Keepalives are the clock: they stop if the server does.
			if starved += Keepalive; starved > silence && in.Buffered() == 0 {
				return unreachable(w.chain[0], errors.New("what is sent to it does not arrive"))
			}
		default:
			starved = 0
		}
		w.advance(h.Offset)
	}
}

// keepaliveReader fails when the peer is silent.
type keepaliveReader struct{ conn net.Conn }

func (r keepaliveReader) Read(p []byte) (int, error) {
	// A deadline also passes while this process is stopped: look once more.
	for _, wait := range [...]time.Duration{silence, Keepalive} {
		_ = r.conn.SetReadDeadline(time.Now().Add(wait))
		if n, err := r.conn.Read(p); !isTimeout(err) {
			return n, err
		}
	}
	return 0, fmt.Errorf("silent for %v", silence)
}
