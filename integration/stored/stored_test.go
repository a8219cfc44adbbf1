// Package stored opens clusters that earlier versions have left on disk.
//
// Each archive in testdata has the directories of three masters and three
// chunkservers, and a backup file. An archive never changes, and every later
// version must pass with all of them. A new format gets a new one: see TestMake.
package stored

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const (
	// network is fixed, as a master's address is its name. No other test uses it.
	network = "127.254.0"
	// forever keeps the trash from emptying.
	forever    = 200 * 365 * 24 * time.Hour
	backupFile = "cluster.gfsbackup"
	// The same tree is in the masters' checkpoints, and in the log after those.
	checkpointed, logged = "/checkpointed", "/logged"
)

var must = cluster.Must

func TestMain(m *testing.M) { os.Exit(cluster.Main(m)) }

// start runs a cluster, with new keys, on the directories in dir.
func start(t *testing.T, dir string) *cluster.Cluster {
	masters := fmt.Sprintf("%[1]s.1:7301,%[1]s.2:7301,%[1]s.3:7301", network)
	return cluster.Start(t, cluster.Options{Prepare: func(p *cluster.Process) {
		p.Address = network + p.Address[strings.LastIndex(p.Address, "."):]
		p.Dirs = []string{filepath.Join(dir, p.Name)}
		keys := p.Args[slices.IndexFunc(p.Args, func(arg string) bool { return strings.HasPrefix(arg, "--keys=") })]
		args := []string{p.Args[0], "--listen", p.Address, "--dir", p.Dirs[0], keys}
		if p.Args[0] == "masterd" {
			p.Args = append(args, "--peers", masters, "--trash-time", forever.String())
		} else {
			p.Args = append(args, "--masters", masters)
		}
	}})
}

func TestStoredClustersOpen(t *testing.T) {
	archives, err := filepath.Glob("testdata/*.tar.gz")
	if err != nil || len(archives) == 0 {
		t.Fatal("there is no stored cluster", err)
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			dir := t.TempDir()
			cluster.Succeed(t, exec.Command("tar", "--no-same-owner", "-xzf", archive, "-C", dir))
			c := start(t, dir)
			if use(t, c); filepath.Base(archive) != "format1.tar.gz" {
				checkCoded(t, c)
			}
			backup := filepath.Join(dir, backupFile)
			early := c.TryCtl("restore", backup, "--dir", t.TempDir(), "--time", "2025-01-01T00:00:00Z")
			if early.Code != 1 || !strings.Contains(early.Stderr, "must be after") {
				t.Errorf("a restore at a time before its backup: %+v", early)
			}
			c.Restore(backup, "--time", "2090-01-01T00:00:00Z") // Whatever this machine's clock says.
			c.AwaitHealthy()
			use(t, c)
		})
	}
}

// use checks all that is stored, and that the cluster can go on from there.
func use(t *testing.T, c *cluster.Cluster) {
	client := c.Client()
	defer client.Close()
	must(t, client.WriteFile(t.Context(), "/new", []byte("new"), 0o644))
	for _, top := range []string{checkpointed, logged} {
		check(t, client, top)
	}
	hasText(t, client, "/open", "synced")
	hasText(t, client, "/new", "new")
	c.Ctl("fsck", "--deep")
}
