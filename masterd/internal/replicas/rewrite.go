package replicas

import (
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// rewriteRoom returns the longest chunk that the compactor can build on the server.
func (s *server) rewriteRoom() uint64 {
	const overhead = 128 << 10 // More than a replica's header and checksums.
	if s.state != up || s.draining {
		return 0
	}
	room := s.free + s.reserve
	return min(room-min(room, s.incoming+overhead), wire.ChunkSize)
}

// RewriteRooms returns, for one copy, for two and so on, the longest chunk that
// PlaceRewrite would place. It has an element for each server that may be given chunks.
func (t *Table) RewriteRooms() (rooms []uint64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.servers {
		if s.state == up && !s.draining {
			rooms = append(rooms, s.rewriteRoom())
		}
	}
	slices.Sort(rooms)
	slices.Reverse(rooms)
	return rooms
}

// PlaceRewrite chooses the servers for a chunk of the compactor's, as many as there are
// but never fewer than MinCopies. They count as having it until release is called.
func (t *Table) PlaceRewrite(copies int, length uint32) (chain []string, release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	able := slices.DeleteFunc(slices.Clone(t.servers), func(s *server) bool { return s.rewriteRoom() < uint64(length) })
	roomy := slices.DeleteFunc(slices.Clone(able), func(s *server) bool { return !s.takes(length) })
	chosen := extend(extend(nil, roomy, copies), able, copies)
	if len(chosen) < min(t.cfg.MinCopies, copies) {
		chosen = nil
	}
	for _, s := range chosen {
		s.incoming += uint64(length)
	}
	return addresses(chosen), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, s := range chosen {
			s.incoming -= uint64(length)
		}
	}
}

// Collecting reports whether chunkservers have yet to report replicas. A rewrite could
// then replace more copies than it knows of.
func (t *Table) Collecting() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.collecting
}
