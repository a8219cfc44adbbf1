package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// newcomer is a user with an empty home, and ports that no other test has.
type newcomer struct {
	t          *testing.T
	home, port string
}

func newNewcomer(t *testing.T, port int) newcomer {
	cluster.NeedRoot(t)
	cluster.NeedFUSE(t)
	t.Parallel()
	home, err := os.MkdirTemp("", "home, with spaces ") // t.TempDir is closed to other users.
	cluster.Must(t, err)
	n := newcomer{t, home, strconv.Itoa(port)}
	t.Cleanup(func() {
		n.try("gfsctl", "down")
		_ = os.RemoveAll(home)
	})
	return n
}

func (n newcomer) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = n.home, append(os.Environ(), "HOME="+n.home, "XDG_STATE_HOME=", "PORT="+n.port)
	return cmd
}

func (n newcomer) try(program string, args ...string) cluster.Result {
	return cluster.Run(n.t, n.command(program, args...))
}

func (n newcomer) sh(script string) string {
	n.t.Helper()
	return cluster.Succeed(n.t, n.command("sh", "-ec", script))
}

func (n newcomer) state(names ...string) string {
	return filepath.Join(n.home, ".local/state/gfs/cluster", filepath.Join(names...))
}

func (n newcomer) pids(pattern string) (pids []int) {
	files, _ := filepath.Glob(n.state("run", pattern+".pid"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		cluster.Must(n.t, err)
		pids = append(pids, pid)
	}
	return pids
}

func (n newcomer) signal(signal syscall.Signal, patterns ...string) {
	for _, pattern := range patterns {
		for _, pid := range n.pids(pattern) {
			cluster.Must(n.t, syscall.Kill(pid, signal))
		}
	}
}

// leftNothing fails if a process of the cluster runs, or something is mounted in the home.
func (n newcomer) leftNothing() {
	n.t.Helper()
	for _, pid := range n.pids("*") {
		if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(line), n.home) {
			n.t.Errorf("still running: %q", line)
		}
	}
	if table, _ := os.ReadFile("/proc/self/mounts"); strings.Contains(string(table), strings.ReplaceAll(n.home, " ", `\040`)) {
		n.t.Errorf("still mounted:\n%s", table)
	}
}

func TestUpTwiceDownAndAfterKills(t *testing.T) {
	n := newNewcomer(t, 7601)
	n.sh(`gfsctl up mnt --port $PORT; mkdir -p want/dir; seq 1000 >want/dir/small; head -c 3000000 /dev/urandom >want/large; cp -a want mnt/got`)
	first := fmt.Sprint(n.pids("*"))
	if n.sh("gfsctl up"); fmt.Sprint(n.pids("*")) != first || len(n.pids("*")) != 7 {
		t.Errorf("a second up changed the processes from %v to %v", first, n.pids("*"))
	}
	saysInOneLine(t, n.try("gfsctl", "up", "--port", "7699"), 1, "cannot change")
	saysInOneLine(t, n.try("gfsctl", "up", "elsewhere"), 1, "is mounted at")
	const intact = "gfsctl up; diff -r want mnt/got; gfsctl status | grep -x 'health: ok'"
	for _, victims := range [][]string{{"master1", "chunk2"}, {"mount"}, {"*"}} {
		n.signal(syscall.SIGKILL, victims...)
		n.sh(intact)
	}
	n.sh("gfsctl down; gfsctl down")
	n.leftNothing()
	if r := n.try("gfsctl", "status", "--json"); r.Code != 1 || !strings.Contains(r.Stdout, `"health": "down"`) {
		t.Errorf("status after down: %+v", r)
	}
	n.sh(intact)
	n.signal(syscall.SIGKILL, "*")
	n.sh("gfsctl down")
	n.leftNothing()
}

