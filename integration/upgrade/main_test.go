//go:build upgrade

// Package upgrade mixes the programs of the last release with today's. It runs by
// make test-upgrade, which builds both.
package upgrade

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// release is a directory of programs.
type release string

var (
	released, current = release(os.Getenv("GFS_RELEASED_BIN")), release(os.Getenv("GFS_BIN"))

	must       = cluster.Must
	eventually = cluster.Eventually
)

func TestMain(m *testing.M) { os.Exit(cluster.Main(m)) }

func (r release) program(name string) string { return filepath.Join(string(r), filepath.Base(name)) }

// mixed is a cluster whose daemons may be of either release.
type mixed struct {
	*cluster.Cluster
	t *testing.T
}

// start runs a cluster of the last release, but for the daemons that are named.
func start(t *testing.T, renewed ...string) mixed {
	if released == "" || current == "" {
		t.Fatal("run these tests by make test-upgrade")
	}
	t.Parallel()
	return mixed{cluster.Start(t, cluster.Options{MasterFlags: strings.Fields("--audit-every 500ms --dead-after 8s"), Prepare: func(p *cluster.Process) {
		if !slices.Contains(renewed, p.Name) {
			p.Args[0] = released.program(p.Args[0])
		}
	}}), t}
}

// swap starts daemons from a release's programs, one at a time, as the manual says.
func (c mixed) swap(r release, daemons ...*cluster.Process) {
	c.t.Helper()
	for _, p := range daemons {
		if p.Running() {
			eventually(c.t, "leave to stop "+p.Name, func() bool { return c.TryCtl("ok-to-stop", p.Address).Code == 0 })
			p.Signal(syscall.SIGTERM)
			p.Wait()
		}
		r.start(p)
		c.awaitOK()
	}
}

func (r release) start(daemons ...*cluster.Process) {
	for _, p := range daemons {
		p.Args[0] = r.program(p.Args[0])
		p.Start()
	}
}

func (c mixed) awaitOK() {
	c.t.Helper()
	c.AwaitHealthy()
	eventually(c.t, "health to be ok", func() bool { return c.Status().Health == "ok" })
}

func (c mixed) mount(r release) *cluster.Mount {
	m := c.Mount()
	m.Unmount()
	m.Args[0] = r.program("gfsctl")
	m.Start()
	return m
}

func (c mixed) lead(p *cluster.Process) {
	c.t.Helper()
	eventually(c.t, p.Name+" to lead", func() bool { return c.TryCtl("master", "transfer", p.Address).Code == 0 })
}

// agree waits until every master has hashed a state that has all commands so far,
// and compares the hashes.
func (c mixed) agree() {
	c.t.Helper()
	applied := c.Leader().Ask().GetApplied()
	c.Await("an audit by every master", func(leader *wire.MasterStatus) bool {
		for _, p := range c.Masters {
			if s := p.Ask(); s.GetAudited() <= applied || s.Audited != leader.Audited {
				return false
			} else if s.Hash != leader.Hash {
				c.t.Fatalf("the state of %s differs from the leader's after command %d", p.Name, s.Audited)
			}
		}
		return true
	})
}

func (c mixed) upgrade() (u fs.Upgrade) {
	c.t.Helper()
	must(c.t, json.Unmarshal([]byte(c.Ctl("upgrade", "status", "--json")), &u))
	return u
}

func (c mixed) needLevel(want uint32) {
	c.t.Helper()
	if got := c.upgrade().Level; got != want {
		c.t.Fatalf("the level is %d, want %d", got, want)
	}
}

// waitsFor checks that an upgrade cannot be finished, for just these daemons.
func (c mixed) waitsFor(daemons ...*cluster.Process) {
	c.t.Helper()
	var want []string
	for _, p := range daemons {
		want = append(want, p.Address)
	}
	slices.Sort(want)
	if got := c.upgrade().WaitingFor; !slices.Equal(got, want) {
		c.t.Fatalf("the upgrade waits for %q, want %q", got, want)
	}
	if r := c.TryCtl("upgrade", "finish"); r.Code != 1 || !strings.Contains(r.Stderr, strings.Join(want, ", ")) {
		c.t.Fatalf("finishing beside %q gives %+v", want, r)
	}
	c.needLevel(1)
}

// exercise uses one release's gfsctl, and a shell, for what the load does not.
func (c mixed) exercise(r release, m *cluster.Mount, name string) {
	c.t.Helper()
	cmd := c.Command("sh", "-ec", `mkdir -p $0/tree/d $0/snapshots; cd $0
		seq 99999 >tree/f; cp tree/f tree/d/g; truncate -s 9 tree/f; fallocate -p -o 9 -l 9999 tree/d/g
		setfacl -m u:7:r tree/f; setfattr -n user.a -v b tree/f; flock tree/f true
		$1 quota set tree/d --files 100
		$1 snapshot create tree copy --read-only; $1 snapshot restore copy tree; $1 snapshot delete copy
		$1 snapshot schedule add $2 tree snapshots --every 1h --keep 1
		$1 replication 2 tree; rm tree/f; $1 trash restore tree/f; $1 trash empty
		$1 backup $3; $1 backup --release`, m.Join(name), r.program("gfsctl"), name, filepath.Join(c.Dir, "backup"))
	cluster.Succeed(c.t, cmd)
}

func (c mixed) run(r release, args ...string) string {
	c.t.Helper()
	return cluster.Succeed(c.t, c.Command(r.program("gfsctl"), args...))
}

// runIn runs a release's gfsctl for a user with the given home.
func (r release) runIn(t *testing.T, home string, args ...string) string {
	t.Helper()
	cmd := exec.Command(r.program("gfsctl"), args...)
	cmd.Env = append(os.Environ(), "HOME="+home, "XDG_STATE_HOME=")
	return cluster.Succeed(t, cmd)
}
