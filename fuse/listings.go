package fuse

import (
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/vfs"
)

// The kernel can keep a directory's listing, and then answers readdir by itself. It keeps that in pages, with no timeout,
// and builds it from the replies to any descriptor, however old. So:
//
//   - A listing belongs to one ctime of its directory, which every change of names moves.
//   - Opening the directory drops the pages unless the ctime is still that. Another client's change drops them while it is open.
//   - The kernel uses a listing only once it has been given the end. Pages that may be of several ctimes are dropped before that.
//
// A listing is kept no longer than the names and attributes that came with it. Without those, a walk would ask for each name.

// listing is what is known of a directory's listing in the kernel.
type listing struct {
	handles int
	ctime   int64     // It is set only while no other handle is open.
	until   time.Time // The entries that came with the listing are good until then.
	begun   bool      // There may be pages.
}

// dropsListings reports whether the kernel drops a listing when it is told to at an open. Linux 6.9 to 6.12 forget to.
// They speak versions 40 and 41 of the protocol, as 6.13 does.
func (t terms) dropsListings() bool { return t.KernelMinor < 40 || t.KernelMinor > 41 }

// openListing returns the flags for a new handle of a directory. The handle counts before ctime is asked, so no change is missed.
func (k *kernel) openListing(ino uint64, ctime func() (int64, bool)) (flags uint32) {
	k.update(ino, func(in *inode) { in.listing.handles++ })
	now, known := ctime()
	k.update(ino, func(in *inode) {
		switch l := &in.listing; {
		case !known || !k.device.terms.dropsListings():
		case l.ctime == now && time.Now().Before(l.until):
			flags = gofuse.FOPEN_CACHE_DIR | gofuse.FOPEN_KEEP_CACHE
		case l.handles == 1:
			flags, *l = gofuse.FOPEN_CACHE_DIR, listing{handles: 1, ctime: now}
		}
	})
	return flags
}

func (k *kernel) closeListing(ino uint64) { k.update(ino, func(in *inode) { in.listing.handles-- }) }

// gaveListing notes a reply with some entries, which may be the first.
func (k *kernel) gaveListing(ino uint64, first bool) {
	k.update(ino, func(in *inode) {
		if in.listing.begun = true; first {
			in.listing.until = in.namesUntil.Add(-2 * slack)
		}
	})
}

// endListing is called before the reply that has no more entries.
func (k *kernel) endListing(ino uint64, ctime func() (int64, bool)) {
	if now, known := ctime(); !known || now != k.inode(ino).listing.ctime {
		k.device.dropRange(k.root.swap(ino), 0, 0)
	}
}

// cachedCtime returns a function that gives a directory's ctime, if the client knows it without asking.
func cachedCtime(client *vfs.Client, ino uint64) func() (int64, bool) {
	return func() (int64, bool) {
		e, ok := client.CachedStat(ino)
		return e.Attr.GetCtime(), ok
	}
}
