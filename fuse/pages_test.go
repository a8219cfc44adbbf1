package fuse

import (
	"testing"
	"testing/synctest"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/wire"
)

func TestPagesOutliveACloseOnlyIfTheBytesAreTheSame(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*wire.Attr)
		keep   bool
	}{
		"touched":     {func(a *wire.Attr) { a.Mtime++ }, true},
		"overwritten": {func(a *wire.Attr) { a.Generation++ }, false},
		"grown":       {func(a *wire.Attr) { a.Size++ }, false},
		"hole filled": {func(a *wire.Attr) { a.Stored++ }, false},
	} {
		onFakeClock(t, func(f fixture, file *wire.Attr) {
			f.opened(file)
			f.loading(file.Ino)
			f.released(file.Ino)
			c.change(file)
			same(f.t, name, f.opened(file), c.keep)
		})
	}
}

func TestAReadOfStalePagesGetsANewTimeOnce(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		f.opened(file)
		f.loading(file.Ino)
		file.Generation++
		same(f.t, "the timeout while the pages are stale", f.getAttr(fresh(), file), 0)
		for _, want := range []int64{time.Now().Unix(), 0} {
			var out gofuse.AttrOut
			f.beforeRead(file, &out)
			same(f.t, "the time", int64(out.Mtime), want)
		}
		same(f.t, "the timeout afterwards", f.getAttr(fresh(), file), maxHold-slack)
	})
}

func TestAChangeDropsTheLoadedPagesOfAnOpenFile(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		time.Sleep(maxHold)
		f.opened(file)
		f.change(file.Ino)
		f.told()
		f.loading(file.Ino)
		f.change(file.Ino)
		f.told("pages of 2")
	})
}

func TestAfterALostWriteEachReadAsksUntilTheLastClose(t *testing.T) {
	onFakeClock(t, func(f fixture, file *wire.Attr) {
		f.opened(file)
		f.opened(file)
		f.Lost(file.Ino)
		synctest.Wait()
		f.told("attributes of 2", "pages of 2")
		for _, want := range []time.Duration{0, maxHold - slack} {
			f.released(file.Ino)
			same(f.t, "the timeout", f.getAttr(fresh(), file), want)
		}
	})
}
