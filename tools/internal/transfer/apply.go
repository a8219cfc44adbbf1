package transfer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"syscall"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/tools/internal/inode"
)

// Apply gives a file, which is to be known as name, the attributes of another.
func (c *Copier) Apply(name string, file, original inode.Inode) error {
	want, err := readAttrs(original)
	if err != nil {
		return err
	}
	return c.apply(name, file, want)
}

// apply gives the copy that is to be known as name its original's attributes.
func (c *Copier) apply(name string, file inode.Inode, original attrs) error {
	now, err := readAttrs(file)
	if err != nil {
		return err
	}
	return c.change(file, now, original, func(err error) {
		if c.Archive {
			c.Lost(fmt.Errorf("%s: cannot %w", name, err))
		}
	})
}

// change makes only the calls that are needed, in an order such that none opens the
// file to anybody whom the original shuts out. It tells lost of what is refused.
func (c *Copier) change(file inode.Inode, now, original attrs, lost func(error)) (err error) {
	want := c.attrsFor(original, now, c.ownerFor(original, now))
	// Removing an ACL gives its mask to the group, a new owner takes over the old
	// one's bits, whoever may read a file may read its extended attributes, and a new
	// ACL would take effect before the sticky bit is set or setuid is cleared.
	risky := want.owner != now.owner || !maps.EqualFunc(want.xattrs, now.xattrs, bytes.Equal) ||
		want.acl.Minimal() && !now.acl.Minimal() || !want.acl.Minimal() && want.special != now.special
	if safe := original.safeMode(); risky && now.kind != fs.ModeSymlink && now.mode() != safe {
		if err := file.Chmod(safe); err != nil {
			return err
		}
		now.special, now.acl = safe&^fs.ModePerm, now.acl.WithMode(uint32(safe.Perm()))
	}
	if want.owner != now.owner {
		if err := file.Chown(want.uid, want.gid); refused(err) {
			lost(fmt.Errorf("set the owner %d:%d: %v", want.uid, want.gid, inode.Cause(err)))
		} else if err != nil {
			return err
		}
		// That has dropped its capabilities, and some filesystems only pretend.
		if now, err = readAttrs(file); err != nil {
			return err
		}
		want = c.attrsFor(original, now, now.owner)
	}
	if now.kind != fs.ModeSymlink {
		setXattrs(file, now, want, lost)
		if err := setAccess(file, now, want, lost); err != nil {
			return err
		}
	}
	if want.mtime.IsZero() || want.mtime.Equal(now.mtime) {
		return nil
	}
	return file.Chtimes(time.Time{}, want.mtime)
}

// setXattrs lets no failure end the copy: filesystems differ in how much they store.
func setXattrs(file inode.Inode, now, want attrs, lost func(error)) {
	for key := range now.xattrs {
		if _, wanted := want.xattrs[key]; wanted {
			continue
		} else if err := file.RemoveXattr(key); err != nil {
			lost(fmt.Errorf("remove the attribute %q: %v", key, inode.Cause(err)))
		}
	}
	for key, value := range want.xattrs {
		if old, has := now.xattrs[key]; has && bytes.Equal(old, value) {
			continue
		} else if err := file.SetXattr(key, value); err != nil {
			lost(fmt.Errorf("set the attribute %q: %v", key, inode.Cause(err)))
		}
	}
}

// setAccess sets the ACL and the mode. Where no ACL can be stored, the mode gives
// only what the ACL gives to everybody.
func setAccess(file inode.Inode, now, want attrs, lost func(error)) error {
	if !want.acl.Minimal() && !bytes.Equal(want.acl, now.acl) {
		if err := file.SetXattr(posix.AccessACL, want.acl); refused(err) {
			lost(fmt.Errorf("set the ACL: %v", inode.Cause(err)))
			want.acl = now.acl.WithMode(want.acl.SafeMode())
		} else if err != nil {
			return err
		} else {
			now.acl = want.acl
		}
	} else if want.acl.Minimal() && !now.acl.Minimal() {
		if err := file.RemoveXattr(posix.AccessACL); err != nil {
			return err
		}
	}
	if want.mode() == now.mode() {
		return nil
	}
	return file.Chmod(want.mode())
}

// refused reports whether an error means that the user or the filesystem cannot make
// such a change. EINVAL is for an id that has no meaning in this user namespace.
func refused(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL)
}
