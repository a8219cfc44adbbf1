package chaos

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/workload"
)

// mountFiles is given only names inside directories, so that no call can succeed
// on the bare mount point.
type mountFiles struct{ root string }

type mountFile struct{ *os.File }

func (f mountFile) RecordAppend(record []byte) (int64, error) {
	return ioctl.RecordAppend(f.File, record)
}

func (f mountFile) Lock() error   { return unix.Flock(int(f.Fd()), unix.LOCK_EX) }
func (f mountFile) Unlock() error { return unix.Flock(int(f.Fd()), unix.LOCK_UN) }

func (m mountFiles) path(name string) string { return filepath.Join(m.root, name) }

func (m mountFiles) Open(name string, flag int) (workload.File, error) {
	f, err := os.OpenFile(m.path(name), flag, 0o644)
	return mountFile{f}, err
}

func (m mountFiles) List(dir string) (names []string, err error) {
	entries, err := os.ReadDir(m.path(dir))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (m mountFiles) Mkdir(name string) error              { return os.Mkdir(m.path(name), 0o755) }
func (m mountFiles) Symlink(target, name string) error    { return os.Symlink(target, m.path(name)) }
func (m mountFiles) Readlink(name string) (string, error) { return os.Readlink(m.path(name)) }
func (m mountFiles) Remove(name string) error             { return unix.Unlink(m.path(name)) }

func (m mountFiles) Snapshot(from, to string) error {
	return ioctl.Snapshot(m.path(from), m.path(to), false)
}

func (m mountFiles) RenameNoReplace(from, to string) error {
	return unix.Renameat2(unix.AT_FDCWD, m.path(from), unix.AT_FDCWD, m.path(to), unix.RENAME_NOREPLACE)
}

func (m mountFiles) SyncNames(dir string) error {
	f, err := os.Open(m.path(dir))
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
