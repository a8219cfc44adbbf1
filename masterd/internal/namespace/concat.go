package namespace

import (
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

var errConcatTooBig = wire.Errorf(wire.Kind_TOO_BIG, "one step joins at most %d files with %d extents in all", wire.MaxOps, wire.MaxExtents)

func (t *tx) concat(op *wire.Concat) error {
	n, err := t.writable(op.Ino)
	if err != nil {
		return err
	} else if len(op.Sources) > wire.MaxOps {
		return errConcatTooBig
	}
	var sources []*slot
	var added []extent
	size, stored, d, seen := n.Size, uint64(0), t.demand(), map[uint64]bool{n.Ino: true}
	for _, source := range op.Sources {
		s, err := t.concatSource(source, seen)
		if err != nil {
			return err
		} else if err := checkRange(size, s.child.Size); err != nil {
			return err
		}
		for e := range t.extentsIn(s.child.Ino, 0, s.child.Size) {
			if len(added) == wire.MaxExtents {
				return errConcatTooBig
			}
			e.ino, e.offset = n.Ino, size+e.offset
			added = append(added, e)
		}
		d.add(s.dir.Ino, t.weight(s.child.Ino).times(-1))
		sources, size, stored = append(sources, s), size+s.child.Size, stored+s.child.Stored
	}
	if err := d.grow(n, int64(stored)).check(); err != nil {
		return err
	}
	for _, e := range added {
		t.share(e, n)
	}
	n.Size, n.Stored = size, n.Stored+stored
	t.modified(n)
	t.put(n)
	for _, s := range sources {
		t.moveToTrash(t.reload(s))
	}
	return nil
}

// concatSource returns the slot of a file that the caller may read and remove, and adds it to seen.
func (t *tx) concatSource(source *wire.Concat_Source, seen map[uint64]bool) (*slot, error) {
	s, err := t.slot(source.Parent, source.Name)
	if err == nil {
		err = t.mayTrashFile(s)
	}
	if err != nil {
		return nil, err
	} else if seen[s.child.Ino] {
		return nil, wire.Errorf(wire.Kind_INVALID, "%q is named twice among the target and the sources", source.Name)
	}
	seen[s.child.Ino] = true
	return s, s.child.permitOpen(t.Cred, posix.Read)
}
