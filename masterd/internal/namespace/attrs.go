package namespace

import (
	"slices"
	"strings"
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// capabilities is the attribute that, like setuid, a changed file must lose.
const capabilities = "security.capability"

func (t *tx) maySetAttr(n *node, op *wire.SetAttr) error {
	if op.Size != nil {
		if err := n.permitOpen(t.Cred, posix.Write); err != nil {
			return err
		}
		if *op.Size > wire.MaxFileSize {
			return wire.Kind_FILE_TOO_BIG
		}
	}
	if op.Copies != nil && (*op.Copies < 1 || *op.Copies > wire.MaxCopies) {
		return wire.Errorf(wire.Kind_INVALID, "the number of copies must be from 1 to %d", wire.MaxCopies)
	}
	if posix.Exempt(t.Cred) {
		return nil
	}
	ownersOnly := op.Mode != nil || op.Uid != nil || op.Gid != nil || op.Copies != nil || (op.Atime != nil || op.Mtime != nil) && !op.Touch
	switch {
	case ownersOnly && t.Cred.Uid != n.Uid,
		op.Uid != nil && *op.Uid != n.Uid,
		op.Gid != nil && *op.Gid != n.Gid && !posix.InGroup(t.Cred, *op.Gid):
		return wire.Kind_NOT_PERMITTED
	case t.Cred.Uid != n.Uid:
		return n.permit(t.Cred, posix.Write)
	}
	return nil
}

func (t *tx) setAttr(op *wire.SetAttr) error {
	n, err := t.mutable(op.Ino)
	if err != nil {
		return err
	}
	if err := t.maySetAttr(n, op); err != nil {
		return err
	}
	if op.Size != nil && (!op.GrowOnly || *op.Size > n.Size) {
		if *op.Size < n.Size {
			t.cut(n, *op.Size, n.Size)
		}
		n.Size = *op.Size
		t.modified(n)
	}
	if op.Copies != nil {
		n.Copies = *op.Copies
		t.recopy(n)
	}
	if (op.Uid != nil || op.Gid != nil) && !posix.IsDir(n.Attr) {
		posix.DropSetID(n.Attr)
		n.removeXattr(capabilities)
	}
	posix.SetAttr(n.Attr, op, t.now)
	if op.Mode != nil {
		if !posix.Exempt(t.Cred) && !posix.InGroup(t.Cred, n.Gid) {
			n.Mode &^= syscall.S_ISGID
		}
		if acl := posix.ACL(n.xattr(posix.AccessACL)); acl != nil {
			n.setXattr(posix.AccessACL, acl.WithMode(n.Mode))
		}
	}
	t.put(n)
	t.result.Attr = n.Attr
	return nil
}

// modified notes that a file's contents have changed.
func (t *tx) modified(n *node) {
	n.Mtime = t.now
	n.removeXattr(capabilities)
	if !posix.Exempt(t.Cred) {
		posix.DropSetID(n.Attr)
	}
}

// inheritACL applies dir's default list, which takes the umask's place.
func (n *node) inheritACL(dir *node, mode uint32) {
	inherited := posix.ACL(dir.xattr(posix.DefaultACL))
	if inherited == nil || posix.IsSymlink(n.Attr) {
		return
	}
	n.setACL(inherited.WithMode(inherited.Mode() & mode))
	if posix.IsDir(n.Attr) {
		n.setXattr(posix.DefaultACL, inherited)
	}
}

func (n *node) setACL(acl posix.ACL) {
	n.Mode = n.Mode&^0o777 | acl.Mode()
	if acl.Minimal() {
		n.removeXattr(posix.AccessACL)
	} else {
		n.setXattr(posix.AccessACL, acl)
	}
}

func (t *tx) maySetXattr(n *node, op *wire.SetXattr) error {
	name := string(op.Name)
	space, rest, _ := strings.Cut(name, ".")
	switch {
	case len(name) > wire.MaxName, len(op.Value) > wire.MaxXattrValue:
		return wire.Kind_TOO_BIG
	case name == posix.AccessACL, name == posix.DefaultACL:
		if !posix.Owns(t.Cred, n.Attr) {
			return wire.Kind_NOT_PERMITTED
		}
		if op.Remove {
			return nil
		}
		if name == posix.DefaultACL && !posix.IsDir(n.Attr) {
			return wire.Kind_ACCESS
		}
		return posix.ACL(op.Value).Check()
	case space != "user" && space != "trusted" && space != "security":
		return wire.Kind_UNSUPPORTED
	case rest == "", slices.Contains(op.Name, 0):
		return wire.Kind_INVALID
	case space == "user":
		return n.permit(t.Cred, posix.Write)
	case !posix.Exempt(t.Cred):
		return wire.Kind_NOT_PERMITTED
	}
	return nil
}

func (t *tx) setXattr(op *wire.SetXattr) error {
	n, err := t.mutable(op.Ino)
	if err != nil {
		return err
	}
	if err := t.maySetXattr(n, op); err != nil {
		return err
	}
	name := string(op.Name)
	_, exists := n.findXattr(name)
	isACL := name == posix.AccessACL || name == posix.DefaultACL
	switch {
	case exists && op.MustCreate:
		return wire.Kind_EXIST
	case !exists && !isACL && (op.MustExist || op.Remove):
		return wire.Kind_NO_ATTRIBUTE
	case op.Remove:
		n.removeXattr(name)
	case name == posix.AccessACL:
		n.setACL(op.Value)
		if t.Cred.GetUid() != 0 && !posix.InGroup(t.Cred, n.Gid) {
			n.Mode &^= syscall.S_ISGID
		}
	default:
		n.setXattr(name, op.Value)
	}
	if err := n.checkXattrBytes(); err != nil {
		return err
	}
	t.put(n)
	return nil
}

func (n *node) checkXattrBytes() error {
	total := 0
	for _, x := range n.xattrs {
		total += len(x.Name) + 1 + len(x.Value)
	}
	if total > wire.MaxXattrBytes {
		return wire.Errorf(wire.Kind_NO_SPACE, "the extended attributes of one file may take %d bytes", wire.MaxXattrBytes)
	}
	return nil
}

func (c Caller) seesXattr(n *node, name []byte) bool {
	space, _, _ := strings.Cut(string(name), ".")
	return (space != "trusted" || posix.Exempt(c.Cred)) && (space != "user" || n.permit(c.Cred, posix.Read) == nil)
}

// Xattrs returns those of an inode's extended attributes that the caller may see.
func (c Caller) Xattrs(ino uint64) (*wire.Reply, error) {
	n, err := c.get(ino)
	if err != nil {
		return nil, err
	}
	visible := slices.DeleteFunc(slices.Clone(n.xattrs), func(x *wire.Xattr) bool { return !c.seesXattr(n, x.Name) })
	return &wire.Reply{Xattrs: visible, Entries: []*wire.Entry{{Attr: n.Attr}}}, nil
}

// XattrOfEach returns one extended attribute of each inode, or of as many as fill a page.
func (c Caller) XattrOfEach(call *wire.GetXattrOfEach) (found []*wire.Xattr, err error) {
	bytes := 0
	for _, ino := range call.Inos {
		if len(found) == pageEntries || bytes >= pageBytes {
			break
		}
		x := &wire.Xattr{}
		if n, err := c.get(ino); wire.KindOf(err) == wire.Kind_LEASED {
			return nil, err
		} else if err == nil && c.seesXattr(n, call.Name) {
			if i, ok := n.findXattr(string(call.Name)); ok {
				x = n.xattrs[i]
			}
		}
		found, bytes = append(found, x), bytes+len(x.Value)
	}
	return found, nil
}
