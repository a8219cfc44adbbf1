package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	iofs "io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/child"
	"github.com/gfs/gfs/tools/internal/mounts"
)

const (
	lockPatience  = 20 * time.Second
	startPatience = 2 * time.Minute // A large namespace takes a while to load.
	// healPatience is how long Up waits for a cluster that serves to be healthy too.
	healPatience = 5 * time.Second
)

// Up starts whatever is not running of the cluster in dir, and mounts it. A zero
// port or an empty mountpoint means the one from last time. The paths are resolved.
// If it fails, and nothing was running, it leaves nothing running.
func Up(ctx context.Context, dir string, port int, mountpoint string) (_ *Cluster, status fs.ClusterStatus, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, status, fmt.Errorf("%w; choose another --dir", err)
	}
	held, err := lock(ctx, dir)
	if err != nil {
		return nil, status, err
	}
	defer held.Close()
	c, err := load(dir)
	if errors.Is(err, iofs.ErrNotExist) {
		c = &Cluster{Dir: dir, Format: format, Port: cmp.Or(port, DefaultPort)}
	} else if err != nil {
		return nil, status, err
	} else if port != 0 && port != c.Port {
		return nil, status, fmt.Errorf("the cluster in %s has port %d, which cannot change; leave out --port, or choose another --dir", dir, c.Port)
	}
	if mountpoint, err = c.prepareMountpoint(cmp.Or(mountpoint, c.Mountpoint)); err != nil {
		return nil, status, err
	}
	if !c.Running() {
		defer func() {
			if err != nil {
				_ = c.stop(context.WithoutCancel(ctx), func(error) {})
			}
		}()
	}
	if err := c.makeKeys(); err != nil {
		return nil, status, err
	}
	if err := c.startServers(ctx); err != nil {
		return nil, status, err
	}
	if status, err = c.awaitServers(ctx); err != nil {
		return nil, status, err
	}
	if status, err = c.replaceOldServers(ctx, status); err != nil {
		return nil, status, err
	}
	if err := c.mount(ctx, mountpoint); err != nil {
		return nil, status, err
	}
	if link, err := latestLink(); err == nil { // Without it, commands need a path or --masters.
		_, _, _ = os.MkdirAll(filepath.Dir(link), 0o700), os.Remove(link), os.Symlink(dir, link)
	}
	return c, status, nil
}

func defaultMountpoint() (string, error) {
	const shared = "/gfs"
	if os.Geteuid() == 0 || unix.Access(shared, unix.W_OK) == nil {
		return mounts.Resolve(shared, true)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; give a mountpoint", err)
	}
	return mounts.Resolve(filepath.Join(home, "gfs"), true)
}

// prepareMountpoint leaves either the cluster's own mount at dir, or room for it.
func (c *Cluster) prepareMountpoint(dir string) (_ string, err error) {
	if dir == "" {
		if dir, err = defaultMountpoint(); err != nil {
			return "", err
		}
	}
	if mounts.Within(string(c.process("mount")), dir) || slices.ContainsFunc(c.servers(), func(s server) bool { return mounts.Within(dir, s.dir) }) {
		return "", fmt.Errorf("a mount at %s would hide the cluster's data in %s; choose another mountpoint", dir, c.Dir)
	}
	if m := c.mounted(); m != nil && c.process("mount").Running() && !m.Dead() {
		if dir != c.Mountpoint {
			return "", fmt.Errorf("the cluster is mounted at %s; run gfsctl down first, or gfsctl mount for a second mount", c.Mountpoint)
		}
		return dir, nil
	}
	if err := c.clearMount(); err != nil {
		return "", err
	}
	if err := mounts.Vacate(dir); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", fmt.Errorf("%w; choose another mountpoint", err)
	}
	return dir, nil
}

// mounted returns the cluster's mount at its mountpoint, dead or alive, or nil.
func (c *Cluster) mounted() *mounts.Mount {
	if m, _ := mounts.At(c.Mountpoint); m != nil && slices.Equal(m.Masters, c.Masters()) {
		return m
	}
	return nil
}

// clearMount removes the cluster's mount if it is dead. That of a killed process
// that is stuck in the kernel hangs, and so does not look it.
func (c *Cluster) clearMount() error {
	p := c.process("mount")
	if m := c.mounted(); m != nil && (!p.Gone() && !p.Running() || m.Dead()) {
		return m.Clear()
	}
	return nil
}

