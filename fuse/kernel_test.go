package fuse

import (
	"slices"
	"testing"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
)

func TestNothingIsCachedPastTheLease(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		same(f.t, "within the lease", f.getAttr(fresh(), file), maxHold-slack)
		var out gofuse.AttrOut
		f.giveAttr(fresh(), vfs.Entry{Attr: file, Until: leaseclock.Now().Add(slack)}, &out)
		same(f.t, "as the lease ends", out.Timeout(), 0)
	})
}

func TestAReplyThatAChangeOvertakesIsNotCached(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		overtaken := fresh()
		f.change(file.Ino)
		for range 2 * contended / slack {
			same(f.t, "the overtaken reply", f.getAttr(overtaken, file), 0)
			time.Sleep(slack)
		}
		same(f.t, "a later reply", f.getAttr(fresh(), file), maxHold-slack)
	})
}

func TestLinuxIsToldOnlyOfWhatItMayStillHave(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		f.change(file.Ino)
		f.told("attributes of 2")
		f.change(file.Ino)
		f.change(99)
		f.told()

		same(f.t, "the directory is kept", slices.Equal(f.change(wire.RootIno, "f"), []uint64{wire.RootIno}), true)
		f.told("name f in 1")
		time.Sleep(maxHold)
		same(f.t, "directories kept once their names have run out", len(f.change(wire.RootIno, "f")), 0)
		f.told()
	})
}

// A notification would block behind the request, which may be waiting for this very change.
func TestANameInABusyDirectoryIsWaitedOut(t *testing.T) {
	onFakeClock(t, func(f fixture, _ *wire.Attr) {
		f.requests.active = map[*request]bool{{ino: wire.RootIno}: true}
		same(f.t, "the wait", takes(func() { f.change(wire.RootIno, "f") }), maxHold)
		time.Sleep(maxHold)
		f.told()
	})
}

func TestNamesInADirectoryThatHasJustChangedAreHeldBriefly(t *testing.T) {
	onFakeClock(t, func(f fixture, _ *wire.Attr) {
		f.getAttr(fresh(), &wire.Attr{Ino: wire.RootIno, Ctime: time.Now().UnixNano()})
		same(f.t, "at once", f.lookup(fresh(), "absent", nil).EntryTimeout(), minHold-slack)
		time.Sleep(maxHold)
		same(f.t, "later", f.lookup(fresh(), "absent", nil).EntryTimeout(), maxHold-slack)
	})
}

func TestARenamedNameIsDroppedFromItsNewDirectory(t *testing.T) {
	onFakeClock(t, func(f fixture, _ *wire.Attr) {
		f.lookup(fresh(), "d", &wire.Attr{Ino: 3})
		f.shareNames(wire.RootIno, 3)
		f.change(3, "f")
		f.told("attributes of 3", "name f in 3")
	})
}

func TestDropAllOutlastsEveryTimeout(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		time.Sleep(maxHold / 2)
		before := fresh()
		same(f.t, "the wait", takes(f.DropAll), maxHold/2)
		same(f.t, "a reply that began before", f.getAttr(before, file), 0)
		same(f.t, "one that began after", f.getAttr(fresh(), file), maxHold-slack)
	})
}

func TestAnInodeIsKnownUntilItsLastLookupIsForgotten(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		f.lookup(fresh(), "link", file)
		f.forget(file.Ino, 1)
		same(f.t, "inodes after one of two", len(f.inodes), 2)
		f.forget(file.Ino, 1)
		f.forget(wire.RootIno, 1)
		same(f.t, "inodes at the end", len(f.inodes), 1)
	})
}

func TestADirectoryIsCachedForHalfAsLongAsOthersHaveLeftItAlone(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		overtaken := fresh()
		f.change(wire.RootIno)
		time.Sleep(maxHold / 2)
		same(f.t, "an overtaken reply", f.lookup(overtaken, "f", file).EntryTimeout(), 0)
		same(f.t, "a later reply", f.lookup(fresh(), "f", file).EntryTimeout(), maxHold/4-slack)
	})
}
