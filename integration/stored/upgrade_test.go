package stored

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func upgradeStatus(t *testing.T, c *cluster.Cluster) (u fs.Upgrade) {
	must(t, json.Unmarshal([]byte(c.Ctl("upgrade", "status", "--json")), &u))
	return u
}

func TestFirstLevelStaysUntilTheUpgradeIsFinished(t *testing.T) {
	dir := t.TempDir()
	cluster.Succeed(t, exec.Command("tar", "--no-same-owner", "-xzf", "testdata/format1.tar.gz", "-C", dir))
	c := start(t, dir)
	client := c.Client()
	if u := upgradeStatus(t, c); u.Level != 1 || u.Newest != wire.NewestLevel || client.Level() != 1 {
		t.Fatalf("the stored cluster has %+v, and its client level %d", u, client.Level())
	}
	unfinished := func(want bool) {
		t.Helper()
		for _, command := range []string{"status", "doctor"} {
			if out := c.TryCtl(command).Stdout; strings.Contains(out, "gfsctl upgrade finish") != want {
				t.Errorf("gfsctl %s says:\n%s", command, out)
			}
		}
	}
	unfinished(true)
	if r := c.TryCtl("forget", c.Chunkservers[0].Address); r.Code != 1 || !strings.Contains(r.Stderr, "gfsctl upgrade finish") {
		t.Errorf("forgetting a chunkserver at level 1 gives %+v", r)
	}

	down := c.Followers()[0]
	down.Kill()
	if r := c.TryCtl("upgrade", "finish"); r.Code != 1 || !strings.Contains(r.Stderr, down.Address) {
		t.Errorf("finishing without a master gives %+v", r)
	}
	down.Start()
	cluster.Eventually(t, "all to be ready", func() bool { return len(upgradeStatus(t, c).WaitingFor) == 0 })
	for range 2 {
		c.Ctl("upgrade", "finish")
	}
	unfinished(false)
	cluster.Eventually(t, "the client to learn the level", func() bool { return client.Level() == wire.NewestLevel })

	backup := filepath.Join(dir, "upgraded")
	c.Ctl("backup", backup)
	for _, p := range c.Masters {
		p.Restart()
	}
	use(t, c)
	c.Restore(backup, "--time", "2089-01-01T00:00:00Z")
	c.AwaitHealthy()
	if level := upgradeStatus(t, c).Level; level != wire.NewestLevel {
		t.Errorf("a backup from after the upgrade gives level %d", level)
	}
	c.Restore(filepath.Join(dir, backupFile), "--time", "2090-01-01T00:00:00Z")
	c.AwaitHealthy()
	cluster.Eventually(t, "the client to learn the older backup's level", func() bool { return client.Level() == 1 })
}

func TestNewClusterStartsAtTheNewestLevel(t *testing.T) {
	if level := cluster.Start(t, cluster.Options{Chunkservers: 1}).Client().Level(); level != wire.NewestLevel {
		t.Errorf("its first client finds level %d", level)
	}
}
