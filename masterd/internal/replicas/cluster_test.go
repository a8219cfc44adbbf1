package replicas

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

const (
	deadAfter = 20 * time.Second
	mib       = 1 << 20
)

// cluster is a master's Table with fake chunkservers, on a fake clock.
type cluster struct {
	*Table
	t          *testing.T
	catalog    *catalog
	config     Config
	ctx        context.Context
	background sync.WaitGroup
	authority  *wire.Authority
	resign     context.CancelFunc

	mu      sync.Mutex // Guards what follows, every fake, and Table for the fakes.
	fakes   []*fake
	orders  []order
	network func(kind string) (delay time.Duration, lost bool)
	lag     func() time.Duration // Of a heartbeat.
}

// story runs a test on servers named "address", "address/rack" or
// "address/rack/host". It begins with no master: see boot and start.
func story(t *testing.T, servers string, tell func(*cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		c := &cluster{t: t, catalog: new(catalog), ctx: ctx, authority: new(wire.Authority), network: promptNetwork}
		c.lag = func() time.Duration { return 0 }
		c.config = Config{
			Catalog: c.catalog, DeadAfter: deadAfter, Logger: slog.New(slog.DiscardHandler),
			Dial: func(address string) (wire.ChunkServerClient, error) { return line{c, address}, nil },
		}
		defer c.background.Wait()
		defer cancel()
		for name := range strings.FieldsSeq(servers) {
			c.join(name)
		}
		tell(c)
	})
}

// boot starts a master that knows nothing, and leaves the last one running.
func (c *cluster) boot() {
	table := New(c.config)
	c.t.Cleanup(table.Close)
	c.do(func() { c.Table = table })
}

// lead begins a term. The last one goes on unless it was resigned.
func (c *cluster) lead() {
	ctx, cancel := context.WithCancel(c.ctx)
	table, a := c.Table, &wire.Authority{Term: c.authority.Term + 1}
	c.authority, c.resign = a, cancel
	c.background.Go(func() { table.Lead(ctx, a) })
}

// start boots a leader, and waits until it has its reports.
func (c *cluster) start() {
	c.t.Helper()
	c.boot()
	c.lead()
	c.await(5*time.Second, "reports", func() bool { return !c.Status().Collecting })
}

func (c *cluster) do(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *cluster) join(name string) *fake {
	parts := append(strings.Split(name, "/"), "", "")
	f := &fake{address: parts[0], rack: parts[1], host: parts[2], capacity: 10 << 30, disk: map[uint64]stored{}, page: 1000, level: wire.NewestLevel}
	if f.host == "" {
		f.host = "host-" + f.address
	}
	f.verified = map[uint64]time.Time{}
	f.restart()
	c.do(func() { f.id, c.fakes = string(rune('A'+len(c.fakes))), append(c.fakes, f) })
	c.background.Go(func() {
		for host.Sleep(c.ctx, heartbeatEvery) {
			c.mu.Lock()
			table, lag := c.Table, c.lag()
			if table == nil || f.down || f.mute {
				c.mu.Unlock()
				continue
			}
			beat := f.heartbeat()
			c.mu.Unlock()
			if !host.Sleep(c.ctx, lag) {
				return
			}
			if restart, _ := table.Heartbeat(beat); restart {
				c.do(func() { down := f.down; f.restart(); f.down = down })
			}
		}
	})
	return f
}

// at returns the running server at an address, or nil. The caller holds mu.
func (c *cluster) at(address string) *fake {
	for _, f := range c.fakes {
		if f.address == address && !f.down {
			return f
		}
	}
	return nil
}

// on changes the newest server that has the address.
func (c *cluster) on(address string, change func(*fake)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range slices.Backward(c.fakes) {
		if f.address == address {
			change(f)
			return
		}
	}
	c.t.Fatalf("no server %s", address)
}

func (c *cluster) kill(addresses string) {
	for address := range strings.FieldsSeq(addresses) {
		c.on(address, func(f *fake) { f.down = true })
	}
}

func (c *cluster) revive(address string) { c.on(address, (*fake).restart) }

func (c *cluster) put(address string, chunk Chunk, r stored) {
	c.on(address, func(f *fake) { f.disk[chunk.Handle] = r })
}

// write makes a sealed chunk of one MiB on the given servers.
func (c *cluster) write(copies int, addresses string) Chunk {
	chunk := c.catalog.allocate(Chunk{Length: mib, Copies: copies})
	for address := range strings.FieldsSeq(addresses) {
		c.put(address, chunk, stored{length: mib})
	}
	return chunk
}

func (c *cluster) writeMany(n, copies int, addresses string) (chunks []Chunk) {
	for range n {
		chunks = append(chunks, c.write(copies, addresses))
	}
	return chunks
}

func (c *cluster) update(handle uint64, chunk Chunk) {
	c.catalog.replace(handle, chunk)
	c.Changed(handle)
}

// sound lists who has a good replica, running or not. The caller holds mu.
func (c *cluster) sound(chunk Chunk) (list []*fake) {
	for _, f := range c.fakes {
		if r, ok := f.disk[chunk.Handle]; ok && r.length >= chunk.Length && r.rot == 0 && r.digest == 0 {
			list = append(list, f)
		}
	}
	return list
}

// where names the running servers that have a good replica.
func (c *cluster) where(chunk Chunk) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var list []string
	for _, f := range c.sound(chunk) {
		if !f.down {
			list = append(list, f.address)
		}
	}
	return sorted(list)
}

func sorted(list []string) string { return strings.Join(slices.Sorted(slices.Values(list)), " ") }

func (c *cluster) holds(address string) (n int) {
	c.on(address, func(f *fake) { n = len(f.disk) })
	return n
}

func (c *cluster) given(kind string) []order {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.orders), func(o order) bool { return o.kind != kind })
}

func (c *cluster) state(address string) string {
	for _, s := range c.Status().Servers {
		if s.Address == address {
			return s.State
		}
	}
	return ""
}

// await fails the test unless the condition comes true within so much fake time.
func (c *cluster) await(limit time.Duration, what string, condition func() bool) {
	c.t.Helper()
	for end := time.Now().Add(limit); ; time.Sleep(tick) {
		if synctest.Wait(); condition() {
			return
		}
		if time.Now().After(end) {
			c.t.Fatalf("waited %v for %s; status is %v", limit, what, c.Status())
		}
	}
}

func (c *cluster) awaitHealth(limit time.Duration, under, missing uint64) {
	c.t.Helper()
	c.await(limit, "health", func() bool { s := c.Status(); return s.UnderReplicated == under && s.Missing == missing })
}

func (c *cluster) awaitAt(limit time.Duration, chunk Chunk, addresses string) {
	c.t.Helper()
	c.await(limit, "replicas on "+addresses, func() bool {
		return c.where(chunk) == addresses && sorted(c.Locate(chunk, "")) == addresses
	})
}

// quiet fails the test if anything is built or deleted in so much fake time.
func (c *cluster) quiet(d time.Duration) {
	c.t.Helper()
	builds, deletes := len(c.given("build")), len(c.given("delete"))
	time.Sleep(d)
	if more := slices.Concat(c.given("build")[builds:], c.given("delete")[deletes:]); len(more) > 0 {
		c.t.Fatalf("%d needless orders, such as %v", len(more), more[0])
	}
}

func equal[T comparable](c *cluster, what string, got, want T) {
	c.t.Helper()
	if got != want {
		c.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
