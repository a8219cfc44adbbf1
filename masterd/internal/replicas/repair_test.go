package replicas

import (
	"slices"
	"testing"
	"time"
)

func TestRepairGoesFewestCopiesFirstWithinLimits(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		c.config.RepairRate = 40 * mib
		c.writeMany(40, 3, "a b")
		urgent := c.writeMany(8, 3, "a")
		c.start()
		c.awaitHealth(deadAfter+20*time.Second, 0, 0)
		builds := c.given("build")
		for _, o := range builds[:4] {
			if o.handles[0] < urgent[0].Handle && o.source == "a" {
				t.Errorf("%v took the only source of more urgent chunks", o)
			}
		}
		equal(c, "rate", builds[0].rate*jobsPerServer, 40*mib)
		c.on("c", func(f *fake) {
			if f.mostBuilding > jobsPerServer || f.mostBuilding < 2 {
				t.Errorf("%d builds at once", f.mostBuilding)
			}
		})
	})
}

func TestRepairSpreadsEvenlyAndAcrossRacks(t *testing.T) {
	story(t, "a/1 a2/1 b/2 b2/2 c/3 d/3 e/3", func(c *cluster) {
		for _, pair := range []string{"a b", "a b2", "a2 b", "a2 b2"} {
			c.writeMany(30, 3, pair+" c")
		}
		c.on("c", func(f *fake) { f.capacity *= 2 })
		c.do(func() { c.fakes[5].down, c.fakes[6].down = true, true })
		c.start()
		c.kill("c")
		time.Sleep(deadAfter - 2*time.Second)
		c.revive("d")
		c.revive("e")
		c.awaitHealth(20*time.Second, 0, 0)
		if d, e := c.holds("d"), c.holds("e"); d+e != 120 || min(d, e) < 45 {
			t.Errorf("the third rack has %d and %d", d, e)
		}
	})
}

func TestBadReplicasAreRebuiltInPlace(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		c.start()
		short, rotten := c.write(3, "a b"), c.write(3, "")
		c.put("c", short, stored{length: 4096})
		for i, address := range []string{"a", "b", "c"} {
			c.put(address, rotten, stored{length: mib, rot: i + 1, noticed: true})
		}
		c.awaitAt(4*time.Second, short, "a b c")
		c.awaitAt(10*time.Second, rotten, "a b c")
		equal(c, "deletes", len(c.given("delete")), 0)
	})
}

// The shortened replicas are a majority, and for a while all that can be heard.
func TestReplicaShortenedByPowerLossDoesNotShortenTheOthers(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		chunk := c.write(3, "c")
		c.put("a", chunk, stored{length: mib / 2})
		c.put("b", chunk, stored{length: mib / 2})
		c.kill("c")
		c.start()
		c.quiet(3 * deadAfter)
		c.awaitHealth(0, 0, 1)
		equal(c, "offered to readers", sorted(c.Locate(chunk, "")), "")

		c.revive("c")
		c.awaitAt(10*time.Second, chunk, "a b c")
		equal(c, "deletes", len(c.given("delete")), 0)
		for _, build := range c.given("build") {
			equal(c, "source is whole", build.source == "c" || build.source == c.given("build")[0].address, true)
			equal(c, "c is rebuilt", build.address == "c", false)
		}
	})
}

func TestHopelessChunkIsKeptAndRetriedRarely(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		c.start()
		chunk := c.write(2, "c")
		c.kill("c")
		c.put("a", chunk, stored{length: mib, rot: 1, noticed: true})
		time.Sleep(10 * time.Minute)
		if n := len(c.given("build")); n < 3 || n > 20 {
			t.Errorf("%d attempts", n)
		}
		c.awaitHealth(0, 0, 1)
		equal(c, "deletes", len(c.given("delete")), 0)
		c.revive("c")
		c.awaitHealth(5*time.Second, 0, 0)
	})
}

func TestFailingTargetIsLeftAlone(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		c.on("b", func(f *fake) { f.broken = true })
		c.start()
		c.writeMany(100, 2, "a")
		c.await(20*time.Second, "copies", func() bool { return c.holds("c") == 100 })
		if n := len(c.given("build")); n > 125 {
			t.Errorf("%d builds for 100 chunks", n)
		}
	})
}

