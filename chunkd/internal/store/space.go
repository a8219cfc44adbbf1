package store

import (
	"math"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// maxLeftFree bounds what is left free on each filesystem for its other users, a
// master's log among them.
const maxLeftFree = 256 << 20

// reserveOf returns how much of a capacity only the compactor may use. It must copy
// what is live in a chunk before it can free the chunk, so that is one chunk's worth.
func reserveOf(capacity uint64) uint64 { return min(capacity/6, wire.ChunkSize+wire.FrameSize) }

// usable takes the reserve of a capacity from what is free in it.
func usable(free, capacity uint64) uint64 { return free - min(free, reserveOf(capacity)) }

// Usage is the state of a store's space, in bytes.
type Usage struct {
	Capacity, Used, Free uint64
	Reserve              uint64 // Room besides Free that only Rewrite may use.
	Replicas             int
	FailedDisks          []string
}

// stat describes a volume's filesystem, without what is left to others in Free.
func (s *Store) stat(v *volume) (host.Filesystem, error) {
	f, err := v.Disk.Stat(v.join(chunksDir))
	if err != nil {
		if !isShortage(err) {
			s.failVolume(v, err)
		}
		return f, wire.Errorf(wire.Kind_IO, "%v", err)
	}
	f.Free -= min(f.Free, f.Size/32, maxLeftFree)
	return f, nil
}

// Usage measures the store, and so notices a disk that has gone away.
func (s *Store) Usage() Usage {
	var u Usage
	var room uint64
	counted := map[uint64]bool{}
	for _, v := range s.working() {
		if f, err := s.stat(v); err == nil && !counted[f.ID] {
			counted[f.ID] = true
			u.Capacity += f.Size
			u.Free, room = u.Free+usable(f.Free, f.Size), room+f.Free
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	u.Used, u.Replicas = s.used, len(s.index)
	if s.capacity > 0 {
		u.Capacity = min(u.Capacity, s.capacity)
		left := s.capacity - min(s.capacity, s.used)
		u.Free, room = min(u.Free, usable(left, s.capacity)), min(room, left)
	}
	u.Reserve = min(room-u.Free, reserveOf(math.MaxUint64))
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
		if usable(f.Free, f.Size) >= footprint(wire.ChunkSize) {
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
func (s *Store) claim(v *volume, n uint64, mayUseReserve bool) error {
	f, err := s.stat(v)
	if err != nil {
		return err
	}
	fits := func(free, capacity uint64) bool { return n <= usable(free, capacity) || mayUseReserve && n <= free }
	if !fits(f.Free, f.Size) {
		return wire.Errorf(wire.Kind_NO_SPACE, "the disk of %s is full; delete files or add a disk", v.Path)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.capacity > 0 && !fits(s.capacity-min(s.capacity, s.used), s.capacity) {
		return wire.Errorf(wire.Kind_NO_SPACE, "its capacity of %d bytes is used up; delete files or raise it", s.capacity)
	}
	s.used += n
	return nil
}
