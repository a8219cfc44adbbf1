package sim

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/workload"
)

type (
	chooser func(*rand.Rand) *node
	harm    func(*rand.Rand, *node) (end func())
)

// lanes overlap: at any moment the masters, two chunkservers and one client
// may be in trouble.
func (c *cluster) lanes() []workload.Lane {
	on := func(name string, choose chooser, do harm) workload.Fault {
		return workload.Fault{Name: name, Begin: func(random *rand.Rand) (string, func()) {
			n := choose(random)
			c.Logf("begin to %s: %s", name, n.Name)
			end := do(random, n)
			if end == nil {
				return n.Name, nil
			}
			return n.Name, func() {
				end()
				c.Logf("ceased to %s: %s", name, n.Name)
			}
		}}
	}
	leader := func(*rand.Rand) *node { return c.leader() }
	master := func(random *rand.Rand) *node { return workload.Pick(random, c.list(&c.masters)...) }
	client := func(random *rand.Rand) *node { return workload.Pick(random, c.victim, c.writeback).node }
	victim := func(*rand.Rand) *node { return c.victim.node }
	writeback := func(*rand.Rand) *node { return c.writeback.node }
	chunkserver := func(random *rand.Rand) *node {
		for {
			if n := workload.Pick(random, c.list(&c.chunkservers)...); c.Claim(n.Name) {
				return n
			}
		}
	}
	anyDaemon := func(whom string, choose chooser) []workload.Fault {
		return []workload.Fault{
			on("kill "+whom, choose, kill),
			on("cut the power of "+whom, choose, cutPower),
			on("kill, then cut the power of "+whom, choose, killThenCutPower),
			on("pause "+whom, choose, pause),
			on("isolate "+whom, choose, c.isolate),
			on("cut links one way at "+whom, choose, c.cutOneWay),
			on("delay the links of "+whom, choose, c.delay),
			on("fill the disk of "+whom, choose, c.fill),
			on("slow the disk of "+whom, choose, slow),
		}
	}

	masters := slices.Concat(anyDaemon("the leader", leader), anyDaemon("a master", master), []workload.Fault{
		on("fail the disk of a master", master, failDisk),
		on("lose the leader's replies", leader, c.loseReplies),
		on("contest elections", leader, c.contestElections),
		on("delay votes", leader, c.delayVotes),
		on("cut the power of all servers", c.anyServer, c.blackOut),
		on("wipe a master", master, c.wipeMaster),
		on("move the lead", master, c.moveLead),
		on("replace a master", master, c.replaceMaster),
	})
	// Only one lane of the two can cost a chunk a copy.
	costly := []workload.Fault{
		on("fail the disk of a chunkserver", chunkserver, failDisk),
		on("flip bits of replicas", chunkserver, c.spoil(flipBit)),
		on("make replicas unreadable", chunkserver, c.spoil(scratch)),
		on("remove replicas", chunkserver, c.spoil(removeReplica)),
	}
	if c.losesDisks {
		costly = []workload.Fault{on("wipe a chunkserver", chunkserver, c.wipeChunkserver)}
	}
	costly = append(costly, on("replace a chunkserver", chunkserver, c.replaceChunkserver))
	if c.fills {
		costly = nil // A full cluster has no room to make up for a copy.
	}
	lanes := []workload.Lane{
		{Rest: 2 * time.Second, Faults: masters},
		{Rest: 2 * time.Second, Faults: anyDaemon("a chunkserver", chunkserver)},
		{Rest: 2 * time.Second, Faults: append(anyDaemon("a chunkserver", chunkserver), costly...)},
		// A client that falls silent holds up the others for its lease, so this is rare.
		{Rest: 30 * time.Second, Faults: []workload.Fault{
			on("kill a client", victim, killClient(c.victim)),
			on("kill the writeback client", writeback, killClient(c.writeback)),
			on("pause a client", client, pause),
			on("isolate a client", client, c.isolate),
			on("delay the links of a client", client, c.delay),
			on("isolate a client until it expires", victim, c.expire),
		}},
	}
	wanted := regexp.MustCompile(*only)
	for i := range lanes {
		lanes[i].Faults = slices.DeleteFunc(lanes[i].Faults, func(f workload.Fault) bool { return !wanted.MatchString(f.Name) })
	}
	return slices.DeleteFunc(lanes, func(l workload.Lane) bool { return len(l.Faults) == 0 })
}

func (c *cluster) anyServer(random *rand.Rand) *node {
	if random.IntN(2) == 0 {
		return workload.Pick(random, c.list(&c.masters)...)
	}
	return workload.Pick(random, c.list(&c.chunkservers)...)
}

// together returns a function that calls all of them.
func together(ends ...func()) func() {
	return func() {
		for _, end := range ends {
			end()
		}
	}
}

func kill(random *rand.Rand, n *node) func() {
	n.stopAtSync(random, n.kill)
	return n.start
}

func cutPower(random *rand.Rand, n *node) func() {
	n.stopAtSync(random, func() { n.cutPower(random) })
	return n.start
}

