package job

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/tools/gfsmr/internal/input"
)

// changedName marks a finished map task whose file changed after it was listed.
const changedName = "changed"

// A reusedMap is a map task that does not run, because its output was kept.
type reusedMap struct {
	Key      string
	Counters Counters
}

// key names a split's map output by all that decides it. A file is cut anew
// in each run, as a full run would cut it, so the key has the split's range.
func (s Spec) key(split input.Split) string {
	// A field of Spec is part of the key unless it is cleared here.
	s.Inputs, s.Snapshot, s.Incremental, s.Reducer = nil, false, "", ""
	all := fmt.Appendf(nil, "%d %#v %q %q %q %d %d %d",
		planVersion, s, split.Name, split.Version, split.Format, split.Size, split.Start, split.End)
	return fmt.Sprintf("%x", sha256.Sum256(all))
}

// openIncremental opens the directory of kept output, unless it overlaps the job's other paths.
func (j Job) openIncremental() (*keptDir, error) {
	dir, output := resolve(j.Incremental), resolve(j.Output)
	if within(dir, output) || within(output, dir) {
		return nil, errors.New("it overlaps the output: choose a directory beside that")
	}
	for _, path := range j.Inputs {
		if root := resolve(path); input.Lists(root, dir) || within(root, dir) {
			return nil, fmt.Errorf("it overlaps the input %q: choose a directory outside that", path)
		}
	}
	return openKept(j.Incremental)
}

// resolve follows the symbolic links in as much of an absolute path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if path == "/" {
		return path
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

// reusable returns, by name, the map tasks whose output is kept.
func (w *Work) reusable(kept *keptDir) map[string]reusedMap {
	reused := map[string]reusedMap{}
	var unversioned []string
	for i, task := range w.maps() {
		split := w.plan.Splits[i]
		key := w.plan.Spec.key(split)
		if output, ok := kept.index[key]; ok {
			reused[task.Name] = reusedMap{key, output.Counters}
		} else if split.Version == "" && split.Start == 0 {
			unversioned = append(unversioned, split.Name)
		}
	}
	if len(unversioned) > 0 {
		slog.Warn("files without a version are mapped in full: --incremental needs input on an up-to-date gfs mount",
			"files", len(unversioned), "first", unversioned[0])
	}
	slog.Info("reusing kept output", "maps", fmt.Sprintf("%d/%d", len(reused), len(w.plan.Splits)))
	return reused
}

// reusedIsKept reports whether all that the plan reuses is still there. After a
// crash, another job may have had the directory.
func (w *Work) reusedIsKept(kept *keptDir) bool {
	for _, reused := range w.plan.Reused {
		if _, ok := kept.index[reused.Key]; !ok {
			return false
		}
	}
	return true
}

// markIfChanged stops an attempt's output from being kept under a version that
// the mapper may not have read. The mapper has ended.
func (a *attempt) markIfChanged(file input.File, opened *os.File) error {
	if file.Version == "" || a.plan.Spec.Snapshot || file.Unchanged(opened) {
		return nil
	}
	return os.WriteFile(a.path("attempts", a.id, changedName), nil, 0o666)
}

// keep leaves in kept the map output of this job, whose tasks are all done, and
// no other. It can be run again after a crash at any point.
func (w *Work) keep(ctx context.Context, kept *keptDir) error {
	var mu sync.Mutex // guards index
	index := map[string]keptOutput{}
	var copiers errgroup.Group
	copiers.SetLimit(maxCopiers)
	for i, task := range w.maps() {
		split := w.plan.Splits[i]
		if split.Version == "" {
			continue
		}
		copiers.Go(func() error {
			if ctx.Err() != nil {
				return errInterrupted
			}
			key := w.plan.Spec.key(split)
			output, ok, err := w.keepTask(kept, task, key)
			if ok {
				mu.Lock()
				defer mu.Unlock()
				index[key] = output
			}
			return err
		})
	}
	if err := copiers.Wait(); err != nil {
		return err
	}
	return kept.replaceIndex(index)
}

// keepTask copies a task's output to kept, unless it is there or may not be kept.
func (w *Work) keepTask(kept *keptDir, task Task, key string) (output keptOutput, ok bool, err error) {
	if output, ok = kept.index[key]; ok || !missing(w.path("done", task.Name, changedName)) {
		return output, ok, nil
	}
	if output.Counters, err = w.taskCounters(task); err != nil {
		return output, false, err
	}
	output.Size, err = copyFile(w.data(task), kept.path(key))
	if errors.Is(err, fs.ErrNotExist) { // A commit that was cut off has made it a part.
		return output, false, nil
	}
	return output, err == nil, err
}
