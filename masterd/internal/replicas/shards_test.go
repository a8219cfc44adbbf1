package replicas

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// code makes a coded chunk with a shard of one MiB on each of the servers, in order. A dash stands for none.
func (c *cluster) code(data uint32, addresses string) Chunk {
	servers := strings.Fields(addresses)
	of := &wire.Stripe{
		Handle: c.catalog.NextHandle(), Data: data, Parity: uint32(len(servers)) - data,
		Length: data * mib, ShardLength: mib, Digests: make([]uint64, len(servers)),
	}
	whole := c.catalog.allocate(Chunk{Length: of.Length, Copies: 3, Stripe: of})
	for i, address := range servers {
		if shard := c.catalog.allocate(namespace.ShardOf(of, i)); address != "-" {
			c.put(address, shard, stored{length: mib})
		}
	}
	return whole
}

// layout names the running servers that have each shard sound, in order.
func (c *cluster) layout(whole Chunk) string {
	var shards []string
	for i := range whole.Stripe.Shards() {
		shards = append(shards, strings.ReplaceAll(c.where(namespace.ShardOf(whole.Stripe, i)), " ", "+"))
	}
	return strings.Join(shards, " ")
}

// awaitApart waits until each shard is on one of the servers, and alone there.
func (c *cluster) awaitApart(limit time.Duration, whole Chunk, addresses string) {
	c.t.Helper()
	c.await(limit, "shards on "+addresses, func() bool { return sorted(strings.Fields(c.layout(whole))) == addresses })
	c.awaitHealth(2*reportsDue, 0, 0)
}

func TestLostShardsAreRebuiltOnServersThatHaveNoOther(t *testing.T) {
	story(t, "a b c d e f", func(c *cluster) {
		whole := c.code(2, "a b c d")
		c.start()
		c.quiet(deadAfter)
		c.kill("a c")
		c.awaitHealth(2*silentAfter, 1, 0)
		c.quiet(deadAfter / 2)
		c.awaitApart(deadAfter, whole, "b d e f")
		c.revive("a")
		c.await(10*time.Second, "the second replica of a shard to go", func() bool { return len(c.given("delete")) == 1 })
		equal(c, "replicas", strings.Contains(c.layout(whole), "+"), false)
	})
}

func TestAStripeWithNoServerToSpareWaitsForOne(t *testing.T) {
	story(t, "a b c old", func(c *cluster) {
		c.on("old", func(f *fake) { f.level = 1 })
		whole := c.code(2, "a b c -")
		c.start()
		c.awaitHealth(2*reportsDue, 1, 0)
		c.quiet(2 * deadAfter)
		c.join("d")
		c.awaitApart(5*time.Second, whole, "a b c d")
	})
}

func TestTwoShardsOnOneServerAreUnhealthyAndParted(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		whole := c.code(2, "a a b c")
		c.start()
		c.awaitHealth(2*reportsDue, 1, 0)
		equal(c, "good", len(c.Check(c.ctx, c.authority, whole, true).Good), 3)
		c.join("d")
		c.awaitApart(10*time.Second, whole, "a b c d")
	})
}

func TestASpareReplicaMakesWayForAShardThatIsLost(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		whole := c.code(2, "a b c -")
		c.put("d", namespace.ShardOf(whole.Stripe, 0), stored{length: mib})
		c.start()
		c.awaitApart(2*deadAfter, whole, "a b c d")
	})
}

func TestARebuildDuringADrainKeepsEachShardUnderItsOwnNumber(t *testing.T) {
	story(t, "a b c d e f", func(c *cluster) {
		whole := c.code(2, "a b c d")
		c.start()
		c.kill("a")
		time.Sleep(deadAfter - time.Second)
		c.catalog.drain("b")
		c.awaitApart(deadAfter, whole, "c d e f")
		equal(c, "the shards that stayed", strings.HasSuffix(c.layout(whole), " c d"), true)
		c.await(5*time.Second, "the drain", func() bool { return c.state("b") == "drained" })
	})
}

func TestTheStripeWithTheLeastMarginIsRepairedFirst(t *testing.T) {
	story(t, "a b c d e", func(c *cluster) {
		for range 40 {
			c.code(2, "a b c d -")
		}
		worst := c.code(2, "a b - - -")
		c.start()
		c.await(2*deadAfter, "repair to begin", func() bool { return len(c.given("build")) > 0 })
		first := c.given("build")
		equal(c, "it is among the first", slices.ContainsFunc(first, func(o order) bool { return o.handles[0] > worst.Handle }) && len(first) < 40, true)
	})
}

