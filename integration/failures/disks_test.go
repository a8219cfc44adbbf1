package failures

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func awaitReason(t *testing.T, c *cluster.Cluster, text string) {
	t.Helper()
	eventually(t, "the status to say "+text, func() bool { return strings.Contains(c.TryCtl("status").Stdout, text) })
}

func awaitLog(t *testing.T, p *cluster.Process, text string) {
	t.Helper()
	eventually(t, p.Name+" to log "+text, func() bool { return strings.Contains(p.Log(), text) })
}

func awaitFailedDisks(c *cluster.Cluster, p *cluster.Process, dirs ...string) {
	c.Await(fmt.Sprint("the failed disks to be ", dirs), func(status *wire.MasterStatus) bool {
		return slices.ContainsFunc(status.Replicas.Servers, func(s *wire.ReplicaStatus_Server) bool {
			return s.Address == p.Address && s.State == "up" && slices.Equal(s.FailedDisks, dirs)
		})
	})
}

// unmount takes away the disk at dir, with all that it has, until remount is called.
func unmount(t *testing.T, dir string) (remount func()) {
	aside := t.TempDir()
	must(t, unix.Mount(dir, aside, "", unix.MS_BIND, ""))
	t.Cleanup(func() { _ = unix.Unmount(aside, unix.MNT_DETACH) })
	must(t, unix.Unmount(dir, unix.MNT_DETACH))
	return func() { must(t, unix.Mount(aside, dir, "", unix.MS_BIND, "")) }
}

func confirm(t *testing.T, p *cluster.Process, dir string) {
	file := filepath.Join(dir, "use-this-filesystem")
	cluster.Contains(t, p.Log(), "create the file "+file)
	must(t, os.WriteFile(file, nil, 0o600))
}

func TestCopiedDiskIsRefusedAndAMovedOneIsNot(t *testing.T) {
	c := start(t, cluster.Options{Masters: 1})
	written, original := store(t, c, "f", mib), c.Chunkservers[0]
	twin := c.AddChunkserver()
	awaitState(c, twin, "up")
	twin.Wipe()
	c.Ctl("forget", twin.Address)
	cluster.Succeed(t, exec.Command("cp", "-a", original.Dirs[0]+"/.", twin.Dirs[0]))
	twin.Start()
	awaitReason(t, c, "chunkserver "+twin.Address+" is refused")
	awaitLog(t, twin, "delete identity.json")
	store(t, c, "g", chunks(4)...)
	if len(twin.Replicas()) != 1 || len(original.Replicas()) != 5 {
		t.Errorf("the copy has %d replicas, and the original %d", len(twin.Replicas()), len(original.Replicas()))
	}

	twin.Kill()
	must(t, os.Remove(filepath.Join(twin.Dirs[0], "identity.json")))
	twin.Start()
	awaitState(c, twin, "up")
	awaitHealth(t, c, "ok")

	original.Kill()
	moved := strings.Replace(original.Address, ":7311", ":7312", 1)
	original.Args[slices.Index(original.Args, original.Address)], original.Address = moved, moved
	original.Start()
	awaitState(c, original, "up")
	awaitHealth(t, c, "ok")
	written.check(t, c)
}

