package fuse

import (
	"testing"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/wire"
)

const fills, keeps = gofuse.FOPEN_CACHE_DIR, gofuse.FOPEN_CACHE_DIR | gofuse.FOPEN_KEEP_CACHE

// ctime stands for a client that knows a directory's ctime, unless that is zero.
func ctime(value int64) func() (int64, bool) {
	return func() (int64, bool) { return value, value != 0 }
}

// list opens the root, reads it to its end and closes it. It returns the flags of the handle.
func (f fixture) list(at int64) uint32 {
	defer f.closeListing(wire.RootIno)
	flags := f.openListing(wire.RootIno, ctime(at))
	if flags == fills {
		f.lookup(fresh(), "absent", nil)
		f.gaveListing(wire.RootIno, true)
		f.endListing(wire.RootIno, ctime(at))
	}
	return flags
}

func TestAListingIsKeptWhileItsDirectoryIsTheSameAndItsEntriesLast(t *testing.T) {
	onFakeClock(t, func(f fixture, _ *wire.Attr) {
		same(f.t, "the first", f.list(1), fills)
		same(f.t, "the next", f.list(1), keeps)
		same(f.t, "after a change", f.list(2), fills)
		time.Sleep(maxHold)
		same(f.t, "once the entries have expired", f.list(2), fills)
		f.told()
		same(f.t, "while the client is not sure", f.list(0), 0)
		f.device.terms.KernelMinor = 40
		same(f.t, "on Linux 6.9", f.list(2), 0)
	})
}

func TestAListingThatAChangeHasOvertakenIsDroppedBeforeItsEnd(t *testing.T) {
	onFakeClock(t, func(f fixture, _ *wire.Attr) {
		f.openListing(wire.RootIno, ctime(1))
		f.gaveListing(wire.RootIno, true)
		f.change(wire.RootIno)
		f.told("pages of 1")
		same(f.t, "a handle beside the old one", f.list(2), 0)
		f.endListing(wire.RootIno, ctime(2))
		f.told("pages of 1")
		f.closeListing(wire.RootIno)
		same(f.t, "a handle after the old one", f.list(2), fills)
	})
}
