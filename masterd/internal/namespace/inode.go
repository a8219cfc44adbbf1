package namespace

import (
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// inode is the stored form. It has no pointers, so the collector skips it.
type inode struct {
	parent              uint64 // Where it has a name, or had its last. See link.
	size, stored        uint64
	atime, mtime, ctime int64
	// generation counts a file's rewrites. A directory has none, and keeps here the
	// trash id that was next when it last gained a name: see trashID.
	generation            uint64
	uid, gid, rdev, nlink uint32
	trashed               uint32 // Entries of the trash that name it.
	mode                  uint16
	copies                uint8
	flags                 uint8
}

const (
	flagReadOnly = 1 << iota
	flagExtra    // It has an entry in View.extras.
	flagLinkable // It was made without a name, and may be given one.
)

// extra is what few inodes have. Its slices are never changed in place.
type extra struct {
	name    string // Of a directory.
	subdirs uint32 // Gives a directory its link count back, after the trash.
	target  []byte
	xattrs  []*wire.Xattr // Sorted by name.
}

// node is an inode unpacked for one operation.
type node struct {
	*wire.Attr
	name     string
	subdirs  uint32
	xattrs   []*wire.Xattr
	trashed  uint32
	linkable bool
	origin   uint64 // In a directory snapshot: its number when it was live.
}

func (v *View) node(ino uint64) (*node, error) {
	in, x, ok := v.resolve(ino)
	if !ok {
		return nil, wire.Kind_STALE
	}
	n := &node{
		Attr: &wire.Attr{
			Ino: ino, Mode: uint32(in.mode), Uid: in.uid, Gid: in.gid, Nlink: in.nlink, Rdev: in.rdev,
			Size: in.size, Stored: in.stored, Atime: in.atime, Mtime: in.mtime, Ctime: in.ctime,
			Generation: in.generation, Copies: uint32(in.copies), ReadOnly: in.flags&flagReadOnly != 0,
			HasXattrs: len(x.xattrs) > 0, Parent: in.parent, Target: x.target,
		},
		name: x.name, subdirs: x.subdirs, xattrs: x.xattrs, trashed: in.trashed, linkable: in.flags&flagLinkable != 0,
	}
	if !isLive(ino) {
		v.describePast(n)
	}
	return n, nil
}

// store packs n away.
func (m *Machine) store(n *node) {
	m.work++
	m.preserve(n.Ino)
	n.HasXattrs = len(n.xattrs) > 0
	in := inode{
		parent: n.Parent, size: n.Size, stored: n.Stored, atime: n.Atime, mtime: n.Mtime, ctime: n.Ctime,
		generation: n.Generation, uid: n.Uid, gid: n.Gid, rdev: n.Rdev, nlink: n.Nlink, trashed: n.trashed,
		mode: uint16(n.Mode), copies: uint8(n.Copies),
	}
	if n.ReadOnly {
		in.flags |= flagReadOnly
	}
	if n.linkable {
		in.flags |= flagLinkable
	}
	if posix.IsDir(n.Attr) || len(n.Target) > 0 || n.HasXattrs {
		in.flags |= flagExtra
	}
	m.extras.setIf(in.flags&flagExtra != 0, n.Ino, extra{n.name, n.subdirs, n.Target, n.xattrs})
	if posix.IsRegular(n.Attr) {
		m.reweigh(n.Ino, in)
	}
	m.inodes.set(n.Ino, in)
	m.orphans.setIf(in.orphan(), n.Ino, struct{}{})
}

func (in *inode) isDir() bool     { return in.mode&syscall.S_IFMT == syscall.S_IFDIR }
func (in *inode) trashID() uint64 { return in.generation }
func (in *inode) orphan() bool    { return in.nlink == 0 && in.trashed == 0 }

func (n *node) findXattr(name string) (int, bool) {
	return slices.BinarySearchFunc(n.xattrs, []byte(name), func(x *wire.Xattr, name []byte) int { return slices.Compare(x.Name, name) })
}

func (n *node) xattr(name string) []byte {
	if i, ok := n.findXattr(name); ok {
		return n.xattrs[i].Value
	}
	return nil
}

func (n *node) removeXattr(name string) {
	if i, ok := n.findXattr(name); ok {
		n.xattrs = slices.Concat(n.xattrs[:i], n.xattrs[i+1:])
	}
}

func (n *node) setXattr(name string, value []byte) {
	n.removeXattr(name)
	i, _ := n.findXattr(name)
	n.xattrs = slices.Concat(n.xattrs[:i], []*wire.Xattr{{Name: []byte(name), Value: value}}, n.xattrs[i:])
}

// permit checks that the caller has every kind of access in want.
func (n *node) permit(c *wire.Cred, want uint32) error {
	if !posix.Allowed(c, n.Attr, n.xattr(posix.AccessACL), want) {
		return wire.Kind_ACCESS
	}
	return nil
}

// permitOpen checks access to a file's contents. The owner always has it, since
// a descriptor outlives a chmod, and an owner could chmod back.
func (n *node) permitOpen(c *wire.Cred, want uint32) error {
	switch {
	case posix.IsDir(n.Attr):
		return wire.Kind_IS_DIR
	case !posix.IsRegular(n.Attr):
		return wire.Errorf(wire.Kind_INVALID, "not a regular file")
	case posix.Owns(c, n.Attr):
		return nil
	}
	return n.permit(c, want)
}
