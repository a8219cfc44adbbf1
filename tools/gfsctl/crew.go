package main

import (
	"context"
	"errors"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

// crew runs a command's tasks side by side. It reports a failed task and goes on,
// unless the others would fail in the same way.
type crew struct {
	ctx   context.Context // Ends with the first such failure.
	cmd   *cobra.Command
	group *errgroup.Group
	stop  context.CancelCauseFunc

	mu     sync.Mutex // Guards failed, and standard error.
	failed bool
}

func newCrew(cmd *cobra.Command, size int) *crew {
	c := &crew{cmd: cmd, group: new(errgroup.Group)}
	c.ctx, c.stop = context.WithCancelCause(cmd.Context())
	c.group.SetLimit(size)
	return c
}

// do runs a task in the background if there is room, and else at once. So a task
// may start others.
func (c *crew) do(task func() error) {
	if c.ctx.Err() == nil && !c.group.TryGo(func() error { c.note(task()); return nil }) {
		c.note(task())
	}
}

func (c *crew) note(err error) {
	if errors.Is(err, fs.ErrUnavailable) || errors.Is(err, fs.ErrExpired) || errors.Is(err, fs.ErrNoSpace) {
		c.stop(err)
	}
	if err != nil && c.ctx.Err() == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.failed = true
		c.cmd.PrintErrln("gfsctl:", cli.Line(err))
	}
}

// wait returns when all tasks so far have ended, with an error if they were cut short.
func (c *crew) wait() error {
	_ = c.group.Wait()
	return context.Cause(c.ctx)
}

// finish is wait for the last time. Its error also tells of tasks that failed.
func (c *crew) finish() error {
	defer c.stop(nil)
	if err := c.wait(); err != nil || !c.failed {
		return err
	}
	return cli.ErrReported
}
