package sim

import (
	"math/rand/v2"
	"time"

	"github.com/gfs/gfs/integration/internal/workload"
)

// contestElections makes votes late, by slow disks and links, and deposes the leader.
func (c *cluster) contestElections(random *rand.Rand, leader *node) func() {
	var undos []func()
	masters := c.list(&c.masters)
	for _, n := range masters {
		undos = append(undos, slow(random, n))
		for _, other := range masters {
			if other != n {
				undos = append(undos, c.network.Delay(n.Machine, other.Machine, workload.Pick(random, time.Millisecond, 100*time.Millisecond, 500*time.Millisecond)))
			}
		}
	}
	leader.kill()
	leader.start()
	time.Sleep(5 * time.Second)
	return together(undos...)
}

// delayVotes deposes a few leaders in a row. Each time the first candidate is paused
// just before its votes arrive, until another has won. It then gets those and the
// winner's messages in any order.
func (c *cluster) delayVotes(random *rand.Rand, _ *node) func() {
	for range 3 {
		candidate, voter := c.depose()
		if voter == nil {
			continue
		}
		time.Sleep(2 * c.syncTime) // A vote takes three syncs.
		resume := candidate.Pause()
		voter.awaitLeader(2 * time.Second)
		time.Sleep(80 * time.Millisecond) // For the winner's first heartbeat.
		heal := c.isolate(random, candidate)
		time.Sleep(20 * time.Millisecond)
		together(heal, resume)()
		time.Sleep(100 * time.Millisecond)
	}
	return func() {}
}

// awaitLeader waits for a master to learn of a new leader, but no longer than limit.
func (n *node) awaitLeader(limit time.Duration) {
	for heard, end := n.leadersHeard.Load(), time.Now().Add(limit); n.leadersHeard.Load() == heard && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
}

// depose pauses the leader until a master begins to write its new term. It returns
// once another has begun to write its vote, or with no voter if none does.
func (c *cluster) depose() (candidate, voter *node) {
	resume, writers := c.leader().Pause(), make(chan *node, 100)
	for _, n := range c.list(&c.masters) {
		defer n.harmDisk(func(op, _ string) error {
			if op == "transact" && len(writers) < cap(writers)/2 {
				writers <- n
			}
			return nil
		})()
	}
	defer resume()
	for timeout := time.After(2 * time.Second); ; {
		select {
		case n := <-writers:
			if resume(); candidate != nil && n != candidate {
				return candidate, n
			}
			candidate = n
		case <-timeout:
			return nil, nil
		}
	}
}
