package namespace

import (
	"cmp"
	"iter"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

type extent struct {
	ino, offset, handle uint64
	chunkOffset, length uint32
}

func (e extent) end() uint64 { return e.offset + uint64(e.length) }

// clip returns the part of e within [start, end), which it overlaps.
func (e extent) clip(start, end uint64) extent {
	start, end = max(start, e.offset), min(end, e.end())
	return extent{e.ino, start, e.handle, e.chunkOffset + uint32(start-e.offset), uint32(end - start)}
}

// precedes reports whether e and next could be one extent.
func (e extent) precedes(next extent) bool {
	return e.ino == next.ino && e.end() == next.offset && e.handle == next.handle && e.chunkOffset+e.length == next.chunkOffset
}

func (e extent) wire() *wire.Extent {
	return &wire.Extent{Offset: e.offset, Handle: e.handle, ChunkOffset: e.chunkOffset, Length: e.length}
}

// extentsIn yields, whole and in order, the extents that overlap [start, end).
func (v *View) extentsIn(ino, start, end uint64) iter.Seq[extent] {
	return func(yield func(extent) bool) {
		if start >= end {
			return
		} else if wire.InSnapshot(ino) {
			v.yieldPastExtents(ino, start, end, yield)
			return
		}
		if start > 0 {
			if e := v.extents.floor(extent{ino: ino, offset: start}); e.ino == ino && e.end() > start {
				start = e.offset
			}
		}
		for e := range v.extents.from(extent{ino: ino, offset: start}) {
			if e.ino != ino || e.offset >= end || !yield(e) {
				return
			}
		}
	}
}

// unmap makes [start, end) a hole, and returns how many bytes it held. What the
// command's budget does not cover becomes loose.
func (t *tx) unmap(ino, start, end uint64) (freed uint64) {
	var found []extent
	var rest *extent
	for e := range t.extentsIn(ino, start, end) {
		if len(found) > 0 && !t.spend() {
			rest = new(e)
			break
		}
		found = append(found, e)
	}
	if rest != nil {
		last := t.extents.floor(extent{ino: ino, offset: end - 1}) // It may go on past the end.
		found, freed = append(found, last), t.loosen(*rest, last)
	}
	for _, e := range found {
		if e.offset < start {
			t.extents.set(e.clip(0, start))
		} else {
			t.deleteExtent(e)
		}
		if e.end() > end {
			t.addExtent(e.clip(end, e.end()))
		}
		gone := e.clip(start, end).length
		t.refer(e.handle, -int64(gone), 0)
		freed += uint64(gone)
	}
	return freed
}

// fill puts e into a hole, and joins it to its neighbours if it can.
func (t *tx) fill(e extent, copies uint32) {
	t.refer(e.handle, int64(e.length), copies)
	if next, ok := t.extents.get(extent{ino: e.ino, offset: e.end()}); ok && e.precedes(next) {
		t.deleteExtent(next)
		e.length += next.length
	}
	if last := t.extents.floor(e); last.precedes(e) {
		last.length += e.length
		t.extents.set(last)
	} else {
		t.addExtent(e)
	}
}

// share is fill for bytes that another file has, which may want another code.
func (t *tx) share(e extent, n *node) {
	if t.fill(e, n.Copies); t.policies.count+t.stripes.count > 0 {
		t.applied.Shrunk = append(t.applied.Shrunk, e.handle)
	}
}

// cut makes a range of a file a hole, for new contents or for good.
func (t *tx) cut(n *node, start, end uint64) {
	if start >= n.Size {
		return
	}
	t.saveRange(n.Ino, start, end, always)
	n.Stored -= t.unmap(n.Ino, start, end)
	n.Generation++
}

func (t *tx) writable(ino uint64) (*node, error) {
	n, err := t.mutable(ino)
	if err != nil {
		return nil, err
	}
	return n, n.permitOpen(t.Cred, posix.Write)
}

func checkRange(offset, length uint64) error {
	if offset > wire.MaxFileSize || length > wire.MaxFileSize-offset {
		return wire.Kind_FILE_TOO_BIG
	}
	return nil
}

// mayWrite returns the file of a write whose extents all pass a check. The result's value is what their offsets count from.
func (t *tx) mayWrite(op *wire.Write, check func(*wire.Extent) error) (*node, error) {
	n, err := t.writable(op.Ino)
	if err != nil {
		return nil, err
	}
	if op.Append {
		t.result.Value = n.Size
	}
	if len(op.Extents) > wire.MaxExtents {
		return nil, wire.Kind_TOO_BIG
	}
	for _, e := range op.Extents {
		if err := cmp.Or(checkRange(e.Offset, t.result.Value+uint64(e.Length)), check(e)); err != nil {
			return nil, err
		}
	}
	return n, t.affordWrite(n, op)
}

// place makes e part of a file, in place of what was there.
func (t *tx) place(n *node, e extent) {
	t.cut(n, e.offset, e.end())
	t.fill(e, n.Copies)
	n.Stored += uint64(e.length)
	n.Size = max(n.Size, e.end())
}

func (t *tx) write(op *wire.Write) error {
	n, err := t.mayWrite(op, func(e *wire.Extent) error { return t.mayCommit(e.Handle, e.ChunkOffset, e.Length) })
	if err != nil {
		return err
	}
	for _, w := range op.Extents {
		e := extent{n.Ino, t.result.Value + w.Offset, w.Handle, w.ChunkOffset, w.Length}
		t.commit(e)
		t.place(n, e)
	}
	t.modified(n)
	t.put(n)
	return nil
}

func (t *tx) punch(op *wire.Punch) error {
	n, err := t.writable(op.Ino)
	if err != nil {
		return err
	}
	if err := checkRange(op.Offset, op.Length); err != nil {
		return err
	}
	t.cut(n, op.Offset, op.Offset+op.Length)
	t.modified(n)
	t.put(n)
	return nil
}

func (t *tx) clone(op *wire.Clone) error {
	source, err := t.get(op.Source)
	if err != nil {
		return err
	}
	if err := source.permitOpen(t.Cred, posix.Read); err != nil {
		return err
	}
	n, err := t.writable(op.Ino)
	if err != nil || op.SourceOffset >= source.Size || op.Length == 0 {
		return err
	}
	start, end := op.SourceOffset, op.SourceOffset+min(op.Length, source.Size-op.SourceOffset)
	if err := checkRange(op.Offset, end-start); err != nil {
		return err
	}
	if op.Source == op.Ino && op.Offset < end && start < op.Offset+(end-start) {
		return wire.Errorf(wire.Kind_INVALID, "the ranges overlap")
	}
	var shared []extent
	for e := range t.extentsIn(op.Source, start, end) {
		if len(shared) == wire.MaxExtents {
			end = e.offset
			break
		}
		shared = append(shared, e.clip(start, end))
	}
	if err := t.affordClone(n, op.Offset, op.Offset+end-start, shared); err != nil {
		return err
	}
	t.result.Value = end - start
	t.cut(n, op.Offset, op.Offset+t.result.Value)
	for _, e := range shared {
		e.ino, e.offset = n.Ino, e.offset-start+op.Offset
		t.share(e, n)
		n.Stored += uint64(e.length)
	}
	n.Size = max(n.Size, op.Offset+t.result.Value)
	t.modified(n)
	t.put(n)
	return nil
}
