// Package masterd is the master: it keeps the namespace in a replicated log,
// answers clients, keeps their caches true, and looks after the chunks.
//
// Any master takes heartbeats and serves shadow reads. All else belongs to a
// leader, and what a leader holds outside the log ends with its term.
//
// Lock order: store.mu, then caches.mu or the replica table's locks.
package masterd

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs/datadir"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunktoken"
	"github.com/gfs/gfs/masterd/internal/replicas"
	"github.com/gfs/gfs/raftlog"
)

// format is the version of the layout of a master's directory. The log there
// records its own, which is the cluster's level.
const format = 1

// Config says how to run a master. Start from Defaults.
type Config struct {
	Dir    string
	Listen string
	// Peers lists the masters that found a cluster, this one included. Join instead
	// lists masters of one that exists. With neither, it founds one alone. Once Dir
	// has a log, that says who the masters are.
	Peers, Join []string
	// Keys is a directory from gfsctl keys. Without it Listen must be on loopback,
	// unless Insecure is set.
	Keys     string
	Insecure bool
	// TokenLifetime is how long a chunk token lasts at most, and so how long a
	// client can read data after it has lost the right to.
	TokenLifetime time.Duration
	// DeadAfter is how long a chunkserver may be silent before its chunks are
	// copied elsewhere.
	DeadAfter time.Duration
	// TrashTime is how long deleted files are kept, and TrashLimit how many.
	TrashTime  time.Duration
	TrashLimit int
	// SessionTimeout is how long a silent client keeps its unsent writes, and
	// its locks if nobody else wants them.
	SessionTimeout time.Duration
	// MinCopies is the fewest chunkservers that new data may be written to.
	MinCopies int
	// RepairRate limits each chunkserver's copying, in bytes a second. Zero is no limit.
	RepairRate uint64
	// ScrubEvery is how often each replica is checked against its checksums.
	ScrubEvery time.Duration
	// AuditEvery is how often the masters compare hashes of their state.
	AuditEvery time.Duration
	// Memory is how many bytes the master may take, or zero for no limit. The leader
	// refuses growth in time to stay within it. The caller sets Go's own limit.
	Memory uint64
	// InlineLimit is how many bytes of small writes the masters may hold, for the seconds until the leader has moved
	// them to chunkservers. Such a write is durable in one step instead of two. With zero, no data reaches a master.
	InlineLimit uint64
	Logger      *slog.Logger
}

// Defaults returns a Config that lacks only Dir, Listen and Peers.
func Defaults() Config {
	return Config{
		DeadAfter: 5 * time.Minute, TrashTime: 24 * time.Hour, TrashLimit: 2_000_000, SessionTimeout: 30 * time.Second,
		MinCopies: 1, ScrubEvery: 7 * 24 * time.Hour, AuditEvery: 10 * time.Minute, TokenLifetime: 10 * time.Minute, InlineLimit: 32 << 20,
	}
}

func (c *Config) check() error {
	switch {
	case c.SessionTimeout < wire.SessionLease:
		return fmt.Errorf("the session timeout must be at least %v", wire.SessionLease)
	case c.TokenLifetime < 2*time.Second: // Each secret needs a heartbeat to get ahead of its tokens.
		return fmt.Errorf("the token lifetime must be at least 2s")
	case c.MinCopies < 1 || c.MinCopies > wire.MaxCopies:
		return fmt.Errorf("the minimum of copies must be from 1 to %d", wire.MaxCopies)
	case c.DeadAfter <= 0 || c.ScrubEvery <= 0 || c.AuditEvery <= 0:
		return fmt.Errorf("the dead-after, scrub and audit intervals must be above zero")
	case c.Memory != 0 && c.Memory < MinMemory:
		return fmt.Errorf("the memory must be at least %d MiB", MinMemory>>20)
	case c.InlineLimit > maxInlineLimit:
		return fmt.Errorf("the inline limit must be at most %d MiB", maxInlineLimit>>20)
	case c.TrashTime < 0 || c.TrashLimit < 0:
		return fmt.Errorf("the trash's time and limit cannot be negative")
	}
	return nil
}

type master struct {
	wire.UnimplementedMasterServer
	config   Config
	network  transport.Network
	tokens   *chunktoken.Issuer // Nil without keys.
	dir      *datadir.Dir
	store    *store
	log      *raftlog.Log
	replicas *replicas.Table
	metrics  *metrics
	talking  sync.WaitGroup               // The goroutines of clients' streams.
	leader   atomic.Pointer[leader]       // Nil unless this master leads.
	claim    atomic.Pointer[restoreClaim] // The latest.
}

// Run serves until ctx ends, or until something fails that needs an operator. It
// waits for its goroutines.
func Run(ctx context.Context, config Config) error {
	if err := config.check(); err != nil {
		return err
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	own, err := keys.Load(config.Keys, keys.Master)
	if err != nil {
		return err
	}
	local := host.From(ctx)
	network := transport.Network{Keys: own, Insecure: config.Insecure, Net: local.Net}
	dir, err := datadir.Open(local.Disk, config.Dir, "master", format)
	if err != nil {
		return err
	}
	defer dir.Close()
	port, err := network.Listen(config.Listen)
	if err != nil {
		return err
	}
	defer port.Close()
	if err := port.Advertised(); err != nil {
		return err
	}

	machine := newMachine(own, config.Logger)
	defer machine.auditing.Wait()
	m := &master{config: config, network: network, dir: dir, store: machine.store}
	if own != nil {
		m.tokens = chunktoken.NewIssuer(config.TokenLifetime, local.LeaseClock)
	}
	m.replicas = replicas.New(replicas.Config{
		Catalog: m.store, DeadAfter: config.DeadAfter, RepairRate: config.RepairRate,
		MinCopies: config.MinCopies, ScrubEvery: config.ScrubEvery, Network: network, Logger: config.Logger,
	})
	defer m.replicas.Close()
	defer m.talking.Wait()
	machine.replicas = m.replicas
	m.log, err = raftlog.Open(raftlog.Config{
		Dir: config.Dir, Self: config.Listen, Peers: config.Peers, Join: config.Join, Listener: port.Raft(), Dial: network.DialRaft,
		Identity: dir, Machine: machine, Logger: config.Logger, Host: local,
	})
	if err != nil {
		return err
	}
	defer m.log.Close()
	wire.RegisterMasterServer(port.GRPC, m)
	port.Allow(wire.Master_Talk_FullMethodName, keys.Admin, keys.Client)
	port.Allow(wire.Master_Heartbeat_FullMethodName, keys.Chunkserver)
	port.Allow(wire.Master_FindShards_FullMethodName, keys.Chunkserver)
	port.Allow(wire.Master_Status_FullMethodName, keys.Roles...)
	port.Allow(wire.Master_Revoke_FullMethodName, keys.Admin)
	m.serveAdmin(port)
	m.serveMetrics(port, local.Disk)
	defer m.serveOperators(port).Close()

	config.Logger.Info("master is listening", "address", config.Listen, "dir", config.Dir)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return port.Serve(ctx) })
	group.Go(func() error { return m.leadWhenElected(ctx) })
	group.Go(func() error { return m.watch(ctx) })
	group.Go(func() error {
		defer m.log.Close() // The port waits for its calls, and one may be waiting for the log.
		select {
		case err := <-m.log.Failed():
			return err
		case <-ctx.Done():
			return nil
		}
	})
	return group.Wait()
}
