package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fuse"
	"github.com/gfs/gfs/tools/internal/mounts"
)

// mountOf returns the volume's mount at dir, or nil if no gfs is mounted there. It asks only the mount table.
func mountOf(id, dir string) (*mounts.Mount, error) {
	dir, err := mounts.Resolve(dir, true)
	if err != nil {
		return nil, err
	}
	m, err := mounts.At(dir)
	if m != nil && path.Base(m.Given) != id {
		return nil, status.Errorf(codes.FailedPrecondition, "what is mounted at %s is not the volume %q", dir, id)
	}
	return m, err
}

// liveMount is mountOf, but clears a mount whose process has gone.
func liveMount(id, dir string) (*mounts.Mount, error) {
	for {
		if m, err := mountOf(id, dir); m == nil || !dead(m) {
			return m, err
		} else if err := m.Clear(); err != nil {
			return nil, err
		}
	}
}

// dead reports whether a mount's process has gone. Mount.Dead would ask the cluster, and during
// an outage its question would keep the mount busy.
func dead(m *mounts.Mount) bool {
	_, err := unix.Getxattr(m.Dir, fuse.ClusterXattr, nil)
	return err == unix.ENOTCONN || err == unix.ECONNABORTED
}

// checkCurrent fails if the directory that a mount shows has been deleted, as it is when a snapshot is restored over it.
func checkCurrent(ctx context.Context, m *mounts.Mount) error {
	_, err := mounts.UnlessStuck(ctx, func() (int, error) { return unix.Getxattr(m.Dir, fuse.RootXattr, nil) })
	if errors.Is(err, unix.ESTALE) {
		return status.Errorf(codes.FailedPrecondition, "the directory that is mounted at %s was deleted or replaced; stop all of this node's pods that use the volume, so that it is mounted anew", m.Dir)
	}
	return err
}

// commit waits for what a mount with writeback has queued. Once a volume has left a node, that may be switched off.
func commit(id, dir string) error {
	m, err := mountOf(id, dir)
	if m == nil {
		return err
	} else if _, err := unix.Getxattr(m.Dir, fuse.SettledXattr, nil); err != unix.ENODATA { // It has nothing to commit, or is dead.
		return nil
	}
	top, err := os.Open(m.Dir)
	if err != nil {
		return err
	}
	defer top.Close()
	return top.Sync()
}

// unmount returns nil only if no gfs is mounted at dir any more. It fails while a live mount is in use.
func unmount(id, dir string) error {
	for {
		m, err := mountOf(id, dir)
		if m == nil {
			return err
		} else if err = m.Unmount(); err != nil && dead(m) {
			err = m.Clear()
		}
		if err != nil {
			return err
		}
	}
}

// bind makes a mount that is read-only, if asked, before it appears. A later change would not reach
// the copy of it that the host gets.
func bind(source, target string, readOnly bool) error {
	// With no mode, the bare directory takes no files from a pod's user.
	if err := os.Mkdir(target, 0); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil {
		defer unix.Close(tree)
		// A mount that has just ended leaves its bare directory.
		if _, err := unix.Getxattr(fmt.Sprint("/proc/self/fd/", tree), fuse.ClusterXattr, nil); err != nil {
			return fmt.Errorf("no volume is mounted at %s: %w", source, err)
		}
		if readOnly {
			err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		}
	}
	if err == nil {
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("cannot bind %s to %s, which takes root and Linux 5.12: %w", source, target, err)
	}
	return nil
}
