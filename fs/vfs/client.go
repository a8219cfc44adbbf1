// Package vfs is the client at the level of inodes. Package fs puts paths on
// it, and the mount puts the kernel's requests on it. It is not offered to
// users, and its names may change in any release.
//
// Reads of metadata come from a cache that the master invalidates. A change
// takes one of two ways to the master:
//
//   - A direct command, which the caller waits for.
//   - The queue, which sends batches in order. It carries all written data, once
//     that is on disk on every replica, and the changes that a directory lease
//     lets this client foresee the result of.
//
// A Client and its Files are safe for concurrent use. One mutex, Client.mu,
// guards all their state, and is never held while waiting. A *wire.Attr that has
// been handed out is never changed.
package vfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/reader"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

const (
	// DefaultTimeout and DefaultBuffers stand in for a Config's zeros.
	DefaultTimeout = time.Minute
	DefaultBuffers = 256 << 20

	minBuffers  = 16 << 20
	dialTimeout = 10 * time.Second
	tick        = 250 * time.Millisecond
)

// Config is documented in package fs, which has the same fields.
type Config struct {
	Masters   []string
	Keys      string
	PlainData bool
	Timeout   time.Duration
	Buffers   int64
	Writeback bool
	ReadOnly  bool
	Logger    *slog.Logger
}

// Client is one connection to a cluster.
type Client struct {
	config     Config
	host       string
	leaseClock func() leaseclock.Time
	network    transport.Network
	chunks     *chunkio.Reader
	reader     *reader.Reader
	ctx        context.Context // Ends with Close.
	cancel     context.CancelCauseFunc
	tasks      sync.WaitGroup
	wake       chan struct{} // Of the queue's sender.

	mountReadOnly atomic.Pointer[func() bool] // Set by FollowRemounts.

	mu       sync.Mutex
	changed  chan struct{} // Closed by announce; nil if nobody waits.
	observer Observer
	draining bool   // Close has begun.
	opened   uint64 // Files so far.
	connection
	cache
	queue
	writes
}

var errClosed = wire.Errorf(wire.Kind_BAD_HANDLE, "the client is closed")

// Dial returns once a master has answered, for which it waits ten seconds at most.
func Dial(ctx context.Context, config Config) (*Client, error) { return DialWithin(ctx, config, 0) }

// DialWithin is Dial with another limit on its wait, unless that is zero.
func DialWithin(ctx context.Context, config Config, wait time.Duration) (*Client, error) {
	config.Timeout, config.Buffers = cmp.Or(config.Timeout, DefaultTimeout), cmp.Or(config.Buffers, DefaultBuffers)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Timeout < 0 || config.Buffers < minBuffers {
		return nil, errors.New("the timeout must be above zero, and the buffers at least 16 MiB")
	}
	local := host.From(ctx)
	name, err := local.Name()
	if err != nil {
		return nil, err
	}
	network, err := Network(config)
	if err != nil {
		return nil, err
	}
	network.Net = local.Net
	c := &Client{
		config: config, host: name, leaseClock: local.LeaseClock, network: network, chunks: chunkio.NewReader(network),
		wake: make(chan struct{}, 1),
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.reader = reader.New(&monitor.Monitor{Life: c.ctx, Timeout: config.Timeout}, c.chunks.Read, config.Buffers)
	c.session, c.nodes, c.avoid = newSession(), map[uint64]*node{}, map[string]time.Time{}
	c.filling, c.streams = map[*node]*change{}, map[*stream]bool{}
	c.tasks.Go(c.stayConnected)
	c.tasks.Go(c.sendQueue)
	c.tasks.Go(c.upkeep)

	ctx, cancel := context.WithTimeoutCause(ctx, cmp.Or(wait, min(config.Timeout, dialTimeout)), errTimedOut)
	defer cancel()
	if err := c.awaitFirstLink(ctx); err != nil {
		c.stop()
		return nil, err
	}
	return c, nil
}

// Network checks a Config's addresses, and loads its keys.
func Network(config Config) (transport.Network, error) {
	if len(config.Masters) == 0 {
		return transport.Network{}, errors.New("no master's address was given")
	}
	for _, address := range config.Masters {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return transport.Network{}, fmt.Errorf("bad master address %q; give HOST:PORT", address)
		}
	}
	own, err := keys.Load(config.Keys, keys.Admin, keys.Client)
	return transport.Network{Keys: own, PlainData: config.PlainData}, err
}

// Keys returns the client's keys, or nil.
func (c *Client) Keys() *keys.Keys { return c.network.Keys }

// Close commits what is left, and ends the session with its locks and leases.
func (c *Client) Close() error {
	if c.ctx.Err() != nil {
		return errClosed
	}
	defer c.stop()
	c.mu.Lock()
	c.draining = true // Nothing is taken that the sync below would miss.
	c.enqueueAllData()
	err := c.sync(c.ctx, slices.DeleteFunc(slices.Concat(c.flying, c.queued), (*change).transient)...)
	s, l := c.session, c.link
	c.closing = true
	// A new leader holds up all changes for a session that is left behind, so an
	// election is worth waiting for.
	electing := l == nil && s.started && c.misfit == nil && time.Since(c.unlinkedAt) < downAfter
	c.mu.Unlock()
	if electing || l != nil && l.session == s {
		ctx, cancel := context.WithTimeout(c.ctx, farewell)
		defer cancel()
		// If this fails, the master expires the session by itself.
		_, _ = c.run(ctx, s, &wire.Op{Op: &wire.Op_EndSession{EndSession: &wire.EndSession{Session: s.id}}})
	}
	return err
}

func (c *Client) stop() {
	c.cancel(errClosed)
	c.tasks.Wait()
	c.mu.Lock()
	c.leaseEnd = leaseclock.Time{}
	for s := range c.streams {
		c.endStream(s)
	}
	c.mu.Unlock()
	c.chunks.Close()
}

func (c *Client) upkeep() {
	for sleep(c.ctx, tick) == nil {
		c.mu.Lock()
		c.hurryOld()
		c.releaseIdle(leaseIdle)
		c.retireIdle()
		c.evict()
		c.mu.Unlock()
	}
}