func TestAWrongShardIsFoundByItsDigestAndReplaced(t *testing.T) {
	for name, layout := range map[string]string{"when a rebuild from it fails": "- b c d", "by the scrub": "a b c d"} {
		t.Run(name, func(t *testing.T) {
			story(t, "a b c d", func(c *cluster) {
				whole := c.code(2, layout)
				c.put("b", namespace.ShardOf(whole.Stripe, 1), stored{length: mib, digest: 7})
				if layout[0] != '-' {
					c.config.ScrubEvery = time.Minute
				}
				c.start()
				c.awaitApart(2*time.Minute, whole, "a b c d")
			})
		})
	}
}

func TestShardsSpreadOverNewRacks(t *testing.T) {
	story(t, "a/1 b/1 c/1 d/1 e/2 f/2", func(c *cluster) {
		whole := c.code(2, "a b c d")
		c.start()
		c.await(deadAfter, "two in each rack", func() bool { l := c.layout(whole); return len(l) == 7 && c.holds("e")+c.holds("f") == 2 })
		c.quiet(2 * unparkEvery)
	})
}

func TestBalancingNeverPutsTwoShardsOnOneServer(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		var all []Chunk
		for range 100 {
			all = append(all, c.code(2, "a b c d"))
		}
		c.on("a", func(f *fake) { f.capacity *= 10 })
		c.start()
		c.quiet(deadAfter)
		c.join("e")
		c.await(10*time.Minute, "moves", func() bool {
			for _, whole := range all {
				servers := strings.FieldsFunc(c.layout(whole), func(r rune) bool { return r == ' ' || r == '+' })
				equal(c, "servers of "+c.layout(whole), len(slices.Compact(slices.Sorted(slices.Values(servers)))), len(servers))
			}
			return c.holds("e") > 50
		})
	})
}

func TestAStripeIsJudgedWhole(t *testing.T) {
	story(t, "a b c d e", func(c *cluster) {
		whole := c.code(3, "a b c d")
		c.start()
		equal(c, "reasons to keep one", len(c.Needed(c.ctx, []string{"a"})), 0)
		equal(c, "reasons to keep two", len(c.Needed(c.ctx, []string{"a", "d"})), 1)
		location := c.Location(whole, "")
		equal(c, "the second span's home", location.Replicas[location.Homes[1]], "b")
		c.kill("b d")
		c.awaitHealth(2*silentAfter, 0, 1)
		health := c.Check(c.ctx, c.authority, whole, false)
		equal(c, "good", len(health.Good), 0)
		equal(c, "what is left", wire.Within(health.Readable, 2*mib, 3*mib) && !wire.Within(health.Readable, 0, mib+1), true)
		c.quiet(2 * deadAfter)
		equal(c, "shards that are kept", c.holds("a")+c.holds("c"), 2)
		for i := range uint64(5) {
			c.update(whole.Handle+i, Chunk{})
		}
		c.await(5*time.Second, "collection", func() bool { return c.holds("a")+c.holds("c") == 0 })
		c.awaitHealth(time.Second, 0, 0)
	})
}

func TestANewMasterKnowsTheSiblingsOfAShardThatNobodyReports(t *testing.T) {
	story(t, "a b c", func(c *cluster) {
		for range stepSize { // A master assesses each new handle only while there are few.
			c.catalog.replace(c.catalog.allocate(Chunk{}).Handle, Chunk{})
		}
		c.code(2, "a b - c")
		c.start()
		c.quiet(3 * deadAfter)
	})
}

func TestUnevenRacksLeaveNothingToDo(t *testing.T) {
	story(t, "a/1 b/1 c/1 d/1 e/2", func(c *cluster) {
		c.code(2, "a b c e")
		c.start()
		time.Sleep(deadAfter)
		reads := c.catalog.readCount()
		c.quiet(2 * unparkEvery)
		equal(c, "looks at the catalog", c.catalog.readCount(), reads)
	})
}

func TestTheLongestCodedChunkCanBePlacedBesideItsPackedCopy(t *testing.T) {
	for _, room := range []uint64{3*mib + 1, 65*mib + 5000} {
		story(t, "a b c d e f g h i", func(c *cluster) {
			c.do(func() {
				for _, f := range c.fakes {
					f.capacity = room
				}
			})
			c.start()
			for _, compress := range []bool{false, true} {
				length := uint32(c.RewriteRooms(true).Longest(namespace.Form{Code: wire.Code{Data: 6, Parity: 3, Compress: compress}}))
				if compress {
					c.on("a", func(f *fake) { f.capacity -= uint64(length) + 72<<10 })
					time.Sleep(reportsDue)
				}
				chain, release := c.PlaceShards(9, wire.SpanOf(length, 6))
				release()
				equal(c, "shards", len(chain) == 9 && length > 2*mib, true)
			}
		})
	}
}
