// Package chunkd is the chunkserver. It serves reads, of coded chunks too, takes part in write
// chains, carries out the leader's orders, and reports its replicas to every
// master.
//
// It acknowledges only bytes that are on its disk and on those of the servers
// after it in the chain, and never changes a byte that it has acknowledged.
// Run owns every goroutine, and returns when they have all ended.
package chunkd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/gfs/gfs/chunkd/internal/store"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

// Config says how to run a chunkserver.
type Config struct {
	Dirs     []string // Data directories, usually one for each disk.
	Listen   string   // HOST:PORT.
	Masters  []string
	Rack     string
	Capacity uint64       // The most bytes to store; zero for all that the disks have.
	Logger   *slog.Logger // Nil for slog's default.
	// Keys is a directory from gfsctl keys. Without it Listen must be on loopback,
	// unless Insecure is set.
	Keys     string
	Insecure bool
	// PlainData sends and takes chunk data without encryption.
	PlainData bool
}

// environment is what tests replace.
type environment struct {
	stall time.Duration // How long one disk operation of a write stream may take.
	idle  time.Duration // How long a connection may carry nothing.
}

var production = environment{
	stall: 30 * time.Second,
	idle:  2 * time.Minute,
}

type server struct {
	wire.UnimplementedChunkServerServer
	environment
	config        Config
	network       transport.Network
	tokens        *chunktoken.Checker // Nil without keys.
	log           *slog.Logger
	address, host string
	identity      *identity
	store         *store.Store
	reader        *chunkio.Reader
	metrics       *metrics
	builds        chan struct{} // Holds a token for each Build that runs.
	shardMaps     shardMaps
	decoding      *semaphore.Weighted // See maxDecoding.
	load          atomic.Int32        // Reads, write streams and orders in progress.
}

// Run serves until ctx ends, and then returns nil. It returns an error if it
// cannot start, or finds that the masters are another cluster's.
func Run(ctx context.Context, c Config) error { return run(ctx, c, production) }

func run(ctx context.Context, c Config, env environment) error {
	if len(c.Dirs) == 0 {
		return errors.New("a chunkserver needs a data directory; give --dir")
	}
	if len(c.Masters) == 0 {
		return errors.New("a chunkserver needs the masters' addresses; give --masters")
	}
	for _, master := range c.Masters {
		if _, _, err := net.SplitHostPort(master); err != nil {
			return fmt.Errorf("bad master address %q; give HOST:PORT", master)
		}
	}
	s := &server{environment: env, config: c, log: cmp.Or(c.Logger, slog.Default()), builds: make(chan struct{}, maxBuilds)}
	s.shardMaps.masters, s.shardMaps.known, s.decoding = map[string]wire.MasterClient{}, map[uint64]*shardMap{}, semaphore.NewWeighted(maxDecoding)
	own, err := keys.Load(c.Keys, keys.Chunkserver)
	if err != nil {
		return err
	}
	local := host.From(ctx)
	s.network = transport.Network{Keys: own, Insecure: c.Insecure, PlainData: c.PlainData, Net: local.Net}
	if own != nil {
		s.tokens = &chunktoken.Checker{Clock: local.LeaseClock}
	}
	port, err := s.network.Listen(c.Listen)
	if err != nil {
		return err
	}
	defer port.Close()
	if err := port.Advertised(); err != nil {
		return err
	}
	s.address = port.Addr()
	if s.host, err = hostOf(local, s.address); err != nil {
		return err
	}
	if s.identity, err = claimDirs(local.Disk, c.Dirs, s.log); err != nil {
		return err
	}
	defer s.identity.close()
	var disks []store.Dir
	for _, dir := range s.identity.dirs {
		disks = append(disks, store.Dir{Disk: local.Disk, Path: dir.Path()})
	}
	if s.store, err = store.Open(disks, c.Capacity, s.log); err != nil {
		return err
	}
	defer s.store.Close()
	s.reader = chunkio.NewReader(s.network)
	defer s.reader.Close()
	s.metrics = newMetrics(s)
	return s.serve(ctx, port)
}

func (s *server) serve(ctx context.Context, port *transport.Port) error {
	wire.RegisterChunkServerServer(port.GRPC, s)
	port.Allow(wire.ChunkServer_ServiceDesc.ServiceName, keys.Master)
	data, masters := port.Data(), s.recallMasters()
	measure.Route(port.HTTP, s.metrics.handler, s.checkDisks)
	s.log.Info("chunkserver is up", "address", s.address, "replicas", s.usage().Replicas)

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return port.Serve(running) })
	group.Go(func() error { s.accept(running, data); return nil })
	group.Go(func() error { return masters.follow(running) })
	return group.Wait()
}

func (s *server) usage() store.Usage {
	u := s.store.Usage()
	u.FailedDisks = append(u.FailedDisks, s.identity.failed...)
	return u
}

// checkDisks returns an error if the server has no disk left to serve from.
func (s *server) checkDisks() error {
	if len(s.usage().FailedDisks) == len(s.config.Dirs) {
		return errors.New("every disk has failed")
	}
	return nil
}

// hostOf names the machine. Each loopback address but the usual ones stands for
// a machine of its own, so that one machine can play several.
func hostOf(local *host.Host, address string) (string, error) {
	if at, err := netip.ParseAddrPort(address); err == nil {
		if ip := at.Addr(); ip.Is4() && ip.IsLoopback() && ip.String() != "127.0.0.1" {
			return ip.String(), nil
		}
	}
	return local.Name()
}
