package failures

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

var quickExpiry = []string{"--session-timeout", "10s", "--trash-time", "0s"}

func TestReadsMoveOffFrozenReplicas(t *testing.T) {
	c := start(t, cluster.Options{})
	written, m := store(t, c, "f", chunks(6)...), c.Mount()
	c.Chunkservers[0].Freeze()
	c.Chunkservers[1].Freeze()
	written.checkOn(t, m)
}

func TestExpiredClientIsFencedAndToldSo(t *testing.T) {
	c := start(t, cluster.Options{})
	store(t, c, "f", 0)
	m := c.Mount("--allow-other")
	f := create(t, m.Join("f0"), 0)
	must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	write(t, f, []byte("first ")) // This opens a chunk to its session.
	must(t, f.Sync())
	heal := c.Partition(cluster.Everything(m.Process))
	write(t, f, []byte("late"))

	successor, err := c.Client().OpenFile(t.Context(), "f0", os.O_RDWR, 0)
	must(t, err)
	must(t, successor.Lock(t.Context(), fs.Lock{}))
	write(t, successor, []byte("its successor"))
	must(t, successor.Close())

	heal()
	if err := f.Sync(); !errors.Is(err, syscall.EIO) {
		t.Errorf("syncing a lost write: %v", err)
	}
	if _, err := f.WriteString("more"); !errors.Is(err, syscall.EIO) {
		t.Errorf("writing with a lost lock: %v", err)
	}
	_ = f.Close()
	cluster.Contains(t, m.Log(), "session expired")
	must(t, os.WriteFile(m.Join("new"), []byte("works"), 0o644))
	want := files{"f0": []byte("its successor"), "new": []byte("works")}
	want.check(t, c)
	want.checkOn(t, m)
}

func TestDeadClientsChunksAreCollected(t *testing.T) {
	c := start(t, cluster.Options{MasterFlags: quickExpiry})
	m := c.Mount()
	f := create(t, m.Join("f"), 0)
	write(t, f, cluster.Bytes(1, 4*mib))
	must(t, f.Sync())
	must(t, os.Remove(m.Join("f")))
	awaitCopies(t, c, 3)
	m.Kill()
	eventually(t, "the disks to be empty", func() bool { return len(locations(c)) == 0 })
}

func TestCallsTimeOutAndTheMountRecoversByItself(t *testing.T) {
	c := start(t, cluster.Options{})
	written, m := store(t, c, "f", mixed...), c.Mount("--timeout", "2s")
	killAll(c.Daemons()...)
	if err := os.Mkdir(m.Join("d"), 0o755); !errors.Is(err, syscall.EIO) {
		t.Errorf("mkdir with no cluster: %v", err)
	}
	startAll(c.Daemons()...)
	eventually(t, "the mount to work", func() bool { return os.Mkdir(m.Join("later"), 0o755) == nil })
	c.AwaitHealthy()
	written.checkOn(t, m)
}

func TestLostWriteIsReported(t *testing.T) {
	c := start(t, cluster.Options{NoInline: true})
	written, m := store(t, c, "f", 100), c.Mount("--timeout", "3s")
	f := create(t, m.Join("f0"), 0)
	killAll(c.Chunkservers...)
	write(t, f, []byte("lost"))
	if err := f.Sync(); !errors.Is(err, syscall.EIO) {
		t.Errorf("syncing with no chunkserver: %v", err)
	}
	if err := f.Close(); !errors.Is(err, syscall.EIO) {
		t.Errorf("closing with no chunkserver: %v", err)
	}
	startAll(c.Chunkservers...)
	c.AwaitHealthy()
	written.check(t, c)
}

func TestMountOfAFrozenClusterCanBeUnmounted(t *testing.T) {
	c := start(t, cluster.Options{})
	m := c.Mount()
	must(t, os.WriteFile(m.Join("f"), []byte("data"), 0o644))
	for _, p := range c.Daemons() {
		p.Freeze()
	}
	m.Unmount() // It fails the test unless the process ends.
	if m.Mounted() {
		t.Error("it is still mounted")
	}
}

