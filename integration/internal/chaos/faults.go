package chaos

import (
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
	"github.com/gfs/gfs/integration/internal/workload"
)

type (
	chooser func(*rand.Rand) *cluster.Process
	harm    func(*rand.Rand, *cluster.Process) (end func())
)

// lanes overlap: at any moment one master, two chunkservers of four and one mount may
// be in trouble.
func (h *harness) lanes() []workload.Lane {
	c := h.cluster
	on := func(name string, choose chooser, do harm) workload.Fault {
		return workload.Fault{Name: name, Begin: func(random *rand.Rand) (string, func()) {
			p := choose(random)
			if !p.Running() {
				h.Failf("%s has ended by itself", p.Name)
				return p.Name, nil
			}
			return p.Name, do(random, p)
		}}
	}
	leader := func(*rand.Rand) *cluster.Process { return c.Leader() }
	master := func(random *rand.Rand) *cluster.Process { return workload.Pick(random, c.Masters...) }
	mount := func(random *rand.Rand) *cluster.Process {
		return workload.Pick(random, h.victim, h.writeback).mount.Process
	}
	only := func(c *client) chooser { return func(*rand.Rand) *cluster.Process { return c.mount.Process } }

	chunkservers := workload.Lane{Rest: 3 * time.Second, Faults: []workload.Fault{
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
	masters := workload.Lane{Rest: 3 * time.Second, Faults: []workload.Fault{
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
	mounts := workload.Lane{Rest: 20 * time.Second, Faults: []workload.Fault{
		on("kill a mount", only(h.victim), h.killMount(h.victim)),
		on("kill the writeback mount", only(h.writeback), h.killMount(h.writeback)),
		on("freeze a mount", mount, freeze),
		on("isolate a mount", mount, h.isolate),
		on("freeze a mount until it expires", only(h.victim), h.expire),
	}}
	remounts := workload.Lane{Rest: 2 * time.Second, Faults: []workload.Fault{{Name: "remount", Begin: h.remount}}}
	return []workload.Lane{masters, chunkservers, chunkservers, mounts, remounts}
}

// remount meets all the other faults, and so may be refused. Either way, it excuses no error of a workload's.
func (h *harness) remount(random *rand.Rand) (string, func()) {
	c := workload.Pick(random, h.steady, h.victim, h.writeback)
	if err := c.mount.Remount(); err != nil {
		h.Logf("%v", err)
		h.Count("remounts refused", 1)
		return c.Name, nil
	}
	h.Count("remounts", 1)
	return c.Name, func() {}
}

func (h *harness) takeChunkserver(random *rand.Rand) *cluster.Process {
	for {
		if p := workload.Pick(random, h.cluster.Chunkservers...); h.Claim(p.Name) {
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
	delay := workload.Pick(random, 50*time.Millisecond, 150*time.Millisecond, 400*time.Millisecond, time.Second)
	h.Logf("each sync of %s takes %v", p.Name, delay)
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
			cuts = append(cuts, workload.Pick(random, ways...))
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
	for h.Sleep(workload.UpTo(random, 3*time.Second)) {
		var cuts []cluster.Cut
		mount := workload.Pick(random, h.steady, h.victim, h.writeback).mount
		for _, p := range h.cluster.Masters {
			cuts = append(cuts, cluster.Resets(p, mount.Process))
		}
		heal := h.cluster.Partition(cuts...)
		h.Sleep(50 * time.Millisecond)
		heal()
		h.Count("connection resets", 1)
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
		back := c.Excuse()
		c.mount.Kill()
		return func() {
			c.mount.Start()
			back()
		}
	}
}

func (h *harness) expire(_ *rand.Rand, p *cluster.Process) func() {
	back := h.victim.Excuse()
	p.Freeze()
	return func() {
		h.Sleep(wire.SessionLease)
		p.Thaw()
		// A change goes through only once the mount knows what became of its session.
		cluster.Eventually(h.t, p.Name+" to recover", func() bool { return os.Chtimes(h.victim.mount.Path, time.Now(), time.Now()) == nil })
		back()
	}
}

// spoil damages some of a chunkserver's replicas. Half the time the server is
// restarted, and finds them so.
func (h *harness) spoil(damage func(r cluster.Replica, offset int64) error) harm {
	return func(random *rand.Rand, p *cluster.Process) (end func()) {
		replicas := p.Replicas()
		if !h.damage.Spoil(h.Load, random, slices.Sorted(maps.Keys(replicas)), func(chunk uint64) error {
			if length := int64(len(replicas[chunk].Data())); length > 0 {
				return damage(replicas[chunk], random.Int64N(length))
			}
			return os.ErrNotExist
		}) {
			return nil
		}
		if random.IntN(2) == 0 {
			p.Restart()
		}
		return func() {}
	}
}
