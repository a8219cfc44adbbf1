// Package kubernetes tests gfs-csi. The tests stand in for the kubelet and the sidecars.
package kubernetes

import (
	"bytes"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestMain(m *testing.M) { os.Exit(cluster.Main(m, "gfs-csi")) }

// site is a cluster, and where all of it is mounted.
type site struct {
	*cluster.Cluster
	mount string
}

// small starts a cluster for one test, since a mount that is killed holds up all others.
func small(t *testing.T) site {
	cluster.NeedRoot(t)
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	return site{c, c.Mount().Path}
}

// node is a kubelet's directory, and the driver that serves it.
type node struct {
	*testing.T
	csi.ControllerClient
	csi.NodeClient
	cluster *cluster.Cluster
	dir     string
	driver  *exec.Cmd
}

// newNode starts no driver.
func newNode(t *testing.T, c *cluster.Cluster) *node {
	dir, err := os.MkdirTemp("", "kubelet-")
	cluster.Must(t, err)
	cluster.Must(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() {
		if log, _ := os.ReadFile(dir + "/driver.log"); t.Failed() {
			t.Logf("the driver's log:\n%s", log)
		}
		table, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
		for _, m := range table {
			_ = unix.Unmount(m.Mountpoint, unix.MNT_DETACH)
		}
	})
	return &node{T: t, cluster: c, dir: dir}
}

// startNode returns a node with a running driver.
func startNode(t *testing.T, s site) *node {
	n := newNode(t, s.Cluster)
	n.start(s.Command("gfs-csi", n.flags()...))
	return n
}

func (n *node) endpoint() string { return "unix://" + n.dir + "/csi.sock" }

func (n *node) flags() []string {
	return []string{"--endpoint", n.endpoint(), "--node", filepath.Base(n.dir)}
}

// start returns once the driver answers.
func (n *node) start(driver *exec.Cmd) {
	log, err := os.OpenFile(n.dir+"/driver.log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	cluster.Must(n, err)
	defer log.Close()
	n.driver, driver.Stderr, driver.Env = driver, log, append(driver.Env, "XDG_STATE_HOME="+n.dir+"/state")
	cluster.Must(n, driver.Start())
	n.Cleanup(func() { _ = driver.Wait() })
	cluster.Eventually(n, "the driver to listen", func() bool {
		conn, err := net.Dial("unix", n.dir+"/csi.sock")
		return err == nil && conn.Close() == nil
	})
	conn, err := grpc.NewClient(n.endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	cluster.Must(n, err)
	n.Cleanup(func() { _ = conn.Close() })
	n.ControllerClient, n.NodeClient = csi.NewControllerClient(conn), csi.NewNodeClient(conn)
}

func capability(options ...string) *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{MountFlags: options}},
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER},
	}
}

func claim(name string, size int64) *csi.CreateVolumeRequest {
	return &csi.CreateVolumeRequest{Name: name, CapacityRange: &csi.CapacityRange{RequiredBytes: size}, VolumeCapabilities: []*csi.VolumeCapability{capability()}}
}

// failure drops a call's reply.
func failure(_ any, err error) error { return err }

func (n *node) create(r *csi.CreateVolumeRequest) error {
	return failure(n.CreateVolume(n.Context(), r))
}

func (n *node) delete(id string) error {
	return failure(n.DeleteVolume(n.Context(), &csi.DeleteVolumeRequest{VolumeId: id}))
}

func (n *node) staging(id string) string { return n.dir + "/staged-" + id }

func (n *node) target(pod string) string { return n.dir + "/pod-" + pod }

func (n *node) stage(id string, options ...string) error {
	cluster.Must(n, os.MkdirAll(n.staging(id), 0o750))
	return failure(n.NodeStageVolume(n.Context(), &csi.NodeStageVolumeRequest{VolumeId: id, StagingTargetPath: n.staging(id), VolumeCapability: capability(options...)}))
}

func (n *node) publish(id, pod string, readOnly bool) error {
	return failure(n.NodePublishVolume(n.Context(), &csi.NodePublishVolumeRequest{
		VolumeId: id, StagingTargetPath: n.staging(id), TargetPath: n.target(pod), VolumeCapability: capability(), Readonly: readOnly,
	}))
}

func (n *node) unpublish(id, pod string) error {
	return failure(n.NodeUnpublishVolume(n.Context(), &csi.NodeUnpublishVolumeRequest{VolumeId: id, TargetPath: n.target(pod)}))
}

func (n *node) unstage(id string) error {
	return failure(n.NodeUnstageVolume(n.Context(), &csi.NodeUnstageVolumeRequest{VolumeId: id, StagingTargetPath: n.staging(id)}))
}

// must ends the test if any of these calls failed.
func (n *node) must(errs ...error) {
	n.Helper()
	cluster.Must(n, errors.Join(errs...))
}

// attach gives a volume to the pod of the same name.
func (n *node) attach(id string) {
	n.Helper()
	n.must(n.stage(id), n.publish(id, id, false))
}

func (n *node) refuses(err error, code codes.Code, words string) {
	n.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), words) {
		n.Errorf("got %v; want %v, with %q", err, code, words)
	}
}

// try runs a script in a pod's volume, as a user who is not root.
func (n *node) try(pod, script string) cluster.Result {
	cmd := exec.CommandContext(n.Context(), "sh", "-ec", `cd "$0"; `+script, n.target(pod))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 2000, Gid: 2000}}
	return cluster.Run(n, cmd)
}

func (n *node) prints(pod, script, want string) {
	n.Helper()
	if r := n.try(pod, script); r.Code != 0 || strings.Join(strings.Fields(r.Stdout), " ") != want {
		n.Errorf("%s gave %+v, want %q", script, r, want)
	}
}

// mountProcesses returns the ids of the processes that serve a volume on this node.
func (n *node) mountProcesses(id string) (pids []int) {
	all, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range all {
		if args, _ := os.ReadFile(name); bytes.Contains(args, []byte("\x00"+n.staging(id)+"\x00--foreground")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			pids = append(pids, pid)
		}
	}
	return pids
}
