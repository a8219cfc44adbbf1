package observe

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

type client struct {
	ID, Keys, State string
	Locks           int
	Changes         float64 `json:"changes_per_second"`
	Written         float64 `json:"written_bytes_per_second"`
}

type clients struct {
	Clients []client
	Locks   []struct{ Client, Path, Lock string }
}

func TestTopAndClients(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, small), t.Context()
	teamKeys := t.TempDir()
	c.Ctl("keys", "issue", teamKeys, "--role=client", "--name", "builder")
	idle, busy := c.Client(), c.ClientWith(fs.Config{Keys: teamKeys})
	holdLock(t, idle, "a\x1b[2J\n", wholeFile)
	type top struct {
		Written float64 `json:"written_bytes_per_second"`
		Changes struct {
			P99 float64 `json:"p99_seconds"`
		}
		Chunkservers []struct {
			Written float64 `json:"written_bytes_per_second"`
		}
		Clients []client
	}
	eventually(t, "top to show the writer first", func() bool {
		must(t, busy.WriteFile(ctx, "f", cluster.Bytes(1, 100_000), 0o644))
		got := ctlJSON[top](t, c, "top")
		first := got.Clients[0]
		return got.Written > 0 && got.Changes.P99 > 0 && got.Chunkservers[2].Written > 0 && first.Keys == "builder" && first.Changes > 0 && first.Written > 0
	})
	cluster.Contains(t, c.Ctl("top"), "health: ok", c.Chunkservers[0].Address, "builder")
	cluster.Contains(t, c.Ctl("clients"), `exclusive flock  "/a\x1b[2J\n"`)

	id := ctlJSON[clients](t, c, "clients").Locks[0].Client
	for _, refused := range []struct {
		code int
		why  string
		args []string
	}{
		{1, "wrong role", []string{"top", "--keys", teamKeys}},
		{1, "wrong role", []string{"clients", "--keys", teamKeys}},
		{1, "wrong role", []string{"clients", "evict", id, "--keys", teamKeys}},
		{1, "no client has the id 2", []string{"clients", "evict", "2"}},
		{2, "not a client's id", []string{"clients", "evict", "builder"}},
		{2, "unknown command", []string{"clients", "list"}},
	} {
		if r := c.TryCtl(refused.args...); r.Code != refused.code || !strings.Contains(r.Stderr, refused.why) {
			t.Errorf("%q: %+v", refused.args, r)
		}
	}
	c.Masters[0].Kill()
	if r := c.TryCtl("top"); r.Code != 1 || !strings.Contains(r.Stdout, "health: down") {
		t.Errorf("top with no master: %+v", r)
	}
}

func TestEvictionFreesALiveClientsLocksAndTellsIt(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, small)
	m := c.Mount()
	f, err := os.Create(m.Join("f"))
	must(t, err)
	defer f.Close()
	must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	id := ctlJSON[clients](t, c, "clients").Locks[0].Client

	// The eviction outlives the command that asked for it.
	evict := c.Command("gfsctl", "clients", "evict", id)
	must(t, evict.Start())
	listed := func(want func(client) bool) bool {
		return slices.ContainsFunc(ctlJSON[clients](t, c, "clients").Clients, want)
	}
	eventually(t, "the eviction to begin", func() bool { return listed(func(c client) bool { return c.State == "evicting" }) })
	must(t, evict.Process.Kill())
	_ = evict.Wait()
	eventually(t, "the client to come back with another id", func() bool { return listed(func(c client) bool { return c.ID != id }) })

	if now := ctlJSON[clients](t, c, "clients"); len(now.Locks) > 0 || len(now.Clients) != 1 {
		t.Errorf("after the eviction: %+v", now)
	}
	if _, err := f.WriteString("late"); !errors.Is(err, syscall.EIO) {
		t.Errorf("writing with a lost lock: %v", err)
	}
	must(t, os.WriteFile(m.Join("new"), nil, 0o644))
	cluster.Contains(t, c.Masters[0].Log(), "evicting a client")
}

// A client that cannot hear of its eviction still holds a lease, and must not use
// it to show what has changed since.
func TestAnEvictedClientThatIsCutOffServesNothingStale(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, small), t.Context()
	m := c.Mount("--allow-other", "--timeout", "1s")
	id := ctlJSON[clients](t, c, "clients").Clients[0].ID
	writer := c.Client()
	must(t, writer.Symlink(ctx, "old", "link"))
	_, err := os.Readlink(m.Join("link"))
	must(t, err)
	c.Partition(cluster.Everything(m.Process))

	cluster.Contains(t, c.Ctl("clients", "evict", id), "evicted")
	must(t, writer.Remove(ctx, "link"))
	if target, err := os.Readlink(m.Join("link")); err == nil {
		t.Errorf("the mount still shows a link to %q", target)
	}
}

func TestTopRedrawsATerminalAndRestoresIt(t *testing.T) {
	t.Parallel()
	cluster.NeedProgram(t, "script", "bsdutils")
	c := cluster.Start(t, small)
	screen := t.TempDir() + "/screen"
	top := c.Command("script", "-qefc", "exec env TERM=xterm gfsctl top", screen)
	keyboard, err := top.StdinPipe()
	must(t, err)
	must(t, top.Start())
	drawn := func() []byte { text, _ := os.ReadFile(screen); return text }
	eventually(t, "two frames", func() bool { return bytes.Count(drawn(), []byte("\x1b[Jhealth: ok")) >= 2 })
	_, err = keyboard.Write([]byte{'C' & 0x1f})
	must(t, err)
	must(t, top.Wait())
	cluster.Contains(t, string(drawn()), "\x1b[?1049l")
}
