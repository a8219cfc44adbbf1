package deploy

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// patience is less than --dead-after, so that a repair which is put off fails the test.
const patience = 3 * time.Minute

// host is a machine: a root of its own, and a network namespace.
type host struct {
	address string
	pid     int
}

// boot starts a host. With CLONE_NEWNET in namespaces, it does not share the tests' network.
func boot(t *testing.T, address, directory string, namespaces uintptr) host {
	testdata, err := filepath.Abs("testdata")
	cluster.Must(t, err)
	cmd := exec.Command(filepath.Join(testdata, "boot"), t.TempDir(), testdata, directory)
	cmd.SysProcAttr, cmd.Stderr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | namespaces}, os.Stderr
	power, err := cmd.StdinPipe()
	cluster.Must(t, err)
	console, err := cmd.StdoutPipe()
	cluster.Must(t, err)
	cluster.Must(t, cmd.Start())
	h := host{address, cmd.Process.Pid}
	t.Cleanup(func() {
		h.showLogs(t)
		_, _ = power.Close(), cmd.Wait() // Its daemons end with the tests' process namespace.
	})
	if line, _ := bufio.NewReader(console).ReadString('\n'); line != "up\n" {
		t.Fatal("a host did not boot; this test needs overlayfs")
	}
	return h
}

// path returns the test's name for a host's file.
func (h host) path(name string) string { return fmt.Sprintf("/proc/%d/root%s", h.pid, name) }

func (h host) shell(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "nsenter", append([]string{
		"--target", fmt.Sprint(h.pid), "--mount", "--net",
		"env", "-i", "-C", "/root", "HOME=/root", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "bash", "-e",
	}, args...)...)
}

func (h host) try(t *testing.T, script string) cluster.Result {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return cluster.Run(t, h.shell(ctx, "-c", script))
}

// run returns the output of a script, which must succeed.
func (h host) run(t *testing.T, script string) string {
	t.Helper()
	r := h.try(t, script)
	if r.Code != 0 {
		t.Fatalf("on %s, status %d from:\n%s\n%s%s", h.address, r.Code, script, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

func (h host) showLogs(t *testing.T) {
	if !t.Failed() {
		return
	}
	units, _ := filepath.Glob(h.path("/run/units/*.log"))
	mounts, _ := filepath.Glob(h.path("/var/log/gfs/mounts/*.log"))
	for _, name := range append(units, mounts...) {
		text, _ := os.ReadFile(name)
		lines := slices.Collect(strings.Lines(string(text)))
		t.Logf("the end of %s on %s:\n%s", filepath.Base(name), h.address, strings.Join(lines[max(0, len(lines)-15):], ""))
	}
}
