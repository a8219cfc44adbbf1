package posix

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func keepTime(path string) error { return os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)) }

// changes are made to a directory that has the file f and the directory d.
var changes = map[string]func(dir string) error{
	"create":    func(dir string) error { return put(dir+"/new", os.O_CREATE, "new") },
	"mkdir":     func(dir string) error { return os.Mkdir(dir+"/new", 0o755) },
	"link":      func(dir string) error { return os.Link(dir+"/f", dir+"/new") },
	"rename":    func(dir string) error { return os.Rename(dir+"/f", dir+"/new") },
	"unlink":    func(dir string) error { return os.Remove(dir + "/f") },
	"chmod":     func(dir string) error { return os.Chmod(dir+"/f", 0o600) },
	"setxattr":  func(dir string) error { return unix.Setxattr(dir+"/f", "user.x", []byte("x"), 0) },
	"truncate":  func(dir string) error { return os.Truncate(dir+"/f", 1) },
	"append":    func(dir string) error { return errors.Join(put(dir+"/f", os.O_APPEND, "more"), keepTime(dir+"/f")) },
	"overwrite": func(dir string) error { return errors.Join(put(dir+"/f", 0, "NEW"), keepTime(dir+"/f")) },
	"replace": func(dir string) error {
		return errors.Join(put(dir+"/d/f", os.O_CREATE, "NEW"), keepTime(dir+"/d/f"), os.Rename(dir+"/d/f", dir+"/f"))
	},
	"exchange": func(dir string) error {
		return unix.Renameat2(unix.AT_FDCWD, dir+"/f", unix.AT_FDCWD, dir+"/d", unix.RENAME_EXCHANGE)
	},
}

// looks each go through one of the kernel's caches. f was opened before the change.
var looks = map[string]func(dir string, f *os.File) (any, error){
	"stat":     func(dir string, _ *os.File) (any, error) { return describe(os.Lstat(dir + "/f")) },
	"absent":   func(dir string, _ *os.File) (any, error) { return describe(os.Lstat(dir + "/new")) },
	"list":     func(dir string, _ *os.File) (any, error) { return list(dir) },
	"open":     func(dir string, _ *os.File) (any, error) { return os.ReadFile(dir + "/f") },
	"getxattr": func(dir string, _ *os.File) (any, error) { return xattr(dir+"/f", "user.x") },
	"fstat":    func(_ string, f *os.File) (any, error) { return describe(f.Stat()) },
	"pread":    func(_ string, f *os.File) (any, error) { return readAt(f, 0, 100) },
}

func readAt(f *os.File, offset int64, length int) ([]byte, error) {
	data := make([]byte, length)
	n, err := unix.Pread(fd(f), data, offset)
	return data[:max(n, 0)], err
}

// A change by one mount stops the other's kernel from caching for a while, and one
// look may refresh another. So each change and look has a directory of its own.
func TestTheNextLookSeesAChange(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	changeNames, lookNames := slices.Sorted(maps.Keys(changes)), slices.Sorted(maps.Keys(looks))
	pair{t, s.A, s.B}.together(len(changeNames), func(p pair, i int) {
		for _, look := range lookNames {
			try := func(changer, looker string) string {
				name := "/" + changeNames[i] + "-" + look
				dir := looker + name
				p.must(os.MkdirAll(dir+"/d", 0o755), put(dir+"/f", os.O_CREATE, "old"), keepTime(dir+"/f"))
				f := p.open(dir+"/f", os.O_RDONLY)
				p.list(changer + name) // This recalls the looker's delegation.
				_, _ = looks[look](dir, f)
				p.must(changes[changeNames[i]](changer + name))
				return outcome(looks[look](dir, f))
			}
			disk := p.TempDir()
			p.is(look+" after "+changeNames[i], try(p.a, p.b), try(disk, disk))
		}
	})
}

// Only a change of size or mtime makes the kernel doubt the zeros after a file's end.
func TestTheLastPageAfterAnAppend(t *testing.T) {
	twoMounts(t, func(p pair) {
		p.write(p.a+"/f", "one")
		f := p.open(p.a+"/f", os.O_RDWR)
		p.pread(f, 0, 3)
		p.must(put(p.b+"/f", os.O_APPEND, "two"))
		p.pwrite(f, 10_000, "far")
		p.must(f.Chmod(0o600))
		p.is("the first page", p.pread(f, 0, 6), "onetwo")
	})
}

func TestReplacingIsAtomicForReaders(t *testing.T) {
	twoMounts(t, func(p pair) {
		version := func(n int) string { return fmt.Sprintf("%3d", n) + noise(n, 5000+n%3) }
		p.write(p.a+"/f", version(0))
		var published atomic.Int32
		const last = 50
		p.together(3, func(p pair, i int) {
			if i == 0 {
				defer published.Store(-1)
				for n := 1; n <= last; n++ {
					p.write(p.a+"/next", version(n))
					p.must(os.Rename(p.a+"/next", p.a+"/f"))
					published.Store(int32(n))
				}
				return
			}
			for least := published.Load(); least >= 0; least = published.Load() {
				text, n := p.read(p.both()[i%2]+"/f"), 0
				p.must(second(fmt.Sscanf(text[:min(3, len(text))], "%d", &n)))
				p.is("the contents", text, version(max(n, int(least))))
				time.Sleep(time.Millisecond)
			}
		})
	})
}

// moveContested renames a directory that another mount keeps moving. Linux tries
// twice, and gives ESTALE if it finds the directory in a new place both times.
func moveContested(from, to string) (err error) {
	for range 5 {
		if err = unix.Rename(from, to); !errors.Is(err, unix.ESTALE) {
			break
		}
	}
	return err
}

func TestMountsFightOverADirectory(t *testing.T) {
	twoMounts(t, func(p pair) {
		p.must(os.Mkdir(p.a+"/x", 0o755), os.Mkdir(p.a+"/y", 0o755))
		p.together(6, func(p pair, w int) {
			root := p.both()[w%2]
			for n := range 20 {
				own, common := fmt.Sprintf("%s/%d-%d", root, w, n), fmt.Sprint(root, "/common", n%2)
				p.write(own, "data")
				for _, err := range []error{
					os.Rename(own, common), second(os.ReadFile(common)), second(list(root)), unix.Unlink(common),
					moveContested(root+"/x", root+"/y/x"), moveContested(root+"/y/x", root+"/x"),
				} {
					if !errors.Is(err, unix.ENOENT) {
						p.must(err)
					}
				}
			}
		})
		for _, root := range p.both() {
			p.is("what is left", p.list(root), []string{"x", "y"})
		}
	})
}

func TestRepeatedLooksAskNoMaster(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	p, writer := pair{t, c.Mount().Path, ""}, c.Client()
	p.must(writer.WriteFile(t.Context(), "f", []byte("data"), 0o644), writer.Close()) // It makes no more calls.
	f := p.open(p.a+"/f", os.O_RDONLY)
	// A round outlasts the kernel's caches.
	calls := func() float64 {
		before := c.Masters[0].Metric("gfs_master_call_seconds_count")
		for began := time.Now(); time.Since(began) < 1200*time.Millisecond; time.Sleep(10 * time.Millisecond) {
			for _, look := range looks {
				_, _ = look(p.a, f)
			}
		}
		return c.Masters[0].Metric("gfs_master_call_seconds_count") - before
	}
	if calls() == 0 {
		t.Fatal("the metric does not count the first looks")
	}
	p.is("the calls of the second round", calls(), 0.0)
}
