// Package chaos breaks a real cluster at random, with the kernel's own means, while
// the library and mounts run the workloads of package workload on it.
package chaos

import (
	"context"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
	"github.com/gfs/gfs/integration/internal/workload"
)

const (
	// faultEvery is the longest that a run may take for each fault, on average.
	faultEvery = 6 * time.Second
	// overtime is how much longer a run goes on if it has done too little. A few
	// long pauses can use up a short one.
	overtime = time.Minute
)

type harness struct {
	*workload.Load
	t       *testing.T
	cluster *cluster.Cluster
	damage  workload.Damage

	// The steady mount is never killed. The others are.
	steady, victim, writeback *client
}

// client is a mount, and the workloads' way to it.
type client struct {
	*workload.Client
	mount *cluster.Mount
}

// Run runs faults and workloads for the given time, and fails t on any broken promise.
func Run(t *testing.T, length time.Duration, seed uint64) {
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "nft", "nftables")
	cluster.NeedProgram(t, "strace", "strace")
	t.Logf("seed %d", seed)
	h := start(t, seed)
	h.Run(h.lanes(), h.resetConnections, func(*rand.Rand) {
		end := time.Now().Add(length + overtime)
		for going := h.Sleep(length); going && len(h.shortfalls(length)) > 0 && time.Now().Before(end); going = h.Sleep(time.Second) {
		}
	})
	if !t.Failed() {
		h.checkEnd()
	}
	h.checkLogs()
	h.report(length)
}

func start(t *testing.T, seed uint64) *harness {
	h := &harness{t: t, cluster: cluster.Start(t, cluster.Options{
		Chunkservers: 4,
		MasterFlags:  strings.Fields("--dead-after 3s --trash-time 5s --session-timeout 10s --scrub-every 1m --audit-every 3s"),
		Prepare: func(p *cluster.Process) {
			if fillable(p) {
				cluster.UseMemoryDisks(p)
			}
		},
	})}
	library := h.cluster.Client()
	h.steady, h.victim, h.writeback = h.mount("steady mount"), h.mount("victim mount"), h.mount("writeback mount", "--writeback")
	var err error
	h.Load, err = workload.New(workload.Config{
		Seed: seed, Pace: 5 * time.Millisecond, UsualSize: 64 << 10, MaxSize: 3 << 20,
		Library: &workload.Client{Name: "library", Files: workload.Library(func() (context.Context, *fs.Client) { return context.Background(), library })},
		Steady:  h.steady.Client, Victim: h.victim.Client, Writeback: h.writeback.Client, Admin: h.cluster.Client(),
		Log:  func(line string) { t.Log(time.Now().Format("15:04:05.000"), line) },
		Fail: t.Fail,
		// Each process leaves its stacks in its log.
		Unblock: func() {
			for _, p := range h.processes() {
				p.Signal(syscall.SIGQUIT)
			}
		},
	})
	cluster.Must(t, err)
	return h
}

// fillable leaves one daemon of each kind on a real disk, where syncs take time.
func fillable(p *cluster.Process) bool { return !strings.HasSuffix(p.Name, "0") }

func (h *harness) mount(name string, flags ...string) *client {
	m := h.cluster.Mount(append(flags, "--allow-other")...)
	return &client{&workload.Client{Name: name, Files: mountFiles{m.Path}}, m}
}

func (h *harness) processes() []*cluster.Process {
	return append(h.cluster.Daemons(), h.steady.mount.Process, h.victim.mount.Process, h.writeback.mount.Process)
}
