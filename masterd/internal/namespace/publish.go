package namespace

import (
	"bytes"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// maxPublishedXattrs bounds the work of one Publish.
const maxPublishedXattrs = 64

var errOtherVersion = wire.Errorf(wire.Kind_EXIST, "the name means another file, or the file has changed")

// holds checks a condition on what a name means. Nil always holds.
func (s *slot) holds(want *wire.FileVersion) error {
	switch n := s.child; {
	case want == nil, n == nil && want.Ino == 0:
		return nil
	case n == nil:
		return wire.Kind_NOT_EXIST
	case want.Ino == 0:
		return wire.Kind_EXIST
	case n.Ino != want.Ino || n.Generation != want.Generation || n.Size != want.Size:
		return errOtherVersion
	}
	return nil
}

// reload returns a slot that has been checked as it is now, after changes through other slots.
func (t *tx) reload(s *slot) *slot {
	now := &slot{name: s.name}
	if now.dir, _ = t.node(s.dir.Ino); s.child != nil {
		now.child, _ = t.node(s.child.Ino)
	}
	return now
}

// mayTrashFile checks that the caller may take a name away from what is not a directory.
func (t *tx) mayTrashFile(s *slot) error {
	switch err := t.mayEmpty(s); {
	case err != nil:
		return err
	case s.child.ReadOnly:
		return errReadOnly
	case posix.IsDir(s.child.Attr):
		return wire.Kind_IS_DIR
	}
	return nil
}

func (t *tx) publishFile(op *wire.Publish) error {
	n, err := t.unnamed(op.Ino, op.Xattrs)
	if err != nil {
		return err
	}
	to, err := t.slot(op.Parent, op.Name)
	if err != nil {
		return err
	}
	if err = t.mayChange(to.dir); err == nil {
		err = to.holds(op.Replaces)
	}
	if err != nil {
		return err
	}
	d := t.demand().add(op.Parent, t.weight(n.Ino))
	if to.child != nil {
		if err := t.mayTrashFile(to); err != nil {
			return err
		}
		d.add(op.Parent, t.weight(to.child.Ino).times(-1))
	}
	var spent *slot
	if op.Directory != 0 {
		if spent, err = t.spentDirectory(op.Directory, op.Parent); err != nil {
			return err
		}
		d.add(spent.dir.Ino, t.weight(op.Directory).times(-1))
	}
	if err := d.check(); err != nil {
		return err
	}
	if to.child != nil {
		t.moveToTrash(to)
	}
	n.Nlink, n.linkable = 1, false
	t.add(to.dir, to.name, n)
	t.result.Attr = n.Attr
	if spent != nil {
		spent = t.reload(spent)
		t.detach(spent.dir, spent.name, spent.child)
		spent.child.dropLink()
		t.put(spent.child)
	}
	return nil
}

// unnamed returns a file that the caller may publish, with attributes that are not stored yet.
func (t *tx) unnamed(ino uint64, xattrs []*wire.Xattr) (*node, error) {
	n, err := t.mutable(ino)
	switch {
	case err != nil:
		return nil, err
	case !n.linkable:
		return nil, wire.Errorf(wire.Kind_INVALID, "only a file that has never had a name can be published")
	case !posix.Owns(t.Cred, n.Attr):
		return nil, wire.Kind_NOT_PERMITTED
	case len(xattrs) > maxPublishedXattrs:
		return nil, wire.Errorf(wire.Kind_TOO_BIG, "a file is published with at most %d extended attributes", maxPublishedXattrs)
	}
	for _, x := range xattrs {
		if !bytes.HasPrefix(x.Name, []byte("user.")) {
			return nil, wire.Errorf(wire.Kind_UNSUPPORTED, "a file is published only with extended attributes of the namespace user")
		} else if err := t.maySetXattr(n, &wire.SetXattr{Name: x.Name, Value: x.Value}); err != nil {
			return nil, err
		}
		n.setXattr(string(x.Name), x.Value)
	}
	return n, n.checkXattrBytes()
}

// spentDirectory returns the slot of a directory that the caller may delete whole, while it publishes a file in into.
func (t *tx) spentDirectory(ino, into uint64) (*slot, error) {
	dir, err := t.dir(ino, 0)
	switch {
	case err != nil:
		return nil, err
	case dir.ReadOnly || !isLive(ino):
		return nil, errReadOnly
	case dir.Nlink == 0:
		return nil, wire.Kind_NOT_EXIST
	case t.seriesIn(ino) > 0:
		return nil, errHasSnapshots
	}
	for above := range t.ancestry(into) {
		if above == ino {
			return nil, wire.Errorf(wire.Kind_INVALID, "a file cannot be published in the directory that is deleted with that")
		}
	}
	s, err := t.slot(dir.Parent, []byte(dir.name))
	if err == nil {
		err = t.mayEmpty(s)
	}
	if err == nil {
		err = t.mayDiscardTree(dir)
	}
	return s, err
}

func (t *tx) removeUnchanged(op *wire.RemoveUnchanged) error {
	s, err := t.slot(op.Parent, op.Name)
	if err == nil {
		err = t.mayEmpty(s)
	}
	if err == nil {
		err = s.holds(op.Version)
	}
	switch {
	case err != nil:
		return err
	case !posix.IsDir(s.child.Attr):
		return t.remove(&wire.Remove{Parent: op.Parent, Name: op.Name, What: wire.Remove_FILE})
	case s.child.Ctime != op.Ctime:
		return errOtherVersion
	}
	return t.remove(&wire.Remove{Parent: op.Parent, Name: op.Name, What: wire.Remove_EMPTY_DIR})
}
