package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/tools/internal/child"
)

const (
	stopPatience = 10 * time.Second
	// commitPatience outlasts the mount's own wait for the cluster.
	commitPatience = vfs.DefaultTimeout + 15*time.Second
)

// Down unmounts the cluster in dir, once all that was written is committed, and
// stops it. warn is told of other clients that this cuts off.
func Down(ctx context.Context, dir string, warn func(error)) error {
	if _, err := load(dir); errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("there is no cluster in %s; give the --dir that gfsctl up was given", dir)
	}
	held, err := lock(ctx, dir)
	if err != nil {
		return err
	}
	defer held.Close()
	c, err := load(dir)
	if err != nil {
		return err
	}
	if link, err := latestLink(); err == nil {
		if target, _ := os.Readlink(link); target == dir {
			_ = os.Remove(link)
		}
	}
	if c.Running() {
		// A mount may hold writes that it could not send. If the servers do not
		// come back, it says what it lost.
		_ = c.startServers(ctx)
	}
	return c.stop(ctx, warn)
}

// Running reports whether any of its processes is.
func (c *Cluster) Running() bool {
	return c.process("mount").Running() || slices.ContainsFunc(c.servers(), server.Running)
}

func (c *Cluster) stop(ctx context.Context, warn func(error)) error {
	mount := c.process("mount")
	wasRunning := mount.Running()
	var errs []error
	if !wasRunning {
		errs = append(errs, c.clearMount())
	}
	began := time.Now()
	if err := stopWithin(ctx, mount, commitPatience); err != nil {
		return err
	}
	if err := mount.Failure(); wasRunning && err != nil {
		errs = append(errs, fmt.Errorf("the cluster is stopped, but its mount failed: %w", err))
	} else if time.Since(began) > commitPatience {
		errs = append(errs, fmt.Errorf("the mount had to be killed, and writes to files that were still open may be lost; see %s", mount.Log()))
	}
	errs = append(errs, c.clearMount())
	if slices.ContainsFunc(c.servers(), server.Running) { // Or else another cluster may have the ports.
		if err := c.awaitOtherClients(ctx, warn); err != nil {
			return errors.Join(append(errs, err)...)
		}
	}
	// All at once, and the masters first, so that none takes the others' leaving for a fault.
	for _, s := range slices.Backward(c.servers()) {
		s.Signal(syscall.SIGTERM, syscall.SIGCONT)
	}
	for _, s := range c.servers() {
		errs = append(errs, endWithin(ctx, s.Child, stopPatience))
	}
	return errors.Join(errs...)
}

func stopWithin(ctx context.Context, p child.Child, patience time.Duration) error {
	p.Signal(syscall.SIGTERM, syscall.SIGCONT)
	return endWithin(ctx, p, patience)
}

// endWithin waits for a process that has been asked to end, and kills it if it does not.
func endWithin(ctx context.Context, p child.Child, patience time.Duration) error {
	began := time.Now()
	return child.Await(ctx, func() (bool, error) {
		waited := time.Since(began)
		if waited > patience+stopPatience {
			return false, fmt.Errorf("a process does not end, even when killed; see %s", p.Log())
		} else if waited > patience {
			p.Signal(syscall.SIGKILL)
		}
		return p.Gone(), nil
	})
}
