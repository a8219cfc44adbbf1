package failures

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

var smallest = cluster.Options{Masters: 1, Chunkservers: 1, NoInline: true}

func openWith(ctx context.Context, t *testing.T, client *fs.Client, name string, flag int) *fs.File {
	t.Helper()
	f, err := client.OpenFile(ctx, name, flag, 0)
	must(t, err)
	return f
}

// Two stories share the wait for an expiry.
func TestExpiredMountNeitherTruncatesLateNorKeepsOldMappings(t *testing.T) {
	c := start(t, smallest)
	written, m := store(t, c, "f", 0, 4096), c.Mount("--allow-other")
	mapped, err := os.Open(m.Join("f1"))
	must(t, err)
	defer mapped.Close()
	mapping, err := syscall.Mmap(int(mapped.Fd()), 0, 4096, syscall.PROT_READ, syscall.MAP_SHARED)
	must(t, err)
	defer func() { must(t, syscall.Munmap(mapping)) }()
	same(t, "the mapping", mapping, written["f1"])
	f := create(t, m.Join("f0"), 0)
	must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))

	heal := c.Partition(cluster.Everything(m.Process))
	write(t, f, []byte("late"))
	truncated := make(chan error, 1)
	go func() { truncated <- f.Truncate(2) }() // It waits behind the write.

	client, want := c.Client(), files{"f0": []byte("its successor"), "f1": cluster.Bytes(7, 4096)}
	must(t, openWith(t.Context(), t, client, "f0", os.O_RDWR).Lock(t.Context(), fs.Lock{}))
	for name, data := range want {
		must(t, client.WriteFile(t.Context(), name, data, 0o644))
	}
	heal()

	cluster.FailsWith(t, "truncating under a lost lock", <-truncated, syscall.EIO)
	eventually(t, "the mapping to be fresh", func() bool { return bytes.Equal(mapping, want["f1"]) })
	want.checkWith(t, client)
	want.checkOn(t, m)
}

// After EINTR a program would write the record again.
func TestSignalledAppendFailsForGoodAndLandsAtMostOnce(t *testing.T) {
	c := start(t, smallest)
	m := c.Mount()
	f := create(t, m.Join("log"), os.O_APPEND|os.O_SYNC)
	write(t, f, []byte("first\n"))
	c.Masters[0].Kill()
	thread, returned := make(chan int), make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread <- syscall.Gettid()
		_, err := syscall.Write(int(f.Fd()), []byte("second\n")) // Package os would retry.
		returned <- err
	}()
	writer := <-thread
	// Go sends its threads SIGURG, which must not count. This outlasts the mount's wait for a leader.
	for end := time.Now().Add(7 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if must(t, syscall.Tgkill(os.Getpid(), writer, syscall.SIGURG)); len(returned) > 0 {
			t.Fatal("SIGURG ended the write with", <-returned)
		}
	}
	eventually(t, "a signal to end the write", func() bool {
		must(t, syscall.Tgkill(os.Getpid(), writer, syscall.SIGUSR1))
		return len(returned) > 0
	})
	cluster.FailsWith(t, "the write", <-returned, syscall.EIO)
	cluster.Contains(t, m.Log(), "interrupted")

	c.Masters[0].Start()
	eventually(t, "the mount to work", func() bool { return os.Mkdir(m.Join("later"), 0o755) == nil })
	_ = f.Close() // After this the record has either landed or never will.
	got, err := c.Client().ReadFile(t.Context(), "log")
	if must(t, err); string(got) != "first\n" && string(got) != "first\nsecond\n" {
		t.Errorf("the log has %q", got)
	}
}

func TestInterruptedUnlockStaysBehindItsWrites(t *testing.T) {
	c := start(t, smallest)
	store(t, c, "f", 0)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	f, other := openWith(ctx, t, c.Client(), "f0", os.O_RDWR), c.Client()
	rival := openWith(t.Context(), t, other, "f0", os.O_RDWR)
	must(t, f.TryLock(fs.Lock{}))
	c.Chunkservers[0].Freeze()
	write(t, f, []byte("under the lock"))
	time.AfterFunc(500*time.Millisecond, interrupt)
	cluster.FailsWith(t, "unlocking", f.Unlock(fs.Lock{}), context.Canceled)

	// This is longer than any change waits in the queue for company.
	brief, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
	defer cancel()
	cluster.FailsWith(t, "locking while the write is pending", rival.Lock(brief, fs.Lock{}), context.DeadlineExceeded)
	c.Chunkservers[0].Thaw()
	eventually(t, "the lock to be free", func() bool { return rival.TryLock(fs.Lock{}) == nil })
	files{"f0": []byte("under the lock")}.checkWith(t, other)
}

