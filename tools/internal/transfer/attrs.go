package transfer

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/tools/internal/inode"
)

const setID = fs.ModeSetuid | fs.ModeSetgid

// attrs is all that a file has besides its data and its names.
type attrs struct {
	owner
	kind    fs.FileMode       // The type bits.
	special fs.FileMode       // The setuid, setgid and sticky bits.
	acl     posix.ACL         // A minimal one if the file has only a mode.
	xattrs  map[string][]byte // With a directory's default ACL, and without the other.
	mtime   time.Time
}

func (a attrs) mode() fs.FileMode { return a.special | fs.FileMode(a.acl.Mode()) }

// safeMode is the mode of a copy while it gets its owner, its ACL and its extended
// attributes, for which its owner must be able to write it.
func (a attrs) safeMode() fs.FileMode {
	mode := a.special&fs.ModeSticky | fs.FileMode(a.acl.SafeMode()) | 0o600
	if a.kind.IsDir() {
		mode |= 0o100
	}
	return mode
}

func (a attrs) equal(b attrs) bool {
	return a.owner == b.owner && a.special == b.special && bytes.Equal(a.acl, b.acl) && maps.EqualFunc(a.xattrs, b.xattrs, bytes.Equal) && a.mtime.Equal(b.mtime)
}

// readAttrs takes several calls. It starts again if the mode or the owner changes
// between them, since a mode from before the removal of an ACL gives the group too much.
func readAttrs(file inode.Inode) (attrs, error) {
	const tries = 10
	info, err := file.Stat()
	for try := 1; err == nil; try++ {
		a := attrs{
			owner: ownerOf(info), kind: info.Mode().Type(), special: info.Mode() & (setID | fs.ModeSticky),
			acl: posix.ACLOfMode(uint32(info.Mode().Perm())), mtime: info.ModTime(),
		}
		if a.kind == fs.ModeSymlink {
			return a, nil
		}
		if a.xattrs, err = file.Xattrs(); err != nil {
			break
		}
		if acl, ok := a.xattrs[posix.AccessACL]; ok {
			delete(a.xattrs, posix.AccessACL)
			if a.acl = acl; a.acl.Check() != nil {
				return a, fmt.Errorf("%s has a malformed ACL", info.Name())
			}
		}
		before := info.Mode()
		if info, err = file.Stat(); err == nil && info.Mode() == before && ownerOf(info) == a.owner {
			return a, nil
		} else if err == nil && try == tries {
			err = fmt.Errorf("the permissions of %s keep changing", info.Name())
		}
	}
	return attrs{}, err
}

func (p Place) attrs(ctx context.Context, kind fs.FileMode) (a attrs, err error) {
	err = p.Store.with(ctx, p.Path, kind, func(file inode.Inode) error {
		if a, err = readAttrs(file); err == nil && a.kind != kind {
			return replaced(p.Path)
		}
		return err
	})
	return a, err
}

// ownerFor returns the owner to give a copy, which now has another. Even without
// Archive it keeps the group where that decides who has access.
func (c *Copier) ownerFor(original, now attrs) owner {
	o := now.owner
	if c.Archive && c.uid == 0 {
		o.uid = original.uid
	}
	if (c.Archive || !bytes.Equal(original.acl, original.acl.ForAnotherGroup())) && (c.uid == 0 || slices.Contains(c.groups, original.gid)) {
		o.gid = original.gid
	}
	return o
}

// attrsFor returns the attributes that a copy should have under an owner.
func (c *Copier) attrsFor(original, now attrs, o owner) attrs {
	want := original
	want.owner, want.xattrs = o, map[string][]byte{}
	if o.gid != original.gid {
		want.acl = original.acl.ForAnotherGroup()
	}
	if o != original.owner && !original.kind.IsDir() {
		want.special &^= setID // They would lend the copier's rights, not the owner's.
	}
	for key, value := range now.xattrs {
		// A security module's label is replaced, but cannot be removed.
		if !c.Archive || !c.copies(key) || strings.HasPrefix(key, "security.") && key != "security.capability" {
			want.xattrs[key] = value
		}
	}
	for key, value := range original.xattrs {
		if c.copies(key) {
			want.xattrs[key] = value
		}
	}
	return want
}

// copies reports whether an extended attribute is to be kept.
func (c *Copier) copies(key string) bool {
	switch space, _, _ := strings.Cut(key, "."); space {
	case "user":
		return c.Archive
	case "trusted", "security":
		return c.Archive && c.uid == 0
	}
	return key == posix.DefaultACL
}