func TestDownCommitsWhatABusyMountHolds(t *testing.T) {
	n := newNewcomer(t, 7621)
	n.sh("gfsctl up mnt --port $PORT; head -c 4096 /dev/zero >mnt/mapped")
	// Another process holds the files: a fork here would flush descriptors of this one.
	opener := n.command("python3", "-c", `
import mmap, os, sys
with open("mnt/mapped", "r+b") as f:
    mapping = mmap.mmap(f.fileno(), 0)
mapping[:6] = b"mapped"
fd = os.open("mnt/open", os.O_WRONLY | os.O_CREAT)
os.write(fd, b"first")
os.fsync(fd)
print(flush=True)
sys.stdin.readline()
os.write(fd, b", second")
print(flush=True)
sys.stdin.readline()`)
	cluster.NeedProgram(t, "python3", "python3")
	in, _ := opener.StdinPipe()
	out, _ := opener.StdoutPipe()
	cluster.Must(t, opener.Start())
	defer func() { _, _ = opener.Process.Kill(), opener.Wait() }()
	_, err := out.Read(make([]byte, 1))
	cluster.Must(t, err)
	n.signal(syscall.SIGKILL, "chunk?")
	fmt.Fprintln(in)
	_, err = out.Read(make([]byte, 1))
	cluster.Must(t, err)

	n.sh("gfsctl down")
	n.leftNothing()
	if got := n.sh("gfsctl up >/dev/null; cat mnt/open; head -c 6 mnt/mapped"); got != "first, secondmapped" {
		t.Errorf("after down and up, the files hold %q", got)
	}
}

func TestDownCommitsAndNamesOtherMounts(t *testing.T) {
	n := newNewcomer(t, 7701)
	n.sh("gfsctl up mnt --port $PORT; mkdir stays left mnt/a mnt/b; gfsctl mount stays --writeback; gfsctl mount left --writeback")
	defer n.try("umount", "-l", "stays", "left")
	r := n.try("sh", "-ec", "echo one >one; echo two >two; cp one stays/a; cp two left/b; umount left; gfsctl down")
	if r.Code != 0 || !strings.Contains(r.Stderr, "/stays is still mounted") {
		t.Errorf("down: %+v", r)
	}
	// What it still held would be lost now.
	n.sh(`cat .local/state/gfs/mounts/stays-*.pid | xargs kill -9`)
	if got := n.sh("gfsctl up >/dev/null; cat mnt/a/one mnt/b/two"); got != "one\ntwo\n" {
		t.Errorf("after down and up, the files hold %q", got)
	}
}

func TestUpSparesARecycledPid(t *testing.T) {
	n := newNewcomer(t, 7641)
	n.sh("gfsctl up mnt --port $PORT; gfsctl down")
	// It ends with its input, since a signal for that may be one that the tests inherit as ignored.
	bystander := exec.Command("cat")
	input, err := bystander.StdinPipe()
	cluster.Must(t, err)
	cluster.Must(t, bystander.Start())
	for _, name := range []string{"mount", "master1", "chunk1"} {
		cluster.Must(t, os.WriteFile(n.state("run", name+".pid"), fmt.Appendln(nil, bystander.Process.Pid), 0o600))
	}
	n.sh("gfsctl down; gfsctl up; gfsctl down")
	cluster.Must(t, input.Close())
	if err := bystander.Wait(); err != nil {
		t.Errorf("the process that has an old pid ended with %v", err)
	}
}

func TestUpExplainsWhyItCannotStart(t *testing.T) {
	n := newNewcomer(t, 7661)
	refused := func(words string, args ...string) {
		t.Helper()
		saysInOneLine(t, n.try("gfsctl", append([]string{"up"}, args...)...), 1, words)
		n.leftNothing()
	}
	squatter, err := net.Listen("tcp", "127.0.0.1:7660")
	cluster.Must(t, err)
	defer squatter.Close()
	refused("127.0.0.1:7660 is in use", "mnt", "--port", "7660")
	refused("would hide", ".local")
	refused("would hide", n.state("run"))
	saysInOneLine(t, n.try("unshare", "-m", "sh", "-c", "mount -t tmpfs none /dev && mknod -m 666 /dev/null c 1 3 && gfsctl up mnt --port $PORT"), 1, "modprobe fuse")
	n.leftNothing()

	held, err := os.Open(n.state("master2"))
	cluster.Must(t, err)
	cluster.Must(t, unix.Flock(int(held.Fd()), unix.LOCK_EX))
	refused("in use by another process", "mnt")
	cluster.Must(t, unix.Flock(int(held.Fd()), unix.LOCK_UN))
	cluster.Must(t, held.Close())

	for _, damage := range []struct{ file, old, new, words string }{
		{"chunk1/identity.json", `"cluster":"`, `"cluster":"another`, "another"},
		{"master3/identity.json", `"format":`, `"format":9`, "upgrade gfs"},
		{"cluster.json", `"format":`, `"format":9`, "upgrade gfs"},
	} {
		good, err := os.ReadFile(n.state(damage.file))
		cluster.Must(t, err)
		cluster.Must(t, os.WriteFile(n.state(damage.file), []byte(strings.Replace(string(good), damage.old, damage.new, 1)), 0o600))
		refused(damage.words, "mnt")
		cluster.Must(t, os.WriteFile(n.state(damage.file), good, 0o600))
	}
	n.sh("gfsctl up mnt")
}

