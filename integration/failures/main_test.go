// Package failures tells one story of a failure in each test, on real processes.
package failures

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

const mib = 1 << 20

var (
	must       = cluster.Must
	eventually = cluster.Eventually
	quickDeath = []string{"--dead-after", "3s"}
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // The stories mostly wait.
	os.Exit(cluster.Main(m))
}

// start begins a story that runs beside the others.
func start(t *testing.T, options cluster.Options) *cluster.Cluster {
	t.Parallel()
	return cluster.Start(t, options)
}

// files is what a story has written, by name.
type files map[string][]byte

// store writes files through a client that then leaves, which seals their
// chunks. A file of 1 MiB or more has a chunk to itself.
func store(t testing.TB, c *cluster.Cluster, prefix string, sizes ...int) files {
	t.Helper()
	client, written := c.Client(), files{}
	for i, size := range sizes {
		name := fmt.Sprint(prefix, i)
		written[name] = cluster.Bytes(uint64(i+size), size)
		must(t, client.WriteFile(t.Context(), name, written[name], 0o644))
	}
	for name := range written {
		for _, err := range client.Extents(t.Context(), name, 0) { // It waits until the masters hold none of the bytes.
			must(t, err)
		}
	}
	must(t, client.Close())
	return written
}

// mixed is the sizes of some files of every kind.
var mixed = []int{0, 1, 5000, 70_000, mib, 3*mib + 17}

func same(t testing.TB, name string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes that are not the %d written", name, len(got), len(want))
	}
}

func (f files) checkOn(t testing.TB, m *cluster.Mount) {
	t.Helper()
	for name, want := range f {
		got, err := os.ReadFile(m.Join(name))
		must(t, err)
		same(t, name, got, want)
	}
}

func (f files) checkWith(t testing.TB, client *fs.Client) {
	t.Helper()
	for name, want := range f {
		got, err := client.ReadFile(t.Context(), name)
		must(t, err)
		same(t, name, got, want)
	}
}

// check reads the files through a new client.
func (f files) check(t testing.TB, c *cluster.Cluster) {
	t.Helper()
	client := c.Client()
	defer client.Close()
	f.checkWith(t, client)
}

func create(t testing.TB, path string, flag int) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|flag, 0o644)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func write(t testing.TB, f io.Writer, data []byte) {
	t.Helper()
	_, err := f.Write(data)
	must(t, err)
}

func firstExtent(t testing.TB, c *cluster.Cluster, name string) fs.Extent {
	t.Helper()
	client := c.Client()
	defer client.Close()
	for extent, err := range client.Extents(t.Context(), name, 0) {
		must(t, err)
		return extent
	}
	t.Fatalf("%s has no data", name)
	return fs.Extent{}
}

// locations returns, by chunk, the running chunkservers that have it on disk.
func locations(c *cluster.Cluster) map[uint64][]*cluster.Process {
	found := map[uint64][]*cluster.Process{}
	for _, p := range c.Chunkservers {
		for chunk := range p.Replicas() {
			if p.Running() {
				found[chunk] = append(found[chunk], p)
			}
		}
	}
	return found
}

// awaitCopies waits until the disks have exactly so many replicas of each chunk.
func awaitCopies(t testing.TB, c *cluster.Cluster, copies int) {
	t.Helper()
	eventually(t, fmt.Sprint(copies, " replicas of each chunk"), func() bool {
		all := locations(c)
		for _, servers := range all {
			if len(servers) != copies {
				return false
			}
		}
		return len(all) > 0
	})
}

func awaitState(c *cluster.Cluster, p *cluster.Process, state string) {
	c.Await(p.Name+" to be "+state, func(status *wire.MasterStatus) bool {
		return slices.ContainsFunc(status.Replicas.Servers, func(s *wire.ReplicaStatus_Server) bool {
			return s.Address == p.Address && s.State == state
		})
	})
}

func awaitHealth(t testing.TB, c *cluster.Cluster, health string) {
	t.Helper()
	eventually(t, "the health to be "+health, func() bool { return c.Status().Health == health })
}

func killAll(processes ...*cluster.Process) {
	for _, p := range processes {
		p.Kill()
	}
}

func startAll(processes ...*cluster.Process) {
	for _, p := range processes {
		p.Start()
	}
}
