package main

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

// workers is a bounded pool of goroutines for a command's tasks. It reports a failed
// task and goes on, unless the error is one that every other task would get too.
type workers struct {
	ctx   context.Context // It ends with the first error that stops all tasks.
	cmd   *cobra.Command
	group *errgroup.Group
	stop  context.CancelCauseFunc

	mu     sync.Mutex // Guards failed, and standard error.
	failed bool
}

func newWorkers(cmd *cobra.Command, size int) *workers {
	w := &workers{cmd: cmd, group: new(errgroup.Group)}
	w.ctx, w.stop = context.WithCancelCause(cmd.Context())
	w.group.SetLimit(size)
	return w
}

// do runs a task in the background if a worker is free, and else in the caller's
// goroutine. So a task may start others without a deadlock.
func (w *workers) do(task func() error) {
	if w.ctx.Err() == nil && !w.group.TryGo(func() error { w.record(task()); return nil }) {
		w.record(task())
	}
}

// record prints a task's error, if it has one, or stops all tasks if they would get it too.
func (w *workers) record(err error) {
	if errors.Is(err, fs.ErrUnavailable) || errors.Is(err, fs.ErrExpired) || errors.Is(err, fs.ErrNoSpace) {
		w.stop(err)
	}
	if err != nil && w.ctx.Err() == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.failed = true
		w.cmd.PrintErrln("gfsctl:", cli.Line(err))
	}
}

// wait returns when all tasks so far have ended, with an error if they were cut short.
func (w *workers) wait() error {
	_ = w.group.Wait()
	return context.Cause(w.ctx)
}

// finish waits for the tasks and ends the pool. It also fails if any task has.
func (w *workers) finish() error {
	defer w.stop(nil)
	if err := w.wait(); err != nil || !w.failed {
		return err
	}
	return cli.ErrReported
}

// eachPath does work on the targets in order, since one may lie in another. It reports
// those that fail, and goes on.
func eachPath(cmd *cobra.Command, targets []target, work func(target) error) error {
	w := newWorkers(cmd, 0)
	for _, t := range targets {
		w.do(func() error { return work(t) })
	}
	return w.finish()
}

// gather is eachPath for work with results. It shows them at the end, unless every target failed.
func gather[T any](cmd *cobra.Command, targets []target, work func(target) (T, error), show func([]T) error) error {
	var results []T
	failure := eachPath(cmd, targets, func(t target) error {
		result, err := work(t)
		if err == nil {
			results = append(results, result)
		}
		return err
	})
	if len(results) == 0 {
		return failure
	}
	return cmp.Or(show(results), failure)
}
