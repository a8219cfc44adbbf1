package replicas

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

func (c *cluster) place(copies int, near string, avoid ...string) []string {
	c.t.Helper()
	chain, err := c.Place(copies, near, avoid)
	if err != nil {
		c.t.Fatal(err)
	}
	return chain
}

func (c *cluster) refuses(copies int, kind wire.Kind) {
	c.t.Helper()
	if chain, err := c.Place(copies, "", nil); !errors.Is(err, kind) {
		c.t.Fatalf("got %v and %v, want %v", chain, err, kind)
	}
}

func TestPlaceSpreadsOverRacksThenHosts(t *testing.T) {
	story(t, "a/1/x b/1/x c/1/y d/2/z", func(c *cluster) {
		c.start()
		for range 50 {
			equal(c, "two", strings.Join(c.place(2, "y"), " "), "c d")
			chain := c.place(3, "x")
			equal(c, "after the near one", strings.Join(chain[1:], " "), "c d")
		}
	})
}

func TestPlacePrefersRoomAndIdleness(t *testing.T) {
	story(t, "roomy small busy", func(c *cluster) {
		c.on("small", func(f *fake) { f.capacity /= 10 })
		c.on("busy", func(f *fake) { f.load = 9 })
		c.start()
		count := map[string]int{}
		for range 1200 {
			count[c.place(1, "")[0]]++
		}
		if count["roomy"] < 850 || count["small"] < 30 || count["busy"] < 30 {
			t.Errorf("want about 1000, 100 and 100, got %v", count)
		}
	})
}

func TestPlaceTakesWhatThereIs(t *testing.T) {
	story(t, "a b c d", func(c *cluster) {
		c.config.MinCopies = 2
		c.start()
		c.refuses(0, wire.Kind_INVALID)
		equal(c, "avoiding two", sorted(c.place(3, "", "a", "b")), "c d")
		equal(c, "avoiding all", len(c.place(3, "", "a", "b", "c", "d")), 2)
		c.catalog.drain("a")
		c.kill("b")
		time.Sleep(3 * time.Second)
		equal(c, "chain", sorted(c.place(3, "")), "c d")
		c.kill("c")
		time.Sleep(3 * time.Second)
		c.refuses(3, wire.Kind_UNAVAILABLE)
		equal(c, "a single copy", sorted(c.place(1, "")), "d")
		chain, release := c.PlaceRewrite(3, 1)
		defer release()
		equal(c, "the servers for a rewrite", len(chain), 0)
	})
}

func TestPlaceWaitsBrieflyForServersAfterStart(t *testing.T) {
	story(t, "", func(c *cluster) {
		c.start()
		c.refuses(3, wire.Kind_UNAVAILABLE)
		c.join("a")
		c.await(time.Second, "a", func() bool { return c.Live() == 1 })
		c.refuses(3, wire.Kind_UNAVAILABLE)
		equal(c, "all that was asked", sorted(c.place(1, "")), "a")
		time.Sleep(2 * time.Second)
		equal(c, "chain", sorted(c.place(3, "")), "a")
	})
}

func TestSmallServerFillsNearlyToTheEnd(t *testing.T) {
	story(t, "a", func(c *cluster) {
		c.on("a", func(f *fake) { f.capacity = 100 * mib })
		chunks := c.writeMany(97, 1, "a")
		c.start()
		c.place(1, "")
		c.writeMany(2, 1, "a")
		time.Sleep(time.Second)
		c.refuses(1, wire.Kind_NO_SPACE)
		c.update(chunks[0].Handle, Chunk{})
		c.await(2*time.Second, "room", func() bool { _, err := c.Place(1, "", nil); return err == nil })
	})
}

func TestLocateOrder(t *testing.T) {
	story(t, "near/1/x rack/1 far/2 far2/2 damaged/1/x silent/1/x dead/1/x short/1/x", func(c *cluster) {
		chunk := c.write(9, "near rack far far2 silent dead")
		c.put("damaged", chunk, stored{length: mib, rot: 1, noticed: true})
		c.put("short", chunk, stored{length: mib - 1})
		c.boot()
		time.Sleep(2 * time.Second)
		c.kill("dead")
		time.Sleep(deadAfter)
		c.kill("silent")
		time.Sleep(3 * time.Second)
		seen := map[string]bool{}
		for range 100 {
			seen[strings.Join(c.Locate(chunk, "x"), " ")] = true
		}
		if len(seen) != 2 || !seen["near rack far far2 damaged silent"] || !seen["near rack far2 far damaged silent"] {
			t.Errorf("got %v", seen)
		}
	})
}

func TestLocateOpenChunk(t *testing.T) {
	story(t, "a b", func(c *cluster) {
		chunk := c.catalog.allocate(Chunk{Length: mib, Copies: 3, Chain: []string{"unheard", "a", "b"}})
		c.put("a", chunk, stored{writing: true})
		c.start()
		if got := c.Locate(chunk, "host-b"); !slices.Equal(got, []string{"b", "a", "unheard"}) {
			t.Errorf("got %v", got)
		}
		chunk.Chain = nil
		equal(c, "once sealed", sorted(c.Locate(chunk, "")), "a")
	})
}

func TestLocateListsAllWhoMayHaveTheLastGoodReplica(t *testing.T) {
	story(t, "damaged away", func(c *cluster) {
		chunk := c.write(2, "away")
		c.put("damaged", chunk, stored{length: mib, rot: 1, noticed: true})
		c.boot()
		time.Sleep(2 * time.Second)
		c.logRoster()
		c.kill("away")
		time.Sleep(deadAfter + time.Second)
		equal(c, "with a dead server", strings.Join(c.Locate(chunk, ""), " "), "damaged away")
		c.boot()
		c.Review()
		time.Sleep(2 * time.Second)
		equal(c, "with one that has not reported", strings.Join(c.Locate(chunk, ""), " "), "damaged away")
	})
}

func TestPlaceWaitsForASilentServerThatHasRoom(t *testing.T) {
	story(t, "full away", func(c *cluster) {
		c.at("full").capacity = 1
		c.start()
		c.kill("away")
		time.Sleep(silentAfter + time.Second)
		c.refuses(1, wire.Kind_UNAVAILABLE)
		time.Sleep(deadAfter)
		c.refuses(1, wire.Kind_NO_SPACE)
	})
}
