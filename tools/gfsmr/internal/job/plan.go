package job

import (
	"bufio"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/gfs/gfs/tools/gfsmr/internal/input"
)

const (
	planName = "plan"
	// planVersion covers every file of the work directory, and so kept output too.
	planVersion = 2
	maxMaps     = 1_000_000
)

var errOtherVersion = errors.New("written by another version of gfsmr")

// A plan is stored as gob because JSON would alter names that are not UTF-8.
type plan struct {
	Version int
	ID      string
	Spec    Spec
	Files   []input.File
	Splits  []input.Split
	Reused  map[string]reusedMap // by the task's name
}

// Work is a planned job. It is safe for concurrent use.
type Work struct {
	Dir  string
	plan plan
}

// Open reads the plan in a work directory.
func Open(dir string) (*Work, error) {
	w := &Work{Dir: dir}
	if err := readGob(filepath.Join(dir, planName), &w.plan); err != nil {
		return nil, err
	}
	if w.plan.Version != planVersion {
		return nil, fmt.Errorf("%s: %w", dir, errOtherVersion)
	}
	return w, nil
}

// create plans a job. kept is nil unless the job is incremental.
func create(dir string, spec Spec, files []input.File, kept *keptDir) (*Work, error) {
	w := &Work{dir, plan{Version: planVersion, ID: rand.Text(), Spec: spec, Files: files}}
	seen := map[string]bool{} // a file may be named, and lie in a named directory too
	for _, file := range files {
		if seen[file.Name] {
			continue
		}
		seen[file.Name] = true
		if int64(len(w.plan.Splits))+file.Size/spec.SplitSize > maxMaps {
			return nil, fmt.Errorf("the input makes over %d map tasks: raise --split-size, or join small files", maxMaps)
		}
		splits, err := input.Splits(file, spec.Format, spec.SplitSize)
		if err != nil {
			return nil, err
		}
		w.plan.Splits = append(w.plan.Splits, splits...)
	}
	if len(w.plan.Splits) == 0 {
		slog.Warn("the input is empty")
	}
	if kept != nil {
		w.plan.Reused = w.reusable(kept)
	}
	for _, name := range []string{"attempts", "done", "failed", "output"} {
		if err := os.MkdirAll(w.path(name), 0o777); err != nil {
			return nil, err
		}
	}
	draft := w.path(planName)
	if err := errors.Join(writeGob(draft, w.plan), syncDir(w.path())); err != nil {
		return nil, err
	}
	if err := os.Rename(draft, filepath.Join(dir, planName)); err != nil {
		return nil, err
	}
	return w, syncDir(dir)
}

func (w *Work) path(names ...string) string {
	return filepath.Join(w.Dir, w.plan.ID, filepath.Join(names...))
}

// A Task is a unit of work, and the hosts where it runs best.
type Task struct {
	Name  string
	Hosts []string
}

// The kinds of task.
const (
	mapKind     = "map"
	balanceKind = "balance" // chooses the reducers' ranges
	reduceKind  = "reduce"
)

func numbered(kind string, n int) []Task {
	tasks := make([]Task, n)
	for i := range tasks {
		tasks[i].Name = fmt.Sprintf("%s-%05d", kind, i)
	}
	return tasks
}

func (w *Work) maps() []Task {
	tasks := numbered(mapKind, len(w.plan.Splits))
	for i, split := range w.plan.Splits {
		tasks[i].Hosts = split.Hosts
	}
	return tasks
}

func (w *Work) balances() []Task {
	if !w.plan.Spec.ByRange || w.plan.Spec.Reducers < 2 {
		return nil
	}
	return numbered(balanceKind, 1)
}

func (w *Work) reduces() []Task { return numbered(reduceKind, w.plan.Spec.Reducers) }

func (w *Work) done() (map[string]bool, error) {
	entries, err := os.ReadDir(w.path("done"))
	done := map[string]bool{}
	for _, entry := range entries {
		done[entry.Name()] = true
	}
	for name := range w.plan.Reused {
		done[name] = true
	}
	return done, err
}

// pending clears what an earlier run left unfinished, and returns the tasks
// still to run, by phase.
func (w *Work) pending() ([][]Task, error) {
	done, err := w.done()
	if err = errors.Join(err, emptyDir(w.path("attempts")), emptyDir(w.path("failed"))); err != nil {
		return nil, err
	}
	var phases [][]Task
	for _, tasks := range [][]Task{w.maps(), w.balances(), w.reduces()} {
		if tasks = slices.DeleteFunc(tasks, func(t Task) bool { return done[t.Name] }); len(tasks) > 0 {
			phases = append(phases, tasks)
		}
	}
	return phases, nil
}

func writeGob(path string, value any) error {
	return writeFile(path, func(w io.Writer) error { return gob.NewEncoder(w).Encode(value) })
}

func readGob(path string, value any) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := gob.NewDecoder(bufio.NewReader(file)).Decode(value); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}
