package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/child"
	"github.com/gfs/gfs/tools/internal/mounts"
)

// leavePatience is well above the second in which a client commits what it holds.
const leavePatience = 5 * time.Second

// awaitOtherClients lets the clients that Up did not start commit, and warns of those that stay.
func (c *Cluster) awaitOtherClients(ctx context.Context, warn func(error)) error {
	others, err := mounts.Of(c.Masters())
	if err != nil {
		warn(err)
	}
	mounted := uint64(0)
	for _, m := range others {
		if m.Dead() {
			continue
		}
		mounted++
		if err := commit(ctx, m.Dir); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			warn(fmt.Errorf("the mount at %s may hold changes that are not committed: %w", m.Dir, err))
		}
		warn(fmt.Errorf("%s is still mounted, and fails until gfsctl up", m.Dir))
	}
	// A mount commits after umount has returned, so its session is what to wait for.
	began := time.Now()
	return child.Await(ctx, func() (bool, error) {
		status, err := fs.Status(ctx, c.Config())
		late := time.Since(began) > leavePatience
		if late && status.Clients > mounted {
			warn(fmt.Errorf("clients that are still connected, or have just died: %d", status.Clients-mounted))
		}
		return status.Clients == 0 || late, err
	})
}

// commit forces out what a mount has put off under --writeback.
func commit(ctx context.Context, dir string) error {
	done := make(chan error, 1)
	go func() {
		file, err := os.Open(dir)
		if err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(commitPatience):
		return errors.New("it does not answer")
	}
}
