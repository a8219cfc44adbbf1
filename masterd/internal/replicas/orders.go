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

// order sends one request, and returns the digest in its reply.
func (t *Table) order(ctx context.Context, s *server, timeout time.Duration, send request) (uint64, error) {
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
		return reply.Digest, nil
	}
	if !blamesReplica(err) && ctx.Err() == nil {
		s.trouble.fail(t.clock, maxServerPause)
	}
	return 0, fmt.Errorf("chunkserver %s: %w", s.address, err)
}

func blamesReplica(err error) bool {
	return errors.Is(err, wire.Kind_CORRUPT) || errors.Is(err, wire.Kind_NO_CHUNK)
}

func (t *Table) build(ctx context.Context, s *server, req *wire.BuildRequest) error {
	timeout := orderTimeout
	if req.BytesPerSecond > 0 {
		timeout += time.Duration(wire.ChunkSize/req.BytesPerSecond) * time.Second
	}
	_, err := t.order(ctx, s, timeout, func(ctx context.Context, to wire.ChunkServerClient) (*wire.OrderReply, error) {
		return to.Build(ctx, req)
	})
	return err
}

// verify checks a replica, and condemns it if it is damaged or gone.
func (t *Table) verify(ctx context.Context, a *wire.Authority, s *server, handle uint64, length uint32) (uint64, error) {
	digest, err := t.order(ctx, s, orderTimeout, func(ctx context.Context, to wire.ChunkServerClient) (*wire.OrderReply, error) {
		return to.Verify(ctx, &wire.VerifyRequest{Authority: a, Handle: handle, Length: length})
	})
	if blamesReplica(err) {
		t.cfg.Logger.Warn("bad replica", "chunk", handle, "error", err)
		t.mu.Lock()
		defer t.mu.Unlock()
		switch r, ok := t.index.find(handle, s); {
		case !ok:
		case errors.Is(err, wire.Kind_NO_CHUNK):
			t.note(handle, s, wire.Replica_GONE, 0)
		default:
			t.note(handle, s, wire.Replica_DAMAGED, r.length)
		}
	}
	return digest, err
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

// onEach runs do for all the servers at once, and returns each one's error.
func onEach(servers []*server, do func(i int, s *server) error) []error {
	errs := make([]error, len(servers))
	var all sync.WaitGroup
	for i, s := range servers {
		all.Go(func() { errs[i] = do(i, s) })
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
	servers := make([]*server, len(chain))
	t.mu.RLock()
	for i, address := range chain {
		servers[i] = t.byAddress[address]
	}
	t.mu.RUnlock()
	req := &wire.BuildRequest{Authority: a, Handle: handle, Sources: sources, BytesPerSecond: t.cfg.RepairRate, Compacts: true}
	return errors.Join(onEach(servers, func(i int, s *server) error {
		if s == nil {
			return wire.Errorf(wire.Kind_UNAVAILABLE, "chunkserver %s has not reported to this master", chain[i])
		}
		if err := t.build(ctx, s, req); err != nil {
			return err
		}
		for range reportsDue / tick {
			t.mu.RLock()
			_, reported := t.index.find(handle, s)
			t.mu.RUnlock()
			if reported || !host.Sleep(ctx, tick) {
				break
			}
		}
		return nil
	})...)
}
