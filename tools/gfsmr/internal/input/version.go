package input

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// versionAttribute is fuse.VersionXattr. Importing it would link the whole client.
const versionAttribute = "system.gfs.version"

// Version returns a text that two files, or one file at two times, share only
// if they have the same bytes. It is empty for a file that is not on gfs.
func Version(path string) (string, error) {
	return readVersion(path, func(value []byte) (int, error) { return unix.Getxattr(path, versionAttribute, value) })
}

// Unchanged reports whether f.Version is still that of both the opened file
// and the file at f.Path. The two differ if another file took the name for a while.
func (f File) Unchanged(opened *os.File) bool {
	named, namedErr := Version(f.Path)
	read, readErr := readVersion(f.Path, func(value []byte) (int, error) {
		return unix.Fgetxattr(int(opened.Fd()), versionAttribute, value)
	})
	return namedErr == nil && readErr == nil && named == f.Version && read == f.Version
}

func readVersion(path string, get func([]byte) (int, error)) (string, error) {
	for value := make([]byte, 256); ; {
		switch n, err := get(value); {
		case err == nil:
			return string(value[:n]), nil
		case errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP):
			return "", nil
		case !errors.Is(err, unix.EINTR):
			return "", fmt.Errorf("reading the version of %q: %w", path, err)
		}
	}
}
