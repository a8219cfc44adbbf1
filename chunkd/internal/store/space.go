package store

import (
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// maxReserve bounds what is left free on each filesystem for its other users, a
// master's log among them.
const maxReserve = 256 << 20

// Usage is the state of a store's space, in bytes.
type Usage struct {
	Capacity, Used, Free uint64
	Replicas             int
	FailedDisks          []string
}

// stat describes a volume's filesystem, without the reserve in Free.
func (s *Store) stat(v *volume) (host.Filesystem, error) {
	f, err := v.Disk.Stat(v.join(chunksDir))
	if err != nil {
		if !isShortage(err) {
			s.failVolume(v, err)
		}
		return f, wire.Errorf(wire.Kind_IO, "%v", err)
	}
	f.Free -= min(f.Free, f.Size/32, maxReserve)
	return f, nil
}

// Usage measures the store, and so notices a disk that has gone away.
func (s *Store) Usage() Usage {
	var u Usage
	counted := map[uint64]bool{}
	for _, v := range s.working() {
		if f, err := s.stat(v); err == nil && !counted[f.ID] {
			counted[f.ID] = true
			u.Capacity += f.Size
			u.Free += f.Free
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	u.Used, u.Replicas = s.used, len(s.index)
	if s.capacity > 0 {
		u.Capacity = min(u.Capacity, s.capacity)
		u.Free = min(u.Free, s.capacity-min(s.capacity, s.used))
	}
	for _, v := range s.volumes {
		if v.failed {
			u.FailedDisks = append(u.FailedDisks, v.Path)
		}
	}
	return u
}

// place chooses the disk for a new replica: the next in turn that has room for a
// whole chunk, or else the one with most room.
func (s *Store) place() (*volume, error) {
	var best *volume
	var most uint64
	working, turn := s.working(), s.turn.Add(1)
	for i := range uint64(len(working)) {
		v := working[(turn+i)%uint64(len(working))]
		f, err := s.stat(v)
		if err != nil {
			continue
		}
		if f.Free >= footprint(wire.ChunkSize) {
			return v, nil
		}
		if best == nil || f.Free > most {
			best, most = v, f.Free
		}
	}
	if best == nil {
		return nil, errNoDisk
	}
	return best, nil
}

// claim counts n more bytes as used, if they fit.
func (s *Store) claim(v *volume, n uint64) error {
	f, err := s.stat(v)
	if err != nil {
		return err
	}
	if f.Free < n {
		return wire.Errorf(wire.Kind_NO_SPACE, "the disk of %s is full; delete files or add a disk", v.Path)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.capacity > 0 && s.used+n > s.capacity {
		return wire.Errorf(wire.Kind_NO_SPACE, "its capacity of %d bytes is used up; delete files or raise it", s.capacity)
	}
	s.used += n
	return nil
}
