package fuse

import "time"

// The kernel keeps an inode's ACLs, or their absence, with no timeout. It forgets
// them when it is notified, and when it asks for the attributes. A lookup under a
// new name renews the attributes without that, and reading an ACL checks nothing
// first. So the kernel is notified of each change to an inode whose ACL it has read.

// readingACL notes that the kernel reads an ACL, before the answer is fetched.
func (k *kernel) readingACL(ino uint64) { k.update(ino, func(in *inode) { in.aclRead = time.Now() }) }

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
	k.server.InodeNotify(ino, -1, 0)
	k.update(ino, func(in *inode) {
		if in.aclRead.Equal(read) {
			in.aclRead = time.Time{}
		}
	})
}
