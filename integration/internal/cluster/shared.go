package cluster

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// Share is one test's part of the cluster that tests share. Such tests may run
// side by side, and must not stop a process or change the whole cluster.
type Share struct {
	*Cluster
	// Home is an empty directory of the test's own, as a path in the cluster.
	Home string
	// A and B are that directory as seen through two mounts. As root, the mounts
	// admit other users.
	A, B string
}

var shared struct {
	mu      sync.Mutex // Guards cluster and ready.
	cluster *Cluster
	ready   bool
}

// Shared returns a part of the shared cluster, which it starts if need be.
func Shared(t testing.TB) Share {
	t.Helper()
	NeedFUSE(t)
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.cluster == nil {
		shared.cluster = newCluster(t, Options{})
	} else if !shared.ready {
		t.Fatal("the shared cluster did not start")
	}
	t.Cleanup(func() { shared.cluster.showLogs(t) })
	if !shared.ready {
		var flags []string
		if os.Geteuid() == 0 {
			flags = []string{"--allow-other"}
		}
		shared.cluster.start()
		shared.cluster.Mount(flags...)
		shared.cluster.Mount(flags...)
		shared.ready = true
	}
	view := shared.cluster.viewFor(t)
	a, err := os.MkdirTemp(view.mounts[0].Path, "test-")
	Must(t, err)
	Must(t, os.Chmod(a, 0o755))
	home := "/" + filepath.Base(a)
	s := Share{Cluster: view, Home: home, A: a, B: view.mounts[1].Join(home)}
	// The view's own mounts get a directory of their own, and end with the test.
	view.mounts = nil
	view.Dir, err = os.MkdirTemp(view.Dir, "view-")
	Must(t, err)
	Must(t, os.Chmod(view.Dir, 0o755))
	t.Cleanup(func() {
		view.showLogs(t)
		for _, m := range view.mounts {
			m.leave()
		}
	})
	return s
}

// viewFor returns a copy of c that reports failures to t.
func (c *Cluster) viewFor(t testing.TB) *Cluster {
	view := *c
	view.t = t
	adopt := func(processes []*Process) (copies []*Process) {
		for _, p := range processes {
			own := *p
			own.cluster = &view
			copies = append(copies, &own)
		}
		return copies
	}
	view.Masters, view.Chunkservers = adopt(c.Masters), adopt(c.Chunkservers)
	return &view
}

// leave ends a mount gently if it can, so that its lease and delegations hold up no other test.
func (m *Mount) leave() {
	defer m.Kill()
	if m.Running() && m.tryUnmount() {
		m.Wait()
	}
}

func stopShared() {
	if shared.cluster != nil {
		shared.cluster.stop()
	}
}
