package failures

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// load writes and reads files, and appends to one that stays open and locked.
type load struct {
	rounds atomic.Int64
	t      *testing.T
	stop   func()
}

func startLoad(t *testing.T, writer, reader *cluster.Mount) *load {
	log := create(t, writer.Join("log"), os.O_APPEND)
	must(t, syscall.Flock(int(log.Fd()), syscall.LOCK_EX))
	round := func(i int64) error {
		name, data := fmt.Sprint("load", i%20), cluster.Bytes(uint64(i), 1+int(i%7)*50_000)
		if err := os.WriteFile(writer.Join(name), data, 0o644); err != nil {
			return err
		} else if got, err := os.ReadFile(reader.Join(name)); err != nil || !bytes.Equal(got, data) {
			return fmt.Errorf("%s is not what was written: %v", name, err)
		} else if _, err := log.Write([]byte{byte(i)}); err != nil {
			return err
		}
		return log.Sync()
	}
	ctx, cancel := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	l := &load{t: t, stop: func() { cancel(); worker.Wait() }}
	worker.Go(func() {
		for ; ctx.Err() == nil; l.rounds.Add(1) {
			if err := round(l.rounds.Load()); err != nil {
				t.Errorf("an application failed: %v", err)
				return
			}
		}
		if info, err := os.Stat(reader.Join("log")); err != nil || info.Size() != l.rounds.Load() {
			t.Errorf("after %d appends the log is %v, %v", l.rounds.Load(), info, err)
		}
	})
	t.Cleanup(l.stop)
	return l
}

func (l *load) awaitProgress() {
	from := l.rounds.Load()
	eventually(l.t, "the load to go on", func() bool { return l.t.Failed() || l.rounds.Load() > from+2 })
}

func refused(t *testing.T, c *cluster.Cluster, why string, args ...string) {
	t.Helper()
	r := c.TryCtl(args...)
	if r.Code != 1 {
		t.Fatalf("gfsctl %q gives %+v", args, r)
	}
	cluster.Contains(t, r.Stdout+r.Stderr, why)
}

func TestAllMastersAreReplacedUnderLoad(t *testing.T) {
	c := start(t, cluster.Options{})
	written, m := store(t, c, "f", mixed...), c.Mount()
	load := startLoad(t, m, c.Mount())
	for _, old := range c.Masters[:3] {
		p := c.StartJoiner()
		c.Ctl("master", "add", p.Address)
		if servers := p.Ask().GetReplicas().GetServers(); len(servers) != 3 {
			t.Errorf("%s votes, and has heard from %d chunkservers", p.Name, len(servers))
		}
		c.Ctl("master", "transfer", old.Address)
		c.Ctl("master", "remove", old.Address)
		if code := old.Wait(); code != 1 {
			t.Errorf("the removed master ends with status %d", code)
		}
		cluster.Contains(t, old.Log(), "has been removed")
		load.awaitProgress()
	}
	load.stop()
	var members []struct{ Address, Trouble string }
	must(t, json.Unmarshal([]byte(c.Ctl("master", "list", "--json")), &members))
	if got, want := fmt.Sprint(members), fmt.Sprintf("[{%s } {%s } {%s }]", c.Masters[3].Address, c.Masters[4].Address, c.Masters[5].Address); got != want {
		t.Errorf("the masters are %s, want %s", got, want)
	}

	// The chunkservers' command lines, and the first new master's, name only removed masters.
	killAll(c.Daemons()...)
	startAll(c.Daemons()...)
	written.checkOn(t, m)
	store(t, c, "later", mib).check(t, c)
	for _, old := range c.Masters[:3] {
		if code := old.Wait(); code != 1 {
			t.Errorf("the removed master starts again, and ends with status %d", code)
		}
	}

	// Running chunkservers still look for restored masters where their command lines say.
	backup := backUp(t, c)
	killAll(c.Masters...)
	c.Masters = c.Masters[:3]
	c.Restore(backup)
	written.check(t, c)
}

func TestRollingRestartUnderLoad(t *testing.T) {
	c := start(t, cluster.Options{})
	m := c.Mount()
	load := startLoad(t, m, m)
	for _, p := range c.Daemons() {
		eventually(t, "leave to stop "+p.Name, func() bool { return c.TryCtl("ok-to-stop", p.Address).Code == 0 })
		p.Signal(syscall.SIGTERM)
		p.Wait()
		load.awaitProgress()
		p.Start()
	}
}

func TestUnsafeStopsAndChangesAreRefused(t *testing.T) {
	c := start(t, cluster.Options{})
	store(t, c, "f", mib)
	leader, followers, servers := c.Leader(), c.Followers(), c.Chunkservers
	c.Ctl("ok-to-stop", leader.Address, servers[0].Address, servers[1].Address)
	refused(t, c, "a majority is 2", "ok-to-stop", followers[0].Address, followers[1].Address)
	killAll(followers[0], servers[2])
	refused(t, c, "no good replica in reach: 1", "ok-to-stop", servers[0].Address, servers[1].Address)
	refused(t, c, followers[0].Address+" does not answer", "ok-to-stop", leader.Address)
	refused(t, c, followers[0].Address+" does not answer", "master", "remove", leader.Address)
	refused(t, c, "does not answer", "master", "transfer", followers[0].Address)
	refused(t, c, "not a master", "master", "remove", servers[2].Address)
	refused(t, c, "no master answers", "master", "add", servers[0].Address)

	client := t.TempDir()
	c.Ctl("keys", "issue", client, "--role=client", "--name=user")
	refused(t, c, "admin", "master", "remove", followers[0].Address, "--keys", client)
	refused(t, c, "admin", "backup", client+"/backup", "--keys", client)
	c.Ctl("master", "remove", followers[0].Address)
}
