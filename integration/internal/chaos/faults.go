package chaos

import (
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// A lane is a series of faults, one at a time. Lanes overlap: at any moment one
// master, two chunkservers of four and one mount may be in trouble.
type lane struct {
	faults []fault
	rest   time.Duration // The longest pause before a fault.
}

// A fault picks its victim, and begins. It returns a nil end if it cannot.
type fault struct {
	name  string
	begin func(*rand.Rand) (victim *cluster.Process, end func())
}

type (
	chooser func(*rand.Rand) *cluster.Process
	harm    func(*rand.Rand, *cluster.Process) (end func())
)

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

func (h *harness) lanes() []lane {
	c := h.cluster
	on := func(name string, choose chooser, do harm) fault {
		return fault{name, func(random *rand.Rand) (*cluster.Process, func()) {
			p := choose(random)
			if !p.Running() {
				h.failf("%s has ended by itself", p.Name)
				return p, nil
			}
			return p, do(random, p)
		}}
	}
	leader := func(*rand.Rand) *cluster.Process { return c.Leader() }
	master := func(random *rand.Rand) *cluster.Process { return pick(random, c.Masters...) }
	mount := func(random *rand.Rand) *cluster.Process { return pick(random, h.victim, h.writeback).mount.Process }
	only := func(c *client) chooser { return func(*rand.Rand) *cluster.Process { return c.mount.Process } }

	chunkservers := lane{rest: 3 * time.Second, faults: []fault{
		on("kill a chunkserver", h.takeChunkserver, kill),
		on("freeze a chunkserver", h.takeChunkserver, freeze),
		on("isolate a chunkserver", h.takeChunkserver, h.isolate),
		on("cut a chunkserver's links one way", h.takeChunkserver, h.cutOneWay),
		on("fill a chunkserver's disk", h.takeChunkserver, fill),
		on("slow a chunkserver's disk", h.takeChunkserver, h.slow),
		on("corrupt replicas", h.takeChunkserver, h.spoil(cluster.Replica.Corrupt)),
		on("shorten replicas", h.takeChunkserver, h.spoil(cluster.Replica.Shorten)),
		on("remove replicas", h.takeChunkserver, h.spoil(func(r cluster.Replica, _ int64) error { return os.Remove(string(r)) })),
	}}
	masters := lane{rest: 3 * time.Second, faults: []fault{
		on("kill the leader", leader, kill),
		on("kill a master", master, kill),
		on("freeze the leader", leader, freeze),
		on("freeze a master", master, freeze),
		on("isolate the leader", leader, h.isolate),
		on("cut a master's links one way", master, h.cutOneWay),
		on("lose the leader's replies", leader, h.loseReplies),
		on("fill the leader's disk", leader, fill),
		on("slow a master's disk", master, h.slow),
		on("slow the masters' disks, and kill the leader", leader, h.electSlowly),
		on("wipe a master", master, h.wipe),
	}}
	// A client that falls silent holds up the others for its lease, so this is rare.
	mounts := lane{rest: 20 * time.Second, faults: []fault{
		on("kill a mount", only(h.victim), h.killMount(h.victim)),
		on("kill the writeback mount", only(h.writeback), h.killMount(h.writeback)),
		on("freeze a mount", mount, freeze),
		on("isolate a mount", mount, h.isolate),
		on("freeze a mount until it expires", only(h.victim), h.expire),
	}}
	return []lane{masters, chunkservers, chunkservers, mounts}
}

// inflict deals a lane's faults like cards, so that a short run has many kinds.
func (h *harness) inflict(l lane, random *rand.Rand) {
	defer h.stop() // For when a helper ends this goroutine.
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for {
		for _, i := range random.Perm(len(l.faults)) {
			if !h.sleep(upTo(l.rest)) {
				return
			}
			f, length := l.faults[i], upTo(4*time.Second)
			victim, end := f.begin(rand.New(rand.NewPCG(random.Uint64(), 0)))
			if end != nil {
				h.logf("%s: %s, for %v", f.name, victim.Name, length.Round(time.Millisecond))
				h.count("faults", 1)
				h.count("faults: "+f.name, 1)
				h.sleep(length)
				end()
			}
			h.mu.Lock()
			delete(h.busy, victim)
			h.mu.Unlock()
			// Each fault is a pause. Without this, their sum could outlast a call's timeout.
			h.awaitProgress()
		}
	}
}

func (h *harness) takeChunkserver(random *rand.Rand) *cluster.Process {
	h.mu.Lock()
	defer h.mu.Unlock()
	for {
		if p := pick(random, h.cluster.Chunkservers...); !h.busy[p] {
			h.busy[p] = true
			return p
		}
	}
}

func kill(_ *rand.Rand, p *cluster.Process) func() {
	p.Kill()
	return p.Start
}

func freeze(_ *rand.Rand, p *cluster.Process) func() {
	p.Freeze()
	return p.Thaw
}

func fill(_ *rand.Rand, p *cluster.Process) func() {
	if !fillable(p) {
		return nil
	}
	return p.FillDisks()
}

func (h *harness) slow(random *rand.Rand, p *cluster.Process) func() {
	delay := pick(random, 50*time.Millisecond, 150*time.Millisecond, 400*time.Millisecond, time.Second)
	h.logf("each sync of %s takes %v", p.Name, delay)
	return p.SlowDisks(delay)
}

// electSlowly keeps the disks slow until the others have elected a leader.
func (h *harness) electSlowly(random *rand.Rand, leader *cluster.Process) func() {
	var restores []func()
	for _, p := range h.cluster.Masters {
		if p != leader {
			restores = append(restores, h.slow(random, p))
		}
	}
	leader.Kill()
	return func() {
		h.cluster.Leader()
		for _, restore := range restores {
			restore()
		}
		leader.Start()
	}
}

func (h *harness) isolate(_ *rand.Rand, p *cluster.Process) func() {
	return h.cluster.Partition(cluster.Everything(p))
}

// cutOneWay breaks about half of a daemon's links, each in one direction.
func (h *harness) cutOneWay(random *rand.Rand, p *cluster.Process) func() {
	var cuts []cluster.Cut
	for _, other := range h.processes() {
		ways := []cluster.Cut{cluster.Requests(other, p), cluster.Replies(p, other)}
		if other.Address != "" {
			ways = append(ways, cluster.Requests(p, other), cluster.Replies(other, p))
		}
		if other != p && random.IntN(2) == 0 {
			cuts = append(cuts, pick(random, ways...))
		}
	}
	return h.cluster.Partition(cuts...)
}

// loseReplies has the leader commit commands whose senders never hear of it.
func (h *harness) loseReplies(_ *rand.Rand, p *cluster.Process) func() {
	var cuts []cluster.Cut
	for _, c := range []*client{h.steady, h.victim, h.writeback} {
		cuts = append(cuts, cluster.Replies(p, c.mount.Process))
	}
	return h.cluster.Partition(cuts...)
}

// resetConnections keeps mounts retrying commands that may have been committed.
// That is too brief to count as a fault, and goes on beside the lanes.
func (h *harness) resetConnections(random *rand.Rand) {
	defer h.stop()
	for h.sleep(time.Duration(random.Int64N(int64(3 * time.Second)))) {
		var cuts []cluster.Cut
		mount := pick(random, h.steady, h.victim, h.writeback).mount
		for _, p := range h.cluster.Masters {
			cuts = append(cuts, cluster.Resets(p, mount.Process))
		}
		heal := h.cluster.Partition(cuts...)
		h.sleep(50 * time.Millisecond)
		heal()
		h.count("connection resets", 1)
	}
}

func (h *harness) wipe(_ *rand.Rand, p *cluster.Process) func() {
	p.Wipe()
	return func() {
		p.Start()
		applied := h.cluster.Leader().Ask().GetApplied()
		cluster.Eventually(h.t, p.Name+" to rejoin", func() bool {
			status := p.Ask()
			return status.GetApplied() > applied && len(status.Alarms) == 0
		})
	}
}

func (h *harness) killMount(c *client) harm {
	return func(*rand.Rand, *cluster.Process) func() {
		c.life.Add(1)
		c.mount.Kill()
		return func() {
			c.mount.Start()
			c.life.Add(1)
		}
	}
}

func (h *harness) expire(_ *rand.Rand, p *cluster.Process) func() {
	h.victim.life.Add(1)
	p.Freeze()
	return func() {
		h.sleep(wire.SessionLease)
		p.Thaw()
		// A change goes through only once the mount knows what became of its session.
		cluster.Eventually(h.t, p.Name+" to recover", func() bool { return os.Chtimes(h.victim.mount.Path, time.Now(), time.Now()) == nil })
		h.victim.life.Add(1)
	}
}

// damage is the chunks that have had a replica spoilt.
type damage struct {
	mu     sync.Mutex // Guards chunks, and is held from checking a chunk to spoiling it.
	chunks map[uint64]bool
}

// spoil damages some of a chunkserver's replicas, if they have two good twins.
// Half the time the server is restarted, and finds them so.
func (h *harness) spoil(damage func(r cluster.Replica, offset int64) error) harm {
	return func(random *rand.Rand, p *cluster.Process) (end func()) {
		h.damage.mu.Lock()
		defer h.damage.mu.Unlock()
		replicas := p.Replicas()
		chunks := slices.Sorted(maps.Keys(replicas))
		for _, i := range random.Perm(len(chunks))[:min(len(chunks), 10)] {
			r := replicas[chunks[i]]
			health, err := h.admin.CheckChunk(background, chunks[i], true)
			length := int64(len(r.Data()))
			if err != nil || len(health.Good) < 3 || length == 0 {
				continue
			}
			h.damage.chunks[chunks[i]] = true
			if damage(r, random.Int64N(length)) == nil { // It may have been collected.
				h.count("replicas damaged", 1)
				end = func() {}
			}
		}
		if end != nil && random.IntN(2) == 0 {
			p.Restart()
		}
		return end
	}
}
