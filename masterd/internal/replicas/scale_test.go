package replicas

import (
	"context"
	"flag"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

var (
	fleetChunks  = flag.Int("chunks", 200_000, "chunks in the benchmarks; the full size is 10000000")
	fleetServers = flag.Int("servers", 1000, "chunkservers in the benchmarks, a multiple of 20")
)

const (
	fleetRacks = 20
	reportPage = 4096
)

// fleet is many chunkservers that only report, and finish every copy at once.
type fleet struct {
	*Table
	catalog *catalog
	members []*member
	beats   sync.WaitGroup
}

type member struct {
	wire.ChunkServerClient
	beat           *wire.HeartbeatRequest
	down, complete atomic.Bool
	built, served  atomic.Int64
	fleet          *fleet

	mu     sync.Mutex // Guards untold.
	untold []uint64
}

func (m *member) Build(_ context.Context, req *wire.BuildRequest, _ ...grpc.CallOption) (*wire.OrderReply, error) {
	source, err := strconv.Atoi(req.Sources[0].Replicas[0])
	m.fleet.members[source].served.Add(1)
	m.built.Add(1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.untold = append(m.untold, req.Handle)
	return new(wire.OrderReply), err
}

func (*member) Verify(context.Context, *wire.VerifyRequest, ...grpc.CallOption) (*wire.OrderReply, error) {
	return new(wire.OrderReply), nil
}

func (*member) Delete(context.Context, *wire.DeleteRequest, ...grpc.CallOption) (*wire.OrderReply, error) {
	return new(wire.OrderReply), nil
}

// report sends one heartbeat, and reports whether there is more to tell.
func (m *member) report() bool {
	m.mu.Lock()
	page := m.untold[:min(len(m.untold), reportPage)]
	m.untold = m.untold[len(page):]
	more := len(m.untold) > 0
	m.mu.Unlock()
	replicas := make([]wire.Replica, len(page))
	for i, handle := range page {
		replicas[i].Handle, replicas[i].Length = handle, mib
		m.beat.Replicas = append(m.beat.Replicas, &replicas[i])
	}
	m.beat.Sequence++
	m.beat.Complete = m.beat.Complete || !more
	_, _ = m.fleet.Heartbeat(m.beat)
	m.beat.Replicas = nil
	m.complete.Store(m.beat.Complete)
	return more
}

// newFleet puts each chunk on three racks, and keeps one handle in every stride.
func newFleet(chunks, stride int) *fleet {
	f := &fleet{catalog: &catalog{chunks: make([]Chunk, chunks*stride+1), count: chunks}}
	for i := range *fleetServers {
		name := strconv.Itoa(i)
		f.members = append(f.members, &member{fleet: f, beat: &wire.HeartbeatRequest{
			Server: name, Address: name, Host: name, Rack: strconv.Itoa(i % fleetRacks), Capacity: 1 << 44, Free: 1 << 44, Run: 1,
		}})
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range chunks {
		handle := uint64(1 + i*stride)
		f.catalog.chunks[handle] = Chunk{Handle: handle, Length: mib, Copies: 3}
		for _, rack := range random.Perm(fleetRacks)[:3] {
			m := f.members[rack+fleetRacks*random.IntN(len(f.members)/fleetRacks)]
			m.untold = append(m.untold, handle)
		}
	}
	for _, m := range f.members {
		random.Shuffle(len(m.untold), func(i, j int) { m.untold[i], m.untold[j] = m.untold[j], m.untold[i] })
	}
	return f
}

// boot starts a master, to which all members report at once.
func (f *fleet) boot(b *testing.B) {
	f.Table = New(Config{
		Catalog: f.catalog, DeadAfter: 5 * time.Second, Logger: slog.New(slog.DiscardHandler),
		Dial: func(address string) (wire.ChunkServerClient, error) {
			i, err := strconv.Atoi(address)
			return f.members[i], err
		},
	})
	b.Cleanup(func() { f.Close(); f.beats.Wait() })
	for _, m := range f.members {
		f.beats.Go(func() {
			for !m.down.Load() && (m.report() || host.Sleep(f.ctx, heartbeatEvery)) {
				runtime.Gosched()
			}
		})
	}
}

func (f *fleet) reported() bool {
	return !slices.ContainsFunc(f.members, func(m *member) bool { return !m.complete.Load() })
}

func (f *fleet) healthy() bool {
	s := f.Status()
	return f.reported() && !s.Collecting && s.UnderReplicated+s.Missing == 0
}

// probe times a Locate every few milliseconds until done.
func (f *fleet) probe(done func() bool) (waits []time.Duration) {
	for ; len(waits)%20 != 1 || !done(); time.Sleep(2 * time.Millisecond) {
		c := Chunk{Handle: 1 + rand.Uint64N(uint64(*fleetChunks)), Length: mib}
		start := time.Now()
		f.Locate(c, "7")
		waits = append(waits, time.Since(start))
	}
	return waits
}

func reportWaits(b *testing.B, waits []time.Duration) {
	slices.Sort(waits)
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "locate-p99-ms")
	b.ReportMetric(waits[len(waits)-1].Seconds()*1000, "locate-max-ms")
}

func heap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// load boots the fleet, and reports what its first reports cost.
func (f *fleet) load(b *testing.B) {
	var lists [][]uint64 // Kept, so that only the Table changes the heap.
	for _, m := range f.members {
		lists = append(lists, m.untold)
	}
	before, start := heap(), time.Now()
	f.boot(b)
	waits := f.probe(f.reported)
	b.ReportMetric(time.Since(start).Seconds(), "s-to-locate")
	reportWaits(b, append(waits, f.probe(f.healthy)...))
	b.ReportMetric(time.Since(start).Seconds(), "s-to-assess")
	b.ReportMetric((heap()-before)/float64(f.catalog.count), "B/chunk")
	runtime.KeepAlive(lists)
}

// Run the next three with -benchtime 1x.

func BenchmarkFirstReports(b *testing.B) {
	for b.Loop() {
		newFleet(*fleetChunks, 1).load(b)
	}
}

func BenchmarkFirstReportsOfSparseHandles(b *testing.B) {
	for b.Loop() {
		newFleet(*fleetChunks/20, 20).load(b)
	}
}

func BenchmarkRackLoss(b *testing.B) {
	for b.Loop() {
		f := newFleet(*fleetChunks, 1)
		f.boot(b)
		f.probe(f.healthy)
		f.beats.Go(func() { f.Lead(f.ctx, &wire.Authority{Term: 1}) })
		for i, m := range f.members {
			m.down.Store(i%fleetRacks == 0)
		}
		start := time.Now()
		waits := f.probe(func() bool { return !f.healthy() })
		b.ReportMetric(time.Since(start).Seconds(), "s-to-notice")
		reportWaits(b, append(waits, f.probe(f.healthy)...))
		b.ReportMetric(time.Since(start).Seconds(), "s-to-heal")
		var copies, mostBuilt, mostServed int64
		for _, m := range f.members {
			copies, mostBuilt, mostServed = copies+m.built.Load(), max(mostBuilt, m.built.Load()), max(mostServed, m.served.Load())
		}
		mean := float64(copies) / float64(f.Live())
		b.ReportMetric(float64(copies), "copies")
		b.ReportMetric(float64(mostBuilt)/mean, "max/mean-written")
		b.ReportMetric(float64(mostServed)/mean, "max/mean-read")
	}
}

func BenchmarkSteadyState(b *testing.B) {
	f := newFleet(*fleetChunks, 1)
	f.boot(b)
	f.probe(f.healthy)
	pick := func() uint64 { return 1 + rand.Uint64N(uint64(*fleetChunks)) }
	b.Run("Locate", func(b *testing.B) {
		for b.Loop() {
			f.Locate(Chunk{Handle: pick(), Length: mib}, "7")
		}
	})
	b.Run("Place", func(b *testing.B) {
		for b.Loop() {
			if _, err := f.Place(3, "7", nil); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("Status", func(b *testing.B) {
		for b.Loop() {
			f.Status()
		}
	})
	beat := &wire.HeartbeatRequest{Server: "extra", Address: "extra", Rack: "0", Complete: true}
	b.Run("HeartbeatOfOneChange", func(b *testing.B) {
		for b.Loop() {
			beat.Sequence++
			beat.Replicas = []*wire.Replica{{Handle: pick(), State: wire.Replica_GONE}}
			if restart, _ := f.Heartbeat(beat); restart {
				b.Fatal("refused")
			}
		}
	})
}
