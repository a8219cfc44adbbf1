package fs_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/chunkd"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/host/simhost"
	"github.com/gfs/gfs/masterd"
)

// cluster runs its daemons in this process, so that the race detector sees them.
type cluster struct {
	masters, chunkservers []string
	stops                 map[string]func()
	clients               context.Context // Has the clients' host.
	simulated             bool
	inlineLimit           uint64
	capacities            []uint64 // Of the chunkservers. Zero is no limit.
}

// shared serves every test that breaks nothing, each in a directory of its own.
var shared *cluster

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "gfs-fs-test")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))
	slog.SetLogLoggerLevel(slog.LevelError)
	shared = &cluster{clients: ctx, inlineLimit: masterd.Defaults().InlineLimit}
	shared.start(dir, 1, freeAddresses(4), slices.Repeat([]context.Context{ctx}, 4))
	defer shared.stop()
	if err := os.Setenv("GFS_MASTERS", shared.masters[0]); err != nil {
		panic(err)
	}
	m.Run()
}

func freeAddresses(n int) (addresses []string) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			panic(err)
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}

// start runs a daemon at each address, on the host in its context. The masters come first.
func (c *cluster) start(dir string, masters int, addresses []string, hosts []context.Context) {
	c.masters, c.chunkservers, c.stops = addresses[:masters], addresses[masters:], map[string]func(){}
	for i, address := range addresses {
		ctx, cancel := context.WithCancel(hosts[i])
		var running sync.WaitGroup
		c.stops[address] = func() { cancel(); running.Wait() }
		running.Go(func() {
			if err := c.run(ctx, filepath.Join(dir, strconv.Itoa(i)), address, i < masters); err != nil && ctx.Err() == nil {
				panic(err)
			}
		})
	}
}

func (c *cluster) run(ctx context.Context, dir, address string, master bool) error {
	if !master {
		var capacity uint64
		if c.capacities != nil {
			capacity = c.capacities[slices.Index(c.chunkservers, address)]
		}
		return chunkd.Run(ctx, chunkd.Config{Dirs: []string{dir}, Listen: address, Masters: c.masters, Insecure: c.simulated, Capacity: capacity})
	}
	if err := os.Mkdir(dir, 0o700); err != nil { // Raft's libraries need a real one, on any host.
		return err
	}
	config := masterd.Defaults()
	config.Dir, config.Listen, config.Peers, config.Insecure = dir, address, c.masters, c.simulated
	config.InlineLimit = c.inlineLimit
	return masterd.Run(ctx, config)
}

func (c *cluster) stop() {
	for _, stop := range c.stops {
		stop()
	}
}

func (c *cluster) stopLeader(t *testing.T) {
	for _, master := range c.masters {
		if c.metric(t, master, "gfs_master_term") > 0 {
			c.stops[master]()
			return
		}
	}
	t.Error("there is no leader")
}

// simulate gives a test a cluster of its own, on simulated hosts and a fake clock. That
// clock moves only while all goroutines wait, so a busy machine fires no timer early.
// Every write goes to its chunkservers, however small.
func simulate(t *testing.T, masters, chunkservers int, test func(*testing.T, *cluster)) {
	simulateWithCapacities(t, masters, make([]uint64, chunkservers), test)
}

func simulateWithCapacities(t *testing.T, masters int, capacities []uint64, test func(*testing.T, *cluster)) {
	(&cluster{capacities: capacities}).simulate(t, masters, test)
}

func (c *cluster) simulate(t *testing.T, masters int, test func(*testing.T, *cluster)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		network := simhost.NewNetwork(1)
		var addresses []string
		var hosts []context.Context
		for i := range masters + len(c.capacities) {
			machine := network.Add(fmt.Sprint("daemon", i))
			addresses, hosts = append(addresses, machine.IP()+":7300"), append(hosts, machine.Start())
		}
		c.clients, c.simulated = network.Add("clients").Start(), true
		c.start(t.TempDir(), masters, addresses, hosts)
		t.Cleanup(func() {
			c.stop()
			time.Sleep(5 * time.Minute) // The libraries' last timers must fire before the bubble ends.
		})
		time.Sleep(5 * time.Second) // A leader is elected, and hears from the chunkservers.
		test(t, c)
	})
}

func (c *cluster) metric(t *testing.T, address, name string) int {
	t.Helper()
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		return host.From(c.clients).Net.Dial(ctx, address)
	}
	web := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	reply := must(web.Get("http://" + address + "/metrics"))
	defer reply.Body.Close()
	for line := range strings.Lines(string(must(io.ReadAll(reply.Body)))) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return int(must(strconv.ParseFloat(strings.TrimSpace(value), 64)))
		}
	}
	t.Fatalf("%s has no metric %s", address, name)
	return 0
}

// calls counts the first master's calls of one kind, "read" or "command", during work.
func (c *cluster) calls(t *testing.T, kind string, work func()) int {
	t.Helper()
	name := fmt.Sprintf("gfs_master_call_seconds_count{kind=%q}", kind)
	before := c.metric(t, c.masters[0], name)
	work()
	return c.metric(t, c.masters[0], name) - before
}
