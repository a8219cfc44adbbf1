// Package vfs is the client at the level of inodes. Package fs puts paths on it, and the mount puts the kernel's
// requests on it. It is not offered to users, and its names may change in any release. It keeps the open files and
// their locks, and makes each call out of a few steps in the packages under internal, whose calls run one way:
//
//	vfs ─┬─► queue ─┬─► upload ───► chunkservers
//	     │          ├─► session ──► masters
//	     │          └─► cache
//	     └─► reader ──────────────► chunkservers
//
// Package vfs also asks session and cache itself, to read metadata (lookup.go). News
// travels back only through the functions that a part is given when it is made (events.go).
//
// # A write, from the kernel to the disk
//
//  1. The mount's Write (fuse/data.go) calls [File.WriteAt] or [File.Append].
//  2. queue.Write adds the bytes to the file's newest uncommitted change. upload.Add
//     copies them to a buffer, and the call returns. Reads here see them from now on.
//  3. When a buffer is full, the file is synced, or about half a second has passed,
//     upload sends the bytes as a frame down the chain of a chunk that the master has
//     allocated (fs/wire/chunkio). Each chunkserver syncs them, and acknowledges.
//     A small write skips this step, and its command carries the bytes.
//  4. queue.sendBatch now takes the change, with the extents that upload gives it, and
//     session.Commit has the masters log it. The bytes are part of the file.
//  5. The cache learns the result, and the buffer is freed. [File.Sync] returns once
//     other clients have dropped what the write made untrue.
//
// Other changes are direct commands, which the caller waits for, unless a delegation
// lets the queue predict their results.
//
// # Locks
//
// A Client and its Files are safe for concurrent use. A *wire.Attr that has been handed out is never changed. One lock,
// the monitor's, guards this package, queue, upload, session and cache, so a change passes from one to the next with no
// moment at which a reader finds it in neither. Exported methods here take it, and all else expects it unless it says
// otherwise. A function that takes a context may let go of it to wait.
//
// The order is: a file's read-ahead lock or an upload stream's turn, then the monitor's,
// then the Observer's own. Nothing is taken under the other locks of reader and session.
package vfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs/internal/cache"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/queue"
	"github.com/gfs/gfs/fs/vfs/internal/reader"
	"github.com/gfs/gfs/fs/vfs/internal/session"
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
	config   Config
	keys     *keys.Keys
	confined confinement
	mon      *monitor.Monitor
	conn     *session.Conn
	cache    *cache.Cache[queue.Inode]
	queue    *queue.Queue
	chunks   *chunkio.Reader
	reader   *reader.Reader

	walk     walk
	observer Observer
	open     map[*queue.Node]*openInode
	opened   uint64   // So many Files have been opened.
	nameless []uint64 // Each file without a name that is being made will get a number above its entry. They are in order.
	unnamed  uint64   // No such file has had a higher number.
	purging  []uint64 // The master has been told that these orphans are not open here. They are in order.
}

// Dial returns once a master has answered, for which it waits ten seconds at most.
func Dial(ctx context.Context, config Config) (*Client, error) { return DialWithin(ctx, config, 0) }

// DialWithin is Dial with another limit on its wait, unless that is zero.
func DialWithin(ctx context.Context, config Config, wait time.Duration) (*Client, error) {
	c, masters, err := newClient(ctx, config)
	if err != nil {
		return nil, err
	}
	defer c.mon.Enter().Unlock()
	c.start(masters)

	ctx, cancel := context.WithTimeoutCause(ctx, cmp.Or(wait, min(c.config.Timeout, dialTimeout)), monitor.ErrTimedOut)
	defer cancel()
	defer time.AfterFunc(dialTimeout+time.Second, func() {
		c.config.Logger.Warn("waiting for the masters", "masters", strings.Join(config.Masters, ","))
	}).Stop()
	if err := c.conn.AwaitMaster(ctx); err != nil {
		c.stop()
		return nil, err
	}
	return c, nil
}

// newClient returns a Client that is yet to be started, and how it is to reach the masters.
func newClient(ctx context.Context, config Config) (_ *Client, masters session.Config, err error) {
	config.Timeout, config.Buffers = cmp.Or(config.Timeout, DefaultTimeout), cmp.Or(config.Buffers, DefaultBuffers)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Timeout < 0 || config.Buffers < minBuffers {
		return nil, masters, errors.New("the timeout must be above zero, and the buffers at least 16 MiB")
	}
	local := host.From(ctx)
	name, err := local.Name()
	if err != nil {
		return nil, masters, err
	}
	network, err := Network(config)
	if err != nil {
		return nil, masters, err
	}
	network.Net = local.Net
	c := &Client{config: config, keys: network.Keys, mon: monitor.New(config.Timeout, config.Logger), chunks: chunkio.NewReader(network), open: map[*queue.Node]*openInode{}}
	c.walk.ahead = map[uint64]chan struct{}{}
	return c, session.Config{Masters: config.Masters, Host: name, Network: network, Clock: local.LeaseClock}, nil
}

