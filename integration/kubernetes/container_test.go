package kubernetes

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const cgroups = "/sys/fs/cgroup"

// ownCgroups gives the tests' namespace, which stands for the host, control groups of its own: one of version 2
// below the tests' present group, and a new hierarchy of version 1. So nothing can leave the machine's groups.
func ownCgroups(t *testing.T) {
	table, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	text, _ := os.ReadFile("/proc/self/cgroup")
	_, present, _ := strings.Cut(string(text), "0::")
	if len(table) == 0 {
		cluster.Unable(t, "this test needs control groups of version 2")
	}
	top, err := os.MkdirTemp(table[0].Mountpoint+strings.TrimSpace(present), "gfs-test-")
	if err != nil {
		cluster.Unable(t, "this test needs to make a control group: %v", err)
	}
	machines, err := os.MkdirTemp("", "cgroups-") // Nothing may remove what is below it, as t.TempDir would.
	cluster.Must(t, err)
	top = machines + strings.TrimPrefix(top, cgroups)
	cluster.Succeed(t, exec.Command("sh", "-ec", `mount --move $0 $1; mount -t tmpfs none $0; cd $0; mkdir v1 v2; mount --bind $2 v2; mkdir v2/pod
		if mount -t cgroup -o none,name=${2##*/} none v1; then mkdir v1/pod; fi`, cgroups, machines, top))
	t.Cleanup(func() {
		cluster.Must(t, os.WriteFile(top+"/cgroup.kill", []byte("1"), 0))
		cluster.Eventually(t, "the control groups to be removed", func() bool {
			return exec.Command("find", cgroups+"/v1", top, "-mindepth", "1", "-type", "d", "-delete").Run() == nil
		})
		cluster.Succeed(t, exec.Command("sh", "-ec", "umount -R $0; rmdir $2; mount --move $1 $0", cgroups, machines, top))
		// A hierarchy of version 1 ends only at an unmount that comes after the kernel has freed its groups.
		name, spare := "name="+filepath.Base(top), t.TempDir()
		cluster.Eventually(t, "the hierarchy to end", func() bool {
			text, _ := os.ReadFile("/proc/self/cgroup")
			if !strings.Contains(string(text), name+":") {
				return true
			} else if unix.Mount("none", spare, "cgroup", 0, "none,"+name) == nil {
				cluster.Must(t, unix.Unmount(spare, 0))
			}
			return false
		})
	})
}

// container is the driver's, as node.yaml has it: it has its own files and control groups, and the host's processes.
type container struct {
	*node
	image, secret string // The directories of its programs and its keys.
}

func newContainer(t *testing.T, s site) *container {
	n := newNode(t, s.Cluster)
	ownCgroups(t)
	n.must(unix.Mount(n.dir, n.dir, "", unix.MS_BIND, ""), unix.Mount("", n.dir, "", unix.MS_SHARED, ""))
	return &container{node: n, image: os.Getenv("GFS_BIN")}
}

// run starts the driver with a new certificate, after running a script in the container.
func (c *container) run(script string) {
	c.secret = c.TempDir() + "/keys"
	c.cluster.Ctl("keys", "issue", c.secret, "--role", "client")
	driver := c.cluster.Command("sh", append([]string{"-ec", script + `
		for group in /sys/fs/cgroup/*/pod; do echo 0 >$group/cgroup.procs; done
		mount -t tmpfs none "$0"; mkdir "$0/bin" "$0/keys"; mount --bind "$1" "$0/bin"; mount --bind "$2" "$0/keys"; shift 2
		exec unshare --cgroup "$0/bin/gfs-csi" --keys "$0/keys" "$@"`, c.TempDir(), c.image, c.secret, "--host-dir", c.dir + "/host"}, c.flags()...)...)
	driver.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	c.start(driver)
	// The driver listens before it has looked at the host.
	c.must(failure(c.NodeGetInfo(c.Context(), &csi.NodeGetInfoRequest{})))
}

