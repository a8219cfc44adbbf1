package s3

import (
	"bytes"
	"context"
	iofs "io/fs"
	"slices"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/posix"
)

// prune removes the empty directories at the end of a trail, but never its first. It does what it can, even if
// the client has gone: a directory that it leaves is listed as an object, and can be deleted as one.
func (r *request) prune(trail []dir) {
	ctx := context.WithoutCancel(r.ctx)
	for i := len(trail) - 1; i > 0; i-- {
		d, parent := trail[i], trail[i-1]
		if empty, _ := d.IsEmpty(ctx, "."); !empty {
			return
		}
		// The removal fails if anything has changed since this look, so no upload and no marking is lost to it.
		var err error
		if d.info, err = parent.Lstat(ctx, d.info.Name()); err != nil || d.info.Ino() != trail[i].info.Ino() || !r.disposable(ctx, d, parent) {
			return
		} else if parent.RemoveUnchanged(ctx, d.info.Name(), d.info) != nil {
			return
		}
	}
}

// disposable reports whether nothing was set on a directory that would be lost with it.
func (r *request) disposable(ctx context.Context, d, parent dir) bool {
	if !r.looksLike(d.info, parent.info) {
		return false
	}
	own, ownErr := d.xattrs(ctx)
	above, aboveErr := parent.xattrs(ctx)
	if ownErr != nil || aboveErr != nil {
		return false
	}
	for name, value := range own {
		if name != posix.AccessACL && name != posix.DefaultACL || !bytes.Equal(value, above[posix.DefaultACL]) {
			return false
		}
	}
	usage, usageErr := d.Usage(ctx, ".")
	coding, codingErr := d.Coding(ctx, ".")
	return usageErr == nil && codingErr == nil && usage.Quota == fs.Quota{} && !coding.Own
}

// looksLike reports whether a directory's permissions, owners and copies are as anybody would get them in its parent.
func (r *request) looksLike(d, parent fs.Info) bool {
	uid, gid := d.Owner()
	parentUID, parentGID := parent.Owner()
	usualOwners := (uid == parentUID || uid == r.user.UID) && (gid == parentGID || gid == r.user.GID)
	usualMode := d.Mode() == parent.Mode() || slices.Contains([]iofs.FileMode{0o755, 0o775}, d.Mode()&^iofs.ModeDir&^(parent.Mode()&iofs.ModeSetgid))
	return usualMode && (usualOwners || parent.Mode()&0o022 != 0) && d.Copies() == parent.Copies()
}
