package job

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/tools/gfsmr/internal/input"
)

// Snapshots are the filesystem's calls for them.
type Snapshots struct {
	Create func(source, destination string, readOnly bool) error
	Delete func(path string) error
}

const (
	frozenName    = "frozen"
	snapshotsName = ".snapshot"
)

// A freezer takes the snapshots of one job.
//
// It prefers a directory snapshot, of the nearest directory that holds both the
// input and the work directory. One of the input itself would be out of reach once
// the input is renamed, and would stop it from being removed. Failing that, it
// makes a read-only copy, which costs an inode for each file.
type freezer struct {
	Job
	frozen string            // in the work directory, and free of symbolic links
	taken  map[string]string // each directory's snapshot, or "" if that was refused
}

// freezeInputs snapshots each input, and lists the files in the snapshots.
func (j Job) freezeInputs(dir string) ([]input.File, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	f := freezer{j, filepath.Join(dir, frozenName), map[string]string{}}
	if err := errors.Join(os.Mkdir(f.frozen, 0o777), syncDir(dir)); err != nil {
		return nil, err
	}
	var files []input.File
	for i, name := range j.Inputs {
		view, some, err := f.freeze(name, filepath.Join(f.frozen, strconv.Itoa(i)))
		if err != nil {
			return nil, fmt.Errorf("cannot snapshot %q: %w", name, err)
		}
		for _, file := range some {
			if target, err := filepath.EvalSymlinks(file.Path); err != nil || !within(target, view) {
				return nil, fmt.Errorf("cannot snapshot %q, as a symbolic link leads out of the snapshot: name it in --input in place of its directory", file.Name)
			}
		}
		files = append(files, some...)
	}
	return files, nil
}

// freeze returns the path of an input's frozen view, and its files. If that is a copy, it is at copyPath.
func (f freezer) freeze(name, copyPath string) (view string, files []input.File, err error) {
	source, err := filepath.EvalSymlinks(name)
	if err != nil {
		return "", nil, err
	}
	if within(f.frozen, source) {
		return "", nil, errors.New("it holds the output: choose an --output outside it")
	}
	if view, err = f.viewInDirectorySnapshot(source); err != nil {
		return "", nil, err
	} else if view != "" {
		files, err = f.list(name, view)
		return view, files, err
	}
	files, err = f.copy(name, source, copyPath)
	return copyPath, files, err
}

// viewInDirectorySnapshot returns "" if no directory snapshot can show source.
func (f freezer) viewInDirectorySnapshot(source string) (string, error) {
	dir := f.frozen
	for !within(source, dir) {
		dir = filepath.Dir(dir)
	}
	below := strings.TrimPrefix(source, dir)
	// A snapshot shows neither other snapshots nor other filesystems.
	if strings.Contains(source+"/", "/"+snapshotsName+"/") || !sameDevice(source, dir) {
		return "", nil
	}
	snapshot, tried := f.taken[dir]
	if !tried {
		var err error
		if snapshot, err = f.snapshotDirectory(dir); err != nil {
			return "", err
		}
		f.taken[dir] = snapshot
	}
	if snapshot == "" {
		return "", nil
	}
	return filepath.Join(snapshot, below), nil
}

// snapshotDirectory returns "" if the filesystem refuses. It links to the
// snapshot before taking it, so that thaw finds it after any crash.
func (f freezer) snapshotDirectory(dir string) (string, error) {
	name := "gfsmr-" + rand.Text()
	snapshot, link := filepath.Join(dir, snapshotsName, name), filepath.Join(f.frozen, name)
	relative, err := filepath.Rel(f.frozen, snapshot) // The next run may have the cluster mounted elsewhere.
	if err != nil {
		return "", err
	}
	if err := errors.Join(os.Symlink(relative, link), syncDir(f.frozen)); err != nil {
		return "", err
	}
	switch err := f.Snapshots.Create(dir, snapshot, true); {
	case err == nil:
		return snapshot, nil
	case exists(snapshot): // It was taken, and only the answer was lost.
		return "", err
	case !errors.Is(err, unix.ENOTTY):
		slog.Info("no directory snapshot, so the input is frozen by a read-only copy", "reason", err)
	}
	return "", os.Remove(link)
}

// copy freezes source as a read-only copy, and lists that. The files of a copy
// have new versions, under which nothing is kept. So each takes its original's,
// if that was the same before and after the copy was made.
func (f freezer) copy(name, source, path string) ([]input.File, error) {
	originals := map[string]input.File{}
	if f.Incremental != "" {
		files, err := f.list(name, source)
		if err != nil {
			slog.Warn("mapping all files of an input, as their versions cannot be read", "error", err)
		}
		for _, file := range files {
			originals[file.Name] = file
		}
	}
	err := f.Snapshots.Create(source, path, true)
	if errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.EXDEV) {
		return nil, errors.New("--snapshot needs the input and the output on one gfs mount")
	} else if err != nil {
		return nil, err
	}
	files, err := f.list(name, path)
	for i, file := range files {
		if before, ok := originals[file.Name]; ok && before.Size == file.Size && before.Modified == file.Modified {
			if after, err := input.Version(before.Path); err == nil && after == before.Version {
				files[i].Version = after
			}
		}
	}
	return files, err
}

// thaw deletes the snapshots that a work directory holds or links to.
func (j Job) thaw(dir string) error {
	frozen := filepath.Join(dir, frozenName)
	entries, err := os.ReadDir(frozen)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, j.deleteSnapshot(filepath.Join(frozen, entry.Name()), entry.Type()))
	}
	return err
}

func (j Job) deleteSnapshot(path string, kind fs.FileMode) error {
	if kind != fs.ModeSymlink {
		return j.Snapshots.Delete(path)
	}
	snapshot, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil // A crash came before it was taken, or after it was deleted.
	} else if err != nil {
		return err
	}
	return j.Snapshots.Delete(snapshot)
}

func sameDevice(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) == nil && unix.Stat(b, &second) == nil && first.Dev == second.Dev
}

func within(path, root string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(root, "/")+"/")
}
