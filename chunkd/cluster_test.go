package chunkd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

const (
	clusterID = "test-cluster"
	block     = wire.BlockSize
)

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t testing.TB, err error, kind wire.Kind) {
	t.Helper()
	if wire.KindOf(err) != kind {
		t.Fatalf("got %v (%s), want %s", err, wire.KindOf(err).String(), kind.String())
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func random(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// master keeps what chunkservers report, by the rules of chunk.proto.
type master struct {
	wire.UnimplementedMasterServer
	address, cluster string
	keys             string
	network          transport.Network
	tokens           *chunktoken.Issuer // Nil without keys.

	mu          sync.Mutex
	servers     map[string]*reported // By rack, which is unique to each node.
	refuse      int                  // Heartbeats still to be failed.
	revocations int
	leader      string // It follows this master.
}

type reported struct {
	last     *wire.HeartbeatRequest
	replicas map[uint64]*wire.Replica
	entries  int // Sent in this run.
}

func startMaster(t testing.TB, cluster string) *master { return startMasterWith(t, cluster, "") }

func startMasterWith(t testing.TB, cluster, keysDir string) *master {
	own, err := keys.Load(keysDir, keys.Master)
	must(t, err)
	m := &master{cluster: cluster, keys: keysDir, network: transport.Network{Keys: own}, servers: map[string]*reported{}}
	if own != nil {
		m.tokens = chunktoken.NewIssuer(time.Hour, leaseclock.Now)
	}
	port, err := m.network.Listen("127.0.0.1:0")
	must(t, err)
	m.address = port.Addr()
	port.Allow(wire.Master_Heartbeat_FullMethodName, keys.Chunkserver)
	wire.RegisterMasterServer(port.GRPC, m)
	var serving sync.WaitGroup
	serving.Go(func() { _ = port.Serve(t.Context()) })
	t.Cleanup(serving.Wait)
	return m
}

func (m *master) Heartbeat(_ context.Context, req *wire.HeartbeatRequest) (*wire.HeartbeatReply, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refuse > 0 {
		m.refuse--
		return &wire.HeartbeatReply{Failure: wire.Fail(wire.Kind_UNAVAILABLE)}, nil
	}
	if req.Cluster != "" && req.Cluster != m.cluster {
		return &wire.HeartbeatReply{Cluster: m.cluster, Failure: wire.Fail(wire.Kind_INCOMPATIBLE)}, nil
	}
	r := m.servers[req.Rack]
	if req.Sequence == 1 {
		r = &reported{replicas: map[uint64]*wire.Replica{}}
		m.servers[req.Rack] = r
	} else if r == nil || r.last.Run != req.Run || r.last.Sequence+1 != req.Sequence {
		return &wire.HeartbeatReply{Cluster: m.cluster, Restart: true}, nil
	}
	r.last, r.entries = req, r.entries+len(req.Replicas)
	for _, replica := range req.Replicas {
		r.replicas[replica.Handle] = replica
	}
	return &wire.HeartbeatReply{Cluster: m.cluster, Secrets: m.tokens.Secrets(m.revocations), Leader: m.leader}, nil
}

func (m *master) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// node is a chunkserver in this process.
type node struct {
	t         testing.TB
	master    *master
	config    Config
	env       environment
	address   string
	stop      func()
	orders    wire.ChunkServerClient
	onSync    atomic.Pointer[func() error] // Runs before each sync of a file.
	evictions atomic.Int32                 // From the page cache.
}

type hookedDisk struct {
	host.Disk
	node *node
}

func (d hookedDisk) OpenFile(path string, flags int) (host.File, error) {
	file, err := d.Disk.OpenFile(path, flags)
	if strings.HasSuffix(path, ".json.new") {
		return file, err
	}
	return hookedFile{file, d.node}, err
}

type hookedFile struct {
	host.File
	node *node
}

func (f hookedFile) Sync() error {
	if hook := f.node.onSync.Load(); hook != nil {
		if err := (*hook)(); err != nil {
			return err
		}
	}
	return f.File.Sync()
}

func (f hookedFile) Evict(offset, n int64) {
	f.node.evictions.Add(1)
	f.File.Evict(offset, n)
}

func (n *node) beforeSync(hook func() error) { n.onSync.Store(&hook) }

// startNodes starts a master and count chunkservers, each after adjust has seen it.
func startNodes(t testing.TB, count int, adjust ...func(int, *node)) (nodes []*node, addresses []string) {
	return startMaster(t, clusterID).startNodes(t, count, adjust...)
}

func (m *master) startNodes(t testing.TB, count int, adjust ...func(int, *node)) (nodes []*node, addresses []string) {
	for i := range count {
		n := &node{t: t, master: m, env: production}
		n.config = Config{Dirs: []string{t.TempDir()}, Listen: "127.0.0.1:0", Masters: []string{m.address}, Rack: fmt.Sprint(i), Keys: m.keys, Logger: quiet}
		for _, f := range adjust {
			f(i, n)
		}
		n.start()
		nodes, addresses = append(nodes, n), append(addresses, n.address)
	}
	return nodes, addresses
}

func (n *node) start() {
	n.master.locked(func() { delete(n.master.servers, n.config.Rack) })
	hooked := *host.Local
	hooked.Disk = hookedDisk{hooked.Disk, n}
	ctx, cancel := context.WithCancel(host.With(context.Background(), &hooked))
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx, n.config, n.env); err != nil {
			n.t.Errorf("chunkserver: %v", err)
		}
	})
	n.stop = func() { cancel(); running.Wait() }
	n.t.Cleanup(n.stop)
	n.await("a complete report", func(r *reported) bool { n.address = r.last.Address; return r.last.Complete })
	conn, err := n.master.network.DialGRPC(n.address, keys.Chunkserver)
	must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	n.orders = wire.NewChunkServerClient(conn)
}