// killThenCutPower has a process find in the page cache what its predecessor never
// synced, and then lose it.
func killThenCutPower(random *rand.Rand, n *node) func() {
	kill(random, n)()
	time.Sleep(workload.UpTo(random, time.Second))
	n.cutPower(random)
	return n.start
}

func (c *cluster) blackOut(random *rand.Rand, trigger *node) func() {
	var starts []func()
	trigger.stopAtSync(random, func() {
		for _, n := range c.daemons() {
			n.cutPower(random)
			starts = append(starts, n.start)
		}
	})
	return together(starts...)
}

func pause(_ *rand.Rand, n *node) func() { return n.Pause() }

func (c *cluster) fill(random *rand.Rand, n *node) func() {
	// With one master full and another still down, changes rightly fail.
	if slices.Contains(c.list(&c.masters), n) {
		c.must(c.await("the masters to be fit", c.checkMasters))
	} else if c.deadAfter < patient {
		return nil // So they do with one chunkserver full, and two taken for dead.
	}
	disk := n.Disk()
	space := disk.Space()
	disk.SetSpace(host.Filesystem{Size: space.Size, Free: workload.Pick[uint64](random, 0, 20<<10)})
	return func() { n.Disk().SetSpace(space) }
}

func slow(random *rand.Rand, n *node) func() {
	delay := workload.Pick(random, 50*time.Millisecond, 150*time.Millisecond, 400*time.Millisecond, time.Second)
	return n.harmDisk(func(op, _ string) error {
		if durable(op) {
			time.Sleep(delay)
		}
		return nil
	})
}

// failDisk fails some operations of one kind, or all. The daemon may give up, so
// it is restarted afterwards, with its page cache as it left it.
func failDisk(random *rand.Rand, n *node) func() {
	kind, oneIn := workload.Pick(random, "sync", "sync", "write", "read", ""), workload.Pick(random, 1, 5)
	n.cluster.Logf("1 in %d operations %q fail", oneIn, kind)
	n.mayEnd.Store(true)
	undo := n.harmDisk(func(op, _ string) error {
		if (kind == "" || op == kind) && rand.IntN(oneIn) == 0 {
			return syscall.EIO
		}
		return nil
	})
	return func() {
		n.kill()
		undo()
		n.mayEnd.Store(false)
		n.start()
	}
}

// others returns the nodes that talk to n. The operator's is spared.
func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(append(c.daemons(), c.clients()...), func(other *node) bool { return other == n })
}

func (c *cluster) isolate(_ *rand.Rand, n *node) func() {
	var heals []func()
	for _, other := range c.others(n) {
		heals = append(heals, c.network.Cut(n.Machine, other.Machine), c.network.Cut(other.Machine, n.Machine))
	}
	return together(heals...)
}

// cutOneWay breaks about two thirds of a node's links, each in one direction.
func (c *cluster) cutOneWay(random *rand.Rand, n *node) func() {
	var heals []func()
	for _, other := range c.others(n) {
		switch random.IntN(3) {
		case 0:
			heals = append(heals, c.network.Cut(n.Machine, other.Machine))
		case 1:
			heals = append(heals, c.network.Cut(other.Machine, n.Machine))
		}
	}
	return together(heals...)
}

func (c *cluster) delay(random *rand.Rand, n *node) func() {
	most := workload.Pick(random, 30*time.Millisecond, 300*time.Millisecond, 2*time.Second)
	var undos []func()
	for _, other := range c.others(n) {
		undos = append(undos, c.network.Delay(n.Machine, other.Machine, most), c.network.Delay(other.Machine, n.Machine, most))
	}
	return together(undos...)
}

// loseReplies has the leader commit commands whose senders never hear of it.
func (c *cluster) loseReplies(_ *rand.Rand, leader *node) func() {
	var ends []func()
	for _, client := range c.clients() {
		ends = append(ends, c.network.Cut(leader.Machine, client.Machine), func() { c.network.Reset(client.Machine) })
	}
	return together(ends...)
}

// resetConnections keeps clients retrying commands that may have been committed.
// That is too brief to count as a fault, and goes on beside the lanes.
func (c *cluster) resetConnections(random *rand.Rand) {
	for c.Sleep(workload.UpTo(random, 5*time.Second)) {
		c.network.Reset(workload.Pick(random, c.clients()...).Machine)
		c.Count("connection resets", 1)
	}
}

func killClient(n *client) harm {
	return func(*rand.Rand, *node) func() {
		back := n.load.Excuse()
		n.kill()
		return together(n.restart, back)
	}
}

// expire leaves the client running, so it must stop using its cache by its own clock.
func (c *cluster) expire(random *rand.Rand, n *node) func() {
	back, heal := c.victim.load.Excuse(), c.isolate(random, n)
	return func() {
		c.Sleep(wire.SessionLease)
		heal()
		// A change goes through only once the client knows what became of its session.
		c.must(c.await("the victim to recover", func() error {
			ctx, library := c.victim.use()
			return library.Chtimes(ctx, ".", time.Now(), time.Now())
		}))
		back()
	}
}
