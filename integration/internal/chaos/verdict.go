package chaos

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
	"github.com/gfs/gfs/integration/internal/workload"
)

// checkEnd checks the cluster at rest.
func (h *harness) checkEnd() {
	t, c := h.t, h.cluster
	for _, p := range h.processes() {
		if !p.Running() {
			t.Fatalf("%s has ended by itself", p.Name)
		}
	}
	chunks := map[uint64]cluster.Replica{}
	for _, p := range c.Chunkservers {
		maps.Copy(chunks, p.Replicas())
	}
	h.damage.Check(h.Load, maps.Keys(chunks))
	c.AwaitHealthy()
	cluster.Eventually(t, "a clean fsck", func() bool {
		r := c.TryCtl("fsck", "--deep")
		t.Log(r.Stdout, r.Stderr)
		return r.Code == 0
	})
	fresh := h.mount("fresh mount")
	cluster.Must(t, h.CheckArchive(fresh.Client))
	c.Await("the masters to agree", func(leader *wire.MasterStatus) bool {
		return !slices.ContainsFunc(c.Masters, func(p *cluster.Process) bool {
			s := p.Ask()
			return s == nil || s.Audited == 0 || s.Audited != leader.Audited || s.Hash != leader.Hash
		})
	})
	for _, client := range []*client{h.steady, h.victim, h.writeback, fresh} {
		if status := client.mount.Unmount(); status != 0 {
			t.Errorf("the %s ended with status %d", client.Name, status)
		}
	}
	var used float64
	for _, p := range c.Chunkservers {
		used += p.Metric("gfs_chunkserver_used_bytes")
	}
	h.Logf("the chunkservers hold %.0f MiB, and the leader %.0f inodes", used/(1<<20), c.Leader().Metric("gfs_master_inodes"))
}

// checkLogs finds the failures that a later restart or repair hides.
func (h *harness) checkLogs() {
	for _, p := range h.processes() {
		if line := workload.Alarming.FindString(p.Log()); line != "" {
			h.Failf("%s logged: %s", p.Name, line)
		}
	}
}

// report lists what was done, and fails a run that did too little to mean anything.
func (h *harness) report(length time.Duration) {
	for _, what := range slices.Sorted(maps.Keys(h.Counts())) {
		h.t.Logf("%8d %s", h.Counts()[what], what)
	}
	if h.t.Failed() {
		return
	}
	for _, shortfall := range h.shortfalls(length) {
		h.t.Error(shortfall)
	}
	if want := leastChecks(length); h.Counts()["chunks compared"] < want {
		h.t.Errorf("there were fewer than %d chunks compared", want)
	}
}

func leastChecks(length time.Duration) int { return 1 + int(length/(2*time.Minute)) }

// shortfalls lists the faults and checks of which a run has had too few so far.
func (h *harness) shortfalls(length time.Duration) (found []string) {
	need := func(what string, want int) {
		if h.Counts()[what] < want {
			found = append(found, fmt.Sprintf("there were fewer than %d %s", want, what))
		}
	}
	need("faults", int(length/faultEvery)+h.Counts()["remounts"]) // Those would make up for too few of the others.
	need("remounts", leastChecks(length))
	for _, what := range workload.Checks {
		need(what, leastChecks(length))
	}
	return found
}
