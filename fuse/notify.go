package fuse

import gofuse "github.com/hanwen/go-fuse/v2/fuse"

// notify sends a notification that never blocks in the kernel. go-fuse's codes for them are negative.
func (v *device) notify(code int32, body []byte) error {
	return v.write(encode(gofuse.OutHeader{Length: uint32(outHeaderSize + len(body)), Status: -code}), body)
}

// dropAttr has the kernel forget a node's attributes and ACLs.
func (v *device) dropAttr(id uint64) error {
	return v.notify(gofuse.NOTIFY_INVAL_INODE, encode(id, int64(-1), int64(0)))
}

// dropRange has the kernel forget some of a node's pages or, with a length of zero, all from the offset on. It may block as dropPages does,
// but is not held back by a remount. It is for use inside a request, which a remount waits for anyway.
func (v *device) dropRange(id, offset uint64, length int) {
	_ = v.notify(gofuse.NOTIFY_INVAL_INODE, encode(id, offset, int64(length))) // The node may be forgotten.
}

// dropPages, dropName and prune may block until the kernel's requests have been answered.
func (v *device) dropPages(id uint64) {
	_ = v.notifyUnlessMuted(gofuse.NOTIFY_INVAL_INODE, encode(id, int64(0), int64(0))) // The node may be forgotten.
}

func (v *device) dropName(dir uint64, name string) {
	_ = v.notifyUnlessMuted(gofuse.NOTIFY_INVAL_ENTRY, encode(dir, uint32(len(name)), uint32(0), []byte(name+"\x00")))
}

func (v *device) prune(ids []uint64) error {
	return v.notifyUnlessMuted(gofuse.NOTIFY_PRUNE, encode(uint32(len(ids)), uint32(0), uint64(0), ids))
}
