//go:build upgrade

package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestRollingUpgradeGoesForwardAndBackUnderLoad(t *testing.T) {
	c := start(t)
	load, m, s := c.startLoad(), c.Masters, c.Chunkservers
	stage := func(name string, leader *cluster.Process) {
		t.Helper()
		c.lead(leader)
		c.exercise(released, load.mounts[released], name+"-released")
		c.exercise(current, load.mounts[current], name+"-current")
		load.awaitProgress()
		c.agree()
	}
	c.swap(current, s[0], s[1], m[0])
	stage("old-leader", m[2])
	c.waitsFor(s[2], m[1], m[2])
	stage("new-leader", m[0])
	c.waitsFor(s[2], m[1], m[2])
	c.swap(current, m[1], m[2])
	c.waitsFor(s[2])
	c.swap(current, s[2])
	stage("all-new", m[1])
	c.needLevel(1)

	c.swap(released, c.Daemons()...)
	stage("back", m[0])
	c.swap(current, c.Daemons()...)
	c.Ctl("upgrade", "finish")
	c.needLevel(wire.NewestLevel)
	stage("finished", m[2])
	must(t, c.Client().WriteFile(t.Context(), "everywhere", []byte("three copies"), 0o644))
	c.swap(released, s[0])
	load.finish()

	// By itself, the old chunkserver serves what it has, and takes more.
	s[1].Kill()
	s[2].Kill()
	local := filepath.Join(t.TempDir(), "f")
	c.run(released, "cp", "gfs:/everywhere", local)
	c.run(current, "cp", local, "gfs:/alone")
	if got, err := c.Client().ReadFile(t.Context(), "alone"); string(got) != "three copies" {
		t.Errorf("the copy has %q, %v", got, err)
	}
}

func TestOldMasterIsShutOutOnceTheUpgradeIsFinished(t *testing.T) {
	c := start(t, "chunkserver0", "chunkserver1")
	load := c.startLoad()
	c.swap(current, c.Masters...)
	old := c.Chunkservers[2]
	old.Kill()
	eventually(t, "the old chunkserver to count as dead", func() bool { return len(c.upgrade().WaitingFor) == 0 })
	c.Ctl("upgrade", "finish")
	old.Start()

	p := c.Followers()[0]
	p.Kill()
	if released.start(p); p.Wait() != 1 || !strings.Contains(p.Log(), "has format 2, and this program reads 1; upgrade gfs") {
		t.Fatal("an old master does not refuse an upgraded directory")
	}
	p.Wipe()
	p.Start()
	eventually(t, "the old master to be turned away", func() bool {
		return strings.Contains(strings.Join(p.Ask().GetAlarms(), " "), "upgrade the older of the two")
	})
	if load.awaitProgress(); p.Ask().GetApplied() > 0 {
		t.Fatal("an old master follows an upgraded cluster")
	}
	p.Kill()
	c.swap(current, p)
	load.finish()
}

func TestInterruptedFinishCanBeRunAgain(t *testing.T) {
	c := start(t, "chunkserver0", "chunkserver1", "chunkserver2")
	load := c.startLoad()
	c.swap(current, c.Masters...)
	leader, follower := c.Leader(), c.Followers()[0]
	restore := follower.SlowDisks(2 * time.Second) // The leader is long done before it has recorded the level.
	finish := c.Command("gfsctl", "upgrade", "finish")
	must(t, finish.Start())
	eventually(t, "the leader to record the level", func() bool { return strings.Contains(leader.Log(), "level=2") })
	must(t, finish.Process.Kill())
	_ = finish.Wait()
	leader.Restart()
	c.needLevel(1)
	restore()
	eventually(t, "the upgrade to finish", func() bool { return c.TryCtl("upgrade", "finish").Code == 0 })
	c.needLevel(wire.NewestLevel)
	load.finish()
}

func TestClusterThatAnOldMasterHelpsToFoundHasTheOldLevel(t *testing.T) {
	c := start(t, "master0", "master1", "chunkserver0", "chunkserver1", "chunkserver2")
	c.lead(c.Masters[0])
	c.waitsFor(c.Masters[2])
	c.swap(released, c.Masters[:2]...)
}

func TestUpUpgradesItsOwnCluster(t *testing.T) {
	cluster.NeedRoot(t)
	for i, stopped := range []bool{true, false} {
		t.Run(fmt.Sprint("stopped=", stopped), func(t *testing.T) {
			t.Parallel()
			home := t.TempDir()
			file := filepath.Join(home, "gfs", "f")
			released.runIn(t, home, "up", filepath.Dir(file), "--port", fmt.Sprint(7401+100*i))
			defer current.runIn(t, home, "down")
			must(t, os.WriteFile(file, []byte("old"), 0o644))
			if stopped {
				released.runIn(t, home, "down")
			}
			current.runIn(t, home, "up")
			if out := current.runIn(t, home, "upgrade", "status"); !strings.Contains(out, "the newest") {
				t.Error(out)
			}
			if got, err := os.ReadFile(file); string(got) != "old" {
				t.Errorf("the file has %q, %v", got, err)
			}
		})
	}
}