func TestUpAsAnOrdinaryUser(t *testing.T) {
	n := newNewcomer(t, 7681)
	cluster.NeedProgram(t, "fusermount3", "fuse3")
	const user = `gfsctl up --port $PORT
		trap 'gfsctl down' EXIT
		pids=$(cat .local/state/gfs/cluster/run/*.pid); gfsctl up
		test "$pids" = "$(cat .local/state/gfs/cluster/run/*.pid)"
		mkdir -p tree/locked; echo hello >tree/locked/small; head -c 3000000 /dev/urandom >tree/locked/large
		chmod 444 tree/locked/*; chmod 555 tree/locked
		gfsctl cp tree gfs/; diff -r tree gfs/tree
		kill -9 $(cat .local/state/gfs/cluster/run/*.pid)
		gfsctl up; gfsctl cp gfs/tree back; diff -r tree back
		exec 3>gfs/open; echo kept >&3
		gfsctl down 3>&-
		if grep -q " fuse.gfs 127.0.0.1:$PORT" /proc/self/mountinfo; then exit 1; fi
		gfsctl up; grep kept gfs/open`
	// The machine's /dev/fuse may be closed to users, so this namespace gets one of its own.
	// Its /proc hides the daemons from their user, as that of a hardened machine does.
	cluster.Succeed(t, n.command("unshare", "-m", "sh", "-ec", `mkdir dev; mount -t tmpfs none dev; mknod -m 666 dev/fuse c 10 229
		mount --bind dev/fuse /dev/fuse; mount -t proc -o hidepid=2 proc /proc; chown 65534 .
		exec setpriv --reuid 65534 --regid 65534 --clear-groups sh -ec "$0"`, user))
}

func TestMountInTheBackground(t *testing.T) {
	s := cluster.Shared(t)
	dir, state := t.TempDir(), t.TempDir()
	ctl := func(args ...string) cluster.Result {
		cmd := s.Command("gfsctl", args...)
		cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+state)
		return cluster.Run(t, cmd)
	}
	mount := func(flags ...string) (pid int) {
		t.Helper()
		if r := ctl(append([]string{"mount", dir}, flags...)...); r.Code != 0 {
			t.Fatalf("mount: %+v", r)
		}
		pid, err := strconv.Atoi(strings.TrimSpace(shellIn(t, s.Cluster, state, "cat gfs/mounts/"+filepath.Base(dir)+"-*.pid")))
		cluster.Must(t, err)
		return pid
	}
	defer exec.Command("fusermount3", "-uz", dir).Run() //nolint:errcheck // It may be gone.
	pid := mount("--read-only")
	name := filepath.Join(dir, s.Home, "file")
	cluster.FailsWith(t, "writing to a read-only mount", os.WriteFile(name, nil, 0o644), syscall.EROFS)
	saysInOneLine(t, ctl("append", name), 1, "read-only mount")
	saysInOneLine(t, ctl("mount", dir), 1, "already mounted")
	saysInOneLine(t, ctl("mount", state+"/missing"), 1, "no such file")

	cluster.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	cluster.Eventually(t, "the mount to die", func() bool { return unix.Statfs(dir, new(unix.Statfs_t)) == unix.ENOTCONN })
	pid = mount("--writeback", "--buffers", "20MB")
	cluster.Must(t, os.WriteFile(name, []byte("written back"), 0o644))
	cluster.Must(t, syscall.Kill(pid, syscall.SIGTERM))
	cluster.Eventually(t, "the process to end", func() bool { line, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/cmdline")); return len(line) == 0 })
	fileHolds(t, s.A+"/file", []byte("written back"))
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("the mountpoint has %v, %v", left, err)
	}
}
