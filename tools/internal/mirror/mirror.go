// Package mirror keeps a directory on any mounted filesystem equal to one in a cluster.
//
// A run takes a directory snapshot of the source, and applies its difference from the snapshot of
// the last run that finished. It does so in two stages. The first takes away the old names: it
// deletes what is gone, and parks what has moved. The second puts in the new names, data and
// attributes. Either can be repeated from any point, so all that a run needs to recover from a kill
// is to know its stage. That is in an extended attribute of the destination (state.go).
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/transfer"
)

// Options say what to mirror, and how.
type Options struct {
	Client      *fs.Client
	Source      string // A directory, as Client names it.
	Destination string // A directory on this machine. It is made if it is missing.
	Rate        int64  // The most bytes to copy in a second, or zero.
	// Keep is how many snapshots a destination on gfs keeps, one from each run.
	Keep int
	// Progress is told how many bytes there are to copy. Its results are told of those that are done, and of the end.
	Progress func(total int64) (add func(int64), end func())
	// Lost is told of each attribute or device that the destination refuses. The run goes on.
	Lost func(error)
}

// Copied counts the files that a run made or wrote to, and the bytes that it wrote.
type Copied struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

// run is one call of Run.
type run struct {
	Options
	ctx          context.Context
	top          tree
	state        state
	made         bool // This run made the destination.
	claimed      bool // This run gave the destination its first state.
	copier       *transfer.Copier
	limiter      *rate.Limiter
	files, bytes atomic.Int64

	// These are of the snapshot that is being applied.
	snapshot *fs.Client
	changes  []fs.Change
	resumed  bool // An earlier run has begun to fill it in.
	progress func(int64)
}

// Run brings the destination up to date. It first finishes a run that was cut short.
func Run(ctx context.Context, options Options) (Copied, error) {
	r := &run{Options: options, ctx: ctx, limiter: rate.NewLimiter(rate.Inf, bufferSize)}
	if r.Rate > 0 {
		r.limiter = rate.NewLimiter(rate.Limit(r.Rate), int(min(r.Rate, bufferSize)))
	}
	var err error
	if r.copier, err = transfer.New(transfer.Options{Archive: true, Lost: r.Lost}); err != nil {
		return Copied{}, err
	} else if _, err := r.Client.Sub(ctx, r.Source); err != nil {
		return Copied{}, err
	}
	err = os.Mkdir(r.Destination, 0o700)
	if r.made = err == nil; !r.made && !errors.Is(err, os.ErrExist) {
		return Copied{}, err
	} else if r.top, err = lockTree(r.Destination); err != nil {
		return Copied{}, err
	}
	defer r.top.Close()
	if err = r.claim(); err == nil && r.state.Stage != idle {
		r.resumed = r.state.Stage == filling
		err = r.apply()
	}
	if err == nil {
		err = r.takeSnapshot()
	}
	if err == nil {
		r.resumed = false
		err = r.apply()
	} else {
		r.withdraw(err)
	}
	return Copied{r.files.Load(), r.bytes.Load()}, err
}

// withdraw leaves the destination of a new mirror as it was found, after a failure to start.
// If the source may have got a snapshot, the state stays, so that the next run can delete that.
func (r *run) withdraw(failure error) {
	switch {
	case r.state.Next != 0 || r.ctx.Err() != nil || errors.Is(failure, fs.ErrUnavailable) || errors.Is(failure, fs.ErrUnknownOutcome):
	case r.made:
		_ = os.Remove(r.Destination) // The failure is what the user needs to hear of.
	case r.claimed:
		_ = r.top.removeState()
	}
}

// snapshotOf returns the path of the source's snapshot for one run.
func (r *run) snapshotOf(number int) string {
	return path.Join(r.Source, wire.SnapshotDir, fmt.Sprint(r.state.prefix(), number))
}