// start makes the parts, and joins them.
func (c *Client) start(masters session.Config) {
	masters.OnLink, masters.OnShadowEnd, masters.OnExpiry, masters.OnEvent = c.dropCache, c.dropObserver, c.expire, c.handle
	if c.config.ReadOnly {
		masters.MayUseShadows = c.mayUseShadows
	}
	c.conn = session.New(c.mon, masters)
	c.cache = cache.New(c.conn.Coherent, func(n *queue.Node) bool { return queue.Pinned(n) || c.open[n] != nil })
	// Writes get five sixteenths of the buffers and reads three, since the garbage
	// collector lets the heap grow to twice what is in use.
	c.queue = queue.New(c.mon, c.conn, c.cache, queue.Config{
		Network: masters.Network, Buffers: c.config.Buffers * 5 / 16, Writeback: c.config.Writeback, ReadOnly: c.ReadOnly, OnLoss: c.tellWriters,
	})
	c.reader = reader.New(c.mon, c.chunks.Read, c.config.Buffers)
	c.mon.Go(func() {
		for c.mon.Sleep(c.mon.Life, host.UntilNext(tick, time.Now())) {
			c.queue.Tick()
			c.cache.Evict()
		}
	})
}

func (c *Client) stop() {
	c.mon.Close()
	c.mon.Unlocked(c.chunks.Close)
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

// Close commits what is left, and ends the session with its locks and delegations.
func (c *Client) Close() error {
	if c.mon.Life.Err() != nil {
		return monitor.ErrClosed
	}
	defer c.mon.Enter().Unlock()
	defer c.stop()
	defer c.conn.End()
	return c.queue.Drain()
}

// Keys returns the client's keys, or nil.
func (c *Client) Keys() *keys.Keys { return c.keys }

// Level returns the cluster's level. It can fall, when an older backup is restored.
func (c *Client) Level() uint32 {
	defer c.mon.Enter().Unlock()
	return max(c.conn.Level, wire.FirstLevel)
}

// Masters returns the masters' addresses as they are now.
func (c *Client) Masters() []string {
	defer c.mon.Enter().Unlock()
	return slices.Clone(c.conn.Members)
}

// Down reports whether the masters have been out of reach for longer than a failover takes.
func (c *Client) Down() bool {
	defer c.mon.Enter().Unlock()
	return c.conn.Down()
}

// Ask makes a call that changes nothing, and rides through failovers.
func (c *Client) Ask(ctx context.Context, call *wire.Call) (*wire.Reply, error) {
	defer c.mon.Enter().Unlock()
	return c.conn.Ask(ctx, call)
}

// Change makes a direct command, after all that this client has queued. inos are
// the inodes that it reads or changes, as far as they are known.
func (c *Client) Change(ctx context.Context, op *wire.Op, inos ...uint64) (*wire.Result, error) {
	defer c.mon.Enter().Unlock()
	return c.queue.Direct(ctx, op, inos...)
}

// Sync commits all that this client has written or queued. It reports, once,
// the loss of a change that was made under Writeback.
func (c *Client) Sync(ctx context.Context) error {
	defer c.mon.Enter().Unlock()
	return c.queue.Sync(ctx, c.queue.All()...)
}

// SyncNames is Sync without other files' data, as far as order allows.
func (c *Client) SyncNames(ctx context.Context) error {
	defer c.mon.Enter().Unlock()
	return c.queue.SyncNames(ctx)
}

// Settled reports whether there is nothing to commit or to report, and no file is open
// for writing, of which the kernel may have dirty pages.
func (c *Client) Settled() bool {
	defer c.mon.Enter().Unlock()
	for _, in := range c.open {
		if slices.ContainsFunc(in.files, func(f *File) bool { return f.writable && !f.unlocking }) {
			return false
		}
	}
	return c.queue.Idle()
}

// Gauges is how a client stands at one moment.
type Gauges struct {
	Linked   bool   // A leader serves it.
	Buffered uint64 // So many bytes of memory hold written data until it is committed.
	Queued   uint64 // So many changes are uncommitted.
	Cached   uint64 // So many inodes are cached.
}

// Gauges takes O(1).
func (c *Client) Gauges() Gauges {
	defer c.mon.Enter().Unlock()
	changes, bytes := c.queue.Size()
	return Gauges{c.conn.Linked(), uint64(bytes), uint64(changes), uint64(len(c.cache.Nodes))}
}
