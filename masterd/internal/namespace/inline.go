package namespace

import (
	"iter"

	"github.com/gfs/gfs/fs/wire"
)

// A small write may bring its bytes along, and is then durable with its command. They become an inline
// chunk, which extents refer to like any other, so that clones, snapshots and quotas need know nothing of it.
// It has a table and handles of its own, so nothing that looks after replicas ever meets it. Relocate moves its
// extents to chunkservers, and Collect forgets it. No backup holds it back, since a backup has its bytes.

type inlineChunk struct {
	refs  uint64
	bytes *wire.Inline // It never changes.
}

func (c inlineChunk) text() int { return len(c.bytes.Data) }

func codeInline(c *codec, k *inlineChunk) {
	numbers(c, &k.refs)
	message(c, &k.bytes)
}

// InlineBytes returns what the inline chunks take in memory.
func (v *View) InlineBytes() uint64 { return uint64(v.inline.count*inlineBytes + v.inline.bytes) }

// InlineChunks yields those that are in use, the oldest first.
func (v *View) InlineChunks() iter.Seq2[uint64, *wire.Inline] {
	return func(yield func(uint64, *wire.Inline) bool) {
		for handle, c := range v.inline.from(0) {
			if c.refs > 0 && !yield(handle, c.bytes) {
				return
			}
		}
	}
}

// InlineOf returns the bytes of an extent that lies in an inline chunk.
func (v *View) InlineOf(e *wire.Extent) *wire.Inline {
	c, _ := v.inline.get(e.Handle)
	return c.bytes.Part(e.ChunkOffset, e.Length)
}

// InlineAt reports whether the first extent of a file from an offset on lies in an inline chunk.
func (v *View) InlineAt(ino, offset uint64) bool {
	for e := range v.extentsIn(ino, offset, wire.MaxFileSize) {
		return wire.IsInline(e.handle)
	}
	return false
}

func (m *Machine) storeInline(handle uint64, c inlineChunk) {
	m.work++
	m.inline.set(handle, c)
	m.unreferenced.setIf(c.refs == 0, handle, struct{}{})
}

func (t *tx) writeInline(op *wire.WriteInline) error {
	size := uint64(len(op.Inline.GetData()))
	if op.Write == nil || size == 0 || size > wire.MaxInline {
		return wire.Errorf(wire.Kind_INVALID, "an inline write has from 1 to %d bytes", wire.MaxInline)
	}
	n, err := t.mayWrite(op.Write, func(e *wire.Extent) error {
		if e.Handle != 0 || e.Length == 0 || uint64(e.ChunkOffset)+uint64(e.Length) > size {
			return wire.Errorf(wire.Kind_INVALID, "an extent lies outside its inline bytes")
		}
		return nil
	})
	if err != nil {
		return err
	}
	handle := wire.FirstInline + t.nextInline
	t.nextInline++
	t.storeInline(handle, inlineChunk{bytes: op.Inline})
	for _, e := range op.Write.Extents {
		t.place(n, extent{n.Ino, t.result.Value + e.Offset, handle, e.ChunkOffset, e.Length})
	}
	t.modified(n)
	t.put(n)
	return nil
}
