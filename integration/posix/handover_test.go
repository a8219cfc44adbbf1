package posix

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fuse"
	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// takenOver runs a test whose first mount is its own, with and without --writeback.
func takenOver(t *testing.T, test func(p pair, takeOver func())) {
	t.Parallel()
	for name, flags := range map[string][]string{"default": nil, "writeback": {"--writeback"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := cluster.Shared(t)
			m := mount(s.Cluster, append(flags, "--root", s.Home)...)
			test(pair{t, m.Path, s.B}, func() {
				t.Helper()
				before := m.Takeovers()
				cluster.Must(t, m.Remount())
				pair{T: t}.is("takeovers", m.Takeovers(), before+1)
			})
		})
	}
}

func TestOpenFilesOutliveARemount(t *testing.T) {
	takenOver(t, func(p pair, takeOver func()) {
		p.must(os.Mkdir(p.a+"/d", 0o755))
		dir, data := p.open(p.a+"/d", os.O_RDONLY), noise(1, 3<<20)
		p.write(p.a+"/mapped", noise(2, 8192))
		view := p.mapShared(p.open(p.a+"/mapped", os.O_RDWR), 8192)
		f, log := p.open(p.a+"/d/f", os.O_RDWR|os.O_CREATE), p.open(p.a+"/log", os.O_WRONLY|os.O_CREATE|os.O_APPEND)
		nameless := p.open(p.a, os.O_RDWR|unix.O_TMPFILE)
		for round := range 2 {
			p.pwrite(f, int64(round*len(data)), data)
			p.pwrite(nameless, int64(round), "n")
			p.must(second(log.WriteString("record\n")))
			view[round] = 'm'
			takeOver()
			p.is("unflushed writes", difference([]byte(p.pread(f, int64(round*len(data)), len(data))), []byte(data)), "")
		}
		p.must(f.Close(), log.Close(), unix.Msync(view, unix.MS_SYNC))
		p.must(unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd(nameless)), fd(dir), "named", unix.AT_SYMLINK_FOLLOW), nameless.Sync())
		p.holds("d/f", data+data)
		p.holds("d/named", "nn")
		p.holds("log", "record\nrecord\n")
		p.holds("mapped", "mm"+noise(2, 8192)[2:])
	})
}

func gfsctl(p pair) string {
	program, err := exec.LookPath("gfsctl")
	p.must(err)
	return program
}

// The new program must know what the kernel has cached, or it would not tell it of changes.
func TestTheKernelsCachesStayFreshAcrossARemount(t *testing.T) {
	takenOver(t, func(p pair, takeOver func()) {
		p.write(p.b+"/f", "before")
		view := p.mapShared(p.open(p.a+"/f", os.O_RDWR), 6)
		p.is("the mapping", string(view), "before")
		p.is("the size", p.stat(p.a+"/f").Size, 6)
		p.gives("a missing name", second(os.Stat(p.a+"/new")), unix.ENOENT)
		takeOver()
		p.must(put(p.b+"/f", 0, "AFTER, and more"), put(p.b+"/new", os.O_CREATE, "new"))
		p.is("the mapping", string(view), "AFTER,")
		p.holds("f", "AFTER, and more")
		p.holds("new", "new")
	})
}

