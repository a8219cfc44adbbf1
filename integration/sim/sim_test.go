// Package sim runs a whole cluster in one process, on a fake clock, network and disks,
// and deals it faults under the workloads of package workload. The masters,
// chunkservers and clients are the shipped ones.
//
// A seed fixes the cluster's settings, the operations and the faults, but not how
// goroutines interleave. So a run that fails leaves its whole history in a file.
package sim

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/integration/internal/workload"
)

var (
	firstSeed = flag.Uint64("sim.seed", 0, "the first seed; 0 picks one")
	seeds     = flag.Uint64("sim.seeds", 2, "how many seeds to run")
	only      = flag.String("sim.faults", "", "a regular expression for the names of the faults to deal")
	failFast  = flag.Bool("sim.failfast", false, "start no seed after one has failed")
	histories = flag.String("sim.histories", os.TempDir(), "the directory for the histories of seeds that fail")
)

const (
	// faultyTime is for how long each seed deals faults.
	faultyTime = 2 * time.Minute
	// stuckAfter is real time. A wait on a sync.Mutex stops the fake clock, and so
	// does a loop that never waits.
	stuckAfter = 3 * time.Minute
)

// total adds up the seeds that have run.
var total = struct {
	sync.Mutex
	seeds, failures int
	fills           int // So many of the seeds had a filler in place of the workloads.
	counts          map[string]int
	faulty          time.Duration // Simulated time under faults and load.
}{counts: map[string]int{}}

func anyFailed() bool {
	total.Lock()
	defer total.Unlock()
	return total.failures > 0
}

func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	began := time.Now()
	code := m.Run()
	if total.seeds > 0 {
		for _, what := range slices.Sorted(maps.Keys(total.counts)) {
			fmt.Printf("%9d %s\n", total.counts[what], what)
		}
		took := time.Since(began)
		fmt.Printf("%v under faults took %v: %.0f times real time\n", total.faulty.Round(time.Second), took.Round(time.Second), total.faulty.Seconds()/took.Seconds())
		fmt.Printf("%d seeds, %d faults, %d failures\n", total.seeds, total.counts["faults"], total.failures)
	}
	os.Exit(code)
}

func TestSim(t *testing.T) {
	first := *firstSeed
	if first == 0 {
		first = 1 + rand.Uint64N(1e9)
	}
	fmt.Printf("make sim SEED=%d SEEDS=%d repeats this run\n", first, *seeds)
	t.Cleanup(func() {
		wanted := []string{"faults", "chunks compared", "terms led", codedChunks}
		if total.seeds > total.fills {
			wanted = append(wanted, workload.Checks...)
		}
		for _, what := range wanted {
			if total.counts[what] == 0 && !t.Failed() {
				t.Errorf("there were no %s", what)
			}
		}
	})
	for seed := first; seed < first+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			if *failFast && anyFailed() {
				t.SkipNow()
			}
			h := &history{seed: seed}
			stuck := time.AfterFunc(stuckAfter, func() {
				debug.SetTraceback("all")
				panic(fmt.Sprintf("seed %d is stuck; %s", seed, h.save()))
			})
			defer stuck.Stop()
			synctest.Test(t, func(t *testing.T) { simulate(t, h) })
		})
	}
}

// simulate runs one seed.
func simulate(t *testing.T, h *history) {
	c := newCluster(t, h)
	var faulty time.Duration
	err := c.boot()
	if err == nil {
		began := time.Now()
		c.Run(c.lanes(), c.resetConnections, c.growLog, c.changeCoding, c.keepColdFiles, c.readAsReleased, func(*rand.Rand) {
			for on := c.Sleep(faultyTime); on && c.fills && c.Counts()[filledAndFreed] == 0; {
				on = c.Sleep(time.Second)
			}
		})
		faulty = time.Since(began)
		if err = c.checkEnd(); err == nil && faulty < faultyTime && !h.failed() {
			err = fmt.Errorf("the run has ended after %v", faulty)
		}
	}
	if err != nil {
		h.fail(err.Error())
	}
	if h.failed() {
		t.Error(h.save())
	} else if testing.Verbose() {
		t.Log(h.save())
	}
	c.shutDown()

	total.Lock()
	defer total.Unlock()
	if total.seeds++; c.fills {
		total.fills++
	}
	total.faulty += faulty
	total.counts["terms led"] += h.terms()
	if t.Failed() {
		total.failures++
	}
	if c.Load != nil {
		for what, n := range c.Counts() {
			total.counts[what] += n
		}
	}
}
