package replicas

import (
	"math"
	"slices"
	"sort"

	"github.com/gfs/gfs/fs/wire"
)

// record is one replica, in eight bytes.
type record struct {
	low    uint8 // The handle's place in its page.
	state  uint8 // A wire.Replica_State other than GONE.
	slot   uint16
	length uint32
}

func (r record) damaged() bool { return r.state == uint8(wire.Replica_DAMAGED) }

// covers reports whether the replica reaches the chunk's committed length.
func (r record) covers(c Chunk) bool {
	return r.length >= c.Length || r.state == uint8(wire.Replica_WRITING)
}

// run is one run of a server's heartbeats. A record belongs to the last run
// that reported it, so retiring a run drops what the next did not repeat.
type run struct {
	server  *server // Nil once retired: the records are void, and await a sweep.
	slot    uint16
	records int
}

// index holds every replica. There is no list by server, which would double
// its size: a server's change of state, which is rare, costs a sweep instead.
type index struct {
	pages map[uint64][]record // By handle/pageSize, each sorted by low.
	runs  []*run              // By slot.
}

// begin returns a new run, or nil if every slot is taken.
func (x *index) begin(s *server) *run {
	slot := slices.IndexFunc(x.runs, func(r *run) bool { return r.server == nil && r.records == 0 })
	if slot < 0 {
		if slot = len(x.runs); slot > math.MaxUint16 {
			return nil
		}
		x.runs = append(x.runs, nil)
	}
	x.runs[slot] = &run{server: s, slot: uint16(slot)}
	return x.runs[slot]
}

// server returns the record's location, or nil if the record is void.
func (x *index) server(r record) *server { return x.runs[r.slot].server }

func span(page []record, handle uint64) (start, end int) {
	low := uint8(handle % pageSize)
	start = sort.Search(len(page), func(i int) bool { return page[i].low >= low })
	for end = start; end < len(page) && page[end].low == low; {
		end++
	}
	return start, end
}

// records returns a chunk's records, void ones too, valid until the next change.
func (x *index) records(handle uint64) []record {
	page := x.pages[handle/pageSize]
	start, end := span(page, handle)
	return page[start:end]
}

func (x *index) find(handle uint64, s *server) (record, bool) {
	for _, r := range x.records(handle) {
		if x.server(r) == s {
			return r, true
		}
	}
	return record{}, false
}

// set replaces what is known of the replica on s.
func (x *index) set(handle uint64, s *server, state wire.Replica_State, length uint32) {
	key := handle / pageSize
	page := x.pages[key]
	start, end := span(page, handle)
	for start < end && x.server(page[start]) != s {
		start++
	}
	if end = min(start+1, end); start < end {
		x.runs[page[start].slot].records--
	}
	if state == wire.Replica_GONE {
		x.store(key, slices.Delete(page, start, end))
		return
	}
	current := s.runs[len(s.runs)-1]
	current.records++
	x.store(key, slices.Replace(page, start, end, record{uint8(handle % pageSize), uint8(state), current.slot, length}))
}

func (x *index) store(key uint64, page []record) {
	switch {
	case len(page) == 0:
		delete(x.pages, key)
	case len(page) < cap(page)*2/5:
		x.pages[key] = slices.Clone(page)
	default:
		x.pages[key] = page
	}
}

// sweep adds to touched the chunks of one page that have a record in a marked
// slot, and drops those records if they are void.
func (x *index) sweep(key uint64, marked *[math.MaxUint16 + 1]bool, touched *handleSet) {
	page := x.pages[key]
	kept := page[:0]
	for _, r := range page {
		if marked[r.slot] {
			touched.add(key*pageSize + uint64(r.low))
			if x.server(r) == nil {
				x.runs[r.slot].records--
				continue
			}
		}
		kept = append(kept, r)
	}
	if len(kept) < len(page) {
		x.store(key, kept)
	}
}
