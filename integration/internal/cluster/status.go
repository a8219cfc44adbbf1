package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

// Status is the part of gfsctl status --json that scripts rely on.
type Status struct {
	Health, Leader string
	Chunkservers   []struct{ Address, State string }
	Chunks         struct {
		Total, Missing  int
		UnderReplicated int `json:"under_replicated"`
	}
}

// Status runs gfsctl status.
func (c *Cluster) Status() (status Status) {
	c.t.Helper()
	r := c.TryCtl("status", "--json")
	if err := json.Unmarshal([]byte(r.Stdout), &status); err != nil {
		c.t.Fatalf("gfsctl status: %v\n%s%s", err, r.Stdout, r.Stderr)
	}
	return status
}

// Ask returns a master's own view, or nil if it does not answer in a second.
// Unlike Status it starts no process, and is safe for concurrent use.
func (p *Process) Ask() *wire.MasterStatus {
	own, err := keys.Load(p.cluster.Keys, keys.Admin)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	status, _ := health.AskOne(ctx, transport.Network{Keys: own}, p.Address)
	return status
}

// Await waits for a leader whose view meets the condition, and returns it.
func (c *Cluster) Await(what string, condition func(*wire.MasterStatus) bool) (leader *Process) {
	c.t.Helper()
	var last *wire.MasterStatus
	defer func() {
		if leader == nil {
			c.t.Logf("the leader's last status: %v", last)
		}
	}()
	Eventually(c.t, what, func() bool {
		for _, p := range c.Masters {
			if status := p.Ask(); status.GetLeading() {
				if last = status; condition(status) {
					leader = p
				}
				break
			}
		}
		return leader != nil
	})
	return leader
}

// Leader waits for a master to lead, and returns it.
func (c *Cluster) Leader() *Process {
	c.t.Helper()
	return c.Await("a leader", func(*wire.MasterStatus) bool { return true })
}

// Followers returns the masters other than the Leader.
func (c *Cluster) Followers() []*Process {
	c.t.Helper()
	leader := c.Leader()
	return slices.DeleteFunc(slices.Clone(c.Masters), func(p *Process) bool { return p == leader })
}

// AwaitHealthy waits until the leader hears every running chunkserver and no
// other, and every chunk has its copies.
func (c *Cluster) AwaitHealthy() {
	c.t.Helper()
	c.Await("a healthy cluster", func(status *wire.MasterStatus) bool {
		r := status.Replicas
		for _, p := range c.Chunkservers {
			if p.Running() != slices.ContainsFunc(r.Servers, func(s *wire.ReplicaStatus_Server) bool {
				return s.Address == p.Address && s.State != "silent" && s.State != "dead"
			}) {
				return false
			}
		}
		return r.UnderReplicated == 0 && r.Missing == 0 && (r.Total == 0 || !r.Collecting)
	})
}
