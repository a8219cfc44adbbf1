package chunkd

import (
	"net"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	model "github.com/prometheus/client_model/go"

	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/fs/wire"
)

// maxPeers bounds the peers counted by name. Later ones count as "other".
const maxPeers = 1024

type metrics struct {
	handler       http.Handler
	read, written prometheus.Counter
	readByPeer    *prometheus.CounterVec
	syncs         prometheus.Observer

	mu    sync.Mutex // Guards peers.
	peers map[string]bool
}

func newMetrics(s *server) *metrics {
	const prefix = "gfs_chunkserver_"
	set := measure.New(s.network.Keys)
	set.Gauge(prefix+"chunks", "Replicas held.", func() uint64 { return uint64(s.usage().Replicas) })
	set.Gauge(prefix+"capacity_bytes", "Space in all.", func() uint64 { return s.usage().Capacity })
	set.Gauge(prefix+"used_bytes", "Space that replicas take.", func() uint64 { return s.usage().Used })
	set.Gauge(prefix+"free_bytes", "Space left for replicas.", func() uint64 { return s.usage().Free })
	set.Gauge(prefix+"failed_disks", "Data directories given up.", func() uint64 { return uint64(len(s.usage().FailedDisks)) })
	set.Gauge(prefix+"load", "Reads, write streams and orders in progress.", func() uint64 { return uint64(s.load.Load()) })
	set.Counter(prefix+"damaged_replicas_total", "Replicas found to be damaged.", s.store.Condemned.Load)
	return &metrics{
		handler:    set,
		read:       set.NewCounter(prometheus.CounterOpts{Name: prefix + "read_bytes_total", Help: "Chunk data sent to readers."}),
		written:    set.NewCounter(prometheus.CounterOpts{Name: prefix + "written_bytes_total", Help: "Chunk data written, copies included."}),
		readByPeer: set.NewCounterVec(prometheus.CounterOpts{Name: prefix + "peer_read_bytes_total", Help: "Chunk data sent, by the reader's IP address."}, []string{"peer"}),
		syncs:      set.NewHistogram(prometheus.HistogramOpts{Name: prefix + "sync_seconds", Help: "Time to sync clients' data to disk.", Buckets: measure.Latencies}),
		peers:      map[string]bool{},
	}
}

// fill tells a master how much data has passed, for its charts.
func (m *metrics) fill(beat *wire.HeartbeatRequest) {
	beat.BytesRead, beat.BytesWritten = total(m.read), total(m.written)
}

func total(c prometheus.Counter) uint64 {
	var value model.Metric
	_ = c.Write(&value) // A counter's cannot fail.
	return uint64(value.Counter.GetValue())
}

// readCounter returns the function that counts bytes sent to a peer.
func (m *metrics) readCounter(peer net.Addr) func(uint32) {
	ip, _, _ := net.SplitHostPort(peer.String())
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.peers[ip] && len(m.peers) >= maxPeers {
		ip = "other"
	}
	m.peers[ip] = true
	byPeer := m.readByPeer.WithLabelValues(ip)
	return func(n uint32) {
		m.read.Add(float64(n))
		byPeer.Add(float64(n))
	}
}