// kill does what a runtime and the kubelet do when a pod is deleted.
func (c *container) kill() {
	listed, _ := os.ReadFile(cgroups + "/v1/pod/cgroup.procs")
	for text := range strings.FieldsSeq(string(listed)) {
		pid, _ := strconv.Atoi(text)
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	c.must(os.WriteFile(cgroups+"/v2/pod/cgroup.kill", []byte("1"), 0), os.RemoveAll(c.secret))
	_ = c.driver.Wait()
}

func TestMountsOutliveRestartsAndUpgradesOfTheDriversContainer(t *testing.T) {
	s := small(t)
	c := newContainer(t, s)
	c.run("")
	c.must(c.create(claim("v", mib)), c.stage("v"), c.publish("v", "v", false), c.publish("v", "reader", true))
	cluster.FailsWith(t, "a write to the host's copy of a read-only mount", os.WriteFile(c.target("reader")+"/file", nil, 0o644), unix.EROFS)
	log, err := os.Create(c.target("v") + "/log")
	c.must(err)
	defer log.Close()
	c.must(unix.Flock(int(log.Fd()), unix.LOCK_EX))
	write := func(word string) {
		t.Helper()
		c.must(failure(fmt.Fprintln(log, word)), log.Sync())
	}
	write("before")
	c.kill()
	write("between")
	c.run("")
	write("restarted")
	c.kill()

	pid, next := c.mountProcesses("v")[0], c.TempDir()
	if exec.Command("test", "/proc/1/ns/mnt", "-ef", fmt.Sprint("/proc/", pid, "/ns/mnt")).Run() != nil {
		t.Error("the mount keeps the files of a container that has ended")
	}
	runs := func(program string) bool {
		return exec.Command("cmp", "-s", fmt.Sprint("/proc/", pid, "/exe"), program).Run() == nil
	}
	cluster.Succeed(t, exec.Command("sh", "-ec", "cp $0/gfs-csi $0/gfsctl $1; echo another release >>$1/gfsctl", c.image, next))
	c.image = next
	c.run("")
	cluster.Eventually(t, "the mount to run the new release", func() bool { return runs(next + "/gfsctl") })
	write("upgraded")
	c.kill()
	c.run("")
	c.must(c.publish("v", "v", false), c.publish("v", "next", false))
	c.prints("next", "cat log; flock -n log true || echo locked", "before between restarted upgraded locked")
	if pids := c.mountProcesses("v"); !slices.Equal(pids, []int{pid}) {
		t.Errorf("the volume has the processes %v, and had %d", pids, pid)
	}

	c.must(log.Close())
	cluster.Eventually(t, "the volume to leave", func() bool { // The driver's look at its mounts keeps them busy for a moment.
		return cmp.Or(c.unpublish("v", "v"), c.unpublish("v", "reader"), c.unpublish("v", "next"), c.unstage("v")) == nil
	})
	cluster.Eventually(t, "the mount's process to end", func() bool { return len(c.mountProcesses("v")) == 0 })
	cluster.FailsWith(t, "the log of a volume that has left", failure(os.Stat(c.dir+"/host/volumes/v")), os.ErrNotExist)
}

func TestARenewedCertificateReachesTheHost(t *testing.T) {
	c := newContainer(t, small(t))
	c.run("")
	c.cluster.Ctl("keys", "issue", c.secret, "--role", "client")
	renewed, err := os.ReadFile(c.secret + "/client.pem")
	c.must(err)
	cluster.Eventually(t, "the host's copy to change", func() bool {
		there, _ := os.ReadFile(c.dir + "/host/keys/client.pem")
		return bytes.Equal(there, renewed)
	})
}

func TestAContainerThatCannotReachTheHostGivesPodsNothing(t *testing.T) {
	s := small(t)
	c := newContainer(t, s)
	c.run("mount --make-rslave " + c.dir) // That is mountPropagation: HostToContainer.
	c.must(c.create(claim("v", mib)), c.stage("v"))
	c.refuses(c.publish("v", "v", false), codes.Internal, "Bidirectional")
	c.kill()

	noHostPID := []string{"--pid", "--fork", "--kill-child", "--mount-proc", "gfs-csi", "--keys", c.dir + "/host/keys", "--host-dir", c.dir + "/host"}
	r := cluster.Run(t, s.Command("unshare", append(noHostPID, c.flags()...)...))
	if r.Code != 1 || !strings.Contains(r.Stderr, "hostPID") {
		t.Errorf("a driver without hostPID gives %+v", r)
	}
}
