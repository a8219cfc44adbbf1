package replicas

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

const (
	// orderTimeout bounds an order to a server that stays up, throttling aside.
	orderTimeout = 2 * time.Minute
	// maxServerPause is the longest that a failing server is left alone.
	maxServerPause = 15 * time.Second
)

// backoff spaces out attempts that fail. The zero value is ready.
type backoff struct{ pause, until time.Duration }

func (b *backoff) fail(now, limit time.Duration) {
	if now >= b.until { // Attempts that fail together count once.
		b.pause = min(max(2*b.pause, heartbeatEvery), limit)
		b.until = now + b.pause
	}
}

type request func(context.Context, wire.ChunkServerClient) (*wire.OrderReply, error)

// order sends one request.
func (t *Table) order(ctx context.Context, s *server, timeout time.Duration, send request) (*wire.OrderReply, error) {
	var reply *wire.OrderReply
	l, err := t.connect(s)
	if err == nil {
		call, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		defer context.AfterFunc(l.ctx, cancel)()
		if reply, err = send(call, l.client); err != nil {
			err = wire.Errorf(wire.Kind_UNAVAILABLE, "%v", err)
		} else {
			err = reply.Failure.Err()
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		s.trouble = backoff{}
		return reply, nil
	}
	if !blamesReplica(err) && ctx.Err() == nil {
		s.trouble.fail(t.clock, maxServerPause)
	}
	return nil, fmt.Errorf("chunkserver %s: %w", s.address, err)
}

func blamesReplica(err error) bool {
	return errors.Is(err, wire.Kind_CORRUPT) || errors.Is(err, wire.Kind_NO_CHUNK)
}

func buildTimeout(req *wire.BuildRequest) time.Duration {
	if req.BytesPerSecond == 0 {
		return orderTimeout
	}
	return orderTimeout + time.Duration(wire.ChunkSize/req.BytesPerSecond)*time.Second
}

func (t *Table) build(ctx context.Context, s *server, req *wire.BuildRequest) error {
	_, err := t.order(ctx, s, buildTimeout(req), func(ctx context.Context, to wire.ChunkServerClient) (*wire.OrderReply, error) {
		return to.Build(ctx, req)
	})
	return err
}

// verify checks a replica, and condemns it if it is damaged or gone. A shard must also have the digest that the log has.
func (t *Table) verify(ctx context.Context, a *wire.Authority, s *server, c Chunk, length uint32) (uint64, error) {
	handle, req := c.Handle, &wire.VerifyRequest{Authority: a, Handle: c.Handle, Length: length}
	if c.Stripe != nil && length > 0 {
		req.Digest = &c.Stripe.Digests[c.Stripe.Index(handle)]
	}
	reply, err := t.order(ctx, s, orderTimeout, func(ctx context.Context, to wire.ChunkServerClient) (*wire.OrderReply, error) {
		return to.Verify(ctx, req)
	})
	wrong := err == nil && req.Digest != nil && reply.Digest != *req.Digest // A server of the first release does not compare them.
	if wrong {
		err = wire.Errorf(wire.Kind_CORRUPT, "the shard on %s is not the one that was coded", s.address)
	}
	if blamesReplica(err) {
		t.cfg.Logger.Warn("bad replica", "chunk", handle, "error", err)
		t.mu.Lock()
		defer t.mu.Unlock()
		switch r, ok := t.index.find(handle, s); {
		case !ok:
		case errors.Is(err, wire.Kind_NO_CHUNK):
			t.note(handle, s, wire.Replica_GONE, 0)
		case wrong: // Its checksums pass, so only a length of zero keeps it from being read.
			t.note(handle, s, wire.Replica_DAMAGED, 0)
		default:
			t.note(handle, s, wire.Replica_DAMAGED, r.length)
		}
	}
	return reply.GetDigest(), err
}

func (t *Table) remove(ctx context.Context, a *wire.Authority, s *server, handles []uint64) error {
	_, err := t.order(ctx, s, orderTimeout, func(ctx context.Context, to wire.ChunkServerClient) (*wire.OrderReply, error) {
		return to.Delete(ctx, &wire.DeleteRequest{Authority: a, Handles: handles})
	})
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, handle := range handles {
		t.note(handle, s, wire.Replica_GONE, 0)
	}
	return nil
}

// onEach runs do for all the items at once, and returns each one's error.
func onEach[T any](items []T, do func(i int, item T) error) []error {
	errs := make([]error, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { errs[i] = do(i, item) })
	}
	all.Wait()
	return errs
}

// Build has every server of the chain build an open chunk from the sources. It
// then waits briefly for their reports, so that Locate finds the chunk once sealed.
func (t *Table) Build(ctx context.Context, a *wire.Authority, handle uint64, chain []string, sources []*wire.BuildRequest_Source) error {
	if len(chain) == 0 {
		return wire.Errorf(wire.Kind_INVALID, "no chunkserver to build chunk %d on", handle)
	}
	req := t.rewriting(a, handle, sources)
	return errors.Join(onEach(chain, func(_ int, address string) error {
		s, err := t.at(address)
		if err != nil {
			return err
		}
		if err = t.build(ctx, s, req); err == nil {
			t.awaitReport(ctx, handle, s)
		}
		return err
	})...)
}

// rewriting returns an order of the compactor's.
func (t *Table) rewriting(a *wire.Authority, handle uint64, sources []*wire.BuildRequest_Source) *wire.BuildRequest {
	return &wire.BuildRequest{Authority: a, Handle: handle, Sources: sources, BytesPerSecond: t.cfg.RepairRate, Compacts: true}
}

func (t *Table) at(address string) (*server, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if s := t.byAddress[address]; s != nil {
		return s, nil
	}
	return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "chunkserver %s has not reported to this master", address)
}

// awaitReport gives up after a while. It looks often at first, since a server reports a new replica at once.
func (t *Table) awaitReport(ctx context.Context, handle uint64, s *server) {
	for pause := tick / 8; pause < reportsDue; pause *= 2 {
		t.mu.RLock()
		_, reported := t.index.find(handle, s)
		t.mu.RUnlock()
		if reported || !host.Sleep(ctx, pause) {
			return
		}
	}
}
