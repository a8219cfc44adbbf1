package replicas

import (
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

func TestHeartbeatOutOfTurnAsksForRestart(t *testing.T) {
	story(t, "", func(c *cluster) {
		c.boot()
		for _, step := range []struct {
			run, sequence uint64
			restart       bool
		}{{7, 2, true}, {7, 1, false}, {7, 2, false}, {7, 2, true}, {7, 1, true}, {7, 4, true}, {8, 3, true}, {8, 1, false}, {7, 3, true}} {
			beat := &wire.HeartbeatRequest{Server: "A", Address: "a", Run: step.run, Sequence: step.sequence}
			if got, _ := c.Heartbeat(beat); got != step.restart {
				t.Errorf("%+v: restart is %v", step, got)
			}
		}
	})
}

func TestHealthDropsAtSilenceAndCopiesWaitForDeath(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		chunk, single := c.write(3, "a b c"), c.write(1, "a")
		c.start()
		c.kill("a")
		c.awaitHealth(3*time.Second, 1, 1)
		equal(c, "state", c.state("a"), "silent")
		equal(c, "live", c.Live(), 3)
		total, free := c.Space()
		equal(c, "space", [2]uint64{total, free}, [2]uint64{30 << 30, 30<<30 - 2*mib})
		c.quiet(deadAfter - 4*time.Second)
		c.awaitAt(4*time.Second, chunk, "b c d")
		equal(c, "state", c.state("a"), "dead")
		equal(c, "last resort", sorted(c.Locate(single, "")), "a")
		equal(c, "copied", c.Status().CopiedBytes, mib)
		c.revive("a")
		c.awaitHealth(2*time.Second, 0, 0)
	})
}

func TestRestartKeepsOldReplicasUntilTheRunIsComplete(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		chunks := c.writeMany(20, 3, "a b c")
		c.start()
		c.on("a", func(f *fake) { f.page = 1; delete(f.disk, chunks[0].Handle); f.restart() })
		c.quiet(4 * time.Second)
		c.revive("a") // A run that is cut short voids nothing either.
		c.quiet(8 * time.Second)
		equal(c, "under", c.Status().UnderReplicated, 0)
		c.awaitHealth(3*time.Second, 1, 0)
		c.awaitAt(3*time.Second, chunks[0], "a b c")
		equal(c, "builds", len(c.given("build")), 1)
		equal(c, "replicas on a", c.Status().Servers[0].Chunks, 20)
	})
}

func TestStallOfTheMasterKillsNobody(t *testing.T) {
	story(t, "a", func(c *cluster) {
		stall := make(chan time.Duration, 1)
		c.config.Catalog = stalling{c.catalog, stall}
		c.start()
		c.on("a", func(f *fake) { f.mute = true })
		stall <- 2 * deadAfter
		time.Sleep(2*deadAfter + time.Second)
		equal(c, "state", c.state("a"), "up")
		c.await(3*time.Second, "silence", func() bool { return c.state("a") == "silent" })
	})
}

// stalling holds up the goroutine that keeps the clock.
type stalling struct {
	*catalog
	stall chan time.Duration
}

func (s stalling) Draining() []string {
	select {
	case d := <-s.stall:
		time.Sleep(d)
	default:
	}
	return nil
}

func TestMasterThatWasCutOffWaitsForTheRest(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		c.write(3, "a b c")
		c.start()
		c.kill("a b c d")
		time.Sleep(2 * deadAfter)
		c.revive("a")
		c.revive("d")
		c.quiet(deadAfter / 2)
		c.revive("b")
		c.revive("c")
		c.quiet(2 * deadAfter)
	})
}

func TestServerMovesToAnotherAddress(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		chunk := c.write(3, "a b c")
		c.start()
		c.on("a", func(f *fake) { f.address = "z"; f.restart() })
		c.awaitAt(silentAfter+time.Second, chunk, "b c z")
		equal(c, "servers", len(c.Status().Servers), 3)
		c.quiet(2 * deadAfter)
	})
}

func TestWipedServerReplacesItsPredecessor(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		chunk := c.write(3, "a b c")
		c.start()
		c.kill("a")
		c.join("a")
		c.awaitHealth(time.Second, 1, 0)
		equal(c, "servers", len(c.Status().Servers), 3)
		c.awaitAt(3*time.Second, chunk, "a b c")
	})
}

func TestFollowerCountsUnreportedAndOpenChunks(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.write(3, "")
		c.catalog.allocate(Chunk{Copies: 2, Chain: []string{"a", "b"}})
		open := c.catalog.allocate(Chunk{Copies: 2, Chain: []string{"a", "b"}})
		c.boot()
		equal(c, "collecting", c.Status().Collecting, true)
		c.awaitHealth(3*time.Second, 0, 1)
		time.Sleep(5 * time.Second)

		// A commit is not announced, and may come before the reports.
		open.Length = mib
		c.catalog.replace(open.Handle, open)
		time.Sleep(heartbeatEvery)
		c.put("a", open, stored{writing: true})
		c.put("b", open, stored{writing: true})
		for range 30 {
			time.Sleep(tick)
			c.awaitHealth(0, 0, 1)
		}
		c.kill("a")
		c.awaitHealth(3*time.Second, 1, 1)
		c.kill("b")
		c.awaitHealth(3*time.Second, 0, 2)
		equal(c, "total", c.Status().Total, 3)
	})
}

func TestRecheckFindsWhatACheckpointChanged(t *testing.T) {
	story(t, "a", func(c *cluster) {
		lost, kept := c.write(1, ""), c.write(1, "a")
		c.boot()
		c.awaitHealth(3*time.Second, 0, 1)
		kept.Copies = 2
		c.catalog.replace(kept.Handle, kept)
		c.catalog.replace(lost.Handle, Chunk{})
		c.Recheck()
		c.awaitHealth(time.Second, 1, 0)
	})
}

func TestWorkIsByWhatChanged(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		c.writeMany(500, 3, "a b c")
		c.start()
		time.Sleep(5 * time.Second)
		before := c.catalog.readCount()
		c.write(3, "a b c")
		c.quiet(2 * time.Minute)
		if n := c.catalog.readCount() - before; n > 10 {
			t.Errorf("one new chunk cost %d reads of the catalog", n)
		}
	})
}
