package stored

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

var newArchive = flag.String("make", "", "store a cluster in this new `file`")

// TestMake stores a cluster of today's format. Run it as root:
//
//	go test ./integration/stored -run TestMake -make testdata/format3.tar.gz
func TestMake(t *testing.T) {
	if *newArchive == "" {
		t.Skip("it runs only with -make")
	} else if _, err := os.Stat(*newArchive); err == nil {
		t.Fatalf("%s exists, and a stored cluster never changes; choose a new name", *newArchive)
	}
	dir := t.TempDir()
	c, backup := start(t, dir), filepath.Join(dir, backupFile)
	fillCoded(t, c)
	client := c.Client()
	fill(t, client, checkpointed)
	must(t, client.Close())
	if c.Leader().Ask().GetInline() == 0 {
		t.Fatal("the checkpoint would have no inline chunk")
	}
	// A restore gives a small cluster a checkpoint, which otherwise takes 16 MiB of log.
	c.Ctl("backup", backup)
	c.Restore(backup)
	c.AwaitHealthy()

	client = c.Client()
	fill(t, client, logged)
	// So the backup has a session, an open chunk and a lock.
	open, err := client.Create(t.Context(), "/open")
	must(t, err)
	_, err = open.Write([]byte("synced"))
	must(t, err)
	must(t, open.Sync())
	must(t, open.TryLock(fs.Lock{}))
	c.Ctl("backup", backup)
	must(t, open.Close())
	must(t, client.Close())

	// An orderly stop leaves the entries in log.db, and a kill leaves them in log.tail.
	c.Await("all masters to have the log", func(leader *wire.MasterStatus) bool {
		return c.Masters[0].Ask().GetApplied() == leader.Applied && c.Masters[1].Ask().GetApplied() == leader.Applied &&
			c.Masters[2].Ask().GetApplied() == leader.Applied
	})
	c.Masters[0].Signal(syscall.SIGTERM)
	c.Masters[0].Wait()
	for _, p := range c.Daemons() {
		p.Kill()
	}
	cluster.Succeed(t, exec.Command("tar", "--create", "--use-compress-program=gzip -9", "--sparse", "--sort=name", "--numeric-owner",
		"--mtime=2024-01-01", "--file", *newArchive, "-C", dir, "."))
}
