package store

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/gfs/gfs/fs/datadir"
	"github.com/gfs/gfs/fs/wire"
)

var errNoDisk = wire.Errorf(wire.Kind_IO, "no data directory works; repair or replace the disks")

// volume is a Dir in use. One that has failed stays so until a restart.
type volume struct {
	Dir
	term   uint64 // Guarded by Store.termMu.
	failed bool   // Guarded by Store.mu.
}

func (s *Store) working() []*volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	var working []*volume
	for _, v := range s.volumes {
		if !v.failed {
			working = append(working, v)
		}
	}
	return working
}

// failVolume gives a disk up, with its replicas. It deletes nothing.
func (s *Store) failVolume(v *volume, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.failed {
		return
	}
	v.failed = true
	s.log.Error("going on without a disk; mend or replace it, then restart this chunkserver", "dir", v.Path, "cause", datadir.Advise(cause))
	for _, r := range s.index {
		if r.volume == v {
			s.drop(r)
		}
	}
}

func isFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// isShortage tells the errors that say nothing of the medium.
func isShortage(err error) bool {
	return isFull(err) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

// diskError gives an error from a disk its kind. One bad file does not condemn
// a disk: failing to write a new one does. The caller does not hold s.mu.
func (s *Store) diskError(v *volume, err error) error {
	if isFull(err) {
		return wire.Errorf(wire.Kind_NO_SPACE, "%v; delete files or add a disk", err)
	}
	if !isShortage(err) {
		if err := s.probe(v); err != nil && !isShortage(err) {
			s.failVolume(v, err)
		}
	}
	return wire.Errorf(wire.Kind_IO, "%v", err)
}

func (s *Store) scratchName() string { return fmt.Sprint(draftsDir, "/", s.serial.Add(1)) }

func (s *Store) probe(v *volume) error {
	name := s.scratchName()
	file, err := v.create(name)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt([]byte(magic), 0); err == nil {
		err = file.Sync()
	}
	_ = file.Close()
	_ = v.remove(name)
	return err
}