func TestLocksAndLockWaitsOutliveARemount(t *testing.T) {
	takenOver(t, func(p pair, takeOver func()) {
		a, b := p.lockFiles()
		waiter, rangeWaiter := p.open(p.a+"/lock", os.O_RDWR), p.open(p.a+"/lock", os.O_RDWR)
		p.must(tryFlock(a, unix.LOCK_EX), lockRange(a, unix.F_OFD_SETLK, unix.F_WRLCK, 0, 10), lockRange(b, unix.F_OFD_SETLK, unix.F_WRLCK, 10, 10))
		doomed := p.command(p.a, "exec flock lock true")
		p.must(doomed.Start())
		finishFlock := p.blocks(func() error { return unix.Flock(fd(waiter), unix.LOCK_EX) })
		finishRange := p.blocks(func() error { return lockRange(rangeWaiter, unix.F_OFD_SETLKW, unix.F_WRLCK, 10, 10) })
		takeOver()
		takeOver()
		p.gives("the flock", tryFlock(b, unix.LOCK_SH), unix.EAGAIN)
		p.gives("the range", lockRange(b, unix.F_OFD_SETLK, unix.F_RDLCK, 5, 1), unix.EAGAIN)
		p.must(doomed.Process.Signal(syscall.SIGTERM))
		p.is("the end of a waiter that is signalled", fmt.Sprint(doomed.Wait()), "signal: terminated")
		p.must(b.Close())
		finishRange()
		p.must(a.Close())
		finishFlock()
		p.must(lockRange(p.open(p.b+"/lock", os.O_RDWR), unix.F_OFD_SETLKW, unix.F_WRLCK, 0, 10))
	})
}

func TestOpenListingsOutliveARemount(t *testing.T) {
	takenOver(t, func(p pair, takeOver func()) {
		p.must(os.Mkdir(p.a+"/d", 0o755))
		for i := range 40 {
			p.must(os.Symlink("x", fmt.Sprintf("%s/d/%0200d", p.a, i)))
		}
		want, begun, untouched := p.list(p.b+"/d"), p.open(p.a+"/d", os.O_RDONLY), p.open(p.a+"/d", os.O_RDONLY)
		buffer := make([]byte, 1024)
		n, err := unix.Getdents(fd(begun), buffer)
		_, _, first := unix.ParseDirent(buffer[:n], -1, nil)
		p.must(err, os.Remove(p.a+"/d/"+first[len(first)-1])) // Only this mount knows where the listing goes on now.
		takeOver()
		rest, err := begun.Readdirnames(0)
		p.is("the listing that had begun", slices.Concat(first, rest), want)
		all, err2 := untouched.Readdirnames(0)
		p.is("the names in the other", len(all), len(want)-1)
		p.must(err, err2)
	})
}

func TestARemountDuringAnOutageFailsAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	m := c.Mount("--timeout=2s")
	p := pair{t, m.Path, m.Path}
	f := p.open(p.a+"/f", os.O_RDONLY|os.O_CREATE)
	p.must(tryFlock(f, unix.LOCK_EX))
	dir := p.open(p.a, os.O_RDONLY)
	c.Masters[0].Kill()
	refused := make(chan error)
	go func() { refused <- ioctl.Remount(dir, gfsctl(p)) }()
	cluster.Contains(t, c.TryCtl("remount", m.Path).Stderr, "cannot remount")
	cluster.Contains(t, fmt.Sprint(<-refused), "no leader")
	p.is("takeovers", m.Takeovers(), 0)

	c.Masters[0].Start()
	cluster.Eventually(t, "a remount", func() bool { return m.Remount() == nil })
	p.gives("the lock", tryFlock(p.open(p.a+"/f", os.O_RDONLY), unix.LOCK_EX), unix.EAGAIN)
	m.Signal(syscall.SIGTERM) // The new program ends as the old one would have.
	p.must(f.Close(), dir.Close())
	p.is("the exit status", m.Wait(), 0)
	p.is("mounted", m.Mounted(), false)
}

func TestALostWriteStaysLostAcrossARemount(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1, NoInline: true})
	m := c.Mount("--timeout=1s")
	p := pair{t, m.Path, m.Path}
	f := p.open(p.a+"/f", os.O_RDWR|os.O_CREATE)
	c.Chunkservers[0].Kill()
	p.pwrite(f, 0, "lost")
	cluster.Eventually(t, "the loss", func() bool { return strings.Contains(m.Log(), "a change was lost") })
	c.Chunkservers[0].Start()
	cluster.Eventually(t, "a remount", func() bool { return m.Remount() == nil })
	p.gives("a write after the gap", second(f.WriteAt([]byte("x"), 4)), unix.EIO)
	p.gives("fsync", f.Sync(), unix.EIO)
}

