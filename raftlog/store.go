package raftlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

// refill is the remedy for any damage to a master's directory.
const refill = "if a majority of the masters is intact, empty this one's directory and they refill it; if not, see gfsctl restore --help"

const logName = "log.db"

// deleteBatch is how many entries one transaction deletes, as it blocks appends.
const deleteBatch = 256

// hangTime is how long a leader's write may take before it gives way.
const hangTime = 10 * time.Second

// position names an entry, and orders logs as Raft's elections do.
type position struct{ Term, Index uint64 }

func (p position) before(q position) bool {
	return cmp.Or(cmp.Compare(p.Term, q.Term), cmp.Compare(p.Index, q.Index)) < 0
}

// store is the log and Raft's votes. Raft panics or loses track of its
// log when a write fails, so writes fail only once the whole Log has stopped.
type store struct {
	tailed
	*space
	ctx  context.Context
	fail func(error)
	// overlap reports whether this master leads other voters in the given term.
	overlap func(term uint64) bool

	last    atomic.Pointer[position]
	grown   signal                    // It is raised when last has moved on,
	grownAt atomic.Pointer[time.Time] // which it last did then.
	pending atomic.Pointer[pendingWrite]
	writes  atomic.Int32 // In progress,
	voting  atomic.Int32 // and those of them that are of a term or a vote.
}

// pendingWrite is entries that Raft has been told are stored, and are not yet.
type pendingWrite struct {
	entries []*raft.Log
	began   time.Time
	done    chan struct{}
	err     error // Set before done is closed.
}

