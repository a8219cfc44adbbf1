// Package mounts finds gfs mounts in this machine's mount table, and removes them.
package mounts

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fuse"
)

// maxLinks bounds the symbolic links in one path, as in Linux.
const maxLinks = 40

// Mount is a place where a cluster, or a part of one, is mounted.
type Mount struct {
	Dir      string
	Root     string   // What Dir is inside the cluster: "/", but for a bind mount or one with --root.
	Masters  []string // As it was given them.
	Subtree  string   // What its keys confine it to, which is its "/". Empty for none.
	Given    string   // Its --root, unless that is "/". Only Under and Nearest include it in Root.
	ReadOnly bool
	Device   uint64 // It is the same for a mount and its bind mounts.
	UID, GID uint32 // Of whoever mounted it.
	id       int
}

// Inside returns the cluster's name for a resolved path under the mount.
func (m *Mount) Inside(name string) string { return path.Join(m.Root, strings.TrimPrefix(name, m.Dir)) }

// Cluster returns the masters and the keys that the mount uses now. Of a dead mount
// it knows only the masters that that was given.
func (m *Mount) Cluster() (masters []string, keys string) {
	value := make([]byte, 16<<10)
	n, err := syscall.Getxattr(m.Dir, fuse.ClusterXattr, value)
	if err != nil {
		return m.Masters, ""
	}
	list, keys, _ := strings.Cut(string(value[:n]), "\n")
	if strings.HasPrefix(keys, "\n") {
		keys = ""
	}
	return strings.Split(list, ","), keys
}

// Under returns the mount that a resolved path lies in, or nil if that is not gfs.
func Under(name string) (*Mount, error) {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	return under(table, name).located()
}

// located completes the Root of a mount, which may be nil. It asks one that has a --root, since
// that directory may have been renamed, and its old path may lead to another.
func (m *Mount) located() (*Mount, error) {
	if m == nil || m.Given == "" {
		return m, nil
	}
	value := make([]byte, 64<<10)
	n, err := syscall.Getxattr(m.Dir, fuse.RootXattr, value)
	if err == syscall.ESTALE {
		return nil, fmt.Errorf("the directory that is mounted at %s has been deleted", m.Dir)
	} else if err != nil {
		return nil, fmt.Errorf("cannot tell which directory is mounted at %s: %w", m.Dir, err)
	}
	m.Root = path.Join(string(value[:n]), m.Root)
	return m, nil
}

// At returns the gfs mount that is seen at a resolved path, or nil. It asks the mount nothing.
func At(dir string) (*Mount, error) {
	table, err := mountinfo.GetMounts(nil)
	m := under(table, dir)
	if m == nil || m.Dir != dir {
		return nil, err
	}
	return m, nil
}

// Nearest returns the mount that the working directory lies in, or else the only one that
// there is, or else nil.
func Nearest() *Mount {
	table, _ := mountinfo.GetMounts(nil)
	var m *Mount
	if dir, err := syscall.Getwd(); err == nil {
		m = under(table, dir)
	}
	if all := visible(table); m == nil && len(all) == 1 {
		m = all[0]
	}
	m, _ = m.located()
	return m
}

func visible(table []*mountinfo.Info) (found []*Mount) {
	for _, info := range table {
		if m := under(table, info.Mountpoint); m != nil && m.id == info.ID {
			found = append(found, m)
		}
	}
	return found
}

// All returns the mounts that can be seen.
func All() ([]*Mount, error) {
	table, err := mountinfo.GetMounts(nil)
	return visible(table), err
}

// Of returns the mounts that can be seen of the cluster that has these masters.
func Of(masters []string) ([]*Mount, error) {
	all, err := All()
	return slices.DeleteFunc(all, func(m *Mount) bool {
		return !slices.ContainsFunc(m.Masters, func(a string) bool { return slices.Contains(masters, a) })
	}), err
}

// Within reports whether the clean, absolute path name is dir or lies below it.
func Within(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// under goes down the tree of mounts as the kernel does, since one mount can hide
// another, and the table is in no useful order.
func under(table []*mountinfo.Info, name string) *Mount {
	table = slices.DeleteFunc(slices.Clone(table), func(m *mountinfo.Info) bool { return !Within(name, m.Mountpoint) })
	slices.SortStableFunc(table, func(a, b *mountinfo.Info) int { return cmp.Compare(len(a.Mountpoint), len(b.Mountpoint)) })
	var top *mountinfo.Info
	for next := 0; next >= 0 && next < len(table); {
		top = table[next]
		next = slices.IndexFunc(table, func(m *mountinfo.Info) bool { return m.Parent == top.ID && m != top })
	}
	if top == nil || top.FSType != fuse.Type {
		return nil
	}
	options := strings.Split(top.Options+","+top.VFSOptions, ",")
	reach, _, _ := strings.Cut(top.Source, "//")
	masters, _, _ := strings.Cut(reach, "/")
	number := func(name string) (value uint32) {
		for _, option := range options {
			_, _ = fmt.Sscanf(option, name+"=%d", &value) // One option matches.
		}
		return value
	}
	return &Mount{
		Dir: top.Mountpoint, Root: top.Root, Masters: strings.Split(masters, ","), Subtree: reach[len(masters):],
		Given: strings.TrimPrefix(top.Source[len(reach):], "/"), ReadOnly: slices.Contains(options, "ro"),
		Device: unix.Mkdev(uint32(top.Major), uint32(top.Minor)), UID: number("user_id"), GID: number("group_id"), id: top.ID,
	}
}

// Resolve makes a path absolute, and free of symbolic links but for its last name,
// unless follow is set. What does not exist, or is in a dead mount, stays as it is.
func Resolve(name string, follow bool) (string, error) {
	fail := func(err error) (string, error) { return "", &fs.PathError{Op: "find", Path: name, Err: err} }
	at := "/"
	if name == "" {
		return fail(syscall.ENOENT)
	} else if !path.IsAbs(name) {
		var err error
		if at, err = syscall.Getwd(); err != nil { // os.Getwd may answer with links in it.
			return fail(err)
		}
	}
	for rest, links := strings.Split(strings.TrimRight(name, "/"), "/"), 0; len(rest) > 0; {
		step := rest[0]
		if rest = rest[1:]; step == ".." {
			if err := syscall.Access(at+"/.", 0); err == syscall.ENOENT || err == syscall.ENOTDIR {
				return fail(err)
			}
		}
		if at = path.Join(at, step); len(rest) == 0 && !follow {
			break
		}
		target, err := os.Readlink(at)
		if err != nil {
			continue
		}
		if links++; links > maxLinks {
			return fail(syscall.ELOOP)
		}
		if at, rest = path.Dir(at), append(strings.Split(target, "/"), rest...); path.IsAbs(target) {
			at = "/"
		}
	}
	return at, nil
}
