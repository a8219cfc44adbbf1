//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// guide holds the sections of the page that have commands, and are yet to be followed.
type guide struct {
	*terminal
	sections [][2]string // A heading, and its commands.
}

func readGuide(t *testing.T, term *terminal) *guide {
	page, err := os.ReadFile("../../docs/deploy.md")
	cluster.Must(t, err)
	g, blocks := &guide{terminal: term}, regexp.MustCompile("(?s)```\\w*\n(.*?)```")
	for section := range strings.SplitSeq(string(page), "\n## ") {
		heading, _, _ := strings.Cut(section, "\n")
		var commands string
		for _, block := range blocks.FindAllStringSubmatch(section, -1) {
			commands += block[1]
		}
		if commands != "" {
			g.sections = append(g.sections, [2]string{heading, commands})
		}
	}
	return g
}

func (g *guide) follow(t *testing.T, heading string) string {
	t.Helper()
	if len(g.sections) == 0 || g.sections[0][0] != heading {
		t.Fatalf("the guide's next section is not %q: %q", heading, g.sections)
	}
	commands := g.sections[0][1]
	g.sections = g.sections[1:]
	t.Log(heading)
	return g.enter(t, commands)
}

// awaitHealthy asks with no flags, and returns the masters.
func awaitHealthy(t *testing.T, h host) (masters []string) {
	t.Helper()
	var status fs.ClusterStatus
	for began, said := time.Now(), ""; ; time.Sleep(200 * time.Millisecond) {
		r := h.try(t, "gfsctl status --json")
		if json.Unmarshal([]byte(r.Stdout), &status) == nil && status.Health == fs.HealthOK {
			t.Logf("healthy after %v", time.Since(began).Round(time.Second))
			break
		} else if time.Since(began) > patience {
			t.Fatalf("the cluster does not become healthy: %+v", r)
		} else if why := fmt.Sprint(status.Reasons, r.Stderr); why != said {
			said = why
			t.Log("waiting:", why)
		}
	}
	for _, m := range status.Masters {
		masters = append(masters, m.Address)
	}
	return masters
}

func TestDeploy(t *testing.T) {
	cluster.NeedRoot(t)
	cluster.NeedFUSE(t)
	for program, pkg := range map[string]string{"ip": "iproute2", "curl": "curl"} {
		cluster.NeedProgram(t, program, pkg)
	}
	dist := os.Getenv("GFS_TEST_DIST")
	if dist == "" {
		cluster.Unable(t, "run make test-deploy, which builds the package")
	}
	hosts := bootHosts(t, "10.0.0.100", "10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4", "10.0.0.5", "10.0.0.6")
	desk, servers := hosts[0], hosts[1:4]
	cluster.Must(t, os.CopyFS(desk.path("/root"), os.DirFS(dist)))
	wire := startCapture(t)

	g := readGuide(t, desk.login(t))
	g.follow(t, "Make the keys")
	g.follow(t, "Install and start")
	shown := g.follow(t, "Mount")
	cluster.Contains(t, shown, "hello\n", "health: ok")
	dashboard := regexp.MustCompile(`https://\S+`).FindString(shown)
	cluster.Contains(t, desk.run(t, "curl -fsSL -b '' --cacert gfs-keys/ca.crt '"+dashboard+"'"), "<title>")
	cluster.Contains(t, g.follow(t, "Add the gateway"), "hello\n")
	stranger := desk.try(t, "gfsctl ls gfs:/ --masters 10.0.0.1:7301")
	cluster.Contains(t, stranger.Stderr, "needs keys")
	cluster.Contains(t, servers[0].run(t, "gfsctl doctor"), "every server answers, 6 in all")

	l := startLoad(t, [2]host(servers), servers[2])
	l.awaitProgress(t)
	const pids = "cat /run/units/gfs-{masterd,chunkd}.pid"
	var before []string
	for _, h := range servers {
		before = append(before, strings.Fields(h.run(t, pids))...)
	}
	g.follow(t, "Restart or upgrade")
	l.awaitProgress(t)
	for _, pid := range before {
		if _, err := os.Stat("/proc/" + pid); err == nil {
			t.Errorf("process %s was not restarted", pid)
		}
	}
	g.follow(t, "Replace the masters")
	l.awaitProgress(t)
	cluster.Must(t, l.stop())
	if len(g.sections) > 0 {
		t.Errorf("not followed: %q", g.sections)
	}
	if got := fmt.Sprint(awaitHealthy(t, servers[0])); got != "[10.0.0.4:7301 10.0.0.5:7301 10.0.0.6:7301]" {
		t.Errorf("the masters are %s", got)
	}
	for _, h := range servers {
		h.run(t, "if systemctl is-active gfs-masterd; then exit 1; fi")
	}
	l.reader.run(t, "umount /mnt/gfs; mount -a; mount -a") // With the new line in fstab, and no cache.
	l.checkAll(t)
	g.enter(t, "gfsctl fsck --deep")
	for _, h := range hosts[4:] { // Their settings still name the old masters as those to join.
		h.run(t, "systemctl restart gfs-masterd")
	}
	awaitHealthy(t, servers[0])
	cluster.Contains(t, g.enter(t, "gfsctl doctor"), "every server answers, 6 in all")

	t.Run("encryption", func(t *testing.T) {
		// Two of each file's three replicas are on other hosts than its writer.
		cluster.Eventually(t, "the capture to see the data pass", func() bool { return wire.bytes.Load() > 2*l.written.Load() })
		if n := wire.marked.Load(); n > 0 {
			t.Fatalf("%d packets show a file's contents", n)
		}
		t.Logf("%d bytes crossed the bridge for %d written, and none showed them", wire.bytes.Load(), l.written.Load())
		for _, h := range servers {
			h.run(t, "echo GFS_PLAIN_DATA=true >> /etc/gfs/chunkd.env; systemctl restart gfs-chunkd")
		}
		awaitHealthy(t, servers[0])
		g.enter(t, "yes "+marker+" | head -c 1M > plain; gfsctl cp --plain-data plain gfs:/plain")
		cluster.Eventually(t, "the capture to show plain data", func() bool { return wire.marked.Load() > 0 })
	})
	masters := strings.Join(awaitHealthy(t, servers[0]), ",")
	t.Run("unmounting commits", func(t *testing.T) { testUnmountCommits(t, desk, masters, servers[1]) })
	cluster.Contains(t, servers[0].run(t, "stat -c %U /proc/$(cat /run/units/gfs-chunkd.pid)"), "gfs\n")
	t.Run("completions", func(t *testing.T) { testCompletions(t, desk) })
	t.Run("archive", func(t *testing.T) { testArchive(t, desk) })
	t.Run("upgrade and purge", func(t *testing.T) { testUpgradeAndPurge(t, servers[0]) })
}
