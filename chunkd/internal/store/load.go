package store

import (
	"errors"
	"io/fs"

	"golang.org/x/sync/errgroup"
)

// load prepares a disk and indexes its replicas. It opens none of them: a
// file's name and size say all that a report needs.
func (s *Store) load(v *volume) error {
	for _, dir := range []string{chunksDir, draftsDir} {
		if err := v.mkdir(dir); err != nil {
			return err
		}
	}
	drafts, err := v.list(draftsDir)
	if err != nil {
		return err
	}
	for name := range drafts {
		if err := v.remove(draftsDir + "/" + name); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(16) // A cold disk answers many lookups at once.
	for i := range uint64(fanOut) {
		group.Go(func() error { return s.loadDir(v, dirOf(i)) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := s.loadTerm(v); err != nil {
		return err
	}
	if err := v.syncDir(chunksDir); err != nil {
		return err
	}
	return v.syncDir(".")
}

func (s *Store) loadDir(v *volume, dir string) error {
	sizes, err := v.list(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return v.mkdir(dir)
	} else if err != nil || len(sizes) == 0 {
		return err
	}
	// A process that was killed may have left a name unsynced.
	if err := v.syncDir(dir); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for base, size := range sizes {
		handle, ok := parseName(dir, base)
		if !ok {
			continue
		}
		// A disk that comes back may hold a second copy. Either may be the good
		// one, so the shorter stays on disk, unused.
		if other := s.index[handle]; other == nil || other.length < lengthOf(size) {
			s.add(&replica{handle: handle, volume: v, length: lengthOf(size)})
		}
	}
	return nil
}
