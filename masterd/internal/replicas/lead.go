package replicas

import (
	"context"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// leader is the state of one term. Table.mu guards what changes.
type leader struct {
	*Table
	term      context.Context
	authority *wire.Authority
	orders    sync.WaitGroup
	wake      chan struct{} // A goroutine that gave orders has ended.

	running    int
	parked     handleSet // Needy chunks for which nothing can be done now.
	unparkedAt time.Duration
	seenEpoch  int
	retries    map[uint64]backoff
	doubts     map[replica]time.Duration // When a Delete went unanswered.
	deleting   map[*server]bool          // Has a batch of garbage in flight.
	balancer
	scrubber
}

type replica struct {
	handle uint64
	server string // Its id, which outlasts its entry in the table.
}

// Lead orders copies, checks and deletions until ctx ends or the Table is
// closed. The Catalog must have applied every entry of earlier terms.
func (t *Table) Lead(ctx context.Context, a *wire.Authority) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	l := &leader{
		Table: t, term: ctx, authority: a, wake: make(chan struct{}, 1),
		retries: map[uint64]backoff{}, doubts: map[replica]time.Duration{}, deleting: map[*server]bool{},
	}
	t.Recheck() // Takes back what an earlier term parked.
	ticker := time.NewTimer(host.UntilNext(tick, time.Now()))
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			ticker.Reset(host.UntilNext(tick, time.Now()))
			l.unpark()
			l.collect()
			l.planMoves()
			l.planScrubs()
		case <-l.wake:
		case <-ctx.Done():
			continue
		}
		l.repair()
		l.scrub()
	}
	l.orders.Wait()
}

// spawn gives orders in a goroutine, and then runs finish under the lock.
func (l *leader) spawn(give func() error, finish func(error)) {
	l.orders.Go(func() {
		err := give()
		l.mu.Lock()
		finish(err)
		l.mu.Unlock()
		select {
		case l.wake <- struct{}{}:
		default:
		}
	})
}

// ready reports whether the server may be given one more job.
func (l *leader) ready(s *server) bool {
	return s.state == up && s.jobs < jobsPerServer && l.clock >= s.trouble.until
}