func (c *Cluster) startServers(ctx context.Context) error {
	var missing []server
	for _, s := range c.servers() {
		if s.Running() {
			s.Signal(syscall.SIGCONT)
			continue
		}
		if err := stopWithin(ctx, s.Child, stopPatience); err != nil {
			return err
		}
		listener, err := net.Listen("tcp", s.address)
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("port %s is in use; stop what listens there, or start a new cluster with another --port", s.address)
		} else if err != nil {
			return fmt.Errorf("%w; choose another --port", err)
		}
		_ = listener.Close()
		missing = append(missing, s)
	}
	if err := c.save(); err != nil { // Only now, so that a port that is in use does not stick.
		return err
	}
	for _, s := range missing {
		if err := s.Start(s.args...); err != nil {
			return err
		}
	}
	return nil
}

// replaceOldServers restarts, one at a time, the servers that an upgrade waits for.
func (c *Cluster) replaceOldServers(ctx context.Context, status fs.ClusterStatus) (_ fs.ClusterStatus, err error) {
	// Backwards: only new masters know for sure which chunkservers are old.
	for _, s := range slices.Backward(c.servers()) {
		if !slices.Contains(status.Upgrade.WaitingFor, s.address) {
			continue
		}
		if err := stopWithin(ctx, s.Child, stopPatience); err != nil {
			return status, err
		} else if err := c.startServers(ctx); err != nil {
			return status, err
		} else if status, err = c.awaitServers(ctx); err != nil {
			return status, err
		}
	}
	return status, nil
}

func (c *Cluster) awaitServers(ctx context.Context) (status fs.ClusterStatus, err error) {
	began := time.Now()
	lastIncomplete := began
	err = child.Await(ctx, func() (bool, error) {
		complete := true
		for _, s := range c.servers() {
			if err := s.Check(); err != nil {
				return false, err
			}
			conn, err := net.DialTimeout("tcp", s.address, time.Second)
			if complete = complete && err == nil; err == nil {
				_ = conn.Close()
			}
		}
		if status, err = fs.Status(ctx, c.Config()); err != nil {
			return false, err
		}
		if complete && serves(status) {
			return status.Health == fs.HealthOK || time.Since(lastIncomplete) > healPatience, nil
		}
		if lastIncomplete = time.Now(); time.Since(began) > startPatience {
			return false, fmt.Errorf("the cluster did not start (%s); see the logs in %s", strings.Join(status.Reasons, "; "), c.process(""))
		}
		return false, nil
	})
	return status, err
}

// serves reports whether there is a leader that has heard from enough chunkservers.
func serves(status fs.ClusterStatus) bool {
	heard := 0
	for _, s := range status.Chunkservers {
		if s.State != "silent" && s.State != "dead" {
			heard++
		}
	}
	return status.Leader != "" && heard >= servers
}

func (c *Cluster) mount(ctx context.Context, dir string) error {
	p := c.process("mount")
	if p.Running() && c.mounted() != nil {
		p.Signal(syscall.SIGCONT)
		return nil
	}
	if err := stopWithin(ctx, p, commitPatience); err != nil { // Somebody has detached its mount.
		return err
	}
	before := c.Mountpoint
	c.Mountpoint = dir
	err := c.save()
	if err == nil {
		err = Mount(ctx, p, dir, "--masters="+strings.Join(c.Masters(), ","), "--keys="+c.Config().Keys, fmt.Sprint("--allow-other=", os.Geteuid() == 0))
	}
	if err != nil {
		c.Mountpoint = before
		_ = c.save()
	}
	return err
}

// Mount runs gfsctl mount as the process p, and returns once dir can be used.
func Mount(ctx context.Context, p child.Child, dir string, flags ...string) error {
	if err := p.Start(append([]string{"mount", dir, "--foreground"}, flags...)...); err != nil {
		return err
	}
	err := child.Await(ctx, func() (bool, error) {
		m, err := mounts.At(dir)
		return m != nil && !m.Dead(), cmp.Or(err, p.Check())
	})
	if err != nil {
		p.Signal(syscall.SIGTERM)
	}
	return err
}
