// Package measure has what every gfs process tells Prometheus. Anybody may read
// metrics, so none may hold a file's name, and none may be costly.
package measure

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
)

// The names of the metrics that gfsctl doctor reads.
const (
	BuildInfo         = "gfs_build_info"
	CertificateExpiry = "gfs_certificate_expiry_timestamp_seconds"
	MasterDiskFree    = "gfs_master_disk_free_bytes"
)

// maxScrapes bounds the scrapes in progress. One more gets status 503.
const maxScrapes = 16

// Latencies are the buckets of every histogram of time: from 0.1 ms to 26 s.
var Latencies = prometheus.ExponentialBuckets(0.0001, 2, 19)

// Set is one process's metrics, and the handler that serves them.
type Set struct {
	promauto.Factory
	http.Handler
	registry *prometheus.Registry
}

// New returns a set that has the runtime's metrics, the release and, if there are
// keys, when they expire.
func New(k *keys.Keys) Set {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s := Set{promauto.With(registry), promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}), registry}
	s.NewGauge(prometheus.GaugeOpts{Name: BuildInfo, Help: "Always 1.", ConstLabels: prometheus.Labels{"release": wire.Release()}}).Set(1)
	if k != nil {
		s.Gauge(CertificateExpiry, "When this process's certificate expires.", func() uint64 { return uint64(k.Principal().Expires.Unix()) })
	}
	return s
}

// Route has mux answer /metrics with metrics, and /healthz with "ok". While check
// returns an error, /healthz gives status 503 and that error's text. Check may be nil.
func Route(mux *http.ServeMux, metrics http.Handler, check func() error) {
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if check != nil {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	})
}

// Gauge adds a value that is read at each scrape.
func (s Set) Gauge(name, help string, value func() uint64) {
	s.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
}

// Gauges adds a gauge for each value of a label.
func (s Set) Gauges(name, help, label string, values []string, value func(string) uint64) {
	for _, v := range values {
		s.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{label: v}}, func() float64 { return float64(value(v)) })
	}
}

// KnownGauges is Gauges for values that are read together, and are absent while unknown.
func (s Set) KnownGauges(name, help, label string, values func() map[string]uint64) {
	desc := prometheus.NewDesc(name, help, []string{label}, nil)
	s.registry.MustRegister(knownGauges{desc, values})
}

type knownGauges struct {
	desc   *prometheus.Desc
	values func() map[string]uint64
}

func (g knownGauges) Describe(out chan<- *prometheus.Desc) { out <- g.desc }

func (g knownGauges) Collect(out chan<- prometheus.Metric) {
	for label, value := range g.values() {
		out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, float64(value), label)
	}
}

// Counter is Gauge for a value that only rises.
func (s Set) Counter(name, help string, value func() uint64) {
	s.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
}

// Bit returns 1 for true, and 0 for false.
func Bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
