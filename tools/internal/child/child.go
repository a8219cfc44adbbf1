// Package child runs this program again as a process that outlives it.
//
// A child holds a lock on its pid file for as long as it lives. So a pid is
// believed only while that lock is held, and one that the system has since given
// to another process is never signalled.
package child

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const pollEvery = 20 * time.Millisecond

// Child is the path of a process's files, to which .pid and .log are added.
type Child string

// Log returns the path of what the process prints. That of its run before ends in .1.
func (c Child) Log() string { return string(c) + ".log" }

func (c Child) pidFile() string { return string(c) + ".pid" }

// Start starts the process, in a session of its own.
func (c Child) Start(args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(string(c)), 0o700); err != nil {
		return err
	}
	_ = os.Rename(c.Log(), c.Log()+".1")
	log, err := os.Create(c.Log())
	if err != nil {
		return err
	}
	defer log.Close()
	_ = os.Remove(c.pidFile()) // A process that is still dying has the old one locked.
	pid, err := os.Create(c.pidFile())
	if err != nil {
		return err
	}
	defer pid.Close()
	if err := syscall.Flock(int(pid.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	// The child must not keep open what this process inherited, such as a caller's pipe.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = "/", log, log, []*os.File{pid}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	if _, err = fmt.Fprintln(pid, cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
	}
	go func() { _ = cmd.Wait() }()
	return err
}

// pid returns zero once the process has closed its files for good.
func (c Child) pid() int {
	file, err := os.Open(c.pidFile())
	if err != nil {
		return 0
	}
	defer file.Close()
	var pid int
	if syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		_, _ = fmt.Fscan(file, &pid)
	}
	return pid
}

// Gone reports whether the process has ended, and let go of its ports and files.
func (c Child) Gone() bool { return c.pid() == 0 }

// Running reports whether the process is there, and has not been killed.
func (c Child) Running() bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.pid()))
	if err != nil { // With hidepid, /proc hides a process that forbids core dumps from its own user.
		return !c.Gone()
	}
	_, pending, _ := strings.Cut(string(status), "ShdPnd:\t")
	pending, _, _ = strings.Cut(pending, "\n")
	signals, _ := strconv.ParseUint(pending, 16, 64)
	return signals&(1<<(syscall.SIGKILL-1)) == 0 && !bytes.Contains(status, []byte("State:\tZ"))
}

// Signal sends signals to the process, if it is there.
func (c Child) Signal(signals ...os.Signal) {
	pid := c.pid()
	if pid <= 0 {
		return
	}
	// The handle stays with one process, and the second look proves which.
	if process, err := os.FindProcess(pid); err == nil && c.pid() == pid {
		for _, signal := range signals {
			_ = process.Signal(signal)
		}
		_ = process.Release()
	}
}

// Failure returns the error with which a process ended, or nil if it gave none.
func (c Child) Failure() error {
	text, _ := os.ReadFile(c.Log())
	text = bytes.TrimSpace(text)
	if line, ok := bytes.CutPrefix(text[bytes.LastIndexByte(text, '\n')+1:], []byte("gfsctl: ")); ok {
		return errors.New(string(line))
	}
	return nil
}

// Check returns why a process that should be there is not, or nil if it is.
func (c Child) Check() error {
	if !c.Gone() {
		return nil
	} else if err := c.Failure(); err != nil {
		return err
	}
	return fmt.Errorf("a process stopped unexpectedly; see %s", c.Log())
}

// Await polls until done reports true or an error, or ctx ends. It is how to wait
// for what is not this process's child, or cannot tell it.
func Await(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollEvery):
		}
	}
}
