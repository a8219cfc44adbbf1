package replicas

import (
	"slices"
	"sync"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// replicaOverhead is more than a replica's header and checksums.
const replicaOverhead = 128 << 10

// rewriteRoom returns how much the compactor can build on the server.
func (s *server) rewriteRoom() uint64 {
	room := s.free + s.reserve
	return room - min(room, s.incoming+replicaOverhead)
}

// rewriters returns the servers that may be given chunks or, if coding, shards.
func (t *Table) rewriters(coding bool) []*server {
	return slices.DeleteFunc(slices.Clone(t.servers), func(s *server) bool { return s.state != up || s.draining || coding && !s.codes() })
}

// Rooms has the room that the compactor has on each server, the largest first.
type Rooms struct{ Replicas, Shards []uint64 }

// RewriteRooms returns them as they are now, with or without the servers' reserves.
func (t *Table) RewriteRooms(reserves bool) Rooms {
	t.mu.RLock()
	defer t.mu.RUnlock()
	of := func(servers []*server) (rooms []uint64) {
		for _, s := range servers {
			room := s.rewriteRoom()
			if !reserves {
				room -= min(room, s.reserve)
			}
			rooms = append(rooms, room)
		}
		slices.Sort(rooms)
		slices.Reverse(rooms)
		return rooms
	}
	return Rooms{of(t.rewriters(false)), of(t.rewriters(true))}
}

// Longest returns the longest chunk that can be placed in a form.
func (r Rooms) Longest(f namespace.Form) uint64 {
	data, shards := uint64(f.Code.Data), f.Code.Shards()
	switch {
	case data == 0 && len(r.Replicas) > 0:
		return min(r.Replicas[min(int(f.Copies), len(r.Replicas))-1], wire.ChunkSize)
	case data == 0 || len(r.Shards) < shards:
		return 0
	}
	shard := r.Shards[shards-1]
	if f.Code.Compress { // One server has the whole of it for a while, beside its shard.
		shard = (shard - min(shard, replicaOverhead)) / (data + 1)
	}
	return min(shard/wire.BlockSize*wire.BlockSize*data, wire.ChunkSize)
}

// PlaceRewrite chooses the servers for a chunk of the compactor's, as many as there are
// but never fewer than MinCopies. They count as having it until release is first called.
func (t *Table) PlaceRewrite(copies int, length uint32) (chain []string, release func()) {
	return t.placeRewrite(false, min(t.cfg.MinCopies, copies), copies, length)
}

// PlaceShards is PlaceRewrite for work that needs CodingLevel. It chooses all the servers or none.
func (t *Table) PlaceShards(shards int, length uint32) (chain []string, release func()) {
	return t.placeRewrite(true, shards, shards, length)
}

func (t *Table) placeRewrite(coding bool, fewest, most int, length uint32) (chain []string, release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	able := slices.DeleteFunc(t.rewriters(coding), func(s *server) bool { return s.rewriteRoom() < uint64(length) })
	roomy := slices.DeleteFunc(slices.Clone(able), func(s *server) bool { return !s.takes(length) })
	chosen := extend(extend(nil, roomy, most), able, most)
	if len(chosen) < fewest {
		chosen = nil
	}
	for _, s := range chosen {
		s.incoming += uint64(length)
	}
	return addresses(chosen), sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, s := range chosen {
			s.incoming -= uint64(length)
		}
	})
}

// Collecting reports whether chunkservers have yet to report replicas. A rewrite could
// then replace more copies than it knows of.
func (t *Table) Collecting() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.collecting
}
