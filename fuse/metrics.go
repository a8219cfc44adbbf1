package fuse

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/fs/vfs"
)

// operations names the kernel's opcodes that are timed apart. The rest are "other".
var operations = map[uint32]string{
	1: "lookup", 3: "getattr", 4: "setattr", 9: "mkdir", 10: "unlink", 12: "rename", 14: "open", 15: "read", 16: "write",
	20: "fsync", 25: "flush", 28: "readdir", 33: "lockwait", 35: "create", 44: "readdir", 45: "rename",
}

// failures counts the calls that ended in EIO, on all of this process's mounts.
var failures atomic.Uint64

type metrics struct {
	handler       http.Handler
	read, written prometheus.Counter
	times         map[uint32]prometheus.Observer // By opcode.
	other         prometheus.Observer
}

func newMetrics(client *vfs.Client) *metrics {
	set := measure.New(client.Keys())
	set.Gauge("gfs_mount_connected", "1 while the mount has a leader.", func() uint64 { return measure.Bit(client.Gauges().Linked) })
	set.Gauge("gfs_mount_buffered_bytes", "Memory that holds written data until it is committed.", func() uint64 { return client.Gauges().Buffered })
	set.Gauge("gfs_mount_queued_changes", "Changes and writes that are not yet committed.", func() uint64 { return client.Gauges().Queued })
	set.Gauge("gfs_mount_cached_inodes", "Inodes in the client's cache.", func() uint64 { return client.Gauges().Cached })
	set.Counter("gfs_mount_io_errors_total", "Calls that failed with EIO.", failures.Load)
	times := set.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gfs_mount_request_seconds", Help: "Time to answer the kernel's requests.", Buckets: measure.Latencies,
	}, []string{"op"})
	m := &metrics{
		handler: set, times: map[uint32]prometheus.Observer{}, other: times.WithLabelValues("other"),
		read:    set.NewCounter(prometheus.CounterOpts{Name: "gfs_mount_read_bytes_total", Help: "File data given to the kernel."}),
		written: set.NewCounter(prometheus.CounterOpts{Name: "gfs_mount_written_bytes_total", Help: "File data taken from the kernel."}),
	}
	for opcode, name := range operations {
		m.times[opcode] = times.WithLabelValues(name)
	}
	return m
}

func (m *metrics) observe(opcode uint32, began time.Time) {
	times, ok := m.times[opcode]
	if !ok {
		times = m.other
	}
	times.Observe(time.Since(began).Seconds())
}

// Metrics returns a handler that serves the mount's metrics to Prometheus.
func (s *Server) Metrics() http.Handler { return s.metrics.handler }
