package mounts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fuse"
	"github.com/gfs/gfs/fuse/ioctl"
)

const (
	// openPatience outlasts the lease of a dead client that had the mount's root.
	openPatience = 12 * time.Second
	// RemountPatience is the longest that Remount takes. A mount gives up by itself well before.
	RemountPatience = time.Minute
)

var errSilent = errors.New("it does not answer; if its cluster is down, try again when that is back")

// Remount has a mount take on the program at an absolute path. With onlyOutdated, it does so only if
// the mount runs another file that had the same path. It reports whether it did. The caller must own the mount.
func (m *Mount) Remount(ctx context.Context, program string, onlyOutdated bool) (bool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, RemountPatience, errSilent)
	defer cancel()
	opening, cancel := context.WithTimeoutCause(ctx, openPatience, errSilent)
	defer cancel()
	if outdated, err := UnlessStuck(opening, func() (bool, error) { return m.outdated(program) }); err != nil || onlyOutdated && !outdated {
		return false, err
	}
	dir, err := UnlessStuck(opening, func() (*os.File, error) { return os.Open(m.Dir) })
	if errors.Is(err, unix.EIO) {
		return false, errSilent
	} else if err != nil {
		return false, err
	}
	return UnlessStuck(ctx, func() (bool, error) {
		defer dir.Close()
		err := ioctl.Remount(dir, program)
		return err == nil, err
	})
}

// outdated reports whether program has replaced the file that the mount runs.
func (m *Mount) outdated(program string) (bool, error) {
	value := make([]byte, 2*unix.PathMax)
	n, err := unix.Getxattr(m.Dir, fuse.ProgramXattr, value)
	switch {
	case err == unix.ENODATA:
		return false, errors.New("its program is too old to hand it over; unmount it and mount it again, once")
	case err == unix.ENOTCONN || err == unix.ECONNABORTED:
		return false, errors.New("its process has died; mount it again")
	case err != nil:
		return false, err
	}
	var st unix.Stat_t
	if err := unix.Stat(program, &st); err != nil {
		return false, fmt.Errorf("its owner cannot run %s: %w", program, err)
	}
	running := strings.SplitN(string(value[:n]), " ", 3)
	return len(running) == 3 && running[2] == program && running[0]+" "+running[1] != fmt.Sprint(st.Dev, st.Ino), nil
}

// UnlessStuck makes a call that waits for a mount, and leaves it behind when ctx ends. It ends with the process at the latest.
func UnlessStuck[T any](ctx context.Context, call func() (T, error)) (none T, _ error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := call()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
