package raftlog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

const (
	// minBacklog is the least cost of replay that is worth a checkpoint. For a
	// large state it is half the last checkpoint's size instead, so that writing
	// them stays in proportion to what is logged.
	minBacklog = 16 << 20
	// keptCheckpoints is two, with the log back to the older, in case the newer
	// is damaged.
	keptCheckpoints = 2
	// keptEntries before that exceeds what a deposed leader has uncommitted. Raft
	// cannot send a checkpoint to a follower whose log goes on past it.
	keptEntries = 16
	// failurePause is the least wait after a checkpoint fails.
	failurePause = 2 * time.Second

	unfinished = ".tmp" // Raft's suffix for a checkpoint that is being written.
)

// checkpoints is Raft's snapshot store, made to clean up after failures.
type checkpoints struct {
	*raft.FileSnapshotStore
	dir   string
	store *store
	// committed is told of the set of masters in each new checkpoint.
	committed func(Members)

	size    atomic.Int64 // Of the newest.
	suspect atomic.Bool  // Whether one could not be read, so that another is due.
}

func openCheckpoints(dir string, store *store, logger hclog.Logger, committed func(Members)) (*checkpoints, error) {
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, keptCheckpoints, logger)
	if err == nil {
		err = store.disk.SyncDir(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep checkpoints in %s: %w", dir, err)
	}
	return &checkpoints{FileSnapshotStore: files, dir: filepath.Join(dir, "snapshots"), store: store, committed: committed}, nil
}

func (c *checkpoints) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, data, err := c.FileSnapshotStore.Open(id)
	if err != nil {
		c.suspect.Store(true)
	}
	return meta, data, err
}

func (c *checkpoints) Create(version raft.SnapshotVersion, index, term uint64, servers raft.Configuration, serversIndex uint64, t raft.Transport) (raft.SnapshotSink, error) {
	file, err := c.FileSnapshotStore.Create(version, index, term, servers, serversIndex, t)
	if err != nil {
		c.discard(fmt.Sprintf("%d-%d-*", term, index))
		return nil, err
	}
	return &sink{SnapshotSink: file, owner: c, at: position{Term: term, Index: index}, members: membersOf(serversIndex, servers)}, nil
}

// discard removes the unfinished checkpoints whose ids match the pattern.
func (c *checkpoints) discard(pattern string) {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if match, _ := filepath.Match(pattern+unfinished, entry.Name()); match {
			// Raft leaves the file open after an error, which would pin its space.
			_ = os.Truncate(filepath.Join(c.dir, entry.Name(), "state.bin"), 0)
			_ = os.RemoveAll(filepath.Join(c.dir, entry.Name()))
		}
	}
}

// sink is a checkpoint that is being written, by this master or from the leader.
type sink struct {
	raft.SnapshotSink
	owner   *checkpoints
	at      position
	members Members
	size    int64
}

func (s *sink) Write(p []byte) (int, error) {
	if err := s.owner.store.stopped(); err != nil {
		return 0, err
	}
	s.size += int64(len(p))
	return s.SnapshotSink.Write(p)
}

func (s *sink) Cancel() error {
	defer s.owner.discard(s.ID())
	return s.SnapshotSink.Cancel()
}

func (s *sink) Close() error {
	err := s.owner.store.disk.Transact(s.owner.dir, int(s.size), func() error {
		// Raft syncs the files, which are always real ones, but not the folder that names them.
		if err := host.Local.Disk.SyncDir(filepath.Join(s.owner.dir, s.ID()+unfinished)); err != nil {
			return err
		}
		return s.SnapshotSink.Close()
	})
	if err != nil {
		_ = s.Cancel()
		return err
	}
	s.owner.size.Store(s.size)
	s.owner.committed(s.members)
	// Only the leader's checkpoint can be ahead, and nothing is appended meanwhile.
	if s.owner.store.end().Index < s.at.Index {
		s.owner.store.advance(s.at)
	}
	return nil
}

// keepCheckpoints writes one whenever enough has been logged.
func (l *Log) keepCheckpoints(r *raft.Raft) {
	c := l.checkpoints
	for host.Pace(l.ctx, host.Tick) {
		backlog := l.applier.backlog.Load()
		if backlog < max(minBacklog, c.size.Load()/2) && !c.suspect.Load() {
			continue
		}
		began := time.Now()
		err := l.checkpoint(r)
		if l.applier.declined.Load() || errors.Is(err, raft.ErrNothingNewToSnapshot) || l.ctx.Err() != nil {
			continue
		}
		if err == nil {
			l.applier.backlog.Add(-min(backlog, l.applier.backlog.Load()))
			c.suspect.Store(false)
			err = c.compact()
		}
		if err == nil {
			l.alarms.set("checkpoint", "")
		} else if l.ctx.Err() == nil {
			if isNoSpace(err) {
				err = errors.New("no space left") // The same text each time, so logged once.
			}
			l.alarms.set("checkpoint", fmt.Sprintf("the last checkpoint failed (%v), so the log keeps growing; check the disk of %s", err, l.config.Dir))
			host.Sleep(l.ctx, max(failurePause, 4*time.Since(began)))
		}
	}
}

// checkpoint asks again after each entry for as long as the Machine declines. It may be
// willing only for a moment, between one long job and the next.
func (l *Log) checkpoint(r *raft.Raft) error {
	for {
		advanced := l.applier.advanced.next()
		if err := r.Snapshot().Error(); !l.applier.declined.Load() {
			return err
		}
		select {
		case <-advanced:
		case <-time.After(2 * retryPause):
			return errNotNow
		case <-l.ctx.Done():
			return l.ctx.Err()
		}
	}
}

// compact deletes the entries that no checkpoint needs.
func (c *checkpoints) compact() error {
	kept, err := c.List()
	if err != nil || len(kept) < keptCheckpoints || kept[len(kept)-1].Index <= keptEntries {
		return err
	}
	first, err := c.store.FirstIndex()
	if err != nil || first == 0 {
		return err
	}
	return c.store.DeleteRange(first, kept[len(kept)-1].Index-keptEntries)
}
