package kubernetes

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestAFailedUnmountDeletesNothing(t *testing.T) {
	n := startNode(t, small(t))
	n.must(n.create(claim("v", mib)))
	n.attach("v")
	n.prints("v", "mkdir dir; echo text >dir/file", "")
	busy, err := os.Open(n.target("v"))
	n.must(err)
	n.refuses(n.unpublish("v", "v"), codes.Internal, "busy")
	n.must(busy.Close())
	n.refuses(n.unpublish("other", "v"), codes.FailedPrecondition, "not the volume")
	n.prints("v", "cat dir/file", "text")
	n.must(n.unpublish("v", "v"), n.unstage("v"))
	cluster.Eventually(t, "the mount's process to end", func() bool { return len(n.mountProcesses("v")) == 0 })
	n.attach("v")
	n.prints("v", "cat dir/file", "text")
}

func TestAPodGetsItsVolumeOrAnErrorAndNeverABareDirectory(t *testing.T) {
	s := small(t)
	n := startNode(t, s)
	n.refuses(n.stage("v"), codes.NotFound, "there is no")
	n.refuses(n.publish("v", "v", false), codes.NotFound, "there is no")
	n.must(n.create(claim("v", mib)), os.WriteFile(s.mount+"/kubernetes/volumes/v/file", []byte("text"), 0o644))
	n.refuses(n.stage("v", "buffers=1"), codes.Internal, "--buffers must be")
	cluster.FailsWith(t, "the target of a failed mount", failure(os.Lstat(n.target("v"))), os.ErrNotExist)

	n.must(n.publish("v", "v", false)) // Nothing is staged.
	n.prints("v", "cat file", "text")

	n.must(unix.Kill(n.mountProcesses("v")[0], unix.SIGKILL))
	cluster.Eventually(t, "the mount to die", func() bool { return unix.Statfs(n.target("v"), new(unix.Statfs_t)) == unix.ENOTCONN })
	for _, pod := range []string{"next", "v"} {
		n.must(n.publish("v", pod, false))
		n.prints(pod, "cat file", "text")
	}

	n.must(unix.Unmount(n.target("v"), 0))
	if r := n.try("v", "echo lost >file"); r.Code == 0 {
		t.Error("a pod could write to the directory under its mount")
	}
}

func TestUnpublishingSucceedsWhateverIsLeftOfTheMount(t *testing.T) {
	c := small(t)
	n := startNode(t, c)
	n.must(n.create(claim("v", mib)), n.create(claim("dead", mib)))
	n.attach("v")
	n.attach("dead")
	n.must(n.publish("v", "unmounted", false), unix.Unmount(n.target("unmounted"), 0))
	n.must(os.Mkdir(n.target("local"), 0o755), os.WriteFile(n.target("local")+"/file", nil, 0o644))
	busy, err := os.Open(n.target("dead"))
	n.must(err, unix.Kill(n.mountProcesses("dead")[0], unix.SIGKILL))
	defer busy.Close()

	// All of it must work in an outage, with a driver that starts during that.
	c.Masters[0].Kill()
	_, _ = n.driver.Process.Kill(), n.driver.Wait()
	n.start(c.Command("gfs-csi", n.flags()...))
	for range 2 {
		for pod, id := range map[string]string{"v": "v", "unmounted": "v", "never": "v", "dead": "dead"} {
			n.must(n.unpublish(id, pod))
			cluster.FailsWith(t, "the target "+pod, failure(os.Lstat(n.target(pod))), os.ErrNotExist)
		}
		n.must(n.unpublish("v", "local"), failure(os.Stat(n.target("local")+"/file")), n.unstage("v"), n.unstage("dead"))
	}
	n.must(os.Remove(n.staging("v")), os.Remove(n.staging("dead")))
}

func TestAVolumeLeavesANodeOnlyWithItsWritesCommitted(t *testing.T) {
	s := small(t)
	n := startNode(t, s)
	n.must(n.create(claim("v", 1<<40)), n.stage("v", "writeback"), n.publish("v", "v", false))
	n.prints("v", "mkdir dir; echo first >dir/first; sync dir", "")
	s.Chunkservers[0].Freeze()
	n.prints("v", "echo queued >dir/file", "")
	n.must(n.unpublish("v", "v"))
	soon, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := n.NodeUnstageVolume(soon, &csi.NodeUnstageVolumeRequest{VolumeId: "v", StagingTargetPath: n.staging("v")}); err == nil {
		t.Error("the volume left while its write could not be committed")
	}
	s.Chunkservers[0].Thaw()
	n.must(n.unstage("v"))
	if text, err := os.ReadFile(s.mount + "/kubernetes/volumes/v/dir/file"); string(text) != "queued\n" {
		t.Errorf("the file has %q, %v", text, err)
	}
}

func TestNoPodStartsOnADirectoryThatWasReplaced(t *testing.T) {
	s := small(t)
	n := startNode(t, s)
	n.must(n.create(claim("replaced", 4*mib)))
	n.attach("replaced")
	n.prints("replaced", "echo one >log", "")
	volume := s.mount + "/kubernetes/volumes/replaced"
	s.Ctl("snapshot", "create", volume, s.mount+"/kubernetes/copy")
	s.Ctl("snapshot", "restore", s.mount+"/kubernetes/copy", volume)
	if err := n.publish("replaced", "new", false); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("a new pod gets %v", err)
	}
	n.must(n.unpublish("replaced", "replaced"), n.unstage("replaced"))
	n.attach("replaced")
	n.prints("replaced", "cat log; echo two >other", "one")

	n.must(os.Chmod(s.mount+"/kubernetes", 0o755))
	if err := n.create(claim("exposed", mib)); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("a volume under a root that all may enter gives %v", err)
	}
}
