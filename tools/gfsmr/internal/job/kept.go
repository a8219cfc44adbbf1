package job

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

const (
	keptLockName   = "gfsmr-incremental"
	indexName      = "index"
	indexDraftName = "index.new"
)

var keyPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// A keptDir holds map output from one run of a job to the next:
//
//	gfsmr-incremental   marks the directory as ours, and is locked by the job that uses it
//	index               lists the keys, each with its task's counters
//	KEY                 the data of one map task
//
// A file is synced before the index lists it, and removed only once the index
// does not. So a crash leaves at worst unlisted files, which the next job
// removes. Only the holder of the lock writes here, and tasks only read.
type keptDir struct {
	dir   string
	lock  io.Closer
	index map[string]keptOutput // by key
}

// A keptOutput describes the result of one map task.
type keptOutput struct {
	Size     int64
	Counters Counters
}

// openKept makes the directory if need be, and holds it until close.
func openKept(dir string) (*keptDir, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	k := &keptDir{dir: dir}
	marked := exists(k.path(keptLockName))
	for _, entry := range entries {
		name := entry.Name()
		ours := keyPattern.MatchString(name) || slices.Contains([]string{keptLockName, indexName, indexDraftName}, name)
		if !marked || !ours || !entry.Type().IsRegular() {
			return nil, fmt.Errorf("it holds %q, which gfsmr did not put there: choose a new or empty directory", name)
		}
	}
	if k.lock, err = lockFile(k.path(keptLockName)); errors.Is(err, errLocked) {
		return nil, errors.New("another gfsmr is using it: wait for that, or give each job a directory of its own")
	} else if err != nil {
		return nil, err
	}
	k.readIndex()
	return k, nil
}

func (k *keptDir) close() { k.lock.Close() }

func (k *keptDir) path(name string) string { return filepath.Join(k.dir, name) }

// readIndex leaves out what is lost or cut short, since mapping makes that again.
func (k *keptDir) readIndex() {
	if err := readGob(k.path(indexName), &k.index); err != nil {
		if k.index = nil; !errors.Is(err, fs.ErrNotExist) {
			slog.Warn("mapping all files, as the index of kept output cannot be read", "error", err)
		}
	}
	maps.DeleteFunc(k.index, func(key string, output keptOutput) bool {
		info, err := os.Stat(k.path(key))
		return err != nil || info.Size() != output.Size
	})
}

// replaceIndex publishes an index whose files are synced, and removes all other output.
func (k *keptDir) replaceIndex(index map[string]keptOutput) error {
	if err := errors.Join(writeGob(k.path(indexDraftName), index), syncDir(k.dir)); err != nil {
		return err
	}
	if err := errors.Join(os.Rename(k.path(indexDraftName), k.path(indexName)), syncDir(k.dir)); err != nil {
		return err
	}
	k.index = index
	entries, err := os.ReadDir(k.dir)
	for _, entry := range entries {
		if _, listed := index[entry.Name()]; !listed && keyPattern.MatchString(entry.Name()) {
			err = errors.Join(err, discardFile(k.path(entry.Name())))
		}
	}
	return err
}