// claim reads the destination's state, and refuses one that holds anything but this mirror.
func (r *run) claim() (err error) {
	if r.state, err = r.top.readState(); err != nil {
		return err
	}
	if empty, err := r.top.isEmpty(); err != nil {
		return err
	} else if empty { // It may have been emptied to start again.
		r.claimed = r.state.ID == ""
		r.state = state{ID: cmp.Or(r.state.ID, newID())}
		return r.top.writeState(r.state)
	} else if r.state.Last == 0 && r.state.Next == 0 {
		return fmt.Errorf("%s holds something that is not a mirror; give a directory that is empty or missing", r.Destination)
	}
	for i, ino := range []uint64{r.state.Last, r.state.Next} {
		name := r.snapshotOf(r.state.Finished + i)
		if ino == 0 {
			continue
		} else if info, err := r.Client.Stat(r.ctx, name); errors.Is(err, os.ErrNotExist) || err == nil && info.Ino() != ino {
			return fmt.Errorf("%s is a mirror of another directory, or its snapshot %s was deleted; to start again, empty it", r.Destination, name)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// dropSnapshots deletes this mirror's snapshots of the source, but that of the last run that finished.
func (r *run) dropSnapshots() error {
	dir := path.Join(r.Source, wire.SnapshotDir)
	all, err := r.Client.ReadDir(r.ctx, dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, s := range all {
		if name := path.Join(dir, s.Name()); err == nil && strings.HasPrefix(s.Name(), r.state.prefix()) && name != r.snapshotOf(r.state.Finished) {
			err = r.Client.DeleteSnapshot(r.ctx, name)
		}
	}
	return err
}

func (r *run) takeSnapshot() error {
	if err := r.dropSnapshots(); err != nil {
		return err
	}
	r.state.Taken = time.Now()
	if err := r.Client.Snapshot(r.ctx, r.Source, r.snapshotOf(r.state.Finished+1), true); err != nil {
		return err
	}
	top, err := r.Client.Stat(r.ctx, r.snapshotOf(r.state.Finished+1))
	if err != nil {
		return err
	}
	r.state.Stage, r.state.Next = clearing, top.Ino()
	return r.top.writeState(r.state)
}

// apply goes on from the state's stage to the end of its run.
func (r *run) apply() (err error) {
	if r.snapshot, err = r.Client.Sub(r.ctx, r.snapshotOf(r.state.Finished+1)); err != nil {
		return err
	} else if r.changes, err = r.difference(); err != nil {
		return err
	}
	if r.state.Stage == clearing {
		if err := r.advance(r.clear(), func(s *state) { s.Stage = filling }); err != nil {
			return err
		}
	}
	if err := r.advance(r.fill(), func(s *state) { *s = state{ID: s.ID, Finished: s.Finished + 1, Time: s.Taken, Last: s.Next} }); err != nil {
		return err
	}
	return cmp.Or(r.dropSnapshots(), r.snapshotDestination())
}

// advance records the end of a stage that has not failed, once its work is on disk.
func (r *run) advance(failure error, change func(*state)) error {
	if failure != nil {
		return failure
	} else if err := r.top.flush(); err != nil {
		return err
	}
	change(&r.state)
	return r.top.writeState(r.state)
}

func (r *run) difference() ([]fs.Change, error) {
	from, to := r.snapshotOf(r.state.Finished), r.snapshotOf(r.state.Finished+1)
	if r.state.Finished == 0 {
		return r.Client.Diff(r.ctx, "", to)
	}
	changes, err := r.Client.Diff(r.ctx, from, to)
	if !errors.Is(err, errors.ErrUnsupported) {
		return changes, err
	}
	// The source was restored, so none of its files is one that the mirror has.
	old, errOld := r.Client.Diff(r.ctx, "", from)
	changes, err = r.Client.Diff(r.ctx, "", to)
	for _, c := range old {
		if c.NewPath != "." {
			changes = append(changes, fs.Change{OldPath: c.NewPath, Old: c.New})
		}
	}
	return changes, cmp.Or(errOld, err)
}
