package fs_test

import (
	"log/slog"
	"syscall"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
)

// These tests lose a write by appending to a file of the largest size. The client
// takes the record, and only the master can refuse it.
const errLost = wire.Kind_FILE_TOO_BIG

var unlogged = slog.New(slog.DiscardHandler)

func failingWrite(t *testing.T, c *fs.Client, name string) *fs.File {
	f := must(c.Create(ctx, name))
	must(f.WriteAt([]byte("x"), wire.MaxFileSize-1))
	ok(t, failure(f.StartAppend([]byte("lost"))))
	return f
}

func TestFileLostAfterCloseReplacesNothing(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{Writeback: true, Logger: unlogged})
		build(t, c, "good", "d/")
		ok(t, failingWrite(t, c, "d/new").Close())
		wantError(t, c.Rename(ctx, "d/new", "good"), errLost)
		wantFile(t, c, "good", "good")
	})
}

// The kernel releases a file some time after close has returned.
func TestFileLostBetweenCloseAndReleaseReplacesNothing(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		paths, root := cluster.dial(t, fs.Config{}), &wire.Cred{}
		build(t, paths, "good")
		c := must(vfs.Dial(cluster.clients, vfs.Config{Masters: cluster.masters, Writeback: true, Logger: unlogged}))
		defer c.Close()
		dir := must(c.Make(ctx, root, &wire.Create{Parent: wire.RootIno, Name: []byte("d"), Mode: syscall.S_IFDIR | 0o755})).Attr.Ino
		f, _, err := c.Create(ctx, root, &wire.Create{Parent: dir, Name: []byte("new"), Mode: syscall.S_IFREG | 0o644}, true)
		ok(t, err)
		ok(t, f.WriteAt(ctx, []byte("x"), wire.MaxFileSize-1))
		must(f.Append(ctx, []byte("lost")))
		ok(t, f.Flush(ctx))
		wantError(t, f.Sync(ctx), errLost) // Only to wait for it.
		f.Release()
		wantError(t, c.Rename(ctx, root, &wire.Rename{Parent: dir, Name: []byte("new"), NewParent: wire.RootIno, NewName: []byte("good")}), errLost)
		wantFile(t, paths, "good", "good")
	})
}

func TestSyncThroughAReaderReportsTheLossThatItWaitedFor(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{Logger: unlogged})
		build(t, c, "f")
		reader := must(c.Open(ctx, "f"))
		writer := failingWrite(t, c, "f")
		wantError(t, reader.Sync(), errLost)
		wantError(t, writer.Close(), errLost)
	})
}

func TestFileThatLostAWriteCannotBeRead(t *testing.T) {
	t.Parallel()
	c := dial(t, fs.Config{Logger: unlogged})
	writer := failingWrite(t, c, "f")
	reader := must(c.Open(ctx, "f"))
	wantError(t, writer.Sync(), errLost)
	wantError(t, failure(writer.ReadAt(make([]byte, 1), 0)), errLost)
	must(reader.ReadAt(make([]byte, 1), 0))
}

func TestNoChangeFollowsAWriteThatIsLostMeanwhile(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{Logger: unlogged})
		build(t, c, "source", "target")
		for name, change := range map[string]func(*fs.File) error{
			"truncated": func(f *fs.File) error { return f.Truncate(1) },
			"cloned to": func(f *fs.File) error { return failure(f.CloneFrom(0, must(c.Open(ctx, "source")), 0, 1)) },
			"cloned from": func(f *fs.File) error {
				return failure(must(c.OpenFile(ctx, "target", syscall.O_RDWR, 0)).CloneFrom(0, f, 0, 1))
			},
		} {
			wantError(t, change(failingWrite(t, c, name)), errLost)
			if info := must(c.Stat(ctx, name)); info.Size() != wire.MaxFileSize || info.Stored() != 1 {
				t.Errorf("the file that was %s has %d bytes, %d of them stored", name, info.Size(), info.Stored())
			}
		}
		wantFile(t, c, "target", "target")
	})
}

func TestCloneGivesUpOnItsSourceAfterOneTimeout(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		const timeout = 20 * time.Second
		c := cluster.dial(t, fs.Config{Timeout: timeout, Logger: unlogged})
		build(t, c, "d/", "d/target") // This leaves a chunk open, so the source's data is stored and never lost.
		target, source := must(c.OpenFile(ctx, "d/target", syscall.O_RDWR, 0)), must(c.Create(ctx, "d/source"))
		must(source.Write([]byte("uncommitted")))
		cluster.stopLeader(t)
		began := time.Now()
		wantError(t, failure(target.CloneFrom(0, source, 0, 1)), fs.ErrUnavailable)
		equal(t, "the wait on the fake clock", time.Since(began), timeout)
	})
}

// Unlike an append, a write at an offset is still uncommitted after the source's size is known.
func TestCloneReportsItsSourcesLostWriteAsAReadDoes(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{Logger: unlogged})
		build(t, c, "source")
		target, source := must(c.Create(ctx, "target")), must(c.OpenFile(ctx, "source", syscall.O_RDWR, 0))
		for _, address := range cluster.chunkservers {
			cluster.stops[address]()
		}
		must(source.WriteAt([]byte("lost"), 0))
		time.Sleep(10 * time.Second) // The write then runs out of time before the clone does.
		equal(t, "the error's kind", wire.KindOf(failure(target.CloneFrom(0, source, 0, 1))), wire.Kind_IO)
		equal(t, "the target's size", must(c.Stat(ctx, "target")).Size(), 0)
	})
}
