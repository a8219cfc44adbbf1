package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// checkEnd checks the cluster at rest.
func (h *harness) checkEnd() {
	t, c := h.t, h.cluster
	for _, p := range h.processes() {
		if !p.Running() {
			t.Fatalf("%s has ended by itself", p.Name)
		}
	}
	h.checkReplicas()
	c.AwaitHealthy()
	cluster.Eventually(t, "a clean fsck", func() bool {
		r := c.TryCtl("fsck", "--deep")
		t.Log(r.Stdout, r.Stderr)
		return r.Code == 0
	})
	fresh := h.mount("fresh mount")
	for _, kept := range h.archive.entries {
		cluster.Must(t, kept.verify(fresh))
	}
	c.Await("the masters to agree", func(leader *wire.MasterStatus) bool {
		return !slices.ContainsFunc(c.Masters, func(p *cluster.Process) bool {
			s := p.Ask()
			return s == nil || s.Audited == 0 || s.Audited != leader.Audited || s.Hash != leader.Hash
		})
	})
	for _, client := range []*client{h.steady, h.victim, h.writeback, fresh} {
		if status := client.mount.Unmount(); status != 0 {
			t.Errorf("the %s ended with status %d", client.name, status)
		}
	}
	var used float64
	for _, p := range c.Chunkservers {
		used += p.Metric("gfs_chunkserver_used_bytes")
	}
	h.logf("the chunkservers hold %.0f MiB, and the leader %.0f inodes", used/(1<<20), c.Leader().Metric("gfs_master_inodes"))
}

// checkReplicas has every chunk's replicas compared. Only those that a fault has
// damaged may be bad.
func (h *harness) checkReplicas() {
	chunks := map[uint64]cluster.Replica{}
	for _, p := range h.cluster.Chunkservers {
		maps.Copy(chunks, p.Replicas())
	}
	for chunk := range chunks {
		health, err := h.admin.CheckChunk(context.Background(), chunk, true)
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		cluster.Must(h.t, err)
		if h.count("chunks compared", 1); len(health.Bad) > 0 && !h.damage.chunks[chunk] {
			h.failf("chunk %x was never damaged, but has bad replicas: %+v", chunk, health)
		}
	}
}

var alarming = regexp.MustCompile(`(?m)^.*(panic|fatal error|DATA RACE|replicas differ|differs from the leader).*$`)

// checkLogs finds the failures that a later restart or repair hides.
func (h *harness) checkLogs() {
	for _, p := range h.processes() {
		if line := alarming.FindString(p.Log()); line != "" {
			h.failf("%s logged: %s", p.Name, line)
		}
	}
}

// report lists what was done, and fails a run that did too little to mean anything.
func (h *harness) report(length time.Duration) {
	for _, what := range slices.Sorted(maps.Keys(h.counts)) {
		h.t.Logf("%8d %s", h.counts[what], what)
	}
	if h.t.Failed() {
		return
	}
	for _, shortfall := range h.shortfalls(length) {
		h.t.Error(shortfall)
	}
	if want := leastChecks(length); h.counts["chunks compared"] < want {
		h.t.Errorf("there were fewer than %d chunks compared", want)
	}
}

func leastChecks(length time.Duration) int { return 1 + int(length/(2*time.Minute)) }

// shortfalls lists the faults and checks of which a run has had too few so far.
func (h *harness) shortfalls(length time.Duration) (found []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	need := func(what string, want int) {
		if h.counts[what] < want {
			found = append(found, fmt.Sprintf("there were fewer than %d %s", want, what))
		}
	}
	need("faults", int(length/faultEvery))
	for _, what := range []string{"name operations checked", "records checked", "file versions checked", "sequences checked", "snapshots", "old files read again"} {
		need(what, leastChecks(length))
	}
	return found
}
