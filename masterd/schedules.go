package masterd

import (
	"cmp"
	"context"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// flushClients has every client commit what it holds, for a snapshot.
func (l *leader) flushClients(ctx context.Context) error {
	_, err := l.caches.broadcast(ctx, func() *wire.Event { return &wire.Event{Flush: true} })
	return err
}

// runSchedules starts the snapshots that are due. The state decides what is, so a
// run that an earlier leader has logged is not repeated.
func (l *leader) runSchedules() error {
	due := query(l.store, func(s *namespace.State) []string { return s.Due(time.Now().UnixNano()) })
	if len(due) == 0 {
		return nil
	}
	if err := l.flushClients(l.ctx); err != nil {
		return err
	}
	for _, name := range due {
		if err := l.await(l.ctx, time.Minute, func(s *namespace.State) bool { return !s.Copying() }); err != nil {
			return err
		}
		err := l.pastDelegations(l.ctx, func() error { return l.runSchedule(name) })
		l.wakeCopier()
		switch kind := wire.KindOf(err); kind {
		case wire.Kind_OK, wire.Kind_UNAVAILABLE: // A client's snapshot came first; it is still due.
		case wire.Kind_NOT_LEADER:
			return err
		default:
			l.config.Logger.Warn("a scheduled snapshot failed; see gfsctl snapshot schedule list", "schedule", name, "error", kind)
		}
	}
	return nil
}

func (l *leader) runSchedule(name string) error {
	run := &wire.Op{Op: &wire.Op_RunSchedule{RunSchedule: &wire.RunSchedule{Name: name}}}
	source := query(l.store, func(s *namespace.State) uint64 { return s.SourceOf(name) })
	if l.store.level() < namespace.BoundedLevel || query(l.store, (*namespace.State).MemoryFull) || l.copyFits(source) {
		_, err := l.own(run)
		return err
	}
	// So the schedule records why this run made no snapshot.
	_, err := l.propose(l.ctx, &wire.Command{Ops: []*wire.Op{setMemoryFull(true), run, setMemoryFull(false)}})
	return cmp.Or(err, namespace.ErrMemoryFull)
}
