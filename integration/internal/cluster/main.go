package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// The test binary runs up to three times, each inside the one before. This
// variable tells it which one it is.
const (
	stageVariable = "GFS_TEST_STAGE"
	stageInit     = "init"     // The first process of the namespaces.
	stageIsolated = "isolated" // The tests.
)

// Main builds the programs, puts them on PATH and runs a package's tests. As
// root they run in network, mount and process namespaces of their own, so that
// their ports are private and nothing outlives them. $GFS_BIN names a directory
// of programs to use instead of building them. Only the programs that every package
// needs are built, and those that it names in extra.
func Main(m *testing.M, extra ...string) int {
	var err error
	var code int
	switch os.Getenv(stageVariable) {
	case stageIsolated:
		code = runTests(m)
	case stageInit:
		code, err = runInit()
	default:
		code, err = runOutermost(m, extra)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func runTests(m *testing.M) int {
	startSpawner()
	defer stopShared()
	return m.Run()
}

func runOutermost(m *testing.M, extra []string) (int, error) {
	temp, err := os.MkdirTemp("", "gfs-test-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(temp)
	bin := os.Getenv("GFS_BIN")
	if bin == "" {
		bin = filepath.Join(temp, "bin")
		args := []string{"build", "-o", bin + "/"}
		for _, program := range append([]string{"masterd", "chunkd", "gfsctl", "gfsmr"}, extra...) {
			args = append(args, "github.com/gfs/gfs/tools/"+program)
		}
		if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
			return 0, fmt.Errorf("building the programs: %w\n%s", err, out)
		}
	}
	// Tests act as other users too.
	if err := errors.Join(os.Chmod(temp, 0o777|os.ModeSticky), os.Setenv("TMPDIR", temp), os.Unsetenv("GFS_MASTERS"), os.Unsetenv("GFS_KEYS"),
		os.Setenv("GFS_BIN", bin), os.Setenv("PATH", bin+":"+os.Getenv("PATH"))); err != nil {
		return 0, err
	}
	runtime.LockOSThread() // The inner process dies with this thread.
	inner := self(stageInit)
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS,
	}
	if inner.Start() != nil {
		return runTests(m), nil
	}
	_ = inner.Wait()
	return inner.ProcessState.ExitCode(), nil
}

func self(stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"="+stage)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

// runInit furnishes the namespaces, and reaps orphans until the tests end.
func runInit() (int, error) {
	runtime.LockOSThread()
	if err := errors.Join(unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0),
		unix.Mount("proc", "/proc", "proc", 0, ""), raiseLoopback()); err != nil {
		return 0, fmt.Errorf("setting up the tests' namespaces: %w", err)
	}
	// Copies of the machine's own gfs mounts would keep those from ending.
	unmountAll(unix.MNT_DETACH)
	defer unmountAll(unix.MNT_FORCE | unix.MNT_DETACH)
	tests := self(stageIsolated)
	if err := tests.Start(); err != nil {
		return 0, err
	}
	for {
		var status unix.WaitStatus
		if pid, err := unix.Wait4(-1, &status, 0, nil); pid == tests.Process.Pid {
			return status.ExitStatus(), nil
		} else if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
	}
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func unmountAll(flags int) {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("fuse.gfs"))
	for _, m := range mounts {
		_ = unix.Unmount(m.Mountpoint, flags)
	}
}
