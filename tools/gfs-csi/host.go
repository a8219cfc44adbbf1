package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/atomicfile"
	machine "github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/tools/internal/mounts"
)

const (
	// keysInterval is how soon a renewed certificate reaches the mounts.
	keysInterval = 2 * time.Second
	// upgradeInterval is the time between attempts to upgrade mounts, each of which may pause them.
	upgradeInterval = 5 * time.Minute
)

// host runs gfsctl where its mounts outlive the driver.
//
// When a container ends, all its processes are killed, and its files and its secrets go. So a driver
// in a container has a directory of the host, for all that a mount needs, and starts mounts there:
//
//	gfsctl            a copy of the driver's
//	keys              a copy of its client's keys
//	volumes/ID/...    the log of a volume's mount
type host struct {
	config  fs.Config // As the driver has it.
	dir     string    // Empty if the driver is not in a container.
	program string
	keys    string
}

func newHost(config fs.Config, dir string) (*host, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	own := filepath.Join(filepath.Dir(self), "gfsctl")
	if dir == "" {
		return &host{config: config, program: own, keys: config.Keys}, nil
	}
	h := &host{config: config, dir: dir, program: filepath.Join(dir, "gfsctl")}
	if config.Keys != "" {
		h.keys = filepath.Join(dir, "keys")
	}
	if err := cmp.Or(copyFile(own, h.program, 0o755), h.copyKeys()); err != nil {
		return nil, err
	} else if err := h.gfsctl("", "version"); err != nil {
		return nil, fmt.Errorf("cannot run %s on the host: %w", h.program, err)
	}
	return h, nil
}

// copyFile replaces a file in one step, since mounts may be using it, and only if it differs.
func copyFile(from, to string, mode os.FileMode) error {
	wanted, err := os.ReadFile(from)
	if err != nil {
		return err
	} else if there, err := os.ReadFile(to); err == nil && bytes.Equal(there, wanted) {
		return nil
	} else if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return atomicfile.Replace(to, mode, func(file *os.File) error {
		_, err := file.Write(wanted)
		return err
	})
}

// copyKeys leaves the host's copy alone unless the driver's is good.
func (h *host) copyKeys() error {
	if own, err := keys.Load(h.config.Keys, keys.Client); own == nil {
		return err
	}
	take := func(name string) error {
		return copyFile(filepath.Join(h.config.Keys, name), filepath.Join(h.keys, name), 0o600)
	}
	return cmp.Or(take("ca.crt"), take("client.pem"))
}

// followKeys passes on the changes that the kubelet makes to the driver's secret, until ctx ends.
func (h *host) followKeys(ctx context.Context) {
	for machine.Sleep(ctx, keysInterval) {
		if err := h.copyKeys(); err != nil {
			slog.Warn("cannot give the keys to the mounts", "error", err)
		}
	}
}

// upgradeMounts hands the mounts of the volumes in a directory to this release, if they run another. That
// needs the cluster, so it tries until it has succeeded or ctx ends.
func (h *host) upgradeMounts(ctx context.Context, volumes string) {
	for {
		all, err := mounts.All()
		var dirs []string
		for _, m := range all {
			if path.Dir(m.Given) == volumes && !dead(m) {
				dirs = append(dirs, m.Dir)
			}
		}
		if len(dirs) > 0 {
			err = h.gfsctl("", append([]string{"remount", "--outdated"}, dirs...)...)
		}
		if err == nil {
			return
		}
		slog.Warn("some mounts still run an earlier program; trying again later", "error", err)
		if !machine.Sleep(ctx, upgradeInterval) {
			return
		}
	}
}

// gfsctl runs a command, for a volume unless id is empty. It is never cut short: each has a bound of its own.
func (h *host) gfsctl(id string, args ...string) error {
	cmd := exec.Command(h.program, args...)
	if h.dir != "" {
		cmd = exec.Command("/proc/self/exe", append([]string{onHost, h.program}, args...)...)
		cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+h.stateDir(id))
	}
	said, err := cmd.CombinedOutput()
	if err != nil && len(said) > 0 {
		return errors.New(string(bytes.TrimSpace(said)))
	}
	return err
}

func (h *host) stateDir(id string) string { return filepath.Join(h.dir, "volumes", id) }

// mount mounts a volume, whose directory in the cluster is root.
func (h *host) mount(id, root, dir string, flags []string) error {
	return h.gfsctl(id, slices.Concat([]string{
		"mount", dir, "--root=" + root, "--allow-other", "--wait=30s",
		"--masters=" + strings.Join(h.config.Masters, ","), "--keys=" + h.keys, fmt.Sprint("--plain-data=", h.config.PlainData),
	}, flags)...)
}

// forget removes the log of a volume that has left the node.
func (h *host) forget(id string) error {
	if h.dir == "" || !validID(id) {
		return nil
	}
	return os.RemoveAll(h.stateDir(id))
}

// checkSees fails unless the host has the mount that the driver has at dir. A pod would get the bare directory.
func (h *host) checkSees(dir string) error {
	if h.dir == "" {
		return nil
	}
	root, err := os.Open(fmt.Sprintf("/proc/%d/root", hostProcess))
	if err != nil {
		return err
	}
	defer root.Close()
	fd, err := unix.Openat2(int(root.Fd()), dir, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	if err != nil {
		return errNotShared(dir)
	}
	defer unix.Close(fd)
	var here, there unix.Statx_t
	const noAsking = unix.AT_STATX_DONT_SYNC
	if err := cmp.Or(unix.Statx(unix.AT_FDCWD, dir, noAsking, 0, &here), unix.Statx(fd, "", noAsking|unix.AT_EMPTY_PATH, 0, &there)); err != nil {
		return &os.PathError{Op: "stat", Path: dir, Err: err}
	} else if here.Dev_major != there.Dev_major || here.Dev_minor != there.Dev_minor {
		return errNotShared(dir)
	}
	return nil
}

func errNotShared(dir string) error {
	return fmt.Errorf("the driver and the host do not see the same mount at %s; the driver needs the kubelet's directory at its own path, with mountPropagation: Bidirectional", dir)
}
