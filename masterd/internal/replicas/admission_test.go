package replicas

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
)

// clone starts a copy of a server's disk at another address.
func (c *cluster) clone(original, address string) {
	twin := c.join(address)
	c.on(original, func(f *fake) { twin.id, twin.disk = f.id, maps.Clone(f.disk) })
}

func (c *cluster) awaitRefusal(text string) {
	c.t.Helper()
	c.await(5*time.Second, "a refusal", func() bool { return strings.Contains(strings.Join(c.Refusals(), "\n"), text) })
}

// steady fails the test unless just these servers are listed, for so much fake time.
func (c *cluster) steady(d time.Duration, addresses string) {
	c.t.Helper()
	for range d / tick {
		var listed []string
		for _, s := range c.Status().Servers {
			listed = append(listed, s.Address)
		}
		equal(c, "servers", sorted(listed), addresses)
		time.Sleep(tick)
	}
}

func TestCopyOfADiskIsRefusedUntilTheOriginalIsDead(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		chunk := c.write(3, "a b c")
		c.start()
		c.clone("a", "z")
		c.steady(deadAfter, "a b c")
		c.awaitRefusal("chunkserver z is refused, since it and a run on copies")

		c.kill("a") // A slow restart does not give its place away.
		c.steady(deadAfter/2, "a b c")
		c.revive("a")
		c.steady(deadAfter, "a b c")
		equal(c, "replicas", sorted(c.Locate(chunk, "")), "a b c")

		c.kill("a")
		c.awaitAt(deadAfter+2*time.Second, chunk, "b c z")
		equal(c, "refusals", len(c.Refusals()), 0)
		equal(c, "deletes", len(c.given("delete")), 0)
	})
}

func TestRefusalEndsWhenTheCopyStops(t *testing.T) {
	story(t, "a", func(c *cluster) {
		c.start()
		c.clone("a", "z")
		c.awaitRefusal("chunkserver z")
		c.kill("a z")
		c.await(3*time.Second, "the refusal to lapse", func() bool { return len(c.Refusals()) == 0 })
		c.revive("z")
		c.await(time.Second, "the move", func() bool { return c.state("z") == "up" })
	})
}

func TestRosterPrefersTheOriginalToACopyThatReportedFirst(t *testing.T) {
	story(t, "a", func(c *cluster) {
		c.start()
		c.logRoster()
		roster := c.catalog.Roster()
		c.clone("a", "z")
		c.kill("a")
		c.catalog.unlist("A", "a") // The log is yet to be replayed.
		c.boot()
		c.await(time.Second, "the copy", func() bool { return c.state("z") == "up" })
		c.catalog.list(roster...)
		c.logRoster()
		c.revive("a")
		c.awaitRefusal("chunkserver z")
		c.steady(deadAfter, "a")
	})
}

func TestServersSwapAddresses(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		chunk := c.write(1, "a")
		c.start()
		c.logRoster()
		c.do(func() {
			c.fakes[0].address, c.fakes[1].address = "b", "a"
			c.fakes[0].restart()
			c.fakes[1].restart()
		})
		c.await(time.Second, "orders to stop", func() bool { return c.Live() == 1 })
		c.awaitAt(5*time.Second, chunk, "b")
		time.Sleep(2 * silentAfter)
		c.logRoster()
		c.boot()
		c.Review()
		c.steady(deadAfter, "a b c")
		equal(c, "live", c.Live(), 3)
	})
}

func TestServerWhoseOnlyDiskIsNotMountedIsRefused(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.on("a", func(f *fake) { f.mountPoint = "/disk" })
		chunk := c.write(2, "a b")
		c.start()
		c.logRoster()
		c.kill("a")
		c.join("a")
		c.on("a", func(f *fake) { f.mountPoint = "/" })
		c.await(time.Second, "writes to stop", func() bool { return c.state("a") == "silent" })
		c.awaitRefusal("the disk of /disk/gfs is not mounted at /disk")

		// A new master hears of the server before it has replayed the log.
		roster := c.catalog.Roster()
		c.catalog.unlist("A", "a")
		c.boot()
		c.await(time.Second, "its report", func() bool { return c.state("a") == "up" })
		c.catalog.list(roster...)
		c.logRoster()
		c.lead()
		c.awaitRefusal("is not mounted")
		c.quiet(2 * deadAfter)

		c.on("a", func(f *fake) { f.confirmed = true })
		c.awaitAt(5*time.Second, chunk, "a b")
	})
}

