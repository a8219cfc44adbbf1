package job

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	lockName    = "lock"
	successName = "_SUCCESS"
	// maxCopiers is how many files are copied at once, so that their syncs overlap.
	maxCopiers = 16
)

var errLocked = errors.New("locked by another process")

// lockDir makes a work directory if need be, and holds it until the result is closed.
func lockDir(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("%w: --output must be in a directory that you can write to", err)
	}
	lock, err := lockFile(filepath.Join(dir, lockName))
	if errors.Is(err, errLocked) {
		return nil, fmt.Errorf("another gfsmr is writing this output, in %q: wait for it, or choose another --output", dir)
	}
	return lock, err
}

// lockFile makes a file if need be, and locks it without waiting.
func lockFile(path string) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		// The last owner may have removed the file since it was opened.
		held, _ := file.Stat()
		if named, _ := os.Stat(file.Name()); os.SameFile(held, named) {
			return file, nil
		}
	}
	file.Close()
	if err == nil || errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errLocked
	}
	return nil, fmt.Errorf("locking %s: %w", file.Name(), err)
}

// empty leaves only the lock. The plan goes first, so that nothing resumes
// from what a crash leaves of the rest.
func (j Job) empty(dir string) error {
	if err := errors.Join(os.RemoveAll(filepath.Join(dir, planName)), syncDir(dir)); err != nil {
		return err
	}
	if err := j.thaw(dir); err != nil {
		return err
	}
	return emptyDir(dir, lockName)
}

// remove only warns of a failure, since the job's outcome is decided.
func (j Job) remove(dir string) {
	err := j.empty(dir)
	if err == nil {
		err = errors.Join(os.Remove(filepath.Join(dir, lockName)), os.Remove(dir))
	}
	if err != nil {
		slog.Warn("cannot remove the work directory", "path", dir, "error", err)
	}
}

// commit gathers the parts and publishes them. It can be run again after a
// crash at any point.
func (w *Work) commit(output string) error {
	tasks := w.reduces()
	if len(tasks) == 0 {
		tasks = w.maps()
	}
	staged := w.path("output")
	var copiers errgroup.Group
	copiers.SetLimit(maxCopiers)
	for i, task := range tasks {
		copiers.Go(func() error { return w.stage(task, filepath.Join(staged, fmt.Sprintf("part-%05d", i))) })
	}
	if err := copiers.Wait(); err != nil {
		return err
	}
	empty := func(io.Writer) error { return nil }
	if err := errors.Join(writeFile(filepath.Join(staged, successName), empty), syncDir(staged)); err != nil {
		return err
	}
	// os.Rename refuses to replace a directory, and the kernel a file.
	if err := os.Rename(staged, output); err != nil {
		return fmt.Errorf("cannot commit the output %q: %w", output, errors.Unwrap(err))
	}
	return syncDir(filepath.Dir(output))
}

// stage makes a task's output a part, unless it is one. Kept output is copied,
// so that a later change to the part cannot reach it.
func (w *Work) stage(task Task, part string) error {
	if exists(part) {
		return nil
	}
	data := w.data(task)
	if _, reused := w.plan.Reused[task.Name]; reused {
		draft := w.path("attempts", task.Name)
		if _, err := copyFile(data, draft); err != nil {
			return err
		}
		data = draft
	}
	return os.Rename(data, part)
}

// copyFile makes a synced copy. Within a gfs mount, the two files share their data.
func copyFile(from, to string) (size int64, err error) {
	source, err := os.Open(from)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	err = writeFile(to, func(w io.Writer) (err error) {
		size, err = io.Copy(w, source)
		return err
	})
	return size, err
}

// writeFile creates a file, fills it and syncs it.
func writeFile(path string, fill func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := fill(file); err != nil {
		file.Close()
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func emptyDir(dir string, except ...string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !slices.Contains(except, entry.Name()) {
			err = errors.Join(err, discard(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// discard removes a tree, and empties its tasks' data.
func discard(tree string) error {
	_ = filepath.WalkDir(tree, func(path string, entry fs.DirEntry, err error) error { // RemoveAll reports what matters.
		if err == nil && entry.Name() == dataName && entry.Type().IsRegular() {
			_ = discardFile(path)
		}
		return nil
	})
	return os.RemoveAll(tree)
}

// discardFile removes a file and empties it, as gfs would keep its data in the
// trash. It is emptied only once it has no name that an attempt, still running
// somewhere, could publish.
func discardFile(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return os.Remove(path)
	}
	defer file.Close()
	if err := os.Remove(path); err != nil {
		return err
	}
	_ = file.Truncate(0) // The trash lets the data go in time.
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
