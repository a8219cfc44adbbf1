package fuse

import (
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// The kernel does not tell a FUSE filesystem of a remount. While a mount is read-only
// it refuses every change by itself but those of ioctls, which must look in the mount table.

// readOnlyIn reports whether a process's mount table has this filesystem, and whether
// all its mounts there are read-only.
func (d *driver) readOnlyIn(table string) (readOnly, found bool) {
	file, err := os.Open(table)
	if err != nil {
		return false, false
	}
	defer file.Close()
	device := d.device.Load()
	mounts, _ := mountinfo.GetMountsFromReader(file, func(m *mountinfo.Info) (skip, stop bool) {
		return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) != device, false
	})
	writable := func(m *mountinfo.Info) bool {
		return !slices.Contains(strings.Split(m.Options+","+m.VFSOptions, ","), "ro")
	}
	return len(mounts) > 0 && !slices.ContainsFunc(mounts, writable), len(mounts) > 0
}

// readOnly reports whether the mount is read-only now. One that has left the table
// counts as it began.
func (d *driver) readOnly() bool {
	if readOnly, found := d.readOnlyIn("/proc/self/mountinfo"); found {
		return readOnly
	}
	return d.beganReadOnly
}

// readOnlyFor is readOnly for a caller, who may be in a container that has only a
// read-only bind mount.
func (d *driver) readOnlyFor(r *request) bool {
	if readOnly, found := d.readOnlyIn(r.procFile("mountinfo")); found {
		return readOnly
	}
	return d.readOnly()
}
