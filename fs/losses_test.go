package fs_test

import (
	"errors"
	"log/slog"
	"strconv"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
)

// These tests lose a write by appending to a file of the largest size. The client
// takes the record, and only the master can refuse it.
const errLost = wire.Kind_FILE_TOO_BIG

var unlogged = slog.New(slog.DiscardHandler)

func doomedWrite(t *testing.T, c *fs.Client, name string) *fs.File {
	f := must(c.Create(ctx, name))
	must(f.WriteAt([]byte("x"), wire.MaxFileSize-1))
	ok(t, failure(f.StartAppend([]byte("lost"))))
	return f
}

// stage runs a test until it says that it was in time. On a busy machine the
// client's timers may send the write, or end a lease, between two of its steps.
func stage(t *testing.T, test func(name string) (inTime bool)) {
	for attempt := range 5 {
		if test(strconv.Itoa(attempt)) {
			return
		}
	}
	t.Error("the loss is never reported by the call that should")
}

func TestFileLostAfterCloseReplacesNothing(t *testing.T) {
	t.Parallel()
	c := dial(t, fs.Config{Writeback: true, Logger: unlogged})
	build(t, c, "good")
	stage(t, func(dir string) bool {
		build(t, c, dir+"/")
		if doomedWrite(t, c, dir+"/new").Close() != nil {
			return false
		}
		wantError(t, c.Rename(ctx, dir+"/new", "good"), errLost)
		return true
	})
	wantFile(t, c, "good", "good")
}

// The kernel releases a file some time after close has returned.
func TestFileLostBetweenCloseAndReleaseReplacesNothing(t *testing.T) {
	t.Parallel()
	paths, root := connect(t), &wire.Cred{}
	build(t, paths, "good")
	home := must(paths.Stat(ctx, "/")).Ino()
	c := must(vfs.Dial(ctx, vfs.Config{Masters: shared.masters, Writeback: true, Logger: unlogged}))
	defer c.Close()
	stage(t, func(name string) bool {
		dir := must(c.Make(ctx, root, &wire.Create{Parent: home, Name: []byte(name), Mode: syscall.S_IFDIR | 0o755})).Attr.Ino
		f, _, err := c.Create(ctx, root, &wire.Create{Parent: dir, Name: []byte("new"), Mode: syscall.S_IFREG | 0o644}, true)
		ok(t, err)
		ok(t, f.WriteAt(ctx, []byte("x"), wire.MaxFileSize-1))
		must(f.Append(ctx, []byte("lost")))
		flushed := f.Flush(ctx)
		wantError(t, f.Sync(ctx), errLost) // Only to wait for it.
		if f.Release(); flushed != nil {
			return false
		}
		wantError(t, c.Rename(ctx, root, &wire.Rename{Parent: dir, Name: []byte("new"), NewParent: home, NewName: []byte("good")}), errLost)
		return true
	})
	wantFile(t, paths, "good", "good")
}

func TestSyncThroughAReaderReportsTheLossThatItWaitedFor(t *testing.T) {
	t.Parallel()
	c := dial(t, fs.Config{Logger: unlogged})
	build(t, c, "f")
	reader := must(c.Open(ctx, "f"))
	stage(t, func(string) bool {
		writer := doomedWrite(t, c, "f")
		err := reader.Sync()
		wantError(t, writer.Close(), errLost)
		return errors.Is(err, errLost)
	})
}

func TestFileThatLostAWriteCannotBeRead(t *testing.T) {
	t.Parallel()
	c := dial(t, fs.Config{Logger: unlogged})
	writer := doomedWrite(t, c, "f")
	reader := must(c.Open(ctx, "f"))
	wantError(t, writer.Sync(), errLost)
	wantError(t, failure(writer.ReadAt(make([]byte, 1), 0)), errLost)
	must(reader.ReadAt(make([]byte, 1), 0))
}
