package inode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Local is a file that is open on this machine. It is changed through /proc, which
// works for a descriptor with O_PATH too, and so needs no right to read the file.
type Local struct {
	*os.File
	As string // Its name in errors.
}

func (l Local) do(op string, call func(path string) error) error {
	if err := call(fmt.Sprint("/proc/self/fd/", l.Fd())); err != nil {
		return &fs.PathError{Op: op, Path: l.As, Err: Cause(err)}
	}
	return nil
}

// Cause returns an error without its path, which may be one that the user never gave.
func Cause(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func (l Local) Chmod(mode fs.FileMode) error {
	return l.do("chmod", func(path string) error { return os.Chmod(path, mode) })
}

func (l Local) Chown(uid, gid int) error {
	return l.do("chown", func(path string) error { return os.Chown(path, uid, gid) })
}

func (l Local) Chtimes(atime, mtime time.Time) error {
	return l.do("chtimes", func(path string) error { return os.Chtimes(path, atime, mtime) })
}

func (l Local) SetXattr(key string, value []byte) error {
	return l.do("setxattr", func(path string) error { return unix.Setxattr(path, key, value, 0) })
}

func (l Local) RemoveXattr(key string) error {
	return l.do("removexattr", func(path string) error { return unix.Removexattr(path, key) })
}

// maxXattr is the most bytes that Linux returns for a value, or for the list of names.
const maxXattr = 64 << 10

// Xattrs returns none on a filesystem that has no such thing.
func (l Local) Xattrs() (map[string][]byte, error) {
	values := map[string][]byte{}
	return values, l.do("getxattr", func(path string) error {
		if size, err := unix.Listxattr(path, nil); err == nil && size == 0 || errors.Is(err, unix.ENOTSUP) {
			return nil
		}
		buffer := make([]byte, maxXattr)
		size, err := unix.Listxattr(path, buffer)
		if err != nil {
			return err
		}
		for key := range strings.FieldsFuncSeq(string(buffer[:size]), func(r rune) bool { return r == 0 }) {
			if size, err := unix.Getxattr(path, key, buffer); err == nil {
				values[key] = append([]byte{}, buffer[:size]...)
			} else if !errors.Is(err, unix.ENODATA) { // Else it was removed meanwhile.
				return err
			}
		}
		return nil
	})
}