func openStore(ctx context.Context, disk host.Disk, dir string, alarms *alarms, fail func(error), overlap func(uint64) bool) (*store, error) {
	s := &store{ctx: ctx, fail: fail, overlap: overlap}
	s.disk, s.path = disk, filepath.Join(dir, logName)
	s.advance(position{})
	if err := disk.MkdirAll(dir); err != nil {
		return nil, fmt.Errorf("cannot make the log's directory: %w", err)
	}
	err := s.guard(func() (err error) {
		if err := s.open(); err != nil {
			return err
		}
		return s.openTail(dir)
	})
	if err != nil {
		if s.BoltStore != nil {
			_ = s.Close()
		}
		return nil, s.explain(err)
	}
	if err = errors.Join(disk.SyncDir(dir), disk.SyncDir(filepath.Dir(dir))); err == nil {
		s.space, err = openSpace(disk, s.path, alarms)
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *store) close() error {
	_ = s.await(math.MaxUint64)
	return errors.Join(s.Close(), s.closeFile())
}

func (s *store) stopped() error { return context.Cause(s.ctx) }

// end returns the position of the last entry, or of a checkpoint beyond it.
func (s *store) end() position { return *s.last.Load() }

// first returns the index from which the log has entries. A checkpoint has all
// before it.
func (s *store) first() uint64 {
	first, err := s.FirstIndex()
	if err == nil && first == 0 {
		return s.end().Index + 1
	}
	return first
}

// passed reports whether the log goes on past a committed entry, which it has
// itself or in a checkpoint.
func (s *store) passed(at position) bool {
	var entry raft.Log
	if at.Index >= s.end().Index {
		return false
	} else if s.GetLog(at.Index, &entry) == nil {
		return entry.Term == at.Term
	}
	return at.Index < s.first()
}

// busy reports whether a write is in progress, and not waiting for space.
func (s *store) busy() bool { return s.writes.Load() > s.stuck.Load() }

// write runs a transaction until it succeeds or the Log stops.
func (s *store) write(transaction func() error) error {
	s.writes.Add(1)
	defer s.writes.Add(-1)
	err := transaction()
	if isNoSpace(err) {
		s.stuck.Add(1)
		s.gotStuck.raise()
		for isNoSpace(err) && host.Sleep(s.ctx, surveyPause) {
			err = transaction()
		}
		s.stuck.Add(-1)
	}
	if err != nil {
		s.fail(fmt.Errorf("cannot write %s: %w; repair or replace the disk", s.path, err))
	}
	return err
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs on a leader returns before the entries are on disk, so that the
// followers sync while it does. Raft commits nothing without a follower's
// acknowledgement, and the transport holds that back until await returns.
func (s *store) StoreLogs(entries []*raft.Log) error {
	if err := s.await(math.MaxUint64); err != nil {
		return err
	}
	write := func() error { return s.write(func() error { return s.tailed.StoreLogs(entries) }) }
	last := entries[len(entries)-1]
	// A new set may let the leader commit by itself.
	if last.Type != raft.LogConfiguration && s.overlap(last.Term) {
		p := &pendingWrite{entries: entries, began: time.Now(), done: make(chan struct{})}
		s.pending.Store(p)
		go func() { // The next write, or close, waits for this.
			if p.err = write(); p.err == nil {
				s.pending.Store(nil)
			}
			close(p.done)
		}()
	} else if err := write(); err != nil {
		return err
	}
	s.advance(position{Term: last.Term, Index: last.Index})
	return nil
}

func (s *store) advance(end position) {
	s.last.Store(&end)
	s.grownAt.Store(new(time.Now()))
	s.grown.raise()
}

// idle reports whether the log has stood still for a while.
func (s *store) idle() bool { return time.Since(*s.grownAt.Load()) > idleAfter }

// await returns once the log is on disk up to index.
func (s *store) await(index uint64) error {
	p := s.pending.Load()
	if p == nil || index < p.entries[0].Index {
		return nil
	}
	<-p.done
	return p.err
}

// hung reports whether a leader's write has taken longer than a busy disk explains.
func (s *store) hung() bool {
	p := s.pending.Load()
	return p != nil && time.Since(p.began) > hangTime
}

func (s *store) GetLog(index uint64, entry *raft.Log) error {
	if p := s.pending.Load(); p != nil {
		for _, e := range p.entries {
			if e.Index == index {
				*entry = *e
				return nil
			}
		}
	}
	err := s.read(index, entry)
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		err = s.damaged(fmt.Errorf("entry %d: %w", index, err))
		s.fail(err)
	}
	return err
}

// read checks an entry, so that damage does not spread to the other masters.
func (s *store) read(index uint64, entry *raft.Log) error {
	err := s.tailed.GetLog(index, entry)
	if err != nil {
		return err
	}
	switch {
	case entry.Index != index:
		return errEntry
	case entry.Type == raft.LogConfiguration:
		return s.guard(func() error { raft.DecodeConfiguration(entry.Data); return nil })
	case entry.Type == raft.LogNoop && len(entry.Data) == 0:
		return nil
	case entry.Type != raft.LogCommand:
		return errEntry
	}
	_, _, err = decodeEntry(entry.Data)
	return err
}

// IsMonotonic makes Raft drop the whole log when a leader's checkpoint replaces it.
func (s *store) IsMonotonic() bool { return true }

// DeleteRange leaves no gap, wherever it is interrupted: it cuts the front of
// the log in steps, and the end, which is only uncommitted entries, at once.
func (s *store) DeleteRange(from, to uint64) error {
	if err := s.await(to); err != nil {
		return err
	}
	first, err := s.FirstIndex()
	for err == nil && from <= to {
		end := to
		if from <= first {
			end = min(to, from+deleteBatch-1)
			first = end + 1
		}
		if err = s.stopped(); err == nil {
			err = s.write(func() error { return s.tailed.DeleteRange(from, end) })
		}
		from = end + 1
	}
	return err
}

// Set hides a failure, on which Raft would panic. That is safe because the Log
// has stopped by then, so no peer learns of the vote or term that was not saved.
func (s *store) Set(key, value []byte) error {
	s.writeVote(func() error { return s.bolt.Set(key, value) })
	return nil
}

// SetUint64 is like Set. Raft saves its unchanged term at each start, which must
// not wait for space.
func (s *store) SetUint64(key []byte, value uint64) error {
	if old, err := s.GetUint64(key); err != nil || old != value {
		s.writeVote(func() error { return s.bolt.SetUint64(key, value) })
	}
	return nil
}

func (s *store) writeVote(transaction func() error) {
	s.voting.Add(1)
	defer s.voting.Add(-1)
	_ = s.write(transaction)
}
