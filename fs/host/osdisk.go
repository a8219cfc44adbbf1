package host

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// osDisk is this machine's Disk.
type osDisk struct{}

func (osDisk) ReadFile(path string) ([]byte, error)               { return os.ReadFile(path) }
func (osDisk) MkdirAll(path string) error                         { return os.MkdirAll(path, 0o700) }
func (osDisk) Remove(path string) error                           { return os.Remove(path) }
func (osDisk) Rename(from, to string) error                       { return os.Rename(from, to) }
func (osDisk) Transact(_ string, _ int, write func() error) error { return write() }

func (osDisk) Lock(path string) (io.Closer, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = dir.Close()
		return nil, err
	}
	return dir, nil
}

func (osDisk) OpenFile(path string, flags int) (File, error) {
	f, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f, int(f.Fd())}, nil
}

func (osDisk) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func (osDisk) List(path string) (map[string]int64, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	infos, err := dir.Readdir(0)
	sizes := make(map[string]int64, len(infos))
	for _, info := range infos {
		if info.Mode().IsRegular() {
			sizes[info.Name()] = info.Size()
		}
	}
	return sizes, err
}

func (osDisk) Stat(path string) (Filesystem, error) {
	var dir unix.Stat_t
	var space unix.Statfs_t
	err := retry(func() error { return unix.Stat(path, &dir) })
	if err == nil {
		err = retry(func() error { return unix.Statfs(path, &space) })
	}
	if err != nil {
		return Filesystem{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return Filesystem{ID: dir.Dev, Size: space.Blocks * uint64(space.Frsize), Free: space.Bavail * uint64(space.Frsize)}, nil
}

// retry repeats a system call that a signal interrupts.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// osFile uses its descriptor directly: nobody closes a File that is in use.
type osFile struct {
	*os.File
	fd int
}

func (f osFile) call(op string, call func() error) error {
	if err := retry(call); err != nil {
		return &fs.PathError{Op: op, Path: f.Name(), Err: err}
	}
	return nil
}

func (f osFile) Size() (int64, error) {
	var stat unix.Stat_t
	err := f.call("stat", func() error {
		if err := unix.Fstat(f.fd, &stat); err != nil || stat.Nlink > 0 {
			return err
		}
		return unix.ENOENT
	})
	return stat.Size, err
}

func (f osFile) Allocate(offset, n int64) error {
	return f.call("allocate", func() error { return unix.Fallocate(f.fd, unix.FALLOC_FL_KEEP_SIZE, offset, n) })
}

func (f osFile) Sync() error {
	return f.call("sync", func() error { return unix.Fdatasync(f.fd) })
}

func (f osFile) StartSync(offset, n int64) error {
	return f.call("sync", func() error { return unix.SyncFileRange(f.fd, offset, n, unix.SYNC_FILE_RANGE_WRITE) })
}

func (f osFile) Evict(offset, n int64) { _ = unix.Fadvise(f.fd, offset, n, unix.FADV_DONTNEED) }

// SendTo calls sendfile itself because the standard library's way moves the
// file's position, which concurrent readers share.
func (f osFile) SendTo(w io.Writer, offset int64, n int) (sent int) {
	conn, ok := w.(syscall.Conn)
	if !ok {
		return 0
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Write(func(socket uintptr) (done bool) {
		for sent < n {
			switch more, err := unix.Sendfile(int(socket), f.fd, &offset, n-sent); {
			case more > 0:
				sent += more
			case !errors.Is(err, unix.EINTR):
				return !errors.Is(err, unix.EAGAIN)
			}
		}
		return true
	})
	return sent
}
