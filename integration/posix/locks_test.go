package posix

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func tryFlock(f *os.File, how int) error { return unix.Flock(fd(f), how|unix.LOCK_NB) }

func lockRange(f *os.File, command int, kind int16, start, length int64) error {
	return unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: kind, Start: start, Len: length})
}

// lockFiles opens one file through each mount.
func (p pair) lockFiles() (a, b *os.File) {
	p.Helper()
	return p.open(p.a+"/lock", os.O_RDWR|os.O_CREATE), p.open(p.b+"/lock", os.O_RDWR)
}

// blocks starts a call that must not return yet. The result waits for its success.
func (p pair) blocks(call func() error) (finish func()) {
	p.Helper()
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		p.Fatalf("a call that should wait returns %v", err)
	case <-time.After(200 * time.Millisecond):
	}
	return func() {
		p.Helper()
		cluster.Eventually(p, "the waiting call", func() bool { return len(done) > 0 })
		p.must(<-done)
	}
}

func TestFlock(t *testing.T) {
	twoMounts(t, func(p pair) {
		a, b := p.lockFiles()
		p.must(tryFlock(a, unix.LOCK_SH), tryFlock(b, unix.LOCK_SH), tryFlock(b, unix.LOCK_UN))
		p.gives("exclusive against shared", tryFlock(b, unix.LOCK_EX), unix.EAGAIN)
		p.must(tryFlock(a, unix.LOCK_EX), lockRange(b, unix.F_SETLK, unix.F_WRLCK, 0, 0))
		p.gives("another descriptor", tryFlock(p.open(p.a+"/lock", os.O_RDONLY), unix.LOCK_SH), unix.EAGAIN)

		twin, err := unix.FcntlInt(a.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		p.must(err, a.Close())
		finish := p.blocks(func() error { return unix.Flock(fd(b), unix.LOCK_EX) })
		p.must(unix.Close(twin))
		finish()
	})
}

func TestRangeLocks(t *testing.T) {
	twoMounts(t, func(p pair) {
		a, b := p.lockFiles()
		p.must(lockRange(a, unix.F_OFD_SETLK, unix.F_WRLCK, 10, 30), lockRange(a, unix.F_OFD_SETLK, unix.F_UNLCK, 20, 5),
			lockRange(a, unix.F_OFD_SETLK, unix.F_RDLCK, 35, 5))
		for at, want := range map[int64]error{9: nil, 10: unix.EAGAIN, 19: unix.EAGAIN, 20: nil, 24: nil, 25: unix.EAGAIN, 35: nil} {
			p.gives(fmt.Sprint("byte ", at), lockRange(b, unix.F_SETLK, unix.F_RDLCK, at, 1), want)
		}
		asked := unix.Flock_t{Type: unix.F_RDLCK, Start: 22}
		p.must(unix.FcntlFlock(b.Fd(), unix.F_GETLK, &asked))
		p.is("the lock in the way", [3]int64{int64(asked.Type), asked.Start, asked.Len}, [3]int64{unix.F_WRLCK, 25, 10})

		// A process's locks end with any of its descriptors, and an open file's only with that.
		p.gives("a process's lock", lockRange(a, unix.F_OFD_SETLK, unix.F_WRLCK, 9, 1), unix.EAGAIN)
		p.must(lockRange(p.open(p.b+"/lock", os.O_RDWR), unix.F_SETLK, unix.F_WRLCK, 9, 1))
		p.read(p.a + "/lock")
		p.read(p.b + "/lock")
		p.must(lockRange(a, unix.F_OFD_SETLK, unix.F_WRLCK, 9, 1))
		finish := p.blocks(func() error { return lockRange(b, unix.F_SETLKW, unix.F_WRLCK, 0, 0) })
		p.must(a.Close())
		finish()
	})
}

// Unlocking flushes and locking refreshes, or increments would be lost.
func TestCountingUnderLocks(t *testing.T) {
	const workers, rounds = 4, 15
	twoMounts(t, func(p pair) {
		for name, set := range map[string]func(f *os.File, lock bool) error{
			"flock": func(f *os.File, lock bool) error {
				return unix.Flock(fd(f), map[bool]int{true: unix.LOCK_EX, false: unix.LOCK_UN}[lock])
			},
			"fcntl": func(f *os.File, lock bool) error {
				return lockRange(f, unix.F_OFD_SETLKW, map[bool]int16{true: unix.F_WRLCK, false: unix.F_UNLCK}[lock], 0, 8)
			},
		} {
			p.write(p.a+"/"+name, "0")
			p.together(workers, func(p pair, w int) {
				f := p.open(p.both()[w%2]+"/"+name, os.O_RDWR)
				for range rounds {
					p.must(set(f, true))
					n, err := strconv.Atoi(p.pread(f, 0, 8))
					p.pwrite(f, 0, strconv.Itoa(n+1))
					p.must(err, set(f, false))
				}
			})
			p.holds(name, strconv.Itoa(workers*rounds))
		}
	})
}

func TestLocksOfProcessesThatEnd(t *testing.T) {
	twoMounts(t, func(p pair) {
		owner := p.command(p.a, "exec 3>lock; flock 3; echo held; exec sleep 600")
		out, err := owner.StdoutPipe()
		p.must(err, owner.Start(), second(bufio.NewReader(out).ReadString('\n')))
		p.is("a wait that a timer ends", cluster.Run(p, p.command(p.b, "flock -w 0.2 -E 9 lock true")).Code, 9)
		p.is("a wait that is killed", cluster.Run(p, p.command(p.b, "timeout --foreground -s KILL 0.2 flock lock true || exit")).Code, 137)
		b := p.open(p.b+"/lock", os.O_RDONLY)
		finish := p.blocks(func() error { return unix.Flock(fd(b), unix.LOCK_EX) })
		p.must(owner.Process.Kill())
		_ = owner.Wait()
		finish()
		p.must(tryFlock(b, unix.LOCK_UN), tryFlock(p.open(p.a+"/lock", os.O_RDONLY), unix.LOCK_EX))
	})
}

func TestTheLibrarySharesLocksWithMounts(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	p := pair{t, s.A, s.B}
	mounted, _ := p.lockFiles()
	f, err := s.Client().OpenFile(t.Context(), s.Home+"/lock", os.O_RDWR, 0)
	p.must(err, tryFlock(mounted, unix.LOCK_EX), f.TryLock(fs.Lock{Range: true, Start: 5, Length: 1}))
	p.gives("the library's flock", f.TryLock(fs.Lock{Shared: true}), fs.ErrLocked)
	p.gives("the mount's range", lockRange(mounted, unix.F_SETLK, unix.F_RDLCK, 0, 6), unix.EAGAIN)
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	p.gives("a wait that is given up", f.Lock(brief, fs.Lock{}), context.DeadlineExceeded)

	finish := p.blocks(func() error { return f.Lock(t.Context(), fs.Lock{}) })
	p.must(tryFlock(mounted, unix.LOCK_UN))
	finish()
	finish = p.blocks(func() error {
		return errors.Join(unix.Flock(fd(mounted), unix.LOCK_EX), lockRange(mounted, unix.F_SETLKW, unix.F_WRLCK, 0, 0))
	})
	p.must(second(f.WriteAt([]byte("under the lock"), 0)), f.Close())
	finish()
	p.is("what the owner wrote", p.pread(mounted, 0, 99), "under the lock")
}

// The kernel tells of an open file's end only after close has returned. It often
// gives the next one the same address, by which it names a lock's owner.
func TestALockEndsWithItsLastDescriptor(t *testing.T) {
	twoMounts(t, func(p pair) {
		watcher, remote := p.lockFiles()
		lockAndClose := func(lock func(*os.File) error) {
			syscall.ForkLock.RLock() // A child of another test would have a descriptor until its exec.
			defer syscall.ForkLock.RUnlock()
			f := p.open(p.a+"/lock", os.O_RDWR)
			p.must(lock(f), f.Close())
		}
		firstByte := func(f *os.File) error { return lockRange(f, unix.F_OFD_SETLK, unix.F_WRLCK, 0, 1) }
		inTheWay := func(f *os.File, at int64) int16 {
			asked := unix.Flock_t{Type: unix.F_WRLCK, Start: at, Len: 1}
			p.must(unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &asked))
			return asked.Type
		}
		for range 15 {
			lockAndClose(firstByte)
			p.is("the lock of a closed file", inTheWay(watcher, 0), unix.F_UNLCK)
			lockAndClose(firstByte)
			p.must(lockRange(watcher, unix.F_SETLK, unix.F_WRLCK, 0, 1), lockRange(watcher, unix.F_SETLK, unix.F_UNLCK, 0, 1))
			lockAndClose(func(f *os.File) error { return tryFlock(f, unix.LOCK_EX) })
			p.must(tryFlock(watcher, unix.LOCK_EX), tryFlock(watcher, unix.LOCK_UN))

			lockAndClose(firstByte)
			lockAndClose(func(next *os.File) error {
				p.must(lockRange(next, unix.F_OFD_SETLK, unix.F_WRLCK, 1, 1))
				p.is("the lock of the file before", inTheWay(watcher, 0), unix.F_UNLCK)
				p.is("the lock of the next file", inTheWay(remote, 1), unix.F_WRLCK)
				return nil
			})
		}
		lockAndClose(func(f *os.File) error {
			p.must(firstByte(f))
			twin, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
			p.must(err, unix.Close(twin))
			p.is("the lock of a file with a descriptor left", inTheWay(watcher, 0), unix.F_WRLCK)
			return nil
		})
	})
}