func TestRefusalOfACopyOutlastsRestarts(t *testing.T) {
	for _, replayed := range []bool{true, false} {
		story(t, "a b", func(c *cluster) {
			c.start()
			c.logRoster()
			c.clone("a", "z")
			c.awaitRefusal("chunkserver z")
			c.logRoster()
			chunk := c.write(1, "a")
			c.kill("z")
			time.Sleep(2 * silentAfter)
			c.logRoster()

			c.kill("a")
			c.revive("z")
			if roster := c.catalog.Roster(); replayed {
				c.restartMaster()
			} else {
				c.catalog.unlist("A", "a")
				c.restartMaster()
				c.await(time.Second, "the copy", func() bool { return c.state("z") == "up" })
				c.catalog.list(roster...)
			}
			for range 4 {
				c.logRoster()
				c.steady(silentAfter, "a b")
			}
			c.revive("a")
			c.awaitAt(2*time.Second, chunk, "a")

			c.awaitRefusal("gfsctl forget a")
			c.kill("a")
			id, err := c.AwaitStopped(c.ctx, "a")
			equal(c, "error", err, nil)
			c.catalog.unlist(id, "a")
			c.await(2*time.Second, "the move", func() bool { return c.state("z") == "up" })
		})
	}
}

func TestLoggedCopyTakesThePlaceOfADeadOriginal(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.start()
		c.clone("a", "z")
		c.awaitRefusal("chunkserver z")
		c.kill("a")
		for range (deadAfter + 3*silentAfter) / tick {
			c.logRoster()
			time.Sleep(tick)
		}
		c.restartMaster()
		c.steady(deadAfter, "b z")
		equal(c, "live", c.Live(), 2)
	})
}

func TestRosterKeepsAllRunningCopiesAndFewStoppedOnes(t *testing.T) {
	story(t, "a", func(c *cluster) {
		c.start()
		for n := range maxCopyAddresses + 2 {
			c.clone("a", fmt.Sprint("z", n))
		}
		for _, want := range []int{maxCopyAddresses + 2, maxCopyAddresses} {
			time.Sleep(2 * silentAfter)
			c.logRoster()
			copies := c.catalog.Roster()[0].Copies
			equal(c, "copies", len(copies), want)
			c.kill(strings.Join(copies, " "))
		}
	})
}

func TestRefusedServerIsNotForgottenWhileItRuns(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.on("a", func(f *fake) { f.mountPoint = "/disk" })
		c.start()
		c.kill("a")
		c.join("a")
		c.on("a", func(f *fake) { f.mountPoint = "/" })
		time.Sleep(2 * deadAfter)
		c.logRoster()
		for range 2 {
			c.restartMaster()
			_, err := c.AwaitStopped(c.ctx, "a")
			equal(c, "the error gives the reason", strings.Contains(fmt.Sprint(err), "is not mounted"), true)
			equal(c, "refused", c.Status().Servers[0].Refused, true)
		}
		c.kill("a")
		id, err := c.AwaitStopped(c.ctx, "a")
		equal(c, "error", err, nil)
		equal(c, "id", id, "A")
	})
}

func TestKnownServerIsComparedWithItsOwnDisks(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		c.on("a", func(f *fake) { f.mountPoint = "/disk" })
		c.on("b", func(f *fake) { f.mountPoint = "/" })
		chunk := c.write(1, "b")
		c.start()
		c.logRoster()
		c.kill("a")
		time.Sleep(2 * deadAfter)
		c.on("b", func(f *fake) { f.address = "a"; f.restart() })
		c.awaitAt(5*time.Second, chunk, "a")
		c.logRoster()
		c.steady(deadAfter, "a c")
	})
}

func TestConfirmedDisksAreAcceptedOnceLogged(t *testing.T) {
	story(t, "a", func(c *cluster) {
		logged := func() (is bool) {
			c.on("a", func(f *fake) { twin := *f; is = c.DisksLogged(twin.heartbeat()) })
			return is
		}
		c.start()
		equal(c, "with no roster", logged(), true)
		c.logRoster()
		c.on("a", func(f *fake) { f.confirmed = true })
		time.Sleep(reportsDue)
		equal(c, "before the entry", logged(), false)
		c.logRoster()
		equal(c, "after it", logged(), true)
	})
}