func (n *node) await(what string, holds func(*reported) bool) {
	n.t.Helper()
	eventually(n.t, what, func() (ok bool) {
		n.master.locked(func() { r := n.master.servers[n.config.Rack]; ok = r != nil && holds(r) })
		return ok
	})
}

func (n *node) awaitReplica(handle uint64, state wire.Replica_State, length int) {
	n.t.Helper()
	n.await(fmt.Sprintf("chunk %d is %v with %d bytes", handle, state, length), func(r *reported) bool {
		replica := r.replicas[handle]
		return replica != nil && replica.State == state && int(replica.Length) == length
	})
}

func (n *node) path(handle uint64) string {
	n.t.Helper()
	for _, dir := range n.config.Dirs {
		if found, _ := filepath.Glob(fmt.Sprintf("%s/chunks/*/%016x.chunk", dir, handle)); len(found) == 1 {
			return found[0]
		}
	}
	n.t.Fatalf("chunk %d has no file", handle)
	return ""
}

const dataStart = 68 << 10 // Of a chunk file.

// flip damages one byte of a chunk's file.
func (n *node) flip(handle uint64, at int) {
	file, err := os.ReadFile(n.path(handle))
	must(n.t, err)
	file[at] ^= 0xff
	must(n.t, os.WriteFile(n.path(handle), file, 0o600))
}

func authority(term uint64) *wire.Authority { return &wire.Authority{Cluster: clusterID, Term: term} }

func outcome(reply *wire.OrderReply, err error) error {
	return errors.Join(err, reply.GetFailure().Err())
}

func (n *node) verify(handle uint64, length int) (uint64, error) {
	reply, err := n.orders.Verify(n.t.Context(), &wire.VerifyRequest{Authority: authority(1), Handle: handle, Length: uint32(length)})
	return reply.GetDigest(), outcome(reply, err)
}

func (n *node) delete(term uint64, handles ...uint64) error {
	return outcome(n.orders.Delete(n.t.Context(), &wire.DeleteRequest{Authority: authority(term), Handles: handles}))
}

func (n *node) build(handle uint64, sources ...*wire.BuildRequest_Source) error {
	return outcome(n.orders.Build(n.t.Context(), &wire.BuildRequest{Authority: authority(1), Handle: handle, Sources: sources}))
}

func openWriter(t testing.TB, handle uint64, chain ...string) *chunkio.Writer {
	t.Helper()
	w, err := chunkio.OpenWriter(t.Context(), transport.Network{}, clusterID, handle, chain, chunktoken.Token{})
	must(t, err)
	t.Cleanup(w.Close)
	return w
}

// put appends data and waits until it is durable.
func put(t testing.TB, w *chunkio.Writer, data []byte) error {
	for len(data) > 0 {
		n := min(len(data), wire.FrameSize)
		if _, err := w.Append(data[:n]); err != nil {
			return err
		}
		data = data[n:]
	}
	return w.Wait(t.Context(), uint32(wire.ChunkSize-w.Room()))
}

func writeChunk(t testing.TB, handle uint64, data []byte, chain ...string) {
	t.Helper()
	w := openWriter(t, handle, chain...)
	must(t, put(t, w, data))
	w.Close()
}

// read reads through a new Reader, which has no opinion of any server.
func read(t testing.TB, handle uint64, offset, n int, replicas ...string) ([]byte, error) {
	r := chunkio.NewReader(transport.Network{})
	defer r.Close()
	got := make([]byte, n)
	return got, r.Read(t.Context(), chunkio.Source{Handle: handle, Replicas: replicas}, uint32(offset), got)
}

func wantData(t testing.TB, handle uint64, offset int, want []byte, replicas ...string) {
	t.Helper()
	got, err := read(t, handle, offset, len(want), replicas...)
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("chunk %d has wrong bytes in %d at %d", handle, len(want), offset)
	}
}

func wantText(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v, want one line with %q", err, text)
	}
}
