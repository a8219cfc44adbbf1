package simhost

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/leaseclock"
)

// errDead fails all that a killed process still tries while its goroutines end.
var errDead = errors.New("the process has been killed")

// Machine has an address and a disk, and runs one process at a time. Network.mu
// guards it.
type Machine struct {
	Name string

	net       *Network
	ip        net.IP
	disk      *Disk
	hook      Hook
	listeners map[int]*listener // By port.
	process   *Process
	off       bool
}

// Add returns a new machine with an empty disk.
func (n *Network) Add(name string) *Machine {
	n.mu.Lock()
	defer n.mu.Unlock()
	number := len(n.machines) + 1
	m := &Machine{Name: name, net: n, ip: net.IPv4(10, 0, byte(number>>8), byte(number)), disk: NewDisk(), listeners: map[int]*listener{}}
	n.machines[m.IP()] = m
	return m
}

// IP returns the machine's address, with no port.
func (m *Machine) IP() string { return m.ip.String() }

// Disk returns the machine's disk, which is a new value after each loss of power.
func (m *Machine) Disk() *Disk {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	return m.disk
}

// Wipe gives the machine's next process an empty disk.
func (m *Machine) Wipe() {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	m.disk = NewDisk()
}

// SetHook has each operation on the machine's disk pass through hook.
func (m *Machine) SetHook(hook Hook) {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	m.hook = hook
}

// Process is one run of a program. Network.mu guards it.
type Process struct {
	machine      *Machine
	cancel       func()
	changed      sync.Cond // For those that wait to accept, or for a pause to end.
	dead, paused bool
}

// Start switches the machine on if it is off, and returns the context in which to
// run a program on it. The context ends when the process is killed.
func (m *Machine) Start() context.Context {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	if m.off {
		m.off = false
		for _, other := range m.net.machines {
			m.net.stall(link{m, other}, maxBackoff)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Process{machine: m, cancel: cancel}
	p.changed.L, m.process = &m.net.mu, p
	return host.With(ctx, &host.Host{
		Name:       func() (string, error) { return m.Name, nil },
		LeaseClock: leaseclock.Fake, Net: p, Disk: m.disk.Open(p.beforeDiskOp),
	})
}

func (p *Process) beforeDiskOp(op, path string) error {
	hook, err := p.awaitRunning()
	if err != nil || hook == nil {
		return err
	}
	fault := hook(op, path)
	if _, err := p.awaitRunning(); err != nil {
		return err
	}
	return fault
}

func (p *Process) awaitRunning() (Hook, error) {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	for p.paused {
		p.changed.Wait()
	}
	if p.dead {
		return nil, errDead
	}
	return p.machine.hook, nil
}

// Pause keeps the machine's process from the network and the disk until resume is
// called. Unlike SIGSTOP it does not stop the process's timers.
func (m *Machine) Pause() (resume func()) {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	p := m.process
	p.paused = !p.dead
	return func() {
		m.net.mu.Lock()
		defer m.net.mu.Unlock()
		p.resume()
	}
}

// resume needs Network.mu.
func (p *Process) resume() {
	p.paused = false
	p.changed.Broadcast()
	for c := range p.machine.net.conns {
		if c.process == p || c.peer.process == p {
			c.changed.Broadcast()
		}
	}
}

// Kill is SIGKILL: the process does nothing more that can be seen, its connections
// close, and what it wrote stays in the page cache.
func (m *Machine) Kill() {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	m.process.kill()
}

// kill needs Network.mu.
func (p *Process) kill() {
	p.dead = true
	p.resume()
	for _, l := range p.machine.listeners {
		l.close()
	}
	for c := range p.machine.net.conns {
		if c.process == p {
			c.close()
		}
	}
	p.cancel()
}

// CutPower kills the machine's process, and loses or tears what it had not synced.
// Other machines hear nothing of it until the next Start.
func (m *Machine) CutPower(rng *rand.Rand) {
	m.net.mu.Lock()
	defer m.net.mu.Unlock()
	m.off = true
	m.process.kill()
	m.disk = m.disk.AfterPowerLoss(rng)
}