func TestLostOverwriteIsNotServedFromThePageCache(t *testing.T) {
	c := start(t, smallest)
	written, m := store(t, c, "f", 8192), c.Mount("--timeout", "3s")
	written.checkOn(t, m)
	f := create(t, m.Join("f0"), 0)
	c.Chunkservers[0].Kill()
	write(t, f, []byte("lost"))
	cluster.FailsWith(t, "syncing", f.Sync(), syscall.EIO)
	cluster.FailsWith(t, "closing", f.Close(), syscall.EIO)
	c.Chunkservers[0].Start()
	awaitState(c, c.Chunkservers[0], "up")
	written.checkOn(t, m)
}

func TestUnlockThroughAShadowTakesEffectWhenTheMajorityIsBack(t *testing.T) {
	c := start(t, cluster.Options{Chunkservers: 1})
	store(t, c, "f", 0)
	f := openWith(t.Context(), t, c.ClientWith(fs.Config{ReadOnly: true, Timeout: 2 * time.Second}), "f0", os.O_RDONLY)
	must(t, f.TryLock(fs.Lock{Shared: true}))
	followers := c.Followers()
	awaitCaughtUp(t, c, followers[0])
	majority := []*cluster.Process{c.Leader(), followers[1]}
	killAll(majority...)
	eventually(t, "the client to turn to a shadow", func() bool {
		log, _ := os.ReadFile(filepath.Join(c.Dir, "library.log"))
		return bytes.Contains(log, []byte("reading from a shadow"))
	})
	cluster.FailsWith(t, "unlocking with no majority", f.Unlock(fs.Lock{}), fs.ErrUnavailable)

	startAll(majority...)
	c.Leader()
	rival := openWith(t.Context(), t, c.Client(), "f0", os.O_RDWR)
	eventually(t, "the lock to be free", func() bool { return rival.TryLock(fs.Lock{}) == nil })
	must(t, f.Close()) // It would fail if the lock had gone by an expiry.
}

func TestDescriptorThatLostAWriteNeverReadsTheOldBytes(t *testing.T) {
	c := start(t, smallest)
	written, m := store(t, c, "f", os.Getpagesize()), c.Mount("--timeout", "2s")
	writer, err := os.OpenFile(m.Join("f0"), os.O_RDWR, 0)
	must(t, err)
	defer writer.Close()
	reader, err := os.Open(m.Join("f0"))
	must(t, err)
	defer reader.Close()
	c.Chunkservers[0].Kill()
	got := make([]byte, os.Getpagesize())
	write(t, writer, got)
	eventually(t, "the write to be lost", func() bool { return strings.Contains(m.Log(), "a change was lost") })
	c.Chunkservers[0].Start()
	awaitState(c, c.Chunkservers[0], "up")

	// The reader is not shown the lost bytes, and puts the old ones in the page cache.
	for range 2 {
		_, err = reader.ReadAt(got, 0)
		must(t, err)
		same(t, "another descriptor's read", got, written["f0"])
		_, err = writer.ReadAt(got, 0)
		cluster.FailsWith(t, "reading", err, syscall.EIO)
	}
	_, err = writer.Seek(0, unix.SEEK_DATA)
	cluster.FailsWith(t, "seeking data", err, syscall.EIO)
	_, err = unix.CopyFileRange(int(writer.Fd()), new(int64), int(create(t, m.Join("copy"), 0).Fd()), nil, 1, 0)
	cluster.FailsWith(t, "copying", err, syscall.EIO)
	_, err = writer.Stat()
	must(t, err)
}

func TestMappingStopsShowingALostWrite(t *testing.T) {
	c := start(t, smallest)
	written, m := store(t, c, "f", os.Getpagesize()), c.Mount("--timeout", "2s")
	reader, err := os.Open(m.Join("f0"))
	must(t, err)
	defer reader.Close()
	mapping, err := unix.Mmap(int(reader.Fd()), 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_SHARED)
	must(t, err)
	defer func() { must(t, unix.Munmap(mapping)) }()
	same(t, "the mapping", mapping, written["f0"])
	writer := create(t, m.Join("f0"), 0)
	c.Chunkservers[0].Kill()
	write(t, writer, make([]byte, os.Getpagesize()))
	eventually(t, "the write to be lost", func() bool { return strings.Contains(m.Log(), "a change was lost") })
	c.Chunkservers[0].Start()
	awaitState(c, c.Chunkservers[0], "up")
	eventually(t, "the mapping to show what is stored", func() bool { return bytes.Equal(mapping, written["f0"]) })
}
