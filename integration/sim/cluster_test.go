package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gfs/gfs/chunkd"
	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/host/simhost"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/integration/internal/workload"
	"github.com/gfs/gfs/masterd"
)

const (
	trashTime = 5 * time.Second
	// patient is longer than a fault keeps a chunkserver from reporting.
	patient = 12 * time.Second
)

// settings is what a seed decides about its cluster.
type settings struct {
	withKeys  bool
	syncTime  time.Duration
	deadAfter time.Duration
	pace      time.Duration
	// fills has small chunkservers filled and freed, in place of the workloads.
	fills bool
	// growsLog has the masters write and send checkpoints, which takes megabytes of log.
	growsLog bool
	// losesDisks has chunkservers lose all that they have, and none lose a part. With
	// both kinds of fault a chunk could lose every copy, through no bug.
	losesDisks bool
	// servers is the number of chunkservers. Every code that is used outlives the loss of two, as three copies do.
	servers int
	// inlineLimit is the masters'. Small writes reach the lesser one all the time.
	inlineLimit uint64
}

// cluster is the simulated machines of one seed.
type cluster struct {
	*workload.Load
	settings
	history   *history
	network   *simhost.Network
	processes sync.WaitGroup
	damage    workload.Damage
	// root is a real directory, for the files that Raft's libraries open themselves.
	root, keys string

	// The operator's machine is never harmed. The library and the steady client are
	// never killed.
	operator                           *client
	operatorNetwork                    transport.Network
	library, steady, victim, writeback *client

	mu                    sync.Mutex // Guards the fields below.
	nodes                 []*node    // All that there have been.
	masters, chunkservers []*node
	founders              []string
}

// client is a node that runs the library.
type client struct {
	*node
	load    *workload.Client
	current atomic.Pointer[dialed]
}

type dialed struct {
	*fs.Client
	ctx context.Context
}

func newCluster(t *testing.T, h *history) *cluster {
	random := rand.New(rand.NewPCG(h.seed, 0))
	c := &cluster{history: h, network: simhost.NewNetwork(h.seed), settings: settings{
		withKeys:    random.IntN(4) == 0,
		syncTime:    workload.Pick(random, time.Millisecond, 5*time.Millisecond, 20*time.Millisecond),
		losesDisks:  random.IntN(3) == 0,
		pace:        workload.Pick(random, 200*time.Millisecond, 500*time.Millisecond, time.Second),
		deadAfter:   workload.Pick(random, 3*time.Second, patient),
		fills:       h.seed%6 == 0,
		growsLog:    random.IntN(3) == 0,
		servers:     workload.Pick(random, 4, 5, 5, 6),
		inlineLimit: workload.Pick[uint64](random, 0, 512<<10, 32<<20, 32<<20),
	}}
	h.add(fmt.Sprintf("seed %d: %+v", h.seed, c.settings))
	var err error
	// Syncs of a real disk would take real time.
	if c.root, err = os.MkdirTemp("/dev/shm", "gfs-sim-"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(c.root) })
	return c
}

// boot starts three masters, the chunkservers and the clients.
func (c *cluster) boot() (err error) {
	if c.withKeys {
		c.keys = filepath.Join(c.root, "keys")
		if err := keys.Init(c.keys); err != nil {
			return err
		}
		if c.operatorNetwork.Keys, err = keys.Load(c.keys, keys.Admin); err != nil {
			return err
		}
	}
	for range 3 {
		c.masters = append(c.masters, c.newMaster())
	}
	for range c.servers {
		c.chunkservers = append(c.chunkservers, c.newChunkserver())
	}
	c.founders = addresses(c.masters)
	for _, n := range c.daemons() {
		n.start()
	}
	c.operator = c.newClient("operator", fs.Config{})
	c.library, c.steady, c.victim = c.newClient("library", fs.Config{}), c.newClient("steady client", fs.Config{}), c.newClient("victim", fs.Config{})
	c.writeback = c.newClient("writeback client", fs.Config{Writeback: true})
	if c.history.failed() {
		return errors.New("the cluster did not start")
	}
	c.operatorNetwork.Net = host.From(c.operator.current.Load().ctx).Net
	if err := c.awaitHealthy(); err != nil {
		return err
	}
	config := workload.Config{
		Seed: c.history.seed, Pace: c.pace, UsualSize: 4 << 10, MaxSize: 200 << 10,
		Library: c.library.load, Steady: c.steady.load, Victim: c.victim.load, Writeback: c.writeback.load,
		Admin: c.operator.current.Load().Client, Log: c.history.add, Fail: func() {}, Unblock: c.killAll,
	}
	if c.fills {
		config.Instead = (&filler{cluster: c, kept: map[string][]byte{}}).fillAndFree
	}
	if c.Load, err = workload.New(config); err == nil {
		c.history.mu.Lock()
		defer c.history.mu.Unlock()
		c.history.stop = c.Stop
	}
	return err
}

