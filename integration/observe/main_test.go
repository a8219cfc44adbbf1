// Package observe tests what operators see: the dashboard, the metrics, and gfsctl
// top, clients and doctor.
package observe

import (
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "5") // Whatever the cores: these mostly wait for leases and samples.
	os.Exit(cluster.Main(m))
}

var (
	must       = cluster.Must
	eventually = cluster.Eventually
	small      = cluster.Options{NoInline: true, Masters: 1, Chunkservers: 3}
	wholeFile  = fs.Lock{}
)

// ctlJSON decodes a report of gfsctl, whatever its exit status.
func ctlJSON[T any](t *testing.T, c *cluster.Cluster, args ...string) (value T) {
	t.Helper()
	r := c.TryCtl(append(args, "--json")...)
	if err := json.Unmarshal([]byte(r.Stdout), &value); err != nil {
		t.Fatalf("gfsctl %q: %v\n%s%s", args, err, r.Stdout, r.Stderr)
	}
	return value
}

func token(c *cluster.Cluster, use string, flags ...string) string {
	return strings.TrimSpace(c.Ctl(append([]string{"keys", "token", use}, flags...)...))
}

// get follows no redirect. header has names and values in turn.
func get(t *testing.T, url string, header ...string) (*http.Response, string) {
	t.Helper()
	return send(t, http.MethodGet, url, "", header...)
}

func send(t *testing.T, method, url, content string, header ...string) (*http.Response, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(content))
	must(t, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	must(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must(t, err)
	return reply, string(body)
}

// holdLock makes a file, and locks it until the test ends.
func holdLock(t *testing.T, client *fs.Client, name string, lock fs.Lock) *fs.File {
	t.Helper()
	f, err := client.Create(t.Context(), name)
	must(t, err)
	must(t, f.TryLock(lock))
	return f
}
