package observe

import (
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestMetrics(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, small)
	master, chunkserver := c.Masters[0], c.Chunkservers[0]
	host, _, _ := net.SplitHostPort(master.Address)
	address := host + ":7321"
	m := c.Mount("--metrics", address, "--timeout", "1s")
	m.Address = address

	data := cluster.Bytes(1, 1<<20)
	must(t, os.WriteFile(m.Join("secret"), data, 0o644))
	must(t, c.Client().WriteFile(t.Context(), "other-secret", data, 0o644))
	_, err := os.ReadFile(m.Join("other-secret"))
	must(t, err)
	if read, written := m.Metric("gfs_mount_read_bytes_total"), m.Metric("gfs_mount_written_bytes_total"); read != 1<<20 || written != 1<<20 {
		t.Errorf("the mount counts %v bytes read and %v written, of 1 MiB each", read, written)
	}
	if m.Metric(`gfs_mount_request_seconds_count{op="create"}`) != 1 || m.Metric("gfs_mount_connected") != 1 || chunkserver.Metric("gfs_chunkserver_sync_seconds_count") == 0 {
		t.Error("the create, the connection or the sync was not counted")
	}

	awaitCensus(t, master)
	offered := metricsIn(gatewayMetrics(t, c, host+":9870"))
	for _, p := range c.Chunkservers { // Only the one that was read from counts a peer.
		_, text := get(t, "http://"+p.Address+"/metrics")
		maps.Copy(offered, metricsIn(text))
	}
	for role, p := range map[keys.Role]*cluster.Process{keys.Master: master, keys.Chunkserver: chunkserver, keys.Admin: m.Process} {
		_, text := get(t, "http://"+p.Address+"/metrics")
		if strings.Contains(text, "secret") {
			t.Errorf("the metrics of %s name a file", p.Name)
		}
		maps.Copy(offered, metricsIn(text))
		own, err := keys.Load(c.Keys, role)
		must(t, err)
		if at := time.Unix(int64(p.Metric("gfs_certificate_expiry_timestamp_seconds")), 0); !at.Equal(own.Principal().Expires) {
			t.Errorf("%s says that its certificate expires at %v, not %v", p.Name, at, own.Principal().Expires)
		}
	}
	checkNames(t, offered)

	r := c.TryCtl("mount", t.TempDir(), "--foreground", "--metrics", address)
	cluster.Contains(t, r.Stderr, "give --metrics a free HOST:PORT")

	c.Chunkservers[1].Kill()
	eventually(t, "the metrics to show a lost chunkserver", func() bool {
		return master.Metric(`gfs_cluster_health{verdict="degraded"}`) == 1 && master.Metric(`gfs_cluster_health{verdict="ok"}`) == 0 &&
			master.Metric(`gfs_master_chunkservers{state="silent"}`) == 1 && master.Metric("gfs_master_chunks_under_replicated") > 0
	})
	master.Kill()
	if os.Mkdir(m.Join("d"), 0o755) == nil || m.Metric("gfs_mount_io_errors_total") == 0 || m.Metric("gfs_mount_connected") != 0 {
		t.Error("the mount's metrics do not show that it is cut off")
	}
}

// gatewayMetrics starts a gateway, and returns its metrics once it has answered a request.
func gatewayMetrics(t *testing.T, c *cluster.Cluster, address string) string {
	gateway := c.Command("gfsctl", "gateway", "--listen", address)
	must(t, gateway.Start())
	t.Cleanup(func() { _ = gateway.Wait() })
	eventually(t, "the gateway to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	get(t, "http://"+address+"/webhdfs/v1/?op=LISTSTATUS")
	_, text := get(t, "http://"+address+"/metrics")
	return text
}

var (
	metricPattern = regexp.MustCompile(`\b(gfs_[a-z_]+?)(?:_bucket|_sum|_count)?\b(?:\{(.*?)\})?`)
	labelPattern  = regexp.MustCompile(`(\w+)(?:\s*[=!~]+\s*".*?")?`)
)

// metricsIn returns the metrics that a text names, each with the sorted names of the
// labels that it gives them. A histogram's series are one metric.
func metricsIn(text string) map[string][]string {
	metrics := map[string][]string{}
	for _, metric := range metricPattern.FindAllStringSubmatch(text, -1) {
		labels := metrics[metric[1]]
		for _, label := range labelPattern.FindAllStringSubmatch(metric[2], -1) {
			if label[1] != "le" {
				labels = append(labels, label[1])
			}
		}
		slices.Sort(labels)
		metrics[metric[1]] = slices.Compact(labels)
	}
	return metrics
}

// checkNames compares the metrics that are offered, and their labels, with the rules and the manual.
func checkNames(t *testing.T, offered map[string][]string) {
	rules, err := os.ReadFile("../../tools/prometheus/alerts.yml")
	must(t, err)
	manual, err := os.ReadFile("../../docs/monitoring.md")
	must(t, err)
	used, listed := metricsIn(string(rules)), metricsIn(string(manual))
	if len(used) == 0 {
		t.Error("the alert rules name no metric")
	}
	for name, labels := range used {
		has, ok := offered[name]
		if !ok || slices.ContainsFunc(labels, func(label string) bool { return !slices.Contains(has, label) }) {
			t.Errorf("an alert rule names %s%v, which no process offers", name, labels)
		}
	}
	for name, labels := range offered {
		if got, ok := listed[name]; !ok || !slices.Equal(got, labels) {
			t.Errorf("the manual does not list %s%v", name, labels)
		}
	}
	for name := range listed {
		if _, ok := offered[name]; !ok {
			t.Errorf("the manual lists %s, which no process offers", name)
		}
	}
}