func TestFrozenTargetDoesNotHoldUpRepair(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.start()
		c.do(func() { c.network = func(string) (time.Duration, bool) { return time.Hour, false } })
		chunk := c.write(2, "a")
		c.await(3*time.Second, "a copy", func() bool { return c.Status().Copying == 1 })
		c.do(func() { c.network = promptNetwork })
		c.kill("b")
		c.join("c")
		c.awaitAt(7*time.Second, chunk, "a c")
	})
}

func TestChunksAreToppedUpWhenServersReturn(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.start()
		chunk := c.write(3, "a b")
		c.quiet(10 * time.Second)
		c.awaitHealth(0, 1, 0)
		c.join("c")
		c.awaitAt(2*time.Second, chunk, "a b c")
	})
}

func TestOnlySealedChunksAreTouched(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		c.start()
		few := c.catalog.allocate(Chunk{Length: mib, Copies: 3, Chain: []string{"a"}})
		many := c.catalog.allocate(Chunk{Length: mib, Copies: 1, Chain: []string{"a", "b"}})
		c.put("a", few, stored{length: mib})
		c.put("a", many, stored{length: mib})
		c.put("b", many, stored{length: mib})
		c.quiet(time.Minute)

		// The other reports of a chunk that was just sealed are on their way.
		few.Chain = nil
		c.update(few.Handle, few)
		c.quiet(heartbeatEvery)
		c.put("b", few, stored{length: mib})
		c.put("c", few, stored{length: mib})
		c.quiet(time.Minute)
	})
}

func TestCopiesFollowTheCatalog(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		chunk := c.write(1, "a")
		c.start()
		chunk.Copies = 3
		c.update(chunk.Handle, chunk)
		c.awaitHealth(2*tick, 1, 0)
		c.awaitAt(5*time.Second, chunk, "a b c")
		chunk.Copies = 1
		c.update(chunk.Handle, chunk)
		c.await(5*time.Second, "a trim", func() bool { return len(c.where(chunk)) == 1 })
		c.quiet(time.Minute)
	})
}

func TestNewMasterWaitsForAbsentServers(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		chunk := c.write(3, "a b c")
		c.writeMany(fewChunks, 3, "a b c")
		c.write(1, "a b")
		c.kill("c")
		c.boot()
		c.lead()
		c.quiet(2400 * time.Millisecond)
		time.Sleep(deadAfter - 4*time.Second)
		equal(c, "builds", len(c.given("build")), 0)
		equal(c, "deletes", len(c.given("delete")), 1)
		c.awaitAt(4*time.Second, chunk, "a b d")
	})
}

func TestNewMasterSoonRepairsAFewChunks(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		chunk := c.write(3, "a b")
		c.boot()
		c.lead()
		c.quiet(fewChunksWait - time.Second)
		c.awaitAt(4*time.Second, chunk, "a b c")
	})
}

func TestNewTermTakesUpParkedChunks(t *testing.T) {
	story(t, "a", func(c *cluster) {
		c.start()
		chunk := c.write(2, "a")
		time.Sleep(5 * time.Second)
		c.resign()
		c.join("b")
		c.quiet(5 * time.Second)
		c.lead()
		c.awaitAt(2*time.Second, chunk, "a b")
	})
}

func TestGarbageGoesInBatchesAndUnknownChunksStay(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		chunks := c.writeMany(2000, 2, "a b")
		c.put("a", Chunk{Handle: 2001}, stored{length: mib})
		c.put("b", Chunk{Handle: 2001}, stored{length: mib})
		c.start()
		equal(c, "unknown", c.Status().Unknown, 2)
		c.kill("b")
		c.resign() // A leader's tick falls in the same instant as the assessment, and could find a part of the garbage.
		for _, chunk := range chunks {
			c.update(chunk.Handle, Chunk{})
		}
		time.Sleep(2 * tick)
		c.lead()
		c.await(time.Second, "collection", func() bool { return c.holds("a") == 1 })
		equal(c, "batches", len(c.given("delete")), 2)

		time.Sleep(2 * deadAfter)
		equal(c, "remembered of the dead", c.Status().Servers[1].Chunks, 1)
		c.on("b", func(f *fake) { f.down = false })
		c.await(4*time.Second, "collection", func() bool { return c.holds("b") == 1 })

		// The log catches up with the reports.
		late := c.catalog.allocate(Chunk{Length: mib, Copies: 2})
		c.await(time.Second, "no unknown", func() bool { return c.Status().Unknown == 0 })
		c.quiet(time.Minute)
		c.on("a", func(f *fake) { equal(c, "kept", slices.Equal(f.handles(), []uint64{late.Handle}), true) })
	})
}
