// Package posix tests that two mounts together behave as one local disk does.
package posix

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/integration/internal/cluster"
)

var local = flag.Bool("local", false, "run the two-mount tests on a local directory instead, to check what they expect")

func TestMain(m *testing.M) {
	unix.Umask(0o022)
	os.Exit(cluster.Main(m))
}

// pair is a test with one directory, seen through two mounts. Its methods end
// the test when they fail.
type pair struct {
	*testing.T
	a, b string
}

// twoMounts runs a test on default mounts, and on mounts with --writeback.
func twoMounts(t *testing.T, test func(pair)) {
	t.Parallel()
	if *local {
		dir := t.TempDir()
		cluster.Must(t, errors.Join(os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755)))
		test(pair{t, dir, dir})
		return
	}
	t.Run("default", func(t *testing.T) {
		s := cluster.Shared(t)
		test(pair{t, s.A, s.B})
	})
	t.Run("writeback", func(t *testing.T) {
		s := cluster.Shared(t)
		test(pair{t, mount(s.Cluster, "--writeback").Join(s.Home), mount(s.Cluster, "--writeback").Join(s.Home)})
	})
}

func mount(c *cluster.Cluster, flags ...string) *cluster.Mount {
	if os.Geteuid() == 0 {
		flags = append(flags, "--allow-other")
	}
	return c.Mount(flags...)
}

func (p pair) both() []string { return []string{p.a, p.b} }

// together runs n subtests at once.
func (p pair) together(n int, job func(p pair, i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { p.Run(fmt.Sprint(i), func(t *testing.T) { job(pair{t, p.a, p.b}, i) }) })
	}
	if all.Wait(); p.Failed() {
		p.FailNow()
	}
}

func (p pair) must(errs ...error) {
	p.Helper()
	cluster.Must(p, errors.Join(errs...))
}

// is compares two values, numbers whatever their types.
func (p pair) is(what string, got, want any) {
	p.Helper()
	if g, w := reflect.ValueOf(got), reflect.ValueOf(want); w.CanInt() && (g.CanInt() || g.CanUint()) {
		got, want = fmt.Sprintf("%d", got), fmt.Sprintf("%d", want)
	}
	if !reflect.DeepEqual(got, want) {
		p.Fatalf("%s: got %.300s, want %.300s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func (p pair) gives(what string, err, want error) {
	p.Helper()
	if !errors.Is(err, want) {
		p.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

// second is the error of a call with two results.
func second[T any](_ T, err error) error { return err }

func (p pair) write(path, data string) {
	p.Helper()
	p.must(os.WriteFile(path, []byte(data), 0o644))
}

func (p pair) read(path string) string {
	p.Helper()
	data, err := os.ReadFile(path)
	p.must(err)
	return string(data)
}

// holds checks a file's contents through both mounts.
func (p pair) holds(name, want string) {
	p.Helper()
	for _, root := range p.both() {
		if problem := difference([]byte(p.read(root+"/"+name)), []byte(want)); problem != "" {
			p.Fatalf("%s/%s %s", root, name, problem)
		}
	}
}

func difference(got, want []byte) string {
	if bytes.Equal(got, want) {
		return ""
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	return fmt.Sprintf("has %d bytes with %.12q at %d, want %d bytes with %.12q", len(got), got[at:], at, len(want), want[at:])
}

func (p pair) open(path string, flags int) *os.File {
	p.Helper()
	f, err := os.OpenFile(path, flags, 0o644)
	p.must(err)
	p.Cleanup(func() { _ = f.Close() })
	return f
}

func fd(f *os.File) int { return int(f.Fd()) }

// pread makes one call, so that a short read shows.
func (p pair) pread(f *os.File, offset int64, length int) string {
	p.Helper()
	data := make([]byte, length)
	n, err := unix.Pread(fd(f), data, offset)
	p.must(err)
	return string(data[:n])
}

func (p pair) pwrite(f *os.File, offset int64, data string) {
	p.Helper()
	p.must(second(f.WriteAt([]byte(data), offset)))
}

func (p pair) stat(path string) (st unix.Stat_t) {
	p.Helper()
	p.must(os.NewSyscallError("lstat "+path, unix.Lstat(path, &st)))
	return st
}

func (p pair) fstat(f *os.File) (st unix.Stat_t) {
	p.Helper()
	p.must(unix.Fstat(fd(f), &st))
	return st
}

func list(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := []string{}
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

func (p pair) list(dir string) []string {
	p.Helper()
	names, err := list(dir)
	p.must(err)
	return names
}

func noise(seed, size int) string { return string(cluster.Bytes(uint64(seed), size)) }

// put writes to a file that it opens with the given flags, and closes it.
func put(path string, flags int, data string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|flags, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(second(f.WriteString(data)), f.Close())
}

// onThread runs job on a thread that has its own umask and working directory,
// and that ends with the job.
func onThread(job func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			done <- err
			return
		}
		done <- job()
	}()
	return <-done
}

// user has a group with the number of its uid, and maybe one more.
type user struct{ uid, group uint32 }

// does runs job with the user's rights. The raw calls change only one thread.
func (u user) does(job func() error) error { return u.doesWith(0, job) }

// doesWith is does with some capabilities, each as a bit.
func (u user) doesWith(capabilities uint32, job func() error) error {
	return onThread(func() error {
		id := uintptr(u.uid)
		if err := unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0); err != nil {
			return err
		}
		if err := unix.Setgroups([]int{int(max(u.group, u.uid))}); err != nil {
			return err
		}
		for _, call := range []uintptr{unix.SYS_SETRESGID, unix.SYS_SETRESUID} {
			if _, _, errno := syscall.RawSyscall(call, id, id, id); errno != 0 {
				return errno
			}
		}
		sets := [2]unix.CapUserData{{Effective: capabilities, Permitted: capabilities}}
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
			return err
		}
		return job()
	})
}
