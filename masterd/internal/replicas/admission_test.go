package replicas

import (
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
