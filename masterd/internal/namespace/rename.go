package namespace

import (
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

func (t *tx) rename(op *wire.Rename, whiteout bool) error {
	from, err := t.slot(op.Parent, op.Name)
	if err != nil {
		return err
	}
	to, err := t.slot(op.NewParent, op.NewName)
	if err != nil {
		return err
	}
	if op.Parent == op.NewParent {
		to.dir = from.dir
	}
	switch {
	case op.NoReplace && op.Exchange:
		return wire.Kind_INVALID
	case from.child == nil, op.Exchange && to.child == nil:
		return wire.Kind_NOT_EXIST
	case op.NoReplace && to.child != nil:
		return wire.Kind_EXIST
	case to.child != nil && to.child.Ino == from.child.Ino:
		return nil
	}
	if err := t.mayMove(from, to.dir); err != nil {
		return err
	}
	switch {
	case op.Exchange:
		err = t.mayMove(to, from.dir)
	case to.child != nil:
		err = t.mayReplace(to, from)
	default:
		err = t.mayChange(to.dir)
	}
	if err != nil {
		return err
	}
	if err := t.affordMove(from, to, op.Exchange, whiteout); err != nil {
		return err
	}
	t.detach(from.dir, from.name, from.child)
	if op.Exchange {
		t.detach(to.dir, to.name, to.child)
		t.add(from.dir, from.name, to.child)
	} else if to.child != nil {
		t.moveToTrash(to)
	}
	t.add(to.dir, to.name, from.child)
	if whiteout {
		t.add(from.dir, from.name, &node{Attr: posix.NewAttr(from.dir.Attr, &wire.Create{Ino: t.newIno(), Mode: syscall.S_IFCHR}, t.Cred, t.now)})
	}
	return nil
}

func (t *tx) affordMove(from, to *slot, exchange, whiteout bool) error {
	net := t.weight(from.child.Ino)
	d := t.demand()
	if to.child != nil && exchange {
		net = net.plus(t.weight(to.child.Ino).times(-1))
	} else if to.child != nil {
		d.add(to.dir.Ino, t.weight(to.child.Ino).times(-1))
	}
	if from.dir != to.dir {
		d.add(from.dir.Ino, net.times(-1)).add(to.dir.Ino, net)
	}
	if whiteout {
		d.add(from.dir.Ino, totals{files: 1})
	}
	return d.check()
}

func (t *tx) mayMove(from *slot, into *node) error {
	isDir := posix.IsDir(from.child.Attr)
	if isDir {
		for ino := range t.ancestry(into.Ino) { // Not within: a deleted tree counts too.
			if ino == from.child.Ino {
				return wire.Errorf(wire.Kind_INVALID, "cannot move a directory into itself")
			}
		}
	}
	if err := t.mayEmpty(from); err != nil {
		return err
	}
	if from.child.ReadOnly {
		return errReadOnly
	}
	if t.seriesIn(from.child.Ino) > 0 && !t.within(into.Ino, wire.RootIno) { // It would be deleted with that.
		return errHasSnapshots
	}
	if isDir && into != from.dir { // Its ".." changes.
		return from.child.permit(t.Cred, posix.Write)
	}
	return nil
}

func (t *tx) mayReplace(to, from *slot) error {
	isDir := posix.IsDir(to.child.Attr)
	if isDir && t.within(from.dir.Ino, to.child.Ino) {
		return wire.Kind_NOT_EMPTY
	}
	if err := t.mayEmpty(to); err != nil {
		return err
	}
	switch {
	case to.child.ReadOnly:
		return errReadOnly
	case isDir && !posix.IsDir(from.child.Attr):
		return wire.Kind_IS_DIR
	case !isDir && posix.IsDir(from.child.Attr):
		return wire.Kind_NOT_DIR
	case isDir && !t.isEmpty(to.child.Ino):
		return wire.Kind_NOT_EMPTY
	case t.seriesIn(to.child.Ino) > 0:
		return errHasSnapshots
	}
	return nil
}
