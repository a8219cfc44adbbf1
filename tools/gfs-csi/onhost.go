package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/moby/sys/mountinfo"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

const (
	onHost = "on-host"
	// hostProcess is the host's init, for a pod that has hostPID.
	hostProcess = 1
	// mountsCgroup is where mounts run, at the top of the host's control groups.
	mountsCgroup = "gfs-mounts"
)

// onHostCommand is how the driver starts a program outside its container. The driver itself
// cannot do it, since a thread cannot leave its process's control group.
func onHostCommand() *cobra.Command {
	return &cobra.Command{
		Use:                onHost + " PROGRAM [ARG...]",
		Short:              "Run a program in the host's namespaces, outside the container's control groups",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			runtime.LockOSThread() // Namespaces are a thread's, and exec keeps those of the thread that calls it.
			if err := joinHost(); err != nil {
				return fmt.Errorf("cannot join the host's namespaces, which takes a privileged container in a pod with hostPID: %w", err)
			} else if err := leaveCgroups(); err != nil {
				return fmt.Errorf("cannot leave the container's control groups: %w", err)
			}
			return &os.PathError{Op: "run", Path: args[0], Err: unix.Exec(args[0], args, os.Environ())}
		},
	}
}

func joinHost() error {
	own, errOwn := os.Readlink("/proc/thread-self/ns/mnt")
	hosts, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", hostProcess))
	if err = errors.Join(errOwn, err); err != nil {
		return err
	} else if own == hosts {
		return errors.New("the first process is not outside this container")
	}
	process, err := unix.PidfdOpen(hostProcess, 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	if err := unix.Unshare(unix.CLONE_FS); err != nil { // Threads share their root directory until then.
		return err
	}
	return unix.Setns(process, unix.CLONE_NEWNS|unix.CLONE_NEWNET|unix.CLONE_NEWUTS|unix.CLONE_NEWIPC|unix.CLONE_NEWCGROUP)
}

// leaveCgroups moves this process out of the groups by which a runtime finds what to kill. In
// version 1 of control groups it goes to the top of each hierarchy, which version 2 may not allow.
func leaveCgroups() error {
	table, err := mountinfo.GetMounts(mountinfo.PrefixFilter("/sys/fs/cgroup"))
	if err != nil {
		return err
	}
	left := false
	for _, m := range table {
		group := m.Mountpoint
		if m.FSType == "cgroup2" {
			group = filepath.Join(group, mountsCgroup)
		} else if m.FSType != "cgroup" {
			continue
		}
		if err := os.MkdirAll(group, 0o755); err != nil {
			return err
		} else if err := os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte("0"), 0); err != nil {
			return err
		}
		left = true
	}
	if !left {
		return errors.New("the host has none under /sys/fs/cgroup")
	}
	return nil
}
