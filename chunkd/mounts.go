package chunkd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gfs/gfs/fs/datadir"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

const (
	mountsFile   = "mounts.json"
	mountsFormat = 1
)

var errUnmounted = errors.New("its disk is not mounted")

// mountRecord says where the filesystem of each data directory was mounted. Every
// directory has all of it, so that the disks which are there speak for one that
// is not. For a server with none there, the masters do.
type mountRecord struct {
	disk host.Disk

	Format int `json:"format"`
	// Points is keyed by absolute path. A directory that may have had a disk, at a
	// point that was never recorded, has an empty one.
	Points map[string]string `json:"mount_points"`
	// Confirmed has the directories whose point has changed with good reason. The
	// masters are told so at each start, until a leader has accepted it.
	Confirmed map[string]bool `json:"confirmed,omitempty"`
}

// readMounts does without a file that it cannot read, as other directories have it too.
func readMounts(disk host.Disk, dir string) (read mountRecord) {
	text, _ := disk.ReadFile(filepath.Join(dir, mountsFile))
	if json.Unmarshal(text, &read) != nil || read.Format != mountsFormat {
		return mountRecord{}
	}
	return read
}

// recallMounts merges the records of the directories. The deepest point wins, since
// an old directory that lies beneath a disk has a record too.
func recallMounts(disk host.Disk, paths []string) mountRecord {
	all := mountRecord{disk: disk, Format: mountsFormat, Points: map[string]string{}, Confirmed: map[string]bool{}}
	used := false
	for _, path := range paths {
		for dir, point := range readMounts(disk, path).Points {
			if len(point) >= len(all.Points[dir]) {
				all.Points[dir] = point
			}
		}
		used = used || exists(disk, path, mastersFile)
	}
	if used && len(all.Points) == 0 { // The last program kept no record.
		for _, path := range paths {
			all.Points[recordName(path)] = ""
		}
	}
	return all
}

// check records where the directory's filesystem is mounted, unless that is the
// wrong one. It changes nothing on disk. Even with an error, it describes the disk.
func (m mountRecord) check(path string) (*wire.Disk, error) {
	name := recordName(path)
	was, known := m.Points[name]
	disk := &wire.Disk{Path: name, MountPoint: was}
	now, err := mountPoint(path)
	if err != nil {
		return disk, fmt.Errorf("cannot make or find the data directory %s: %w", path, datadir.Advise(err))
	}
	now = strings.ToValidUTF8(now, "?")
	// A directory that itself remembers being on the disk has been copied off it.
	own := readMounts(m.disk, path)
	disk.Confirmed = exists(m.disk, path, wire.ConfirmationFile) || wire.Unmounted(own.Points[name], now) || own.Confirmed[name] && own.Points[name] == now
	switch {
	case disk.Confirmed:
		m.Confirmed[name] = true
	case wire.Unmounted(was, now):
		return disk, fmt.Errorf("data directory %s: %w at %s; %s", path, errUnmounted, was, wire.UnmountedAdvice(name))
	case known && was == "" && !exists(m.disk, path, "chunks"):
		return disk, fmt.Errorf("data directory %s is empty, so it is new or %w; %s", path, errUnmounted, wire.UnmountedAdvice(name))
	}
	m.Points[name], disk.MountPoint = now, now
	return disk, nil
}

// save also removes the operator's confirmation, which the record now has. Left
// beneath a later disk, that file would excuse the disk's absence.
func (m mountRecord) save(dirs []*datadir.Dir, log *slog.Logger) {
	for _, dir := range dirs {
		if err := dir.Save(mountsFile, m); err != nil {
			log.Warn("cannot record where the disks are mounted", "dir", dir.Path(), "cause", err)
		} else if err := m.disk.Remove(filepath.Join(dir.Path(), wire.ConfirmationFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			log.Warn("cannot remove a confirmation that has been used; delete it", "cause", err)
		}
	}
}

// recordName is the absolute path, as text that JSON and protobuf can carry.
func recordName(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return strings.ToValidUTF8(path, "?")
}

func exists(disk host.Disk, dir, base string) bool {
	_, err := disk.Stat(filepath.Join(dir, base))
	return err == nil
}

// mountPoint returns the top of the filesystem that has the path, or would if it
// were made. It goes by devices: the mount table also has the bind mounts of a
// service's sandbox, which come and go with the way that a server is started.
func mountPoint(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	top, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return mountPoint(filepath.Dir(path))
	} else if err != nil {
		return "", err
	}
	for ; top != "/"; top = filepath.Dir(top) {
		var own, parent syscall.Stat_t
		if err := errors.Join(syscall.Stat(top, &own), syscall.Stat(filepath.Dir(top), &parent)); err != nil || own.Dev != parent.Dev {
			return top, err
		}
	}
	return top, nil
}
