package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Patience is how long tests wait for what should happen soon.
const Patience = time.Minute

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// FailsWith fails the test unless err is the wanted one.
func FailsWith(t testing.TB, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

// Contains fails the test unless the text has each of the parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// Eventually waits until the condition holds, and ends the test after Patience.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !condition(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// Unable skips a test that cannot run here, or fails it if $CI is set.
func Unable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Isolated reports whether the tests run as root, in namespaces of their own.
func Isolated() bool { return os.Getenv(stageVariable) == stageIsolated }

// NeedRoot calls Unable unless the tests are Isolated.
func NeedRoot(t testing.TB) {
	t.Helper()
	if !Isolated() {
		Unable(t, "this test needs root, with the right to make namespaces")
	}
}

// NeedProgram calls Unable unless a Debian package's program is on PATH.
func NeedProgram(t testing.TB, program, pkg string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		Unable(t, "install %s: %v", pkg, err)
	}
}

// NeedFUSE calls Unable unless this user can mount.
func NeedFUSE(t testing.TB) {
	t.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		Unable(t, "this test needs FUSE: %v", err)
	}
	_ = device.Close()
}

// Bytes returns random bytes that depend only on the seed.
func Bytes(seed uint64, size int) []byte {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data)
	return data
}

// Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 after a signal.
}

// Run runs a command to its end, whatever its exit status.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 5*time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Succeed returns a command's output, and ends the test if it fails.
func Succeed(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	r := Run(t, cmd)
	if r.Code != 0 {
		t.Fatalf("%q ended with status %d:\n%s%s", cmd.Args, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}
