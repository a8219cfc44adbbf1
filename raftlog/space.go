package raftlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/host"
)

const (
	// reserveBytes is allocated past the end of the log: for one ordinary batch,
	// and for the elections that follow when there is no room for another.
	reserveBytes = 4 << 20
	// lowBytes, beyond what the next checkpoint needs, is when to warn.
	lowBytes = 64 << 20
)

// space keeps disk blocks allocated to the log's file ahead of need, where no
// other user of the disk can take them.
type space struct {
	file   host.File
	stat   func(string) (host.Filesystem, error)
	dir    string
	alarms *alarms
	short  atomic.Bool  // Whether the reserve could not be renewed.
	stuck  atomic.Int32 // Writes that wait for space.
	// gotStuck is raised when one begins to.
	gotStuck signal

	mu        host.Mutex // Guards the fields below, and the use of file.
	closed    bool
	allocated int64
}

func openSpace(disk host.Disk, path string, alarms *alarms) (*space, error) {
	file, err := disk.OpenFile(path, os.O_WRONLY)
	return &space{file: file, stat: disk.Stat, dir: filepath.Dir(path), alarms: alarms}, err
}

// closeFile waits for reserve, which a peer's greeting can call at any time.
func (s *space) closeFile() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.file.Close()
}

// isNoSpace reads the text too, because bolt flattens some errors.
func isNoSpace(err error) bool {
	return err != nil && (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) ||
		strings.Contains(err.Error(), unix.ENOSPC.Error()) || strings.Contains(err.Error(), unix.EDQUOT.Error()))
}

func (s *space) full() bool { return s.short.Load() || s.stuck.Load() > 0 }

// exhausted reports whether the reserve could not be renewed once more.
func (s *space) exhausted() bool {
	disk, err := s.stat(s.dir)
	return err == nil && disk.Size > 0 && disk.Free < reserveBytes
}

// reserve reports whether there is room for an entry of the given size.
func (s *space) reserve(size int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return true
	}
	length, err := s.file.Size()
	if err != nil {
		return true // The write finds out what is wrong.
	}
	s.short.Store(!s.allocate(length + reserveBytes))
	// Bolt copies a large entry when it adds the next.
	return !s.full() && (size <= 2*batchBytes || s.allocate(length+reserveBytes+2*int64(size)))
}

// allocate succeeds on filesystems that cannot allocate ahead. There, a full
// disk shows when a write gets stuck.
func (s *space) allocate(size int64) bool {
	if size > s.allocated {
		if isNoSpace(s.file.Allocate(s.allocated, size-s.allocated)) {
			return false
		}
		s.allocated = size
	}
	return true
}

// checkSpace renews the reserve, and raises or clears the alarm.
func (s *space) checkSpace(checkpointSize int64) {
	text := ""
	if !s.reserve(0) {
		text = fmt.Sprintf("the disk of %s is full; free some space, and the master recovers by itself", s.dir)
	} else if disk, err := s.stat(s.dir); err == nil && disk.Size > 0 && int64(disk.Free) < lowBytes+checkpointSize {
		text = fmt.Sprintf("the disk of %s is nearly full; free some space", s.dir)
	}
	s.alarms.set("space", text)
}

// countRoom notes which of the voters that answered have disk space.
func (l *Log) countRoom(answers []answer) {
	var with, lack int32
	cluster, members := l.Origin().Cluster, l.Members()
	for _, a := range answers {
		switch {
		case a.err != nil || a.Cluster != cluster || !members.votes(a.address):
		case a.Full:
			lack++
		case a.Intact && !a.Exhausted: // A change of leader leaves the outcome of commands in doubt, so it must be worth that.
			with++
		}
	}
	l.withRoom.Store(with)
	l.lackRoom.Store(lack)
}

// givesWay reports whether the others would do better without this master leading.
func (l *Log) givesWay() bool {
	return (l.store.full() || l.store.hung()) && int(l.withRoom.Load()) >= l.Members().quorum()
}

// admit returns nil if there is room for an entry of the given size. While this
// master is giving way it waits, so that the command goes to the next leader.
func (t *Term) admit(size int) error {
	l := t.log
	for !l.store.reserve(size) || len(l.Members().Voters)-int(l.lackRoom.Load()) < l.Members().quorum() {
		l.store.checkSpace(l.checkpoints.size.Load())
		if l.store.full() && int(l.withRoom.Load()+l.lackRoom.Load()) < len(l.Members().Voters)-1 {
			l.countRoom(l.survey()) // One that did not answer last time may have room.
		}
		if !l.givesWay() {
			return ErrNoSpace
		} else if !host.Sleep(t.ctx, retryPause) {
			return ErrNotLeader
		}
		l.countRoom(l.survey()) // Masters that share a disk fill up together.
	}
	return nil
}
