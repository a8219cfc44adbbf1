package namespace

import (
	"cmp"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// A coded chunk is a row of the table of chunks like any other, and has a stripe besides. Its shards
// have handles but no rows, so they live and die with it.

// Form is how a chunk is stored: with a code, or else as so many copies.
type Form struct {
	Code   wire.Code
	Copies uint8
}

// Survives returns how many chunkservers may be lost.
func (f Form) Survives() int { return max(int(f.Code.Parity), int(f.Copies)-1) }

// Cost returns the bytes stored for each byte, before compression.
func (f Form) Cost() float64 {
	if f.Code.Data == 0 {
		return float64(f.Copies)
	}
	return float64(f.Code.Shards()) / float64(f.Code.Data)
}

func (f Form) compare(g Form) int {
	key := func(f Form) []uint8 {
		if f.Code.Compress {
			return []uint8{f.Code.Data, f.Code.Parity, f.Copies, 1}
		}
		return []uint8{f.Code.Data, f.Code.Parity, f.Copies, 0}
	}
	if f == g {
		return 0
	}
	return slices.Compare(key(f), key(g))
}

// stripeRow has the handle beside the stripe, so that a search follows no pointer. A stripe never changes.
type stripeRow struct {
	handle uint64
	stripe *wire.Stripe
}

func compareStripes(a, b stripeRow) int { return cmp.Compare(a.handle, b.handle) }

// stripe returns nil unless the handle is a coded chunk's.
func (v *View) stripe(handle uint64) *wire.Stripe {
	if v.stripes.count == 0 {
		return nil
	}
	row, _ := v.stripes.get(stripeRow{handle: handle})
	return row.stripe
}

func (v *View) formOf(handle uint64) Form {
	if s := v.stripe(handle); s != nil {
		return Form{Code: s.Code()}
	}
	c, _ := v.chunks.get(handle)
	return Form{Copies: c.copies}
}

// shard finds a shard, which is like a sealed chunk that wants one copy.
func (v *View) shard(handle uint64) (Chunk, bool) {
	if s := v.stripes.floor(stripeRow{handle: handle}).stripe; s != nil && handle < s.Shard(s.Shards()) {
		return ShardOf(s, s.Index(handle)), true
	}
	return Chunk{Handle: handle}, false
}

// ShardOf returns one shard of a stripe.
func ShardOf(s *wire.Stripe, index int) Chunk {
	return Chunk{Handle: s.Shard(index), Length: s.ShardLength, Copies: 1, Stripe: s}
}

// codedTotals adds up the stripes.
type codedTotals struct {
	bytes, stored uint64
	byShards      [wire.MaxShards + 1]int
}

// Coded takes O(1).
func (s *State) Coded() *wire.CodingStatus {
	status := &wire.CodingStatus{Chunks: uint64(s.stripes.count), Bytes: s.coded.bytes, Stored: s.coded.stored}
	for shards, n := range s.coded.byShards {
		if n > 0 {
			status.Widest = uint32(shards)
		}
	}
	return status
}

func (m *Machine) addStripe(row stripeRow) {
	m.stripes.set(row)
	m.coded.bytes, m.coded.stored = m.coded.bytes+uint64(row.stripe.Length), m.coded.stored+row.stripe.Stored()
	m.coded.byShards[row.stripe.Shards()]++
}

func codeStripe(c *codec, row *stripeRow) {
	if message(c, &row.stripe); c.err == nil && row.stripe.Check() != nil {
		c.fail(errDamaged)
	}
	row.handle = row.stripe.Handle
}

// makeStripe leaves the coded chunk open, for Relocate.
func (t *tx) makeStripe(s *wire.Stripe) error {
	if err := s.Check(); err != nil || len(s.Digests) == 0 {
		return cmp.Or(err, error(wire.Kind_INVALID))
	}
	for handle := s.Handle; handle < s.Shard(s.Shards()); handle++ {
		c, _ := t.chunks.get(handle)
		if grant, open := t.open[handle]; !open || grant.session != 0 || c.length > 0 {
			return wire.Errorf(wire.Kind_EXPIRED, "chunk %d is not open and empty", handle)
		}
	}
	for i := range s.Shards() {
		delete(t.open, s.Shard(i))
		t.chunks.delete(s.Shard(i))
		t.applied.Chunks = append(t.applied.Chunks, s.Shard(i))
	}
	t.storeChunk(s.Handle, chunk{length: s.Length, copies: 1})
	t.addStripe(stripeRow{s.Handle, s})
	return nil
}

// forgetChunk makes garbage of a chunk's replicas, or of its shards.
func (t *tx) forgetChunk(handle uint64) {
	t.chunks.delete(handle)
	t.applied.Chunks = append(t.applied.Chunks, handle)
	s := t.stripe(handle)
	if s == nil {
		return
	}
	t.stripes.delete(stripeRow{handle: handle})
	t.coded.bytes, t.coded.stored = t.coded.bytes-uint64(s.Length), t.coded.stored-s.Stored()
	t.coded.byShards[s.Shards()]--
	for i := range s.Shards() {
		t.applied.Chunks = append(t.applied.Chunks, s.Shard(i))
	}
}
