package chunkio

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

// How long a server may go without progress on a read.
const (
	shortPatience = 400 * time.Millisecond // While another replica is untried.
	longPatience  = 4 * time.Second
)

// Source is a chunk to be read.
type Source struct {
	Handle   uint64
	Replicas []string
	Home     int // The index of the replica to try first.
	Token    chunktoken.Token
}

// Reader reads chunks from their replicas. It is safe for concurrent use.
type Reader struct {
	network transport.Network
	pool    pool
}

// NewReader returns a Reader, which connects to servers as it needs them.
func NewReader(network transport.Network) *Reader {
	return &Reader{network: network, pool: pool{demoted: map[string]time.Time{}}}
}

// Close drops the idle connections. Reads in progress drop theirs as they end.
func (r *Reader) Close() { r.pool.close() }

// Demote puts a server last for a while, as a failure does.
func (r *Reader) Demote(server string) { r.pool.demote(server) }

// Demoted reports whether a server has failed lately.
func (r *Reader) Demoted(server string) bool {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	return r.pool.isDemoted(server)
}

// Read fills dst with the chunk's bytes from offset on. It tries the replicas in
// the order given, but servers that failed lately last, and needs each block to
// be good on only one of them.
//
// The error is ctx's, or has a kind: ACCESS if a server refused the token, CORRUPT
// if every replica is corrupt at one block, NO_CHUNK if all answered and some lack
// the range, else UNAVAILABLE.
// After an error dst holds anything. It is never touched after Read returns.
func (r *Reader) Read(ctx context.Context, from Source, offset uint32, dst []byte) error {
	if int64(offset)+int64(len(dst)) > wire.ChunkSize {
		return wire.Errorf(wire.Kind_INVALID, "chunk %016x: %d bytes at %d lie past the end of any chunk", from.Handle, len(dst), offset)
	}
	for len(dst) > 0 {
		n := min(len(dst), wire.FrameSize-int(offset%wire.BlockSize))
		n, err := r.readSome(ctx, from, offset, dst[:n])
		if err != nil {
			return err
		}
		offset, dst = offset+uint32(n), dst[n:]
	}
	return nil
}

// readSome returns as soon as one replica yields any leading part of dst.
func (r *Reader) readSome(ctx context.Context, from Source, offset uint32, dst []byte) (int, error) {
	if len(from.Replicas) == 0 {
		return 0, wire.Errorf(wire.Kind_UNAVAILABLE, "chunk %016x has no known replica", from.Handle)
	}
	var reasons []string
	kind := wire.Kind_CORRUPT
	queue := r.pool.order(from.Replicas, from.Home)
	for i := 0; i < len(queue); i++ {
		server, patience := queue[i], longPatience
		if i < len(from.Replicas) && len(queue) > i+1 {
			patience = shortPatience
		}
		good, refusal, err := r.ask(ctx, server, patience, from, offset, dst)
		if good < len(dst) && ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if err != nil {
			r.pool.demote(server)
		}
		switch {
		case good > 0:
			return good, nil
		case isTimeout(err) && patience == shortPatience:
			// A slow replica is still a hope if the others turn out worse.
			queue = append(queue, server)
			continue
		case kind == wire.Kind_ACCESS, errors.Is(refusal, wire.Kind_ACCESS):
			kind = wire.Kind_ACCESS
		case err == nil && errors.Is(refusal, wire.Kind_CORRUPT):
		case err == nil && errors.Is(refusal, wire.Kind_NO_CHUNK) && kind != wire.Kind_UNAVAILABLE:
			kind = wire.Kind_NO_CHUNK
		default:
			kind = wire.Kind_UNAVAILABLE
		}
		if err == nil {
			err = refusal
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", server, err))
	}
	return 0, wire.Errorf(kind, "cannot read chunk %016x at %d: %s", from.Handle, offset, strings.Join(reasons, "; "))
}

// ask is readConn.fetch on a pooled connection, or on a new one if the server
// has closed that.
func (r *Reader) ask(ctx context.Context, server string, patience time.Duration, from Source, offset uint32, dst []byte) (good int, refusal, err error) {
	if err := ctx.Err(); err != nil {
		return 0, nil, err
	}
	use := func(c *readConn) {
		c.patience = patience
		stop := context.AfterFunc(ctx, c.close)
		good, refusal, err = c.fetch(from, offset, dst)
		if stop() && err == nil {
			r.pool.put(c)
		} else {
			c.close()
		}
	}
	if c := r.pool.take(server); c != nil {
		if use(c); err == nil || isTimeout(err) {
			return good, refusal, err
		}
	}
	c, err := dialRead(ctx, r.network, server, patience)
	if err != nil {
		return 0, nil, err
	}
	use(c)
	return good, refusal, err
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}