// The mount's timeout is longer than the test's patience, so any wait for the cluster fails it.
func TestUnmountingWithNothingUnsentDoesNotWaitForTheCluster(t *testing.T) {
	cluster.NeedRoot(t)
	c := start(t, smallest)
	m := c.Mount("--timeout", "1h", "--writeback")
	must(t, os.Chown(m.Path, 1234, 1234)) // The kernel now asks for an ACL to let root in.
	f := create(t, m.Join("f"), 0)
	if r := c.TryCtl("mount-settled", m.Path); r.Code != 1 {
		t.Errorf("a mount with a writer has nothing to commit: %+v", r)
	}
	must(t, f.Close())
	f, err := os.Open(m.Join("f"))
	must(t, err)
	must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_SH))
	killAll(c.Daemons()...)
	must(t, f.Close()) // Its unlock stays in the queue.

	// Any other program waits for fresh attributes, once the kernel's have expired.
	for _, program := range []string{"stat", "sync"} {
		var cmd *exec.Cmd
		eventually(t, program+" to wait", func() bool {
			cmd = c.Command(program, m.Path)
			must(t, cmd.Start())
			defer time.AfterFunc(time.Second, func() { _ = cmd.Process.Kill() }).Stop()
			return cmd.Wait() != nil
		})
		if cmd.ProcessState.Exited() {
			t.Errorf("%s ended by itself: %v", program, cmd.ProcessState)
		}
	}

	// The package's helper skips its sync on this answer.
	c.Ctl("mount-settled", m.Path)
	umount := c.Command("umount", "-i", m.Path+"/")
	done := make(chan error, 1)
	go func() { done <- umount.Run() }()
	eventually(t, "umount to return", func() bool { return len(done) > 0 })
	if m.Mounted() { // A child that another test was starting had a descriptor.
		m.Unmount()
	}
	if code := m.Wait(); code != 0 {
		t.Errorf("the mount ended with status %d", code)
	}
}

func TestMountWaitsForAClusterThatStartsLater(t *testing.T) {
	c := start(t, smallest)
	written, m := store(t, c, "f", 100), c.Mount("--timeout", "2s", "--wait", "1h")
	m.Unmount()
	killAll(c.Daemons()...)
	r := c.TryCtl("mount", m.Path, "--foreground", "--wait", "100ms")
	if cluster.Contains(t, r.Stderr, "no leader"); r.Code != 1 {
		t.Errorf("a mount that waits in vain: %+v", r)
	}
	if r := c.TryCtl("mount", m.Path, "--wait", "0s"); r.Code != 2 {
		t.Errorf("a mount with no time to wait: %+v", r)
	}

	m.Process.Start()
	eventually(t, "the mount to outwait its timeout", func() bool { return !m.Running() || strings.Contains(m.Log(), "waiting for the masters") })
	startAll(c.Daemons()...)
	eventually(t, "the mount", func() bool { return !m.Running() || m.Mounted() })
	awaitState(c, c.Chunkservers[0], "up")
	written.checkOn(t, m)
}

func TestMountThatIsMadeWritableStopsReadingFromShadows(t *testing.T) {
	cluster.NeedRoot(t)
	c := start(t, cluster.Options{Chunkservers: 1})
	m := c.Mount("--read-only", "--timeout", "1s")
	followers := c.Followers()
	awaitCaughtUp(t, c, followers[0])
	killAll(c.Leader(), followers[1])
	answers := func() bool { return syscall.Statfs(m.Path, new(syscall.Statfs_t)) == nil }
	eventually(t, "a shadow to answer", func() bool { return strings.Contains(m.Log(), "reading from a shadow") && answers() })
	must(t, syscall.Mount("", m.Path, "", syscall.MS_REMOUNT|syscall.MS_NOSUID|syscall.MS_NODEV, ""))
	eventually(t, "the mount to leave the shadow", func() bool { return !answers() })
}

func TestACLThatAShadowGaveIsNotKept(t *testing.T) {
	const accessACL = "system.posix_acl_access"
	c := start(t, cluster.Options{Chunkservers: 1})
	store(t, c, "f", 0)
	m, writer := c.Mount("--read-only", "--allow-other"), c.Mount()
	for _, follower := range c.Followers() {
		awaitCaughtUp(t, c, follower)
	}
	heal := c.Partition(cluster.Requests(m.Process, c.Leader()))
	eventually(t, "a shadow", func() bool { return strings.Contains(m.Log(), "reading from a shadow") })
	f, err := os.Open(m.Join("f0"))
	must(t, err)
	defer f.Close()
	_, err = unix.Fgetxattr(int(f.Fd()), accessACL, nil)
	cluster.FailsWith(t, "reading no ACL", err, syscall.ENODATA)
	heal()
	eventually(t, "the leader", func() bool { return syscall.Flock(int(f.Fd()), syscall.LOCK_SH) == nil })

	// Version 2, and entries for the owner, user 7, the group, the mask and others.
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x00\x00\x07\x00\x00\x00" +
		"\x04\x00\x04\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x04\x00\xff\xff\xff\xff"
	must(t, unix.Setxattr(writer.Join("f0"), accessACL, []byte(acl), 0))
	_, err = unix.Fgetxattr(int(f.Fd()), accessACL, nil)
	must(t, err)
}
