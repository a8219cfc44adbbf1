// Package cluster runs gfs for tests, as real processes, and breaks it.
//
// A Cluster belongs to the test that starts it: its methods end that test when
// they fail, and all of it is removed when the test ends. If the test failed,
// the ends of the logs are printed; $GFS_TEST_LOGS names a directory that gets
// them whole. Change a Cluster from one goroutine at a time.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
)

// Options say what to start. The zero value is three masters and three
// chunkservers, each on a loopback address, and so a host, of its own.
type Options struct {
	Masters, Chunkservers         int
	MasterFlags, ChunkserverFlags []string
	// Racks are dealt to the chunkservers in turn.
	Racks []string
	// Disks is how many directories each chunkserver has.
	Disks int
	// NoKeys runs it without keys, so that a test can read its traffic.
	NoKeys bool
	// NoInline has even the smallest write go straight to chunkservers.
	NoInline bool
	// OffLoopback gives the daemons addresses that gfs takes for other machines',
	// so that with keys it encrypts data. It needs root.
	OffLoopback bool
	// Prepare is called for each daemon before it first starts.
	Prepare func(*Process)
}

// Cluster is a running cluster.
type Cluster struct {
	Dir                   string // Holds data directories, mount points and logs.
	Keys                  string // Has the authority and every role, unless Options.NoKeys. All may read it.
	Masters, Chunkservers []*Process

	t       testing.TB
	options Options
	network string // The first three bytes of its addresses.
	mounts  []*Mount
}

var clusters atomic.Uint32

// Start returns once there is a leader that knows every chunkserver.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := newCluster(t, options)
	t.Cleanup(func() {
		c.showLogs(t)
		c.stop()
	})
	c.start()
	return c
}

func newCluster(t testing.TB, options Options) *Cluster {
	if options.NoInline {
		options.MasterFlags = append(slices.Clip(options.MasterFlags), "--inline-limit=0")
	}
	dir, err := os.MkdirTemp("", "cluster-")
	Must(t, err)
	Must(t, os.Chmod(dir, 0o755))
	// The pid keeps apart runs that share a network.
	network := fmt.Sprintf("127.%d.%d", 1+os.Getpid()%250, clusters.Add(1)%256)
	if options.OffLoopback {
		NeedRoot(t) // Never the machine's own routes.
		NeedProgram(t, "ip", "iproute2")
		network = "10" + strings.TrimPrefix(network, "127")
		Succeed(t, exec.Command("ip", "address", "add", network+".254/24", "dev", "lo"))
	}
	c := &Cluster{Dir: dir, t: t, options: options, network: network}
	if !options.NoKeys {
		c.Keys = filepath.Join(dir, "keys")
		Must(t, keys.Init(c.Keys))
		Must(t, os.Chmod(c.Keys, 0o755))
		Must(t, os.Chmod(filepath.Join(c.Keys, "admin.pem"), 0o644))
	}
	return c
}

func (c *Cluster) start() {
	c.t.Helper()
	for range cmp.Or(c.options.Masters, 3) {
		c.Masters = append(c.Masters, c.newMaster())
	}
	for _, p := range c.Masters {
		p.Args = slices.Concat(p.Args, []string{"--peers", c.MasterList()}, c.options.MasterFlags)
		c.launch(p)
	}
	for range cmp.Or(c.options.Chunkservers, 3) {
		c.AddChunkserver()
	}
	c.AwaitHealthy()
}

func (c *Cluster) newDaemon(program, name, address string, disks int) *Process {
	p := &Process{Name: name, Address: address, Args: []string{program, "--listen", address, "--keys=" + c.Keys}, cluster: c, group: newGroup()}
	for disk := range disks {
		dir := filepath.Join(c.Dir, fmt.Sprintf("%s-disk%d", name, disk))
		p.Dirs, p.Args = append(p.Dirs, dir), append(p.Args, "--dir", dir)
	}
	return p
}

func (c *Cluster) launch(p *Process) {
	if c.options.Prepare != nil {
		c.options.Prepare(p)
	}
	p.Start()
}

func (c *Cluster) newMaster() *Process {
	i := len(c.Masters)
	return c.newDaemon("masterd", fmt.Sprint("master", i), fmt.Sprintf("%s.%d:7301", c.network, 1+i), 1)
}

// StartJoiner starts a master with --join, which is no member until gfsctl adds it.
func (c *Cluster) StartJoiner() *Process {
	p := c.newMaster()
	p.Args = slices.Concat(p.Args, []string{"--join", c.MasterList()}, c.options.MasterFlags)
	c.Masters = append(c.Masters, p)
	c.launch(p)
	Eventually(c.t, p.Name+" to listen", func() bool { return p.Ask() != nil })
	return p
}

