package posix

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func remount(m *cluster.Mount, flags uintptr) error {
	return unix.Mount("", m.Path, "", unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV|flags, "")
}

func TestRemountingReadOnlyAndBack(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	s := cluster.Shared(t)
	m := s.Mount("--writeback")
	p := pair{t, m.Join(s.Home), s.B}
	p.must(os.Mkdir(p.a+"/d", 0o755), ioctl.Snapshot(p.a+"/d", p.a+"/kept", true))
	writer := p.open(p.a+"/d/f", os.O_WRONLY|os.O_CREATE)
	p.pwrite(writer, 0, "buffered")
	p.gives("a remount beside a writer", remount(m, unix.MS_RDONLY), unix.EBUSY)
	p.must(writer.Close())
	// A child that another test is starting may hold the descriptor for a moment.
	cluster.Eventually(t, "the remount", func() bool { return remount(m, unix.MS_RDONLY) == nil })

	p.must(p.open(m.Path, os.O_RDONLY).Sync())
	p.holds("d/f", "buffered")
	p.gives("writing", put(p.a+"/d/f", 0, "x"), unix.EROFS)
	p.gives("taking a snapshot", ioctl.Snapshot(p.a+"/d", p.a+"/new", true), unix.EROFS)
	p.gives("deleting one", ioctl.DeleteSnapshot(p.a+"/kept"), unix.EROFS)
	p.gives("appending a record", second(ioctl.RecordAppend(p.open(p.a+"/d/f", os.O_RDONLY), []byte("x"))), unix.EBADF)
	p.is("the names", p.list(p.b), []string{"d", "kept"})

	p.must(remount(m, 0), ioctl.DeleteSnapshot(p.a+"/kept"))
	p.write(p.a+"/d/f", "again")
	p.holds("d/f", "again")
}

func TestAMountThatBeganReadOnlyCanBeMadeWritable(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	s := cluster.Shared(t)
	m := s.Mount("--read-only")
	p := pair{t, m.Join(s.Home), s.B}
	p.write(p.b+"/f", "")
	p.gives("taking a snapshot", ioctl.Snapshot(p.a+"/f", p.a+"/g", false), unix.EROFS)
	cluster.Eventually(t, "the mount to be ready", func() bool { return strings.Contains(m.Log(), "mounted") })
	p.must(remount(m, 0))
	p.write(p.a+"/f", "written")
	p.must(ioctl.Snapshot(p.a+"/f", p.a+"/g", false))
	p.holds("g", "written")
}

// withReadOnly runs work in a mount namespace of its own, where the mount at dir is read-only.
func withReadOnly(dir string, work func() error) error {
	return onThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		}
		if err := unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""); err != nil {
			return err
		}
		return work()
	})
}

func TestAContainerWithAReadOnlyMountTakesNoSnapshot(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	s := cluster.Shared(t)
	p := pair{t, s.A, s.B}
	p.write(p.a+"/f", "")
	p.gives("taking a snapshot", withReadOnly(filepath.Dir(p.a), func() error {
		return ioctl.Snapshot(p.a+"/f", p.a+"/g", false)
	}), unix.EROFS)
	p.must(ioctl.Snapshot(p.a+"/f", p.a+"/g", false))
}

func TestAChrootDoesNotHideThatAMountIsReadOnly(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	s := cluster.Shared(t)
	p := pair{t, s.A, s.B}
	p.write(p.a+"/f", "")
	p.gives("taking a snapshot", withReadOnly(filepath.Dir(p.a), func() error {
		if err := unix.Chroot(p.a); err != nil {
			return err
		}
		return ioctl.Snapshot("/f", "/g", false)
	}), unix.EROFS)
}
