// Package job plans a MapReduce job, runs its tasks, and commits its output.
//
// All that a job knows is in its work directory, beside its output:
//
//	.NAME.gfsmr/lock              held by the one process that coordinates the job
//	            plan              the Spec and the splits; without it the rest is garbage
//	            frozen/N          a read-only copy of the Nth input, or else:
//	            frozen/gfsmr-*    a link to a directory snapshot that shows it
//	            ID/attempts/*/    attempts in progress, or cut off by a crash
//	            ID/done/TASK/     the data and counters of the first attempt to finish
//	            ID/failed/TASK    why the last attempt failed
//	            ID/output/        renamed to NAME when it is whole
//
// Each step is synced and then published by one rename. So any process that
// sees the directory can run any task, any number of times, even at once: one
// attempt wins, and the others leave no trace. An Engine only decides where
// and when. The ID is new with each plan, which keeps the stray tasks of an
// earlier job out of this one.
//
// An incremental job also has a directory of kept map output: see keptDir. Its
// plan says which map tasks are done already, and their data is read from there.
package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"github.com/gfs/gfs/tools/gfsmr/internal/input"
)

// A Spec is all that decides a job's output. Its paths are absolute.
type Spec struct {
	Inputs                    []string // files and directories
	Format                    input.Format
	SplitSize                 int64
	Snapshot                  bool
	Incremental               string // the directory of kept map output, if any
	Mapper, Combiner, Reducer string // shell commands; all but Mapper may be empty
	Reducers                  int    // with none, each mapper's output is a part
	ByRange                   bool
	TabAfterKey               bool     // a command's line that has no tab gets one
	Dir                       string   // where the commands run
	Env                       []string // added to their environment
}

// An Engine runs the tasks of each phase with Work.Run, a phase after the
// other. It returns a *TaskError if it gives up on a task.
type Engine func(ctx context.Context, work *Work, phases [][]Task) error

var errInterrupted = errors.New("interrupted")

// A Job is a Spec and the means to run it.
type Job struct {
	Spec
	Output    string
	Engine    Engine
	Snapshots Snapshots
}

// Run runs the job, or what a crash left of it, and returns its counters. The
// output appears whole or not at all.
func (j Job) Run(ctx context.Context) (Counters, error) {
	dir := filepath.Join(filepath.Dir(j.Output), "."+filepath.Base(j.Output)+".gfsmr")
	if err := j.refuseExistingOutput(dir); err != nil {
		return nil, err
	}
	var kept *keptDir
	if j.Incremental != "" {
		var err error
		if kept, err = j.openIncremental(); err != nil {
			return nil, fmt.Errorf("--incremental %q: %w", j.Incremental, err)
		}
		defer kept.close()
	}
	lock, err := lockDir(dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	work, err := j.resumeOrPlan(dir, kept)
	if err != nil {
		if missing(filepath.Join(dir, planName)) {
			j.remove(dir)
		}
		return nil, err
	}
	counters, err := j.finish(ctx, work, kept)
	// A failure is mended by changing a script, which a rerun cannot see, so
	// what the old script made must go.
	if _, failed := errors.AsType[*TaskError](err); err == nil || failed {
		j.remove(dir)
		return counters, err
	}
	return nil, fmt.Errorf("%w: the same command resumes the job from %q", err, dir)
}

func (j Job) refuseExistingOutput(dir string) error {
	if _, err := os.Lstat(j.Output); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("output %q: %w", j.Output, errors.Unwrap(err))
	}
	// A crash just after the commit leaves work that nothing else would remove.
	if exists(filepath.Join(j.Output, successName)) && exists(dir) {
		if lock, err := lockDir(dir); err == nil {
			j.remove(dir)
			lock.Close()
		}
	}
	return fmt.Errorf("output %q exists: remove it, or choose another --output", j.Output)
}

func (j Job) resumeOrPlan(dir string, kept *keptDir) (*Work, error) {
	var files []input.File
	var err error
	if !j.Snapshot {
		if files, err = j.listInputs(); err != nil {
			return nil, err
		}
	}
	old, err := Open(dir)
	switch {
	case err == nil && reflect.DeepEqual(old.plan.Spec, j.Spec) && (j.Snapshot || reflect.DeepEqual(old.plan.Files, files)) && old.reusedIsKept(kept):
		slog.Info("resuming", "from", dir)
		return old, nil
	case err == nil || errors.Is(err, errOtherVersion):
		slog.Info("starting over, as the job or its input has changed", "discarding", dir)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	if err := j.empty(dir); err != nil {
		return nil, err
	}
	if j.Snapshot {
		if files, err = j.freezeInputs(dir); err != nil {
			return nil, err
		}
	}
	return create(dir, j.Spec, files, kept)
}

func (j Job) listInputs() ([]input.File, error) {
	var files []input.File
	for _, path := range j.Inputs {
		some, err := j.list(path, path)
		if err != nil {
			return nil, err
		}
		files = append(files, some...)
	}
	return files, nil
}

// list is input.List, with the files' versions if the job is incremental.
func (j Job) list(name, path string) ([]input.File, error) {
	files, err := input.List(name, path)
	if err != nil || j.Incremental == "" {
		return files, err
	}
	for i, file := range files {
		if files[i].Version, err = input.Version(file.Path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (j Job) finish(ctx context.Context, work *Work, kept *keptDir) (Counters, error) {
	phases, err := work.pending()
	if err != nil {
		return nil, err
	}
	if len(phases) > 0 {
		var reporter sync.WaitGroup
		running, stop := context.WithCancel(ctx)
		reporter.Go(func() { work.reportProgress(running) })
		err = j.Engine(ctx, work, phases)
		stop()
		reporter.Wait()
	}
	if ctx.Err() != nil {
		return nil, errInterrupted
	}
	if err != nil {
		return nil, err
	}
	counters, err := work.counters()
	if err != nil {
		return nil, err
	}
	if kept != nil {
		if err := work.keep(ctx, kept); err != nil {
			return nil, fmt.Errorf("keeping map output in %q: %w", kept.dir, err)
		}
	}
	return counters, work.commit(j.Output)
}

func (w *Work) reportProgress(ctx context.Context) {
	last := -1
	every(ctx, 2*time.Second, func() {
		if done, err := w.done(); err == nil && len(done) != last {
			last = len(done)
			slog.Info("progress", "maps", fraction(w.maps(), done), "reduces", fraction(w.reduces(), done))
		}
	})
}

func fraction(tasks []Task, done map[string]bool) string {
	n := 0
	for _, task := range tasks {
		if done[task.Name] {
			n++
		}
	}
	return fmt.Sprintf("%d/%d", n, len(tasks))
}
