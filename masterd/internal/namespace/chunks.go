package namespace

import "github.com/gfs/gfs/fs/wire"

type chunk struct {
	refs   uint64 // Bytes of files that lie in it; shared bytes count each time.
	length uint32 // Whole blocks that are committed. A shorter replica is stale.
	copies uint8
	sealed bool
}

// openChunk is a write grant: only that session may commit bytes of the chunk.
type openChunk struct {
	session uint64
	chain   []string
}

// Chunk is what the log says of a chunk. Handles rise from 1 and are never reused.
type Chunk struct {
	Handle uint64
	Length uint32 // Committed, in whole blocks. It rises while the chunk is open.
	Copies int
	Chain  []string // Its writer's targets while it is open, and empty once sealed.
	// Stripe is set for a coded chunk, which has no replicas of its own, and for each of its shards.
	Stripe *wire.Stripe
}

// Coded reports whether this is a coded chunk, and not one of its shards.
func (c Chunk) Coded() bool { return c.Stripe != nil && c.Stripe.Handle == c.Handle }

// Stored returns the bytes in all its replicas or shards.
func (c Chunk) Stored() uint64 {
	if c.Coded() {
		return c.Stripe.Stored()
	}
	return uint64(c.Length) * uint64(c.Copies)
}

// Open reports whether the chunk may still grow.
func (c Chunk) Open() bool { return len(c.Chain) > 0 }

func (s *State) describe(handle uint64, c chunk) Chunk {
	return Chunk{handle, c.length, int(c.copies), s.open.at(handle).chain, s.stripe(handle)}
}

// Chunk finds one chunk, or one shard.
func (s *State) Chunk(handle uint64) (Chunk, bool) {
	if c, ok := s.chunks.get(handle); ok {
		return s.describe(handle, c), true
	}
	return s.shard(handle)
}

// Chunks returns up to limit chunks, from the given handle on. It leaves out shards.
func (s *State) Chunks(first uint64, limit int) []Chunk {
	var found []Chunk
	for handle, c := range s.chunks.from(first) {
		if len(found) == limit {
			break
		}
		found = append(found, s.describe(handle, c))
	}
	return found
}

// Unreferenced returns up to limit chunks that Collect would forget.
func (s *State) Unreferenced(limit int) []uint64 {
	if s.job != nil {
		return nil
	}
	return s.unreferenced.keys(0, limit)
}

func (m *Machine) storeChunk(handle uint64, c chunk) {
	m.work++
	m.chunks.set(handle, c)
	m.unreferenced.setIf(c.sealed && c.refs == 0, handle, struct{}{})
}

// refer adds to a chunk's refs, for a file that wants so many copies.
func (t *tx) refer(handle uint64, bytes int64, copies uint32) {
	if wire.IsInline(handle) {
		c, _ := t.inline.get(handle)
		t.storeInline(handle, inlineChunk{c.refs + uint64(bytes), c.bytes})
		return
	}
	c, _ := t.chunks.get(handle)
	revived := c.sealed && c.refs == 0 // A snapshot has copied what its files have lost since it began.
	c.refs += uint64(bytes)
	if shrunk := t.applied.Shrunk; (bytes < 0 || revived) && (len(shrunk) == 0 || shrunk[len(shrunk)-1] != handle) {
		t.applied.Shrunk = append(shrunk, handle)
	}
	if (copies > 0 && c.sealed || uint8(copies) > c.copies) && t.level >= BoundedLevel {
		t.wantedAt = t.State.applied
	}
	if uint8(copies) > c.copies {
		c.copies = uint8(copies)
		t.applied.Chunks = append(t.applied.Chunks, handle)
	}
	t.storeChunk(handle, c)
}