func (c *cluster) newDaemon(kind string) *node {
	n := c.newNode(kind)
	n.address = n.IP() + ":7300"
	n.Name += "-" + n.IP()
	n.dir = filepath.Join(c.root, n.Name)
	return n
}

func (c *cluster) newMaster() *node {
	n := c.newDaemon("master")
	n.program = func(ctx context.Context) error {
		config := masterd.Defaults()
		config.Dir, config.Listen, config.Logger = n.dir, n.address, n.logger(ctx)
		config.Keys, config.Insecure = c.keys, !c.withKeys
		config.DeadAfter, config.TrashTime, config.SessionTimeout = c.deadAfter, trashTime, 10*time.Second
		config.ScrubEvery, config.AuditEvery, config.MinCopies = time.Minute, 5*time.Second, 2
		config.InlineLimit = c.inlineLimit
		if now := addresses(c.list(&c.masters)); slices.Equal(now, c.founders) && slices.Contains(now, n.address) {
			config.Peers = now
		} else {
			config.Join = slices.DeleteFunc(now, func(a string) bool { return a == n.address })
		}
		if err := os.MkdirAll(n.dir, 0o700); err != nil {
			return err
		}
		return masterd.Run(ctx, config)
	}
	return n
}

func (c *cluster) newChunkserver() *node {
	n := c.newDaemon("chunkserver")
	n.program = func(ctx context.Context) error {
		var capacity uint64
		if c.fills {
			capacity = smallCapacity
		}
		return chunkd.Run(ctx, chunkd.Config{
			Capacity: capacity,
			Dirs:     []string{n.dir}, Listen: n.address, Masters: addresses(c.list(&c.masters)),
			Keys: c.keys, Insecure: !c.withKeys, Logger: n.logger(ctx),
		})
	}
	return n
}

// newClient returns once the client has dialed, or has failed the run.
func (c *cluster) newClient(name string, config fs.Config) *client {
	n := &client{node: c.newNode(name)}
	n.load = &workload.Client{Name: name, Files: workload.Library(n.use)}
	n.program = func(ctx context.Context) error {
		config := config
		config.Masters, config.Keys, config.Logger = addresses(c.list(&c.masters)), c.keys, n.logger(ctx)
		library, err := fs.Dial(ctx, config)
		if err != nil {
			return err
		}
		n.current.Store(&dialed{library, ctx})
		<-ctx.Done()
		return library.Close()
	}
	n.restart()
	return n
}

// use returns the client's present process.
func (n *client) use() (context.Context, *fs.Client) {
	now := n.current.Load()
	return now.ctx, now.Client
}

// restart undoes a kill, and returns once the new process has dialed.
func (n *client) restart() {
	old := n.current.Load()
	n.start()
	for n.current.Load() == old && !n.cluster.history.failed() {
		time.Sleep(20 * time.Millisecond)
	}
}

// growLog commits large commands until the run ends, if the seed wants them.
func (c *cluster) growLog(*rand.Rand) {
	ctx, library := c.operator.use()
	for value := make([]byte, 60<<10); c.Sleep(150 * time.Millisecond); {
		if c.growsLog {
			c.must(library.SetXattr(ctx, ".", "user.ballast", value))
		}
	}
}

// list copies one of the cluster's lists.
func (c *cluster) list(nodes *[]*node) []*node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(*nodes)
}

// replace puts one node in another's place in one of the cluster's lists.
func (c *cluster) replace(nodes *[]*node, old, successor *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	(*nodes)[slices.Index(*nodes, old)] = successor
}

func (c *cluster) daemons() []*node { return append(c.list(&c.masters), c.list(&c.chunkservers)...) }

func (c *cluster) clients() []*node {
	return []*node{c.library.node, c.steady.node, c.victim.node, c.writeback.node}
}

func addresses(nodes []*node) (list []string) {
	for _, n := range nodes {
		list = append(list, n.address)
	}
	return list
}

func (c *cluster) killAll() {
	for _, n := range c.list(&c.nodes) {
		n.kill()
	}
}

// shutDown ends every goroutine. One that is left fails the bubble.
func (c *cluster) shutDown() {
	c.killAll()
	c.processes.Wait()
	time.Sleep(5 * time.Minute) // For the libraries' last timers.
}
