package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gfs/gfs/tools/gfsmr/internal/shuffle"
)

const (
	dataName     = "data"
	countersName = "counters"
)

// A TaskError is a failed attempt at a task.
type TaskError struct {
	Message string // with the task's input range and its standard error
}

func (e *TaskError) Error() string { return e.Message }

// An attempt is one run of a task.
type attempt struct {
	*Work
	name     string // of the task
	id       string
	number   int // among the tasks of its kind
	limits   shuffle.Limits
	counters Counters
}

// Run makes one attempt at a task. It returns nil if the task is done, by
// this attempt or another.
func (w *Work) Run(ctx context.Context, name string, limits shuffle.Limits) error {
	kind, digits, _ := strings.Cut(name, "-")
	number, err := strconv.Atoi(digits)
	a := &attempt{w, name, name + "-" + rand.Text(), number, limits, Counters{}}
	var step func(context.Context, io.Writer) error
	var about string
	switch {
	case err != nil || number < 0:
	case kind == mapKind && number < len(w.plan.Splits):
		step, about = a.runMap, w.plan.Splits[number].String()
	case kind == balanceKind:
		step, about = a.runBalance, "the ranges of keys"
	case kind == reduceKind && number < w.plan.Spec.Reducers:
		step, about = a.runReduce, fmt.Sprintf("partition %d of %d", number, w.plan.Spec.Reducers)
	}
	if step == nil {
		return fmt.Errorf("the job has no task %q", name)
	}

	err = a.publish(ctx, step)
	switch {
	case err == nil || exists(w.path("done", name)):
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	failure := &TaskError{fmt.Sprintf("task %s failed on %s: %v", name, about, err)}
	// If this fails too, the engine still learns of the failure, with less detail.
	_ = os.WriteFile(w.path("failed", name), []byte(failure.Message), 0o666)
	return failure
}

func (a *attempt) publish(ctx context.Context, step func(context.Context, io.Writer) error) error {
	dir, done := a.path("attempts", a.id), a.path("done", a.name)
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	defer func() { _ = discard(dir) }() // What is left goes with the work directory.

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go every(ctx, time.Second, func() {
		if exists(done) || missing(dir) { // Another attempt has won, or the job is gone.
			stop()
		}
	})

	if err := writeFile(filepath.Join(dir, dataName), func(w io.Writer) error { return step(ctx, w) }); err != nil {
		return err
	}
	if err := errors.Join(writeGob(filepath.Join(dir, countersName), a.counters), syncDir(dir)); err != nil {
		return err
	}
	// A directory that holds files cannot be replaced, so the first attempt
	// wins, and all reducers see one output of a mapper that is not repeatable.
	return os.Rename(dir, done)
}

// every calls do at each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ; do() {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// Failure returns the last error of an unfinished task, or nil. It serves
// engines whose tasks run in other processes.
func (w *Work) Failure(name string) *TaskError {
	message, err := os.ReadFile(w.path("failed", name))
	if err != nil || exists(w.path("done", name)) {
		return nil
	}
	return &TaskError{string(message)}
}

// data returns the path of a finished task's output.
func (w *Work) data(task Task) string {
	if reused, ok := w.plan.Reused[task.Name]; ok {
		return filepath.Join(w.plan.Spec.Incremental, reused.Key)
	}
	return w.path("done", task.Name, dataName)
}
