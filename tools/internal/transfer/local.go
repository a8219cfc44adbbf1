package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/tools/internal/inode"
)

// Local is this machine's files. Its methods are package os's functions.
type Local struct{}

func (Local) Stat(_ context.Context, name string) (fs.FileInfo, error)  { return os.Stat(name) }
func (Local) Lstat(_ context.Context, name string) (fs.FileInfo, error) { return os.Lstat(name) }
func (Local) Readlink(_ context.Context, name string) (string, error)   { return os.Readlink(name) }
func (Local) Symlink(_ context.Context, target, name string) error      { return os.Symlink(target, name) }
func (Local) Link(_ context.Context, from, to string) error             { return os.Link(from, to) }
func (Local) Rename(_ context.Context, from, to string) error           { return os.Rename(from, to) }
func (Local) Remove(_ context.Context, name string) error               { return os.Remove(name) }

func (Local) Mkdir(_ context.Context, name string, perm fs.FileMode) error {
	return os.Mkdir(name, perm)
}

func (Local) ReadDir(_ context.Context, name string) ([]fs.FileInfo, error) {
	dir, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdir(0)
}

func (Local) open(_ context.Context, name string) (*source, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	s := &source{file: inode.Local{File: file, As: name}, info: info, data: whole}
	if info.Sys().(*syscall.Stat_t).Blocks*512 < info.Size() {
		s.data = dataOf(file)
	}
	return s, nil
}

// dataOf finds what is not holes, if the file's filesystem can tell.
func dataOf(file *os.File) (data []span) {
	for at := int64(0); ; {
		start, err := file.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return data
		} else if err == nil {
			at, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil || at <= start {
			return whole
		}
		data = append(data, span{start, at})
	}
}

func (l Local) put(ctx context.Context, from *source, name string, mode fs.FileMode, replace bool, finish func(inode.Inode) error) error {
	return swapIn(ctx, l, name, func(temporary string) error {
		file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return &fs.PathError{Op: "create", Path: name, Err: errors.Unwrap(err)}
		}
		if err = from.copyTo(ctx, file); err == nil {
			err = finish(inode.Local{File: file, As: name})
		}
		if err == nil && replace {
			err = file.Sync() // Or a loss of power could take both the old and the new.
		}
		return cmp.Or(err, file.Close())
	})
}

func (Local) with(_ context.Context, name string, _ fs.FileMode, use func(inode.Inode) error) error {
	file, err := os.OpenFile(name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(inode.Local{File: file, As: name})
}

func (l Local) hold(_ context.Context, dir string, use func(Store, string) error) error {
	file, err := os.OpenFile(cmp.Or(dir, "."), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(l, fmt.Sprint("/proc/self/fd/", file.Fd(), "/"))
}
