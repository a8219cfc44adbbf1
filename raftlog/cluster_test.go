package raftlog

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for elections, so more of them fit than there are cores.
	_ = flag.Set("test.parallel", "5")
	m.Run()
}

// patience bounds every wait; only a failing test spends it.
const patience = 30 * time.Second

// master is one member of a test cluster, across restarts.
type master struct {
	*Log
	cluster      *cluster
	name         string
	dir          string
	peers, seeds []string // Its command line: Join, if it has seeds.
	newest       uint32   // The last level that its program knows, if not the first.
	identity     *identity
	machine      *list
	output       output
	address      atomic.Value // Of its present listener; "" while it is down.
	isolated     atomic.Bool
}

// cluster runs masters on loopback. They know each other by name, so that a
// restart needs no particular port.
type cluster struct {
	t       testing.TB
	dir     string
	names   []string
	masters []*master
	byName  sync.Map
}

func newCluster(t testing.TB, size int) *cluster {
	c := &cluster{t: t, dir: t.TempDir()}
	for range size {
		c.newMaster()
	}
	for _, m := range c.masters {
		m.peers = slices.Clone(c.names)
	}
	t.Cleanup(func() {
		for _, m := range c.masters {
			m.stop()
			if t.Failed() {
				t.Logf("%s logged:\n%s", m.name, &m.output)
			}
		}
	})
	return c
}

func (c *cluster) newMaster() *master {
	m := &master{cluster: c, name: fmt.Sprint("m", len(c.masters)), dir: filepath.Join(c.dir, fmt.Sprint(len(c.masters))), identity: &identity{}}
	m.address.Store("")
	c.names, c.masters = append(c.names, m.name), append(c.masters, m)
	c.byName.Store(m.name, m)
	return m
}

func startCluster(t testing.TB, size int) *cluster {
	c := newCluster(t, size)
	c.start()
	return c
}

func (c *cluster) start() {
	for _, m := range c.masters {
		m.start()
	}
}

func (c *cluster) stop() {
	for _, m := range c.masters {
		m.stop()
	}
}

func (c *cluster) others(m *master) []*master {
	return slices.DeleteFunc(slices.Clone(c.masters), func(o *master) bool { return o == m })
}

// link is a connection that breaks when either end is isolated.
type link struct {
	net.Conn
	from, to *master
}

var errUnreachable = errors.New("unreachable")

func (l link) Write(p []byte) (int, error) {
	if l.from.isolated.Load() || l.to.isolated.Load() {
		return 0, errUnreachable
	}
	return l.Conn.Write(p)
}

func (m *master) dial(ctx context.Context, name string) (net.Conn, error) {
	found, ok := m.cluster.byName.Load(name)
	if !ok {
		return nil, errUnreachable
	}
	to := found.(*master)
	address := to.address.Load().(string)
	if address == "" {
		return nil, errUnreachable
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return link{conn, m, to}, nil
}

func (m *master) open(self string, peers []string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if m.machine = (&list{newest: m.newest}); m.seeds != nil {
		peers = nil
	}
	m.Log, err = Open(Config{Dir: m.dir, Self: self, Peers: peers, Join: m.seeds, Listener: listener, Dial: m.dial,
		Identity: m.identity, Machine: m.machine, Logger: slog.New(slog.NewTextHandler(&m.output, nil))})
	if err != nil {
		_ = listener.Close()
		return err
	}
	m.address.Store(listener.Addr().String())
	return nil
}

func (m *master) start() {
	m.cluster.t.Helper()
	must(m.cluster.t, m.open(m.name, m.peers))
}

func (m *master) stop() {
	if m.Log != nil {
		m.address.Store("")
		must(m.cluster.t, m.Close())
		m.Log = nil
	}
}

func (m *master) wipe() {
	m.stop()
	must(m.cluster.t, os.RemoveAll(m.dir))
	m.identity = &identity{}
}

func (m *master) alarmed(text string) bool {
	return strings.Contains(strings.Join(m.Alarms(), "\n"), text)
}

func (m *master) awaitAlarm(text string) {
	m.cluster.t.Helper()
	eventually(m.cluster.t, m.name+" raises the alarm "+text, func() bool { return m.alarmed(text) })
}

// serving returns the master's Term, if it has one now.
func (m *master) serving() *Term {
	if m.Log == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	term, _ := m.Lead(ctx)
	return term
}

// leader waits for one among the masters that are not isolated.
func (c *cluster) leader() (leader *master, term *Term) {
	c.t.Helper()
	eventually(c.t, "a master leads", func() bool {
		for _, leader = range c.masters {
			if term = leader.serving(); term != nil && !leader.isolated.Load() {
				return true
			}
		}
		return false
	})
	return leader, term
}

// add commits a command once, padded to the given size, through whoever leads.
func (c *cluster) add(item string, size int) {
	c.t.Helper()
	command := make([]byte, max(size, len(item)))
	copy(command, item)
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	for _, term := c.leader(); ; {
		if _, err := term.Propose(ctx, command); !errors.Is(err, ErrNotLeader) {
			must(c.t, err)
			return
		}
		// The race detector can stall a process for long enough to cause an election.
		var leader *master
		if leader, term = c.leader(); slices.Contains(leader.machine.all(), item) {
			return
		}
	}
}

// expect waits until every running master has applied exactly these commands.
func (c *cluster) expect(items ...string) {
	c.t.Helper()
	for _, m := range c.masters {
		eventually(c.t, fmt.Sprintf("%s has %.200q", m.name, fmt.Sprint(items)), func() bool {
			return m.Log == nil || slices.Equal(m.machine.all(), items)
		})
	}
}

// expectNoLeader watches for long enough that every master has campaigned.
func (c *cluster) expectNoLeader() {
	c.t.Helper()
	for end := time.Now().Add(4 * electionTimeout); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		for _, m := range c.masters {
			if m.serving() != nil {
				c.t.Fatalf("%s leads", m.name)
			}
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got error %v, want one line with %q", err, text)
	}
}
