// Package posix holds the rules for modes, owners and access lists. The master
// enforces them; a client uses the same code to predict the result of a change
// that it has queued.
package posix

import (
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

// The kinds of access, as the bits of a mode.
const (
	Read   = 4
	Write  = 2
	Search = 1
)

// IsDir reports whether a is a directory.
func IsDir(a *wire.Attr) bool { return a.Mode&syscall.S_IFMT == syscall.S_IFDIR }

// IsRegular reports whether a is a file with contents.
func IsRegular(a *wire.Attr) bool { return a.Mode&syscall.S_IFMT == syscall.S_IFREG }

// IsSymlink reports whether a is a symbolic link.
func IsSymlink(a *wire.Attr) bool { return a.Mode&syscall.S_IFMT == syscall.S_IFLNK }

// Exempt reports whether the caller needs no permission check.
func Exempt(c *wire.Cred) bool { return c.GetChecked() || c.GetUid() == 0 }

// Owns reports whether the caller may act as a's owner.
func Owns(c *wire.Cred, a *wire.Attr) bool { return Exempt(c) || c.Uid == a.Uid }

// InGroup reports whether the caller is a member of the group.
func InGroup(c *wire.Cred, gid uint32) bool {
	return c.GetGid() == gid || slices.Contains(c.GetGroups(), gid)
}

// Allowed reports whether the caller has every kind of access in want. acl is
// the inode's access list, if it has one.
func Allowed(c *wire.Cred, a *wire.Attr, acl ACL, want uint32) bool {
	switch {
	case Exempt(c):
		return true
	case c.Uid == a.Uid:
		return a.Mode>>6&want == want
	case acl != nil:
		return acl.allows(c, a.Gid, want)
	case InGroup(c, a.Gid):
		return a.Mode>>3&want == want
	}
	return a.Mode&want == want
}

// NewAttr returns the attributes of what op creates in a directory that has no
// default access list.
func NewAttr(dir *wire.Attr, op *wire.Create, c *wire.Cred, now int64) *wire.Attr {
	a := &wire.Attr{
		Ino: op.Ino, Mode: op.Mode &^ (op.Umask & 0o777), Uid: c.GetUid(), Gid: c.GetGid(), Nlink: 1, Rdev: op.Rdev,
		Atime: now, Mtime: now, Ctime: now, Copies: dir.Copies, Parent: dir.Ino,
		Target: op.Target, Size: uint64(len(op.Target)),
	}
	if dir.Mode&syscall.S_ISGID != 0 {
		a.Gid = dir.Gid
	}
	if IsDir(a) {
		a.Nlink = 2
		a.Mode |= dir.Mode & syscall.S_ISGID
	} else if !Exempt(c) && !InGroup(c, a.Gid) {
		a.Mode &^= syscall.S_ISGID
	}
	return a
}

// SetAttr makes op's changes to a, all but those of size and copies.
func SetAttr(a *wire.Attr, op *wire.SetAttr, now int64) {
	if op.DropSetid {
		DropSetID(a)
	}
	if op.Mode != nil {
		a.Mode = a.Mode&syscall.S_IFMT | *op.Mode&0o7777
	}
	if op.Uid != nil {
		a.Uid = *op.Uid
	}
	if op.Gid != nil {
		a.Gid = *op.Gid
	}
	if op.Atime != nil {
		a.Atime = *op.Atime
	}
	if op.Mtime != nil {
		a.Mtime = *op.Mtime
	}
	a.Ctime = now
}

// DropSetID clears the bits that a write or a change of owner must not keep.
func DropSetID(a *wire.Attr) {
	if IsDir(a) {
		return
	}
	a.Mode &^= syscall.S_ISUID
	if a.Mode&syscall.S_IXGRP != 0 {
		a.Mode &^= syscall.S_ISGID
	}
}

// CheckName refuses what cannot be the name of a directory entry.
func CheckName(name []byte) error {
	switch {
	case len(name) > wire.MaxName:
		return wire.Kind_NAME_TOO_LONG
	case len(name) == 0, string(name) == ".", string(name) == "..", slices.Contains(name, '/'), slices.Contains(name, 0):
		return wire.Errorf(wire.Kind_INVALID, "%q cannot be a file name", name)
	}
	return nil
}
