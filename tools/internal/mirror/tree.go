package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/tools/internal/inode"
)

// tree is the top of a destination. Nothing below it is reached through a symbolic link.
type tree struct{ *os.File }

// lockTree opens a directory that no other run on this machine has.
func lockTree(dir string) (tree, error) {
	top, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return tree{}, err
	} else if err := unix.Flock(int(top.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = top.Close()
		return tree{}, fmt.Errorf("cannot lock %s, which another mirror may be running on: %w", dir, err)
	}
	return tree{top}, nil
}

// isEmpty passes over the lost+found of a new filesystem.
func (t tree) isEmpty() (bool, error) {
	names, err := t.Readdirnames(2)
	if err == io.EOF {
		return true, nil
	}
	return len(names) == 1 && names[0] == "lost+found", err
}

// flush returns once all changes are on disk. A gfs mount takes only the second call for that.
func (t tree) flush() error { return errors.Join(unix.Syncfs(int(t.Fd())), t.Sync()) }

// open returns the inode at a path, of any type, as a descriptor that only names it.
func (t tree) open(name string) (inode.Local, error) {
	file := inode.Local{As: path.Join(t.Name(), name)}
	fd, err := unix.Openat(int(t.Fd()), ".", unix.O_PATH|unix.O_CLOEXEC, 0)
	for step := range strings.SplitSeq(name, "/") {
		if dir := fd; err == nil {
			fd, err = unix.Openat(dir, step, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
			_ = unix.Close(dir)
		}
	}
	if err != nil {
		return file, &os.PathError{Op: "open", Path: file.As, Err: err}
	}
	file.File = os.NewFile(uintptr(fd), file.As)
	return file, nil
}

// procPath returns a short path that leads to an open file.
func procPath(file inode.Local) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

// at calls use with a path that leads to a name, and has no link before its last step.
func (t tree) at(op, name string, use func(at string) error) error {
	dir, err := t.open(path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	if info, err := dir.Stat(); err != nil || !info.IsDir() {
		return &os.PathError{Op: op, Path: dir.As, Err: cmp.Or(err, error(unix.ENOTDIR))}
	}
	err = use(procPath(dir) + "/" + path.Base(name))
	if failure, ok := errors.AsType[*os.LinkError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return &os.PathError{Op: op, Path: path.Join(t.Name(), name), Err: inode.Cause(err)}
	}
	return nil
}

// between is at for two names.
func (t tree) between(op, from, to string, use func(from, to string) error) error {
	return t.at(op, from, func(from string) error {
		return t.at(op, to, func(to string) error { return use(from, to) })
	})
}

// lstat returns nil if a name is absent.
func (t tree) lstat(name string) (info os.FileInfo, err error) {
	err = t.at("stat", name, func(at string) (err error) {
		info, err = os.Lstat(at)
		return err
	})
	return info, unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

// openUp gives the owner of a file or a directory the rights that it takes to change that. Root has them.
func (t tree) openUp(name string) error {
	if os.Geteuid() == 0 {
		return nil
	}
	file, err := t.open(name)
	if err != nil {
		return unlessAbsent(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Mode()&0o700 == 0o700 || !info.IsDir() && !info.Mode().IsRegular() {
		return err
	}
	return file.Chmod(info.Mode() | 0o700)
}
