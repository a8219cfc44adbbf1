package replicas

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// Every fake also fails its test if the last good replica is deleted from it.

func TestTrimVerifiesWhatItKeeps(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.on("a", func(f *fake) { f.capacity /= 2 }) // The fuller is the one to trim.
		chunk := c.write(1, "a")
		c.put("b", chunk, stored{length: mib, rot: 1})
		c.start()
		c.await(5*time.Second, "a trim", func() bool { return c.holds("b") == 0 })
		equal(c, "kept", c.where(chunk), "a")
	})
}

func TestStaleAndColocatedReplicasAreTrimmed(t *testing.T) {
	story(t, "a/1 b/1 c/2 d/3", func(c *cluster) {
		c.on("b", func(f *fake) { f.capacity /= 2 })
		c.on("c", func(f *fake) { f.capacity /= 4 })
		chunk := c.write(2, "a b c")
		c.put("d", chunk, stored{length: 4096})
		c.start()
		c.awaitAt(2*time.Second, chunk, "a c")
		c.await(time.Second, "a trim", func() bool { return c.holds("d") == 0 })
	})
}

func TestUnansweredDeleteMayStillHappen(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.on("a", func(f *fake) { f.capacity /= 2 })
		chunk := c.write(1, "a b")
		sent := false
		c.do(func() {
			c.network = func(kind string) (time.Duration, bool) {
				if kind != "delete" || sent {
					return promptNetwork(kind)
				}
				sent, c.fakes[1].capacity = true, c.fakes[1].capacity/4 // Now b looks the one to trim.
				return 30 * time.Second, true
			}
		})
		c.start()
		time.Sleep(10 * time.Second)
		equal(c, "kept", c.where(chunk), "b")

		// Nor may a new copy on a be relied on.
		c.catalog.drain("b")
		time.Sleep(time.Minute)
		equal(c, "kept", strings.Contains(c.where(chunk), "b"), true)
		c.awaitAt(doubtFor+2*unparkEvery, chunk, "a")
	})
}

func TestDeposedLeadersDeleteIsFenced(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		c.on("a", func(f *fake) { f.capacity /= 2 })
		chunk := c.write(1, "a b")
		c.do(func() { c.network = func(string) (time.Duration, bool) { return 10 * time.Second, false } })
		c.start()
		time.Sleep(11 * time.Second) // b is verified, and a's Delete is on its way.
		c.do(func() { c.network = promptNetwork })
		c.on("b", func(f *fake) { f.capacity /= 4 })
		c.start()
		time.Sleep(time.Minute)
		equal(c, "kept", c.where(chunk), "a")
	})
}

var seeds = flag.Uint64("seeds", 8, "how many random fault schedules to run")

// The seed fixes the faults. The Table's own choices stay random.
func TestLastGoodReplicaSurvivesRandomFaults(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			story(t, "a/1 b/1 c/2 d/2 e/3", func(c *cluster) { randomFaults(c, seed) })
		})
	}
}

func randomFaults(c *cluster, seed uint64) {
	random, weather := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
	c.config.DeadAfter, c.config.ScrubEvery = 4*time.Second, 2*time.Minute
	chunks := c.writeMany(24, 1, "a c")
	c.start()
	c.do(func() {
		c.lag = func() time.Duration { return time.Duration(weather.IntN(1500)) * time.Millisecond }
		c.network = func(string) (time.Duration, bool) {
			if weather.IntN(5) == 0 {
				return time.Duration(weather.IntN(20_000)) * time.Millisecond, weather.IntN(3) > 0
			}
			return time.Duration(weather.IntN(200)) * time.Millisecond, false
		}
	})
	for range 300 {
		time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
		address, chunk := string(rune('a'+random.IntN(5))), &chunks[random.IntN(len(chunks))]
		switch n := random.IntN(100); {
		case n < 6:
			c.kill(address)
		case n < 26:
			c.revive(address)
		case n < 30:
			c.catalog.drain(address)
		case n < 45:
			c.on(address, func(f *fake) { f.capacity = uint64(1+random.IntN(20)) << 28 })
		case n < 47:
			c.resign()
			c.lead()
		case n < 49:
			c.boot() // The old leader does not know that it is deposed.
			c.lead()
		case n < 65:
			c.spoil(address, *chunk, stored{length: uint32(random.IntN(2)) * mib, rot: 1})
		default:
			chunk.Copies = 1 + random.IntN(2)*random.IntN(3)
			c.update(chunk.Handle, *chunk)
		}
	}

	c.do(func() { c.network, c.lag = promptNetwork, func() time.Duration { return 0 } })
	c.catalog.drain()
	for _, f := range c.fakes {
		c.revive(f.address)
	}
	for _, chunk := range chunks {
		c.await(doubtFor+5*time.Minute, fmt.Sprint("chunk ", chunk.Handle), func() bool {
			return len(strings.Fields(c.where(chunk))) == chunk.Copies && len(c.Locate(chunk, "")) == chunk.Copies
		})
	}
	c.awaitHealth(time.Minute, 0, 0)
}

// spoil damages a replica, unless that might lose the chunk through no fault of
// the master's: it must not be the last, nor one that a trim has just verified.
func (c *cluster) spoil(address string, chunk Chunk, bad stored) {
	c.on(address, func(f *fake) {
		_, held := f.disk[chunk.Handle]
		if held && len(c.sound(chunk)) > 1 && time.Since(f.verified[chunk.Handle]) > time.Minute {
			f.disk[chunk.Handle] = bad
		}
	})
}
