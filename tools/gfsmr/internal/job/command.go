package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/tools/gfsmr/internal/lines"
)

// pipeSize is four times Linux's default, for fewer context switches.
const pipeSize = 256 << 10

// A command is a mapper, combiner or reducer, with its input.
type command struct {
	role   string
	script string
	feed   func(io.Writer) error // may touch the attempt's counters
}

// execute runs a command while drain reads the lines of its output. When it
// returns, no process of the command's group is left.
func (a *attempt) execute(ctx context.Context, c command, drain func(io.Reader) error) error {
	spec := a.plan.Spec
	cmd := exec.Command("/bin/sh", "-c", c.script)
	if exists(spec.Dir) { // a Spark worker may lack it
		cmd.Dir = spec.Dir
	}
	cmd.Env = slices.Concat(cmd.Environ(), spec.Env, a.environment())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return err
	}
	enlarge(stdin)
	enlarge(stdout)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting the %s: %w", c.role, err)
	}

	// Until Wait, the shell's process id cannot be another's.
	kill := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	output := lines.NewReader(stdout)
	output.TabAfterKey = spec.TabAfterKey
	report := report{counters: Counters{}}
	var streams errgroup.Group
	for _, stream := range []func() error{
		func() error { return feed(stdin, c.feed) },
		func() error { return drain(output) },
		func() error { return report.read(stderr) },
		func() error { return awaitExit(cmd.Process.Pid) },
	} {
		streams.Go(func() error {
			err := stream()
			if err != nil {
				kill()
			}
			return err
		})
	}
	stop := context.AfterFunc(ctx, kill)
	err := streams.Wait()
	stop()
	kill()
	exit := cmd.Wait()

	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return err
	case exit != nil && len(report.tail) > 0:
		return fmt.Errorf("the %s ended with %w; its standard error:\n%s", c.role, exit, report.text())
	case exit != nil && cmd.ProcessState.ExitCode() == 1:
		return fmt.Errorf("the %s ended with %w and no standard error (as grep does if nothing matches: add || [ $? = 1 ])", c.role, exit)
	case exit != nil:
		return fmt.Errorf("the %s ended with %w and no standard error", c.role, exit)
	case len(report.tail) > 0:
		slog.Info("standard error", "task", a.name, "of", c.role, "text", string(report.tail))
	}
	a.counters.add(report.counters)
	return nil
}

// feed lets a command stop reading early, as head does: its exit status decides.
func feed(stdin io.WriteCloser, write func(io.Writer) error) error {
	defer stdin.Close()
	if err := write(stdin); !errors.Is(err, syscall.EPIPE) {
		return err
	}
	return nil
}

// awaitExit waits for a process to end, but leaves it to be reaped.
func awaitExit(pid int) error {
	for {
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil); err != unix.EINTR {
			return os.NewSyscallError("waitid", err)
		}
	}
}

// enlarge is only for speed, so it ignores a refusal.
func enlarge(pipe any) {
	if file, ok := pipe.(syscall.Conn); ok {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, pipeSize) })
		}
	}
}
