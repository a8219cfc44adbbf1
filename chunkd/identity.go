package chunkd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gfs/gfs/chunkd/internal/store"
	"github.com/gfs/gfs/fs/datadir"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// joinWait covers the moment when a master knows a new server that has not yet
// recorded the master's reply.
const joinWait = time.Second

// identity is the claimed data directories, and the cluster that they belong to.
type identity struct {
	disk   host.Disk
	dirs   []*datadir.Dir
	failed []string     // Directories that could not be claimed.
	disks  []*wire.Disk // Of all directories.

	mounts   mountRecord
	accepted sync.Once // Guards mounts once the directories are claimed.

	mu     host.Mutex    // Orders calls to join.
	joined chan struct{} // Closed once id is set.
	id     string
}

// isDiskFault tells a failing disk from a directory that is not ours to use.
func isDiskFault(err error) bool {
	_, ok := errors.AsType[syscall.Errno](err)
	return ok || errors.Is(err, datadir.ErrDamaged) || errors.Is(err, errUnmounted)
}

// claimDirs goes on without a failing directory as long as another works.
func claimDirs(disk host.Disk, paths []string, log *slog.Logger) (*identity, error) {
	i := &identity{disk: disk, joined: make(chan struct{})}
	err := i.claim(paths, log)
	if err == nil {
		err = i.recallCluster()
	}
	if err != nil {
		i.close()
		return nil, err
	}
	return i, nil
}

func (i *identity) claim(paths []string, log *slog.Logger) error {
	i.mounts = recallMounts(i.disk, paths)
	for n, path := range paths {
		if slices.ContainsFunc(paths[:n], func(other string) bool { return sameDir(path, other) }) {
			return fmt.Errorf("data directory %s is given twice; give each --dir once", path)
		}
		var dir *datadir.Dir
		disk, err := i.mounts.check(path)
		if err == nil {
			dir, err = datadir.Open(i.disk, path, "chunkserver", store.Format)
		}
		i.disks = append(i.disks, disk)
		switch {
		case err == nil:
			i.dirs = append(i.dirs, dir)
		case isDiskFault(err) && (len(i.dirs) > 0 || n+1 < len(paths)):
			log.Error("going on without a disk; mend or replace it, then restart this chunkserver", "dir", path, "cause", err)
			i.failed = append(i.failed, path)
		default:
			return err
		}
	}
	i.mounts.save(i.dirs, log)
	return nil
}

// disksAccepted ends the confirmations for later starts. This one's heartbeats
// keep them, for any master that has yet to hear.
func (i *identity) disksAccepted(log *slog.Logger) {
	i.accepted.Do(func() {
		if len(i.mounts.Confirmed) > 0 {
			clear(i.mounts.Confirmed)
			i.mounts.save(i.dirs, log)
		}
	})
}

func sameDir(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// recallCluster joins the cluster that the directories name, if any does. One that
// has lost its identity must not join another, which would misread its chunks.
func (i *identity) recallCluster() error {
	var cluster, namedBy string
	for _, dir := range i.dirs {
		switch own := cmp.Or(dir.Cluster(), readMemory(i.disk, dir.Path()).Cluster); {
		case own == "":
		case cluster == "":
			cluster, namedBy = own, dir.Path()
		case own != cluster:
			return fmt.Errorf("data directory %s belongs to cluster %s, not %s as %s does; leave the wrong one out of --dir", dir.Path(), own, cluster, namedBy)
		}
	}
	if cluster == "" {
		return nil
	}
	return i.join(cluster)
}

func (i *identity) close() {
	for _, dir := range i.dirs {
		_ = dir.Close()
	}
}

// server returns the id that stays with the data.
func (i *identity) server() string { return i.dirs[0].ID() }

// cluster returns the cluster's id, or "" before the first join.
func (i *identity) cluster() string {
	select {
	case <-i.joined:
		return i.id
	default:
		return ""
	}
}

// join binds every directory to the cluster, or none if one belongs to another.
func (i *identity) join(cluster string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.id == cluster {
		return nil
	}
	for _, dir := range i.dirs {
		if own := dir.Cluster(); own != "" && own != cluster {
			return dir.Join(cluster)
		}
	}
	var err error
	bound := false
	for _, dir := range i.dirs {
		// A failing disk is left for the store to find.
		err = dir.Join(cluster)
		bound = bound || err == nil
	}
	if !bound {
		return err
	}
	i.id = cluster
	close(i.joined)
	return nil
}

// admit refuses a request from another cluster.
func (i *identity) admit(ctx context.Context, cluster string) error {
	if i.cluster() == "" {
		select {
		case <-i.joined:
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(joinWait):
			return wire.Errorf(wire.Kind_UNAVAILABLE, "it has not reached a master yet")
		}
	}
	if cluster != i.id {
		return wire.Errorf(wire.Kind_INCOMPATIBLE, "it belongs to cluster %s, not %q", i.id, cluster)
	}
	return nil
}
