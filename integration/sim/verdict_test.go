package sim

import (
	"fmt"
	"maps"

	"github.com/gfs/gfs/fs"
)

// checkEnd checks the cluster once the faults have stopped.
func (c *cluster) checkEnd() error {
	for _, check := range []func() error{c.awaitHealthy, c.compareReplicas, c.awaitHealthy, c.readArchive, c.awaitMoved, c.awaitCoded, c.awaitCompact, c.checkPromises, c.awaitHealthy, c.compareMasters} {
		if c.history.failed() {
			break
		}
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) compareReplicas() error {
	chunks := map[uint64]replica{}
	for _, n := range c.chunkservers {
		maps.Copy(chunks, n.replicas())
	}
	c.damage.Check(c.Load, maps.Keys(chunks))
	return nil
}

func (c *cluster) readArchive() error {
	fresh := c.newClient("fresh client", fs.Config{})
	if c.history.failed() {
		return nil
	}
	return c.CheckArchive(fresh.load)
}

// compareMasters waits for an audit that covers all that the workloads did.
func (c *cluster) compareMasters() error {
	applied := c.ask(c.leader()).GetApplied()
	return c.await("the masters to agree", func() error {
		leader := c.ask(c.leader())
		for _, n := range c.masters {
			if s := c.ask(n); s == nil || s.Audited < applied || s.Audited != leader.GetAudited() || s.Hash != leader.GetHash() {
				return fmt.Errorf("%s has %v, and the leader %v", n.Name, s, leader)
			}
		}
		return nil
	})
}