func TestTheOldProgramGoesOnIfTheNewCannotTakeOver(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	keys := filepath.Join(t.TempDir(), "keys")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	cluster.Must(t, errors.Join(err, listener.Close(), os.CopyFS(keys, os.DirFS(s.Keys))))
	m := s.Mount("--keys", keys, "--metrics", listener.Addr().String())
	p := pair{t, m.Join(s.Home), s.B}
	p.must(os.WriteFile(p.a+"/program", nil, 0o755))
	dir := p.open(p.a, os.O_RDONLY)
	for program, says := range map[string]string{
		"/bin/false": "cannot take over", "/bin/true": "is not a program that can", "/nowhere": "no such file", "gfsctl": "absolute", p.a + "/program": "in the mount itself",
	} {
		cluster.Contains(t, fmt.Sprint(ioctl.Remount(dir, program)), says)
	}
	p.must(os.Rename(keys, keys+".away"))
	cluster.Contains(t, s.TryCtl("remount", m.Path).Stderr, "cannot take over", "keys")
	p.write(p.a+"/f", "still served")
	p.holds("f", "still served")
	p.is("takeovers", m.Takeovers(), 0)

	p.must(os.Rename(keys+".away", keys))
	p.is("what --outdated does to the same program", s.Ctl("remount", "--outdated", m.Path), "")
	s.Ctl("remount", m.Path)
	cluster.Eventually(t, "the new program's metrics", func() bool {
		reply, err := http.Get("http://" + listener.Addr().String() + "/metrics")
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
	cluster.Contains(t, s.TryCtl("remount", p.a).Stderr, "gfs is not mounted at")
}

func TestOnlyTheOwnerOrRootMayRemount(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	s := cluster.Shared(t)
	m := s.Mount("--allow-other")
	p := pair{t, m.Path, s.B}
	dir, program := p.open(m.Path, os.O_RDONLY), gfsctl(p)
	remount := func() error { return ioctl.Remount(dir, program) }
	cluster.Contains(t, fmt.Sprint(user{uid: 1000}.does(remount)), "only its owner or root")
	// Root in a container has the mount under another id, and cannot administer this machine.
	cluster.Contains(t, fmt.Sprint(withReadOnly(m.Path, func() error {
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]); err != nil {
			return err
		}
		return remount()
	})), "not from another container")
	contained := s.Command("gfsctl", "remount", m.Path) // This container has every capability.
	contained.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID}
	cluster.Contains(t, cluster.Run(t, contained).Stderr, "not from another container")
	p.is("takeovers", m.Takeovers(), 0)
	p.must(withReadOnly(m.Path, remount))
}

func TestAStuckMountDoesNotHoldUpAnothersRemount(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	stuck, other := s.Mount(), s.Mount()
	cluster.Eventually(t, "the mount to be ready", func() bool { return strings.Contains(stuck.Log(), "mounted") })
	stuck.Freeze()
	cmd := s.Command("gfsctl", "remount", stuck.Path, other.Path)
	cluster.Must(t, cmd.Start())
	cluster.Eventually(t, "the other's remount", func() bool { return other.Takeovers() == 1 })
	stuck.Thaw()
	cluster.Must(t, cmd.Wait())
}

// A mount that the library makes without a Successor answers as those of the first release do.
// This process serves it, so no other test may start a child meanwhile.
func TestAMountThatIsTooOldSaysSo(t *testing.T) {
	s, dir := cluster.Shared(t), t.TempDir()
	server, err := fuse.Mount(context.Background(), dir, fuse.Options{Config: fs.Config{Masters: s.MasterAddresses(), Keys: s.Keys}})
	cluster.Must(t, err)
	cluster.Contains(t, s.TryCtl("remount", dir).Stderr, "too old", "unmount it and mount it again")
	cluster.Must(t, errors.Join(server.Unmount(), server.Wait()))
}
