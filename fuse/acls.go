package fuse

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// The kernel keeps an inode's ACLs, or their absence, with no timeout. It forgets
// them when it is notified, and when it asks for the attributes. A lookup under a
// new name renews the attributes without that, and reading an ACL checks nothing
// first. So the kernel is notified of each change to an inode whose ACL it has read.

// readingACL notes that the kernel reads an ACL, before the answer is fetched.
func (k *kernel) readingACL(ino uint64) {
	k.update(ino, func(in *inode) { in.aclRead, in.acl = time.Now(), nil })
}

// gaveACL notes the answer to a read of the access ACL, unless a change may have overtaken it.
func (k *kernel) gaveACL(r *request, acl []byte, err error) {
	k.update(r.ino, func(in *inode) {
		if aclFetched(err) && r.began.After(k.changed[r.ino]) && r.began.After(k.dropped) && time.Since(r.began) < contended {
			in.acl = &acl
		}
	})
}

func aclFetched(err error) bool { return err == nil || errors.Is(err, wire.Kind_NO_ATTRIBUTE) }

// dropChangedACL is dropACLs for an open file whose kernel may be asking for the size.
// A notification would void the answer, and the read would miss earlier appends.
func (k *kernel) dropChangedACL(ino uint64, given []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), maxHold/2)
	defer cancel()
	if acl, err := k.client.Xattr(ctx, nil, ino, posix.AccessACL); !aclFetched(err) || !bytes.Equal(acl, given) {
		k.dropACLs(ino)
	}
}

// aclInDoubt reports whether the kernel may have an ACL that DropAll has yet to
// reach. The caller holds k.mu.
func (k *kernel) aclInDoubt(in *inode) bool {
	return !in.aclRead.IsZero() && !in.aclRead.After(k.dropped)
}

// dropACLs never blocks in the kernel. It also voids an answer that is on its way.
func (k *kernel) dropACLs(ino uint64) {
	read := k.inode(ino).aclRead
	if read.IsZero() {
		return
	}
	_ = k.device.dropAttr(k.root.swap(ino)) // The inode may be forgotten.
	k.update(ino, func(in *inode) {
		if in.aclRead.Equal(read) {
			in.aclRead = time.Time{}
		}
	})
}
