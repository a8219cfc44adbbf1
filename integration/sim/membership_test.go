package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// wipe gives a daemon's next process an empty disk.
func (c *cluster) wipe(n *node) {
	n.kill()
	n.mu.Lock()
	defer n.mu.Unlock()
	<-n.ended
	n.Wipe()
	c.must(os.RemoveAll(n.dir))
}

func (c *cluster) wipeMaster(_ *rand.Rand, n *node) func() {
	c.wipe(n)
	return func() {
		n.start()
		applied := c.ask(c.leader()).GetApplied()
		c.must(c.await(n.Name+" to rejoin", func() error {
			if status := c.ask(n); status.GetApplied() <= applied || len(status.Alarms) > 0 {
				return fmt.Errorf("its status is %v", status)
			}
			return nil
		}))
	}
}

// wipeChunkserver ends once all that it had is copied again, so that the next loss
// finds no chunk with one copy.
func (c *cluster) wipeChunkserver(_ *rand.Rand, n *node) func() {
	var lost []uint64
	for chunk := range n.replicas() {
		lost = append(lost, chunk)
	}
	c.wipe(n)
	return func() {
		n.start()
		for _, chunk := range lost {
			c.must(c.await(fmt.Sprintf("chunk %x to be copied", chunk), func() error {
				ctx, library := c.operator.use()
				health, err := library.CheckChunk(ctx, chunk, false)
				if errors.Is(err, os.ErrNotExist) || err == nil && len(health.Good) >= min(health.Wanted, 2) { // A shard wants one.
					return nil
				}
				return fmt.Errorf("%+v, %w", health, err)
			}))
		}
	}
}

func (c *cluster) moveLead(_ *rand.Rand, n *node) func() {
	c.must(c.await(n.Name+" to lead", func() error { return c.administer(wire.AdminClient.TransferLead, n) }))
	return func() {}
}

func (c *cluster) replaceMaster(_ *rand.Rand, old *node) func() {
	successor := c.newMaster()
	successor.start()
	c.must(c.await(successor.Name+" to be added", func() error { return c.administer(wire.AdminClient.AddMaster, successor) }))
	c.mu.Lock()
	c.masters = append(c.masters, successor)
	c.mu.Unlock()
	return func() {
		old.mayEnd.Store(true)
		c.must(c.await(old.Name+" to be removed", func() error {
			if leader, err := c.findLeader(); err == nil {
				if status := c.ask(leader); status != nil && !slices.Contains(status.Peers, old.address) {
					return nil
				}
			}
			return c.administer(wire.AdminClient.RemoveMaster, old)
		}))
		c.mu.Lock()
		c.masters = slices.DeleteFunc(c.masters, func(n *node) bool { return n == old })
		c.mu.Unlock()
		old.kill()
	}
}

func (c *cluster) replaceChunkserver(_ *rand.Rand, old *node) func() {
	successor := c.newChunkserver()
	successor.start()
	ctx, library := c.operator.use()
	c.must(library.SetDraining(ctx, old.address, true))
	return func() {
		c.must(c.await(old.Name+" to be drained", func() error {
			status, err := c.status()
			for _, s := range status.Chunkservers {
				if s.Address == old.address && s.State == "drained" {
					return nil
				}
			}
			return fmt.Errorf("%+v, %w", status, err)
		}))
		c.replace(&c.chunkservers, old, successor)
		old.kill()
		c.must(c.await(old.Name+" to be forgotten", func() error { return c.administer(wire.AdminClient.Forget, old) }))
	}
}