func TestDiskThatIsNotMountedIsLeftOut(t *testing.T) {
	c := start(t, cluster.Options{Masters: 1, Chunkservers: 1, Disks: 2, Prepare: cluster.UseMemoryDisks})
	written, p := store(t, c, "f", chunks(4)...), c.Chunkservers[0]
	for _, recorded := range []bool{true, false} {
		for _, dir := range p.Dirs {
			p.Kill()
			for _, dir := range p.Dirs {
				if !recorded { // As a program of the first release leaves it.
					must(t, os.Remove(filepath.Join(dir, "mounts.json")))
				}
			}
			remount := unmount(t, dir)
			p.Start()
			awaitFailedDisks(c, p, dir)
			p.Restart()
			store(t, c, "g", mib, mib)
			if names, err := os.ReadDir(dir); err != nil || len(names) > 0 {
				t.Fatalf("beneath the disk are %v, %v", names, err)
			}
			p.Kill()
			remount()
			p.Start()
			awaitFailedDisks(c, p)
			written.check(t, c)
		}
	}

	// The directory can be used without its disk, and a new disk needs no leave.
	p.Kill()
	unmount(t, p.Dirs[1])
	p.Start()
	awaitFailedDisks(c, p, p.Dirs[1])
	p.Kill()
	confirm(t, p, p.Dirs[1])
	unmount(t, p.Dirs[0])
	must(t, unix.Mount("tmpfs", p.Dirs[0], "tmpfs", 0, ""))
	p.Start()
	awaitFailedDisks(c, p)
}

func TestServerWhoseOnlyDiskIsNotMountedIsRefused(t *testing.T) {
	c := start(t, cluster.Options{Masters: 1, Chunkservers: 2, Prepare: cluster.UseMemoryDisks})
	written, p := store(t, c, "f", mib), c.Chunkservers[0]
	awaitRoster(t, c)
	killAll(c.Daemons()...)
	remount := unmount(t, p.Dirs[0])
	startAll(c.Daemons()...)
	awaitReason(t, c, "is not mounted at "+p.Dirs[0])
	awaitLog(t, p, "is not mounted")
	store(t, c, "g", mib)
	if n := len(p.Replicas()); n > 0 {
		t.Errorf("%d replicas went beneath the disk", n)
	}

	p.Kill()
	remount()
	p.Start()
	awaitState(c, p, "up")
	p.Kill()
	unmount(t, p.Dirs[0])
	p.Start()
	awaitReason(t, c, "is not mounted")
	refused(t, c, "is not mounted", "forget", p.Address)
	confirm(t, p, p.Dirs[0])
	p.Restart()
	awaitState(c, p, "up")
	written.check(t, c)

	// The confirmation does not excuse a later disk.
	eventually(t, "the leader to accept the directory", func() bool {
		text, err := os.ReadFile(filepath.Join(p.Dirs[0], "mounts.json"))
		return err == nil && !strings.Contains(string(text), `"confirmed"`)
	})
	p.Kill()
	must(t, unix.Mount("tmpfs", p.Dirs[0], "tmpfs", 0, ""))
	p.Start()
	eventually(t, "the new disk to get a replica", func() bool { return len(p.Replicas()) > 0 })
	p.Kill()
	unmount(t, p.Dirs[0])
	p.Start()
	awaitReason(t, c, "is not mounted")
}

func TestAdviceForADamagedIdentityKeepsTheOnlyCopy(t *testing.T) {
	for disks := 1; disks <= 2; disks++ {
		t.Run(fmt.Sprint(disks, " disks"), func(t *testing.T) {
			c := start(t, cluster.Options{Masters: 1, Chunkservers: 1, Disks: disks})
			written := store(t, c, "f", mib, mib)
			for _, p := range c.Daemons() {
				p.Kill()
				identity := filepath.Join(p.Dirs[0], "identity.json")
				must(t, os.Truncate(identity, 9))
				p.Start()
				awaitLog(t, p, "delete that file alone")
				if len(p.Dirs) > 1 {
					awaitFailedDisks(c, p, p.Dirs[0])
				}
				p.Kill()
				must(t, os.Remove(identity))
				if p == c.Masters[0] {
					backUp(t, c, "--from-dir", p.Dirs[0])
					text, err := os.ReadFile(identity)
					must(t, err)
					must(t, os.WriteFile(identity, []byte(strings.Replace(string(text), `"cluster":""`, `"cluster":"other"`, 1)), 0o600))
					p.Start()
					awaitLog(t, p, "names other; delete that file alone")
					p.Wait()
					must(t, os.Remove(identity))
				}
				p.Start()
				written.check(t, c)
			}
		})
	}
}