func (t *tx) allocate(op *wire.Allocate) error {
	if op.Copies < 1 || op.Copies > wire.MaxCopies || len(op.Chain) == 0 {
		return wire.Kind_INVALID
	}
	if c := t.sessions[t.Session]; c != nil {
		if c.chunks >= maxOpenChunks {
			return wire.Errorf(wire.Kind_UNAVAILABLE, "a client may have %d chunks open; write fewer files at once", maxOpenChunks)
		}
		c.chunks++
	}
	handle := t.nextHandle
	t.nextHandle++
	t.storeChunk(handle, chunk{copies: uint8(op.Copies)})
	t.open[handle] = openChunk{t.Session, op.Chain}
	t.result.Value, t.result.Chain = handle, op.Chain
	return nil
}

// mayCommit refuses bytes of a chunk that the session does not hold open. This
// is what fences a writer: what it sends after a seal is never referred to.
func (t *tx) mayCommit(handle uint64, offset, length uint32) error {
	if grant, ok := t.open[handle]; !ok || grant.session != t.Session {
		return wire.Errorf(wire.Kind_EXPIRED, "chunk %d is no longer open to this client", handle)
	}
	if length == 0 || uint64(offset)+uint64(length) > wire.ChunkSize {
		return wire.Errorf(wire.Kind_INVALID, "an extent lies outside its chunk")
	}
	return nil
}

// commit raises a chunk's length to cover e.
func (t *tx) commit(e extent) {
	c, _ := t.chunks.get(e.handle)
	c.length = max(c.length, uint32(wire.Blocks(int(e.chunkOffset+e.length))*wire.BlockSize))
	t.chunks.set(e.handle, c)
}

func (t *tx) sealOwn(handle uint64) error {
	if grant, ok := t.open[handle]; ok && grant.session == t.Session {
		t.seal(handle)
	}
	return nil
}

func (t *tx) seal(handle uint64) {
	if c := t.sessions[t.open[handle].session]; c != nil {
		c.chunks--
	}
	delete(t.open, handle)
	c, _ := t.chunks.get(handle)
	c.sealed = true
	t.storeChunk(handle, c)
	t.applied.Chunks = append(t.applied.Chunks, handle)
}

func (t *tx) collect(handles []uint64) {
	if t.job != nil {
		return // The snapshot's view may still refer to them.
	}
	for _, handle := range handles {
		if _, ok := t.unreferenced.get(handle); ok {
			t.unreferenced.delete(handle)
			if wire.IsInline(handle) {
				t.inline.delete(handle)
			} else if !t.keep(handle) {
				t.forgetChunk(handle)
			}
		}
	}
}

// recopy raises the copies of a file's chunks, as far as the command's budget goes. The
// compactor sees to the rest, and to chunks that have more than they need.
func (t *tx) recopy(n *node) {
	if n.Stored == 0 {
		return
	}
	t.applied.Rewanted = append(t.applied.Rewanted, n.Ino)
	if t.level >= BoundedLevel {
		t.wantedAt = t.State.applied
	}
	for e := range t.extentsIn(n.Ino, 0, n.Size) {
		if !t.spend() {
			return
		}
		t.refer(e.handle, 0, n.Copies)
	}
}

func (t *tx) setWantedCopies(op *wire.SetWantedCopies) {
	for _, want := range op.Chunks {
		c, ok := t.chunks.get(want.Handle)
		if ok && (uint8(want.Copies) > c.copies || c.sealed && t.wantedAt <= op.Applied) {
			c.copies = uint8(want.Copies)
			t.chunks.set(want.Handle, c)
			t.applied.Chunks = append(t.applied.Chunks, want.Handle)
		}
	}
}

// setChunkCopies is only in logs of the first release.
func (t *tx) setChunkCopies(op *wire.SetChunkCopies) {
	if c, ok := t.chunks.get(op.Handle); ok && c.refs == op.Refs {
		c.copies = uint8(op.Copies)
		t.chunks.set(op.Handle, c)
		t.applied.Chunks = append(t.applied.Chunks, op.Handle)
	}
}
