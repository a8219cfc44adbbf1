package fs_test

import (
	"context"
	"errors"
	"fmt"
	iofs "io/fs"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
)

func TestCancelledContext(t *testing.T) {
	inBothModes(t, func(t *testing.T, config fs.Config) {
		c := dial(t, config)
		ended, cancel := context.WithCancel(ctx)
		f, other := must(c.Create(ended, "f")), must(c.Open(ctx, "f"))
		must(f.Write([]byte("kept")))
		cancel()
		for _, err := range []error{
			failure(c.Stat(ended, "f")), failure(c.Create(ended, "new")), c.Mkdir(ended, "new", 0o755), c.Remove(ended, "f"),
			failure(c.ReadDir(ended, "/")), c.Snapshot(ended, "f", "new", false), failure(f.Write([]byte("x"))), other.Lock(ended, fs.Lock{}),
			failure(fs.Dial(ended, fs.Config{Masters: shared.masters})),
		} {
			wantError(t, err, context.Canceled)
		}
		ok(t, f.Close())
		wantTree(t, c, "/", "f")
		wantFile(t, c, "f", "kept")
	})
}

func TestDeadlineEndsAWait(t *testing.T) {
	t.Parallel()
	c := connect(t)
	owner := must(c.Create(ctx, "f"))
	ok(t, owner.TryLock(fs.Lock{}))
	waiter := must(connect(t).Open(ctx, "f"))
	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	follower := must(c.Open(brief, "f"))
	wantError(t, waiter.Lock(brief, fs.Lock{}), context.DeadlineExceeded)
	wantError(t, failure(follower.WaitForMore(0)), context.DeadlineExceeded)
	ok(t, owner.Close())
	ok(t, must(c.Open(ctx, "f")).TryLock(fs.Lock{}))
}

func TestCloseEndsAWait(t *testing.T) {
	t.Parallel()
	c := connect(t)
	ok(t, must(c.Create(ctx, "f")).TryLock(fs.Lock{}))
	f := must(c.Open(ctx, "f"))
	var waiters sync.WaitGroup
	waiters.Go(func() { wantError(t, failure(f.WaitForMore(0)), iofs.ErrClosed) })
	waiters.Go(func() { wantError(t, f.Lock(ctx, fs.Lock{}), iofs.ErrClosed) })
	build(t, c, "meanwhile/")
	ok(t, f.Close())
	waiters.Wait()
}

func TestCloseDuringAnElectionLeavesNoSession(t *testing.T) {
	simulate(t, 3, 0, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{})
		cluster.stopLeader(t)
		ok(t, c.Close())
		// A session that was left would hold up this change for a whole lease.
		ok(t, cluster.dial(t, fs.Config{Timeout: 7 * time.Second}).Mkdir(ctx, "after", 0o755))
	})
}

func TestCloseWithNothingToLoseNeedsNoMaster(t *testing.T) {
	simulate(t, 1, 1, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{Timeout: 5 * time.Second})
		ok(t, c.WriteFile(ctx, "f", make([]byte, 2<<20), 0o644)) // Its chunk is yet to be sealed.
		cluster.stop()
		ok(t, c.Close())
	})
}

func TestClosedClient(t *testing.T) {
	inBothModes(t, func(t *testing.T, config fs.Config) {
		c := dial(t, config)
		f := must(c.Create(ctx, "f"))
		must(f.Write([]byte("unsynced")))
		ok(t, c.Close())
		for _, err := range []error{failure(f.Write([]byte("late"))), failure(c.Stat(ctx, "f")), c.Mkdir(ctx, "d", 0o755), f.Close(), c.Close()} {
			wantError(t, err, iofs.ErrClosed)
		}
		wantFile(t, connect(t), "f", "unsynced")
	})
}

func TestDialSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]fs.Config{
		"no master": {},
		"HOST:PORT": {Masters: []string{"127.0.0.1"}},
		"16 MiB":    {Masters: shared.masters, Buffers: 1},
		"no leader": {Masters: shared.chunkservers[:1], Timeout: 100 * time.Millisecond},
	} {
		if _, err := fs.Dial(ctx, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a word of %q", err, want)
		}
	}
}

func TestCallsRideThroughFailures(t *testing.T) {
	simulate(t, 3, 3, func(t *testing.T, cluster *cluster) {
		const workers, each = 4, 12
		c := cluster.dial(t, fs.Config{})
		log := must(c.OpenFile(ctx, "log", os.O_WRONLY|os.O_CREATE, 0o644))
		inParallel(t, workers, func(worker int) (err error) {
			for i := range each {
				if worker == 0 && i == each/3 {
					cluster.stops[cluster.chunkservers[0]]()
					cluster.stopLeader(t)
				}
				name := fmt.Sprintf("%d-%02d", worker, i)
				err = errors.Join(err, c.Mkdir(ctx, name, 0o755), c.WriteFile(ctx, name+"/f", []byte(name), 0o644), failure(log.RecordAppend([]byte(name+"\n"))))
			}
			return err
		})
		fresh := cluster.dial(t, fs.Config{})
		names := strings.Fields(string(must(fresh.ReadFile(ctx, "log"))))
		equal(t, "records", len(names), workers*each)
		for _, name := range names {
			wantFile(t, fresh, name+"/f", name)
		}
	})
}

func TestLossIsReported(t *testing.T) {
	simulate(t, 1, 1, func(t *testing.T, cluster *cluster) {
		patient := cluster.dial(t, fs.Config{})
		ok(t, patient.SetCopies(ctx, "/", 1))
		build(t, patient, "old")
		ok(t, patient.Close())
		c := cluster.dial(t, fs.Config{Timeout: 2 * time.Second})
		f := must(c.Create(ctx, "f"))
		cluster.stops[cluster.chunkservers[0]]()
		must(f.Write([]byte("lost")))
		var reader sync.WaitGroup
		reader.Go(func() { wantError(t, failure(c.ReadFile(ctx, "old")), fs.ErrUnavailable) })
		wantError(t, f.Sync(), fs.ErrUnavailable)
		wantError(t, f.Close(), fs.ErrUnavailable)
		reader.Wait()
	})
}
