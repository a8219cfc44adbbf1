package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
)

// healTime bounds each recovery, from the end of the fault.
const healTime = 90 * time.Second

// await returns check's last error, unless it passes within healTime.
func (c *cluster) await(what string, check func() error) error {
	for end := time.Now().Add(healTime); ; time.Sleep(200 * time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		} else if time.Now().After(end) || c.history.failed() {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}

// must fails the run on an error.
func (c *cluster) must(err error) {
	if err != nil {
		c.history.fail(err.Error())
	}
}

// ask returns nil if the master does not answer.
func (c *cluster) ask(master *node) *wire.MasterStatus {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	status, _ := health.AskOne(ctx, c.operatorNetwork, master.address)
	return status
}

func (c *cluster) findLeader() (*node, error) {
	for _, n := range c.list(&c.masters) {
		if c.ask(n).GetLeading() {
			return n, nil
		}
	}
	return nil, errors.New("no master leads")
}

// leader returns any master if it fails the run.
func (c *cluster) leader() (n *node) {
	c.must(c.await("a leader", func() (err error) {
		n, err = c.findLeader()
		return err
	}))
	return cmp.Or(n, c.list(&c.masters)[0])
}

// checkMasters returns nil if all masters answer, and have no alarm.
func (c *cluster) checkMasters() error {
	for _, n := range c.list(&c.masters) {
		if status := c.ask(n); status.GetLeader() == "" || len(status.Alarms) > 0 {
			return fmt.Errorf("%s has the status %v", n.Name, status)
		}
	}
	return nil
}

func (c *cluster) status() (health.ClusterStatus, error) {
	return health.Status(context.Background(), c.operatorNetwork, addresses(c.list(&c.masters)))
}

func (c *cluster) awaitHealthy() error {
	return c.await("the cluster to heal", func() error {
		status, err := c.status()
		if err == nil && (status.Health != health.HealthOK || status.Chunks.Collecting || len(status.Chunkservers) < len(c.list(&c.chunkservers))) {
			err = fmt.Errorf("%+v", status)
		}
		return err
	})
}

type adminMethod func(wire.AdminClient, context.Context, *wire.AdminRequest, ...grpc.CallOption) (*wire.AdminReply, error)

// administer makes one call about a daemon to the leader.
func (c *cluster) administer(method adminMethod, about *node) error {
	_, err := c.call(method, about.address)
	return err
}

func (c *cluster) call(method adminMethod, addresses ...string) (*wire.AdminReply, error) {
	leader, err := c.findLeader()
	if err != nil {
		return nil, err
	}
	conn, err := c.operatorNetwork.DialGRPC(leader.address, keys.Master)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), healTime)
	defer cancel()
	reply, err := method(wire.NewAdminClient(conn), ctx, &wire.AdminRequest{Addresses: addresses})
	return reply, cmp.Or(err, reply.GetFailure().Err())
}
