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

// mounts returns this filesystem's lines in a process's mount table.
func (d *driver) mounts(table string) ([]*mountinfo.Info, error) {
	file, err := os.Open(table)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	number := d.number.Load()
	return mountinfo.GetMountsFromReader(file, func(m *mountinfo.Info) (skip, stop bool) {
		return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) != number, false
	})
}

// mountsIn returns how many mounts of this filesystem a process's mount table has, and
// whether any is writable. If some show the given directory, only those count. ok is false if that cannot be told.
func (d *driver) mountsIn(table, dir string) (count int, writable, ok bool) {
	mounts, err := d.mounts(table)
	shows := func(m *mountinfo.Info) bool { return strings.HasPrefix(dir+"/", strings.TrimSuffix(m.Root, "/")+"/") }
	if dir != "" && slices.ContainsFunc(mounts, shows) {
		mounts = slices.DeleteFunc(mounts, func(m *mountinfo.Info) bool { return !shows(m) })
	}
	writable = slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool {
		return !slices.Contains(strings.Split(m.Options+","+m.VFSOptions, ","), "ro")
	})
	return len(mounts), writable, err == nil && d.number.Load() != 0
}

// readOnly reports whether the mount is read-only now. One that has left the table
// counts as it began.
func (d *driver) readOnly() bool {
	if count, writable, _ := d.mountsIn("/proc/self/mountinfo", ""); count > 0 {
		return !writable
	}
	return d.beganReadOnly
}

// readOnlyFor is readOnly for a directory and a caller, who may be in a container that has only a
// read-only bind mount, and may have hidden that by a chroot.
func (d *driver) readOnlyFor(r *request, dir uint64) bool {
	if _, writable, ok := d.mountsIn(r.procFile("mountinfo"), d.pathInMount(r, dir)); ok {
		return !writable
	}
	return d.readOnly()
}
