package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/host/simhost"
)

// node is a machine, and the program that it runs. Faults may overlap on it.
type node struct {
	*simhost.Machine
	cluster *cluster
	address string // Empty for a client.
	dir     string
	program func(context.Context) error
	// mayEnd is set while the program has cause to end by itself.
	mayEnd atomic.Bool
	// leadersHeard counts the times that a master has learned of a leader.
	leadersHeard atomic.Int64
	// diskFault sees each operation on the disk, after the time that it takes anyway.
	diskFault atomic.Pointer[simhost.Hook]

	mu    host.Mutex    // Guards the fields below.
	stops int           // The faults that keep it down.
	ended chan struct{} // Closed when the last process has.
}

func (c *cluster) newNode(name string) *node {
	n := &node{Machine: c.network.Add(name), cluster: c, stops: 1}
	n.SetHook(func(op, path string) error {
		if durable(op) {
			time.Sleep(c.syncTime/2 + rand.N(c.syncTime))
		}
		if fault := n.diskFault.Load(); fault != nil {
			return (*fault)(op, path)
		}
		return nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, n)
	return n
}

// durable reports whether a disk operation waits for the medium.
func durable(op string) bool { return op == "sync" || op == "syncdir" || op == "transact" }

// start undoes one stop, and runs the program if that was the last.
func (n *node) start() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stops--; n.stops > 0 {
		return
	}
	// A daemon's goroutines must let go of its files first.
	if n.ended != nil && n.address != "" {
		<-n.ended
	}
	ctx, ended := n.Start(), make(chan struct{})
	n.ended = ended
	n.cluster.processes.Go(func() {
		defer close(ended)
		err := n.program(ctx)
		if ctx.Err() == nil && n.mayEnd.Load() {
			n.cluster.history.add(fmt.Sprintf("%s has ended: %v", n.Name, err))
		} else if ctx.Err() == nil {
			n.cluster.history.fail(fmt.Sprintf("%s has ended by itself: %v", n.Name, err))
		}
	})
}

// kill keeps the node down until start is called.
func (n *node) kill() { n.stop(n.Kill) }

// cutPower keeps the node down until start is called.
func (n *node) cutPower(random *rand.Rand) { n.stop(func() { n.CutPower(random) }) }

func (n *node) stop(how func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stops++
	how()
}

// harmDisk has the disk's operations pass through fault, until undo is called.
func (n *node) harmDisk(fault simhost.Hook) (undo func()) {
	n.diskFault.Store(&fault)
	return func() { n.diskFault.CompareAndSwap(&fault, nil) }
}

// stopAtSync calls stop in the middle of one of the node's next syncs, or after a
// second without one. A stop at any other instant seldom finds anything unsynced.
func (n *node) stopAtSync(random *rand.Rand, stop func()) {
	var left atomic.Int64
	left.Store(1 + random.Int64N(4))
	reached, stopped := make(chan struct{}), make(chan struct{})
	defer n.harmDisk(func(op, _ string) error {
		if durable(op) && left.Add(-1) == 0 {
			close(reached)
			<-stopped
		}
		return nil
	})()
	defer close(stopped)
	select {
	case <-reached:
	case <-time.After(time.Second):
	}
	stop()
}
