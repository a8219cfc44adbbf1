// Package chaos breaks a real cluster at random while clients use it, and checks
// every answer that they get against the promises in docs/guarantees.md.
//
// Workloads go in rounds, each checked and then forgotten, so that a long run
// needs no more memory or disk than a short one. The seed decides the faults and
// the operations, but not how they interleave.
package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

const (
	// hangAfter is longer than a call may take to fail.
	hangAfter = 90 * time.Second
	// faultEvery is the longest that a run may take for each fault, on average.
	faultEvery = 6 * time.Second
	// overtime is how much longer a run goes on if it has done too little. A few
	// long pauses can use up a short one.
	overtime = time.Minute
)

type harness struct {
	t       *testing.T
	cluster *cluster.Cluster
	admin   *fs.Client
	began   time.Time
	seed    uint64
	streams atomic.Uint64 // Of random numbers.
	ctx     context.Context
	stop    context.CancelFunc

	// The library and the steady mount are never killed. The others are.
	library, steady, victim, writeback *client
	workers                            []*worker
	editors                            []*editor
	archive                            archive
	damage                             damage

	mu     sync.Mutex // Guards counts and busy.
	counts map[string]int
	busy   map[*cluster.Process]bool // Chunkservers that a fault has.
}

// worker repeats one step of a workload.
type worker struct {
	name     string
	client   *client
	step     func() error
	returned atomic.Int64 // When a step, or a part of a long one, last did.
}

// Run runs faults and workloads for the given time, and fails t on any broken promise.
func Run(t *testing.T, length time.Duration, seed uint64) {
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "nft", "nftables")
	cluster.NeedProgram(t, "strace", "strace")
	t.Logf("seed %d", seed)
	h := &harness{t: t, seed: seed, counts: map[string]int{}, busy: map[*cluster.Process]bool{}}
	h.damage.chunks = map[uint64]bool{}
	h.start()
	h.began = time.Now()
	h.ctx, h.stop = context.WithTimeout(context.Background(), length+overtime)
	defer h.stop()

	h.addNameWorkers()
	h.addRecordWorkers()
	h.addFileWorkers()
	h.addSequenceWorkers()
	h.addAuditor()
	var tasks sync.WaitGroup
	for _, w := range h.workers {
		tasks.Go(func() { h.work(w) })
	}
	for _, l := range h.lanes() {
		random := h.newRandom()
		tasks.Go(func() { h.inflict(l, random) })
	}
	random := h.newRandom()
	tasks.Go(func() { h.resetConnections(random) })
	tasks.Go(func() {
		defer h.stop()
		for going := h.sleep(length); going && len(h.shortfalls(length)) > 0; going = h.sleep(time.Second) {
		}
	})
	h.watch(&tasks)
	for _, e := range h.editors {
		e.close()
	}
	if !t.Failed() {
		h.checkEnd()
	}
	h.checkLogs()
	h.report(length)
}

func (h *harness) start() {
	h.cluster = cluster.Start(h.t, cluster.Options{
		Chunkservers: 4,
		MasterFlags:  strings.Fields("--dead-after 3s --trash-time 5s --session-timeout 10s --scrub-every 1m --audit-every 3s"),
		Prepare: func(p *cluster.Process) {
			if fillable(p) {
				cluster.UseMemoryDisks(p)
			}
		},
	})
	h.admin = h.cluster.Client()
	h.library = &client{name: "library", files: libraryFiles{h.cluster.Client()}}
	h.steady, h.victim, h.writeback = h.mount("steady mount"), h.mount("victim mount"), h.mount("writeback mount", "--writeback")
	for _, dir := range []string{"names", "records", "files", "snapshots"} {
		cluster.Must(h.t, h.admin.Mkdir(context.Background(), dir, 0o755))
	}
}

// fillable leaves one daemon of each kind on a real disk, where syncs take time.
func fillable(p *cluster.Process) bool { return !strings.HasSuffix(p.Name, "0") }

func (h *harness) mount(name string, flags ...string) *client {
	m := h.cluster.Mount(append(flags, "--allow-other")...)
	return &client{name: name, files: mountFiles{m.Path}, mount: m}
}

func (h *harness) newRandom() *rand.Rand { return rand.New(rand.NewPCG(h.seed, h.streams.Add(1))) }

func (h *harness) now() int64 { return int64(time.Since(h.began)) }

func (h *harness) logf(format string, args ...any) {
	h.t.Logf("%s %s", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (h *harness) failf(format string, args ...any) {
	h.logf("BROKEN: "+format, args...)
	h.t.Fail()
	h.stop()
}

func (h *harness) count(what string, n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts[what] += n
}

// sleep reports whether the run is still on afterwards.
func (h *harness) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-h.ctx.Done():
	}
	return h.ctx.Err() == nil
}

func (h *harness) addWorker(workload string, c *client, step func() error) *worker {
	w := &worker{name: workload + " on the " + c.name, client: c, step: step}
	h.workers = append(h.workers, w)
	return w
}

func (h *harness) work(w *worker) {
	for h.sleep(5 * time.Millisecond) {
		if !w.client.down() {
			if err := w.step(); err != nil {
				h.failf("%s: %v", w.name, err)
			}
		}
		w.returned.Store(h.now())
	}
	w.returned.Store(never)
}

// awaitProgress returns once every worker has got further.
func (h *harness) awaitProgress() {
	since := h.now()
	for _, w := range h.workers {
		for w.returned.Load() < since && h.sleep(20*time.Millisecond) {
		}
	}
}

// watch waits for the tasks. If a worker hangs, it ends every process, with its
// stacks in its log.
func (h *harness) watch(tasks *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		tasks.Wait()
		close(done)
	}()
	var longest time.Duration
	for longest < hangAfter {
		select {
		case <-done:
			h.logf("the longest stall was %v", longest.Round(time.Second))
			return
		case <-time.After(time.Second):
		}
		for _, w := range h.workers {
			stalled := time.Duration(h.now() - w.returned.Load())
			if longest = max(longest, stalled); stalled >= hangAfter {
				h.failf("%s hangs", w.name)
			}
		}
	}
	for _, p := range h.processes() {
		p.Signal(syscall.SIGQUIT)
	}
	<-done
}

func (h *harness) processes() []*cluster.Process {
	return append(h.cluster.Daemons(), h.steady.mount.Process, h.victim.mount.Process, h.writeback.mount.Process)
}
