package chunkd

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/datadir"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

func claimedDir(t *testing.T, format int, cluster string) string {
	dir, err := datadir.Open(host.Local.Disk, t.TempDir(), "chunkserver", format)
	must(t, err)
	defer dir.Close()
	must(t, dir.Join(cluster))
	return dir.Path()
}

// brokenDir returns a path at which no directory can be made.
func brokenDir(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, nil, 0o600))
	return filepath.Join(path, "dir")
}

func TestBadStartsNameTheCause(t *testing.T) {
	nodes, _ := startNodes(t, 1)
	for text, spoil := range map[string]func(*Config){
		"choose another port":       func(c *Config) { c.Listen = nodes[0].address },
		"in use by another process": func(c *Config) { c.Dirs = append(c.Dirs, nodes[0].config.Dirs[0]) },
		"upgrade gfs":               func(c *Config) { c.Dirs = append(c.Dirs, claimedDir(t, 99, "")) },
		"is given twice":            func(c *Config) { c.Dirs = append(c.Dirs, c.Dirs[0]+"/.") },
		"leave the wrong one out":   func(c *Config) { c.Dirs = []string{claimedDir(t, 1, "a"), claimedDir(t, 1, "b")} },
		"cluster a, not test":       func(c *Config) { c.Dirs = []string{claimedDir(t, 1, "a")} },
		"cannot make":               func(c *Config) { c.Dirs = []string{brokenDir(t), brokenDir(t)} },
		"give --dir":                func(c *Config) { c.Dirs = nil },
		"give --masters":            func(c *Config) { c.Masters = nil },
		"give HOST:PORT":            func(c *Config) { c.Masters = []string{"nowhere"} },
	} {
		c := Config{Dirs: []string{t.TempDir()}, Listen: "127.0.0.1:0", Masters: nodes[0].config.Masters, Logger: quiet}
		spoil(&c)
		wantText(t, Run(t.Context(), c), text)
	}
}

func TestDirectoryWithoutItsIdentityJoinsNoOtherCluster(t *testing.T) {
	nodes, _ := startNodes(t, 1)
	n := nodes[0]
	n.stop()
	must(t, os.Remove(filepath.Join(n.config.Dirs[0], "identity.json")))
	n.config.Masters = []string{startMaster(t, "other").address}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	wantText(t, Run(ctx, n.config), "cluster "+clusterID+", not other")
}

func TestFailingDiskCostsOnlyItsChunks(t *testing.T) {
	dirs := []string{brokenDir(t), t.TempDir(), t.TempDir()}
	nodes, chain := startNodes(t, 1, func(_ int, n *node) { n.config.Dirs = dirs })
	n, data := nodes[0], random(1, block)
	writeChunk(t, 1, data, chain...)
	writeChunk(t, 2, data, chain...)
	n.awaitReplica(1, wire.Replica_CLOSED, block)
	lost := filepath.Dir(filepath.Dir(filepath.Dir(n.path(1))))
	must(t, os.RemoveAll(lost))
	n.awaitReplica(1, wire.Replica_GONE, 0)
	n.await("two failed disks", func(r *reported) bool { return slices.Equal(r.last.FailedDisks, []string{lost, dirs[0]}) })
	for handle := uint64(3); handle < 6; handle++ {
		writeChunk(t, handle, data, chain...)
	}
	wantData(t, 2, 0, data, chain...)
}

func TestHeartbeatsArePagedAndThenCostByChange(t *testing.T) {
	nodes, _ := startNodes(t, 1)
	n := nodes[0]
	writeChunk(t, 0, random(1, block), n.address)
	n.stop()
	// Starting reads only names and sizes, so links stand in for chunks.
	const count = heartbeatPage + 5
	for handle, first := 1, n.path(0); handle < count; handle++ {
		must(t, os.Link(first, fmt.Sprintf("%s/chunks/%02x/%016x.chunk", n.config.Dirs[0], handle%256, handle)))
	}
	n.start()
	n.master.locked(func() {
		if r := n.master.servers[n.config.Rack]; len(r.replicas) != count || r.last.Sequence < 3 {
			t.Errorf("complete after %d replicas in %d heartbeats", len(r.replicas), r.last.Sequence)
		}
	})
	must(t, n.delete(1, 3))
	n.awaitReplica(3, wire.Replica_GONE, 0)
	n.await("one more entry", func(r *reported) bool { return r.entries == count+1 })
}

func TestMasterThatForgetsOrFailsIsToldEverythingAgain(t *testing.T) {
	nodes, chain := startNodes(t, 1)
	n := nodes[0]
	writeChunk(t, 1, random(1, block), chain...)
	n.awaitReplica(1, wire.Replica_CLOSED, block)
	n.master.locked(func() { clear(n.master.servers) })
	n.awaitReplica(1, wire.Replica_CLOSED, block)
	n.master.locked(func() { n.master.refuse = 3 })
	must(t, n.delete(1, 1))
	n.await("the deletion is known", func(r *reported) bool {
		return r.last.Complete && (r.replicas[1] == nil || r.replicas[1].State == wire.Replica_GONE)
	})
}

type lineCounter struct {
	text  string
	lines atomic.Int32
}

func (c *lineCounter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), c.text) {
		c.lines.Add(1)
	}
	return len(line), nil
}

func TestUnreachableMasterIsLoggedOnceAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	dead := &lineCounter{text: refusingAddress(t)}
	nodes, _ := startNodes(t, 1, func(_ int, n *node) {
		n.config.Masters = []string{dead.text, n.master.address}
		n.config.Logger = slog.New(slog.NewTextHandler(dead, nil))
		n.config.Listen = "127.0.0.2:0"
	})
	nodes[0].await("idle heartbeats that name the host", func(r *reported) bool {
		return r.last.Sequence > 3 && r.last.Host == "127.0.0.2" && r.last.Cluster == clusterID
	})
	if n := dead.lines.Load(); n != 1 {
		t.Fatalf("%d log lines", n)
	}
}

func TestLeaderThatJoinedWhileTheChunkserverWasAwayIsFoundThroughAFollower(t *testing.T) {
	t.Parallel()
	follower, leader := startMaster(t, clusterID), startMaster(t, clusterID)
	follower.locked(func() { follower.leader = leader.address })
	follower.startNodes(t, 1)
	eventually(t, "a report to the leader", func() (heard bool) {
		leader.locked(func() { heard = len(leader.servers) == 1 })
		return heard
	})
}

func TestHealthAndMetrics(t *testing.T) {
	nodes, chain := startNodes(t, 1)
	get := func(path string) (int, string) {
		reply, err := http.Get("http://" + chain[0] + path)
		must(t, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		must(t, err)
		return reply.StatusCode, string(body)
	}
	writeChunk(t, 1, random(1, 2*block), chain...)
	wantData(t, 1, 0, random(1, block), chain...)
	for _, line := range []string{"chunks 1", "written_bytes_total 8192", "read_bytes_total 4096", `peer_read_bytes_total{peer="127.0.0.1"} 4096`} {
		eventually(t, line, func() bool { _, body := get("/metrics"); return strings.Contains(body, "gfs_chunkserver_"+line+"\n") })
	}
	if status, _ := get("/healthz"); status != http.StatusOK {
		t.Fatalf("healthy server: status %d", status)
	}
	nodes[0].awaitReplica(1, wire.Replica_CLOSED, 2*block)
	must(t, os.RemoveAll(nodes[0].config.Dirs[0]))
	if status, _ := get("/healthz"); status != http.StatusServiceUnavailable {
		t.Fatalf("server without a disk: status %d", status)
	}
}
