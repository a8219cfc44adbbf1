package replicas

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// logRoster does what a leader of level 2 does at each tick.
func (c *cluster) logRoster() {
	c.t.Helper()
	synctest.Wait() // A tick that is due now would come between the two looks.
	c.catalog.list(c.RosterChanges()...)
	equal(c, "changes after those that were logged", len(c.RosterChanges()), 0)
}

func (c *cluster) restartMaster() {
	c.resign()
	c.boot()
	c.Review()
	c.lead()
}

func TestNewMasterRepairsOnceTheRosterHasReported(t *testing.T) {
	for name, lose := range map[string]func(*cluster){
		"a server lost its chunks": func(*cluster) {},
		"a server is dead":         func(c *cluster) { c.kill("d"); time.Sleep(deadAfter + time.Second) },
		"a server is drained":      func(c *cluster) { c.catalog.drain("d"); time.Sleep(2 * reportsDue); c.kill("d") },
	} {
		t.Run(name, func(t *testing.T) {
			story(t, "a b c d", func(c *cluster) {
				c.start()
				lose(c)
				c.logRoster()
				state := c.state("d")
				c.writeMany(2*fewChunks, 3, "a b")
				c.restartMaster()
				c.await(deadAfter/3, "repair to begin", func() bool { return len(c.given("build")) > 0 })
				equal(c, "state", c.state("d"), state)
			})
		})
	}
}

func TestNewMasterListsAndAwaitsAnAbsentServer(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		chunks := c.writeMany(2*fewChunks, 3, "a b c")
		c.start()
		c.logRoster()
		c.kill("c")
		c.restartMaster()
		c.quiet(deadAfter - time.Second)
		equal(c, "state", c.state("c"), "silent")
		equal(c, "reasons not to stop it", len(c.Needed(c.ctx, []string{"c"})), 1)
		c.awaitAt(4*time.Second, chunks[0], "a b d")
		equal(c, "state", c.state("c"), "dead")
	})
}

func TestOutageOfAllServersGivesUpOnNone(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		c.writeMany(2*fewChunks, 3, "a b c")
		c.start()
		c.kill("a b c d")
		time.Sleep(2 * deadAfter)
		c.logRoster()
		c.revive("a")
		c.revive("d")
		c.quiet(deadAfter / 2)
		c.restartMaster()
		c.quiet(deadAfter / 2)
	})
}

func TestForgottenServerIsReplacedAtOnceAndMayComeBack(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		chunk, single := c.write(3, "a b c"), c.write(1, "a")
		c.start()
		c.logRoster()
		_, err := c.AwaitStopped(c.ctx, "a")
		equal(c, "a running server is refused", errors.Is(err, wire.Kind_INVALID), true)
		c.kill("a")
		id, err := c.AwaitStopped(c.ctx, "a")
		equal(c, "error", err, nil)
		c.catalog.unlist(id, "a")
		c.awaitAt(3*time.Second, chunk, "b c d")
		c.logRoster()
		c.steady(deadAfter, "b c d")
		equal(c, "missing", c.Status().Missing, 1)

		c.revive("a")
		c.awaitAt(2*time.Second, single, "a")
		c.logRoster()
		equal(c, "roster", len(c.catalog.Roster()), 4)
	})
}

func TestFirstRosterHasTheServersThatDiedBeforeIt(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.start()
		c.kill("a")
		time.Sleep(2 * deadAfter)
		c.logRoster()
		c.restartMaster()
		equal(c, "state", c.state("a"), "dead")
	})
}

func TestMasterThatMissedAServersTimeInTheRosterDropsIt(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.boot()
		time.Sleep(time.Second)
		c.kill("a")
		c.catalog.list(&wire.RosterEntry{Id: "B", Address: "b"})
		c.await(2*deadAfter, "it to go", func() bool { return c.state("a") == "" })
	})
}

func TestMasterThatHasNotMissedAForgottenServerYetDoesNotListItAgain(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.start()
		c.logRoster()
		c.kill("a")
		time.Sleep(heartbeatEvery)
		c.catalog.unlist("A", "a")
		equal(c, "state", c.state("a"), "up")
		c.logRoster()
		equal(c, "roster", len(c.catalog.Roster()), 1)
		c.await(2*silentAfter, "it to go", func() bool { return c.state("a") == "" })
	})
}
