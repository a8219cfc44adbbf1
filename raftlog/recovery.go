package raftlog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// stored is a checkpoint on disk, as its folder's name describes it.
type stored struct {
	id string
	at position
}

// onDisk lists the checkpoints, newest first. Raft's list omits damaged ones.
func (c *checkpoints) onDisk() ([]stored, error) {
	c.discard("*")
	entries, err := os.ReadDir(c.dir)
	var all []stored
	for _, entry := range entries {
		s := stored{id: entry.Name()}
		if _, err := fmt.Sscanf(s.id, "%d-%d-", &s.at.Term, &s.at.Index); err == nil && filepath.Ext(s.id) == "" {
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b stored) int { return cmp.Or(cmp.Compare(b.at.Index, a.at.Index), cmp.Compare(b.id, a.id)) })
	return all, err
}

// restore loads the newest sound checkpoint into the Machine, and checks that
// the log leads on from there. It deletes nothing unless that is so. It
// returns where the checkpoint is, and the last set of masters in the log.
func (l *Log) restore() (base position, logged Members, err error) {
	c := l.checkpoints
	all, err := c.onDisk()
	if err != nil {
		return base, logged, err
	}
	if l.member.Load().Cluster == "" {
		if len(all) > 0 {
			return base, logged, fmt.Errorf("%s has checkpoints but no log; %s", l.config.Dir, refill)
		}
		return base, logged, nil
	}
	damaged := all
	for i, s := range all {
		if members, err := l.loadCheckpoint(s); err != nil {
			return base, logged, err
		} else if members != nil {
			base, logged, damaged = s.at, *members, all[:i]
			break
		}
	}
	var end position
	err = l.store.guard(func() (err error) {
		end, err = l.store.verify(base, &logged)
		return err
	})
	if len(damaged) > 0 && (err != nil || end.Index < damaged[0].at.Index) {
		return base, logged, fmt.Errorf("checkpoint %s is damaged, and the log cannot replace it; %s", filepath.Join(c.dir, damaged[0].id), refill)
	} else if err != nil {
		return base, logged, l.store.damaged(err)
	}
	for _, s := range damaged {
		l.config.Logger.Warn("a checkpoint is damaged, and the log replaces it; check the disk", "checkpoint", filepath.Join(c.dir, s.id))
		if err := os.RemoveAll(filepath.Join(c.dir, s.id)); err != nil {
			return base, logged, err
		}
	}
	l.store.advance(end)
	return base, logged, l.store.dropSuperseded(base)
}

// loadCheckpoint returns the checkpoint's set of masters, or nil if it is damaged.
func (l *Log) loadCheckpoint(s stored) (*Members, error) {
	c := l.checkpoints
	meta, data, err := c.FileSnapshotStore.Open(s.id) // This verifies the checksum.
	if errors.Is(err, fs.ErrPermission) {
		return nil, err
	} else if err != nil {
		return nil, nil
	}
	defer data.Close()
	members, known := membersOf(meta.ConfigurationIndex, meta.Configuration), l.member.Load().Members
	if meta.ID != s.id || s.at != (position{Term: meta.Term, Index: meta.Index}) || meta.Version != raft.SnapshotVersionMax ||
		members.Version == 0 || members.Version > meta.Index || len(members.Voters) == 0 ||
		members.Version == known.Version && !reflect.DeepEqual(members, known) {
		return nil, nil
	}
	if err := l.config.Machine.Restore(data); err != nil {
		return nil, fmt.Errorf("cannot load checkpoint %s: %w", filepath.Join(c.dir, s.id), err)
	}
	c.size.Store(meta.Size)
	l.lease.follow(members)
	return &members, nil
}

// verify reads the entries after a checkpoint, and returns where the log ends.
// It leaves the last set of masters in logged.
func (s *store) verify(end position, logged *Members) (position, error) {
	last, err := s.LastIndex()
	if err != nil {
		return end, err
	}
	for index := end.Index + 1; index <= max(last, 1); index++ {
		var entry raft.Log
		if err := s.read(index, &entry); err != nil {
			return end, fmt.Errorf("entry %d: %w", index, err)
		}
		if entry.Type == raft.LogConfiguration {
			*logged = membersOf(index, raft.DecodeConfiguration(entry.Data))
		}
		end = position{Term: entry.Term, Index: index}
	}
	return end, nil
}

// dropSuperseded finishes the work of a crash that came between receiving the
// leader's checkpoint and deleting the log, whose last entries may be void.
func (s *store) dropSuperseded(checkpoint position) error {
	first, err := s.FirstIndex()
	if err != nil || first == 0 {
		return err
	}
	last, err := s.LastIndex()
	if err != nil || last >= checkpoint.Index {
		return err
	}
	return s.DeleteRange(first, last)
}

// walk visits every page of a bolt file, if there is one. Opening it to write
// does so too, but in a goroutine whose panic nobody can catch.
func walk(path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return nil
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, _ []byte) error { return nil })
		})
	})
}

// guard turns the panics and faults of bolt on a damaged file into errors.
func (s *store) guard(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return read()
}

// explain says why the log's file cannot be opened.
func (s *store) explain(err error) error {
	var system *fs.PathError
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is in use by another process; stop it, or choose another --dir", s.path)
	case isNoSpace(err):
		return fmt.Errorf("cannot open %s: the disk is full; free some space", s.path)
	case errors.As(err, &system):
		return fmt.Errorf("cannot open the log: %w", err)
	}
	return s.damaged(err)
}

func (s *store) damaged(cause error) error {
	return fmt.Errorf("%s is damaged (%w); %s", s.path, cause, refill)
}