// AddChunkserver starts one more, and does not wait for it.
func (c *Cluster) AddChunkserver(flags ...string) *Process {
	i := len(c.Chunkservers)
	p := c.newDaemon("chunkd", fmt.Sprint("chunkserver", i), fmt.Sprintf("%s.%d:7311", c.network, 11+i), cmp.Or(c.options.Disks, 1))
	if racks := c.options.Racks; len(racks) > 0 {
		p.Args = append(p.Args, "--rack", racks[i%len(racks)])
	}
	p.Args = slices.Concat(p.Args, []string{"--masters", c.MasterList()}, c.options.ChunkserverFlags, flags)
	c.Chunkservers = append(c.Chunkservers, p)
	c.launch(p)
	return p
}

// Daemons returns the masters and the chunkservers.
func (c *Cluster) Daemons() []*Process { return slices.Concat(c.Masters, c.Chunkservers) }

// At returns the daemon with the given address, or nil.
func (c *Cluster) At(address string) *Process {
	for _, p := range c.Daemons() {
		if p.Address == address {
			return p
		}
	}
	return nil
}

// MasterAddresses returns the masters' addresses.
func (c *Cluster) MasterAddresses() (addresses []string) {
	for _, p := range c.Masters {
		addresses = append(addresses, p.Address)
	}
	return addresses
}

// MasterList returns the value for a --masters flag.
func (c *Cluster) MasterList() string { return strings.Join(c.MasterAddresses(), ",") }

// Client connects the library, until the test ends.
func (c *Cluster) Client() *fs.Client { return c.ClientWith(fs.Config{}) }

// ClientWith is Client with settings. It fills in the masters, the keys and the logger.
func (c *Cluster) ClientWith(config fs.Config) *fs.Client {
	c.t.Helper()
	log, err := os.OpenFile(filepath.Join(c.Dir, "library.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	Must(c.t, err)
	c.t.Cleanup(func() { _ = log.Close() })
	if config.Masters == nil {
		config.Masters = c.MasterAddresses()
	}
	config.Keys = cmp.Or(config.Keys, c.Keys)
	config.Logger = slog.New(slog.NewTextHandler(log, nil))
	client, err := fs.Dial(context.Background(), config)
	Must(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Command prepares a program, such as gfsctl, gfsmr or sh, with $GFS_MASTERS
// and $GFS_KEYS set. It is killed when the test ends.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "GFS_MASTERS="+c.MasterList(), "GFS_KEYS="+c.Keys)
	return cmd
}

// Ctl returns the output of gfsctl, which must succeed.
func (c *Cluster) Ctl(args ...string) string {
	c.t.Helper()
	return Succeed(c.t, c.Command("gfsctl", args...))
}

// TryCtl runs gfsctl, which may fail.
func (c *Cluster) TryCtl(args ...string) Result {
	c.t.Helper()
	return Run(c.t, c.Command("gfsctl", args...))
}

// Restore loses every master, and starts them again from a backup.
func (c *Cluster) Restore(backup string, flags ...string) {
	args := append([]string{"restore", backup, "--peers", c.MasterList()}, flags...)
	for _, p := range c.Masters {
		p.Wipe()
		args = append(args, "--dir", p.Dirs[0])
	}
	c.Ctl(args...)
	for _, p := range c.Masters {
		p.Start()
	}
}

func (c *Cluster) stop() {
	for _, p := range c.Daemons() {
		p.Signal(syscall.SIGKILL)
	}
	for _, m := range c.mounts {
		m.Kill()
	}
	for _, p := range c.Daemons() {
		p.Kill()
		for _, dir := range p.Dirs {
			_ = syscall.Unmount(dir, syscall.MNT_DETACH) // A test may have put a small disk there.
		}
	}
	_ = os.RemoveAll(c.Dir)
}

func (c *Cluster) showLogs(t testing.TB) {
	if !t.Failed() {
		return
	}
	paths, _ := filepath.Glob(filepath.Join(c.Dir, "*.log"))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		if keep := os.Getenv("GFS_TEST_LOGS"); keep != "" {
			keep = filepath.Join(keep, t.Name())
			if err := cmp.Or(os.MkdirAll(keep, 0o755), os.WriteFile(filepath.Join(keep, filepath.Base(path)), text, 0o644)); err == nil {
				continue
			}
		}
		if lines := slices.Collect(strings.Lines(string(text))); len(lines) > 0 {
			t.Logf("the end of %s:\n%s", filepath.Base(path), strings.Join(lines[max(0, len(lines)-15):], ""))
		}
	}
}
