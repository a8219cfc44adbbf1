// Package workload has clients use a cluster while faults are dealt to it, and checks
// every answer that they get against the promises in docs/guarantees.md. The chaos
// test runs it on real processes, and the simulator on simulated ones.
//
// Workloads go in rounds, each checked and then forgotten, so that a long run
// needs no more memory or disk than a short one. The seed decides the faults and
// the operations, but not how they interleave.
package workload

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/host"
)

// hangAfter is longer than a call may take to fail.
const hangAfter = 90 * time.Second

// Checks names the counts that a run must have for its silence to mean anything.
var Checks = []string{"name operations checked", "records checked", "file versions checked", "sequences checked", "locks checked", "publications checked", "snapshots", "directory snapshots checked", "old files read again"}

// Alarming finds the lines of a log that show a failure which a later restart or
// repair hides.
var Alarming = regexp.MustCompile(`(?m)^.*(panic|fatal error|DATA RACE|replicas differ|differs from the leader).*$`)

// Config describes a Load.
type Config struct {
	Seed uint64
	// Pace is the mean of a worker's pause between two steps.
	Pace time.Duration
	// Most writes are of up to UsualSize bytes, and no file or record is larger than MaxSize.
	UsualSize, MaxSize int

	// Instead, if set, is repeated in place of the workloads, and should use Steady. It
	// calls progressed after each operation, since faults wait for one that takes long.
	Instead func(random *rand.Rand, progressed func()) error

	// Library and Steady are never killed, and Library is made by the function of that
	// name. Writeback has the option of that name.
	Library, Steady, Victim, Writeback *Client
	Admin                              *fs.Client

	// Log takes the history, a line at a time. Fail is called after a line that tells
	// of a broken promise.
	Log  func(string)
	Fail func()
	// Unblock must end all calls. It is called if a worker hangs.
	Unblock func()
}

// Load is the workloads of one run. It is safe for concurrent use.
type Load struct {
	Config
	began   time.Time
	clock   atomic.Int64  // The last result of now.
	streams atomic.Uint64 // Of random numbers.
	ctx     context.Context
	// Stop ends the run.
	Stop context.CancelFunc

	workers []*worker
	editors []*editor
	archive archive

	mu      sync.Mutex // Guards counts and claimed.
	counts  map[string]int
	claimed map[string]bool
}

// worker repeats one step of a workload.
type worker struct {
	name      string
	client    *Client
	step      func() error
	random    *rand.Rand
	busySince atomic.Int64 // When its step, or a part of a long one, began; never between steps.
}

// New makes the directories in which the workloads run.
func New(config Config) (*Load, error) {
	l := &Load{Config: config, began: time.Now(), counts: map[string]int{}, claimed: map[string]bool{}}
	for _, dir := range append([]string{"names", "records", "files", "snapshots", historyTop, historyAside}, sequenceHomes...) {
		if err := l.Admin.Mkdir(background, dir, 0o755); err != nil {
			return nil, err
		}
	}
	l.ctx, l.Stop = context.WithCancel(background)
	if l.Instead != nil {
		var w *worker
		w = l.addWorker("the workload", l.Steady, func() error { return l.Instead(w.random, func() { w.busySince.Store(l.now()) }) })
		return l, nil
	}
	l.addNameWorkers()
	l.addRecordWorkers()
	l.addFileWorkers()
	l.addSequenceWorkers()
	l.addCounterWorkers()
	l.addPublishers()
	l.addAuditor()
	l.addHistorian()
	return l, nil
}

// Run runs the workloads, the lanes and the other tasks. It returns once one of
// those tasks has, or a promise is broken, and all faults have ended.
func (l *Load) Run(lanes []Lane, others ...func(*rand.Rand)) {
	var tasks sync.WaitGroup
	for _, w := range l.workers {
		tasks.Go(func() { l.work(w) })
	}
	for _, lane := range lanes {
		others = append(others, func(random *rand.Rand) { l.inflict(lane, random) })
	}
	for _, task := range others {
		random := l.NewRandom()
		tasks.Go(func() {
			defer l.Stop()
			task(random)
		})
	}
	l.watch(&tasks)
	for _, e := range l.editors {
		e.close()
	}
}

// NewRandom returns the next of the seed's streams of numbers.
func (l *Load) NewRandom() *rand.Rand { return rand.New(rand.NewPCG(l.Seed, l.streams.Add(1))) }

// now returns the nanoseconds since the run began, but never the same twice: a fake
// clock does not move between one call's return and the next call.
func (l *Load) now() int64 {
	for {
		last := l.clock.Load()
		if next := max(last+1, int64(time.Since(l.began))); l.clock.CompareAndSwap(last, next) {
			return next
		}
	}
}

// Logf adds a line to the history.
func (l *Load) Logf(format string, args ...any) { l.Log(fmt.Sprintf(format, args...)) }

// Failf reports a broken promise, and ends the run.
func (l *Load) Failf(format string, args ...any) {
	l.Logf("BROKEN: "+format, args...)
	l.Fail()
	l.Stop()
}

// Count adds to one of the run's counts.
func (l *Load) Count(what string, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what] += n
}

// Counts returns what has been counted so far. That has "faults", and the Checks.
func (l *Load) Counts() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.counts)
}

// Sleep reports whether the run is still on afterwards.
func (l *Load) Sleep(d time.Duration) bool { return host.Sleep(l.ctx, d) }

// pause is mostly short, so that steps come in bursts.
func (l *Load) pause(random *rand.Rand) time.Duration {
	if random.IntN(4) > 0 {
		return UpTo(random, l.Pace/8)
	}
	return UpTo(random, 8*l.Pace)
}

func (l *Load) addWorker(workload string, c *Client, step func() error) *worker {
	w := &worker{name: workload + " on the " + c.Name, client: c, step: step, random: l.NewRandom()}
	w.busySince.Store(never)
	l.workers = append(l.workers, w)
	return w
}

func (l *Load) work(w *worker) {
	for l.Sleep(l.pause(w.random)) {
		w.busySince.Store(l.now())
		if !w.client.down() {
			if err := w.step(); err != nil {
				l.Failf("%s: %v", w.name, err)
			}
		}
		w.busySince.Store(never)
	}
}

// awaitProgress waits for the steps that have been under way for long.
func (l *Load) awaitProgress() {
	since := l.now() - int64(10*time.Second)
	for _, w := range l.workers {
		for w.busySince.Load() < since && l.Sleep(20*time.Millisecond) {
		}
	}
}

// watch waits for the tasks, and fails the run if a worker hangs.
func (l *Load) watch(tasks *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		tasks.Wait()
		close(done)
	}()
	var longest time.Duration
	for longest < hangAfter {
		select {
		case <-done:
			l.Logf("the longest stall was %v", longest.Round(time.Second))
			return
		case <-time.After(time.Second):
		}
		for _, w := range l.workers {
			stalled := time.Duration(l.now() - w.busySince.Load())
			if longest = max(longest, stalled); stalled >= hangAfter {
				l.Failf("%s hangs", w.name)
			}
		}
	}
	l.Unblock()
	<-done
}
