package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// variedTree makes "tree", with one of everything that a snapshot keeps.
const variedTree = `mkdir -p tree/d/empty; cd tree
echo one >f; echo two >d/g; ln f d/same; ln -s ../f d/link; mkfifo pipe; truncate -s 9000 sparse
chmod 640 f; chmod 2751 d; touch -d '2001-02-03 04:05:06.789' d/g d
[ "$(id -u)" != 0 ] || chown 1001:1002 d/g`

// ballastTree makes a tree that the master needs several commands to copy.
func ballastTree(t testing.TB, client *fs.Client, dir string) {
	cluster.Must(t, client.MkdirAll(t.Context(), dir+"/0", 0o755))
	for i := range 10 {
		cluster.Must(t, client.WriteFile(t.Context(), fmt.Sprint(dir, "/0/", i), []byte("x"), 0o644))
	}
	for i := range 10 { // Each round doubles it.
		cluster.Must(t, client.Snapshot(t.Context(), dir, dir+"~", false))
		cluster.Must(t, client.Rename(t.Context(), dir+"~", fmt.Sprint(dir, "/", 1+i)))
	}
}

// Whether the master copies in the order of names or level by level, the ballast
// comes between the two halves of the work.
var busyHalves = []string{"/a", "/z/1/2/3/4/5/6/7/8/9/10/11/12"}

// checkOneInstant checks a snapshot of a writer that closes file n before it makes
// file n+1, in the other half, and of a token that moves between the halves.
func checkOneInstant(t *testing.T, dir string, closedBefore int) {
	t.Helper()
	var numbers []int
	tokens := 0
	for _, half := range busyHalves {
		entries, err := os.ReadDir(dir + half)
		cluster.Must(t, err)
		for _, e := range entries {
			if n, err := strconv.Atoi(e.Name()); err == nil {
				numbers = append(numbers, n)
			} else {
				tokens++
			}
		}
	}
	slices.Sort(numbers)
	if tokens != 1 || len(numbers) < closedBefore || numbers[len(numbers)-1] != len(numbers)-1 {
		t.Fatalf("%s has %d tokens and the files %v, of which %d were closed before it", dir, tokens, numbers, closedBefore)
	}
	for _, n := range numbers[:max(len(numbers)-1, closedBefore)] {
		fileHolds(t, fmt.Sprint(dir, busyHalves[n%2], "/", n), fmt.Append(nil, n))
	}
}

func TestSnapshotsAreOneInstant(t *testing.T) {
	s := cluster.Shared(t)
	client := s.Client()
	ballastTree(t, client, s.Home+"/live/m")
	shellIn(t, s.Cluster, s.A, "mkdir -p live"+busyHalves[0]+" live"+busyHalves[1]+"; echo 0 >live/a/token")
	var stop atomic.Bool
	var closed, moves atomic.Int64
	var workers errgroup.Group
	repeat := func(done *atomic.Int64, step func(n int64) error) {
		workers.Go(func() (err error) {
			for ; !stop.Load() && err == nil; done.Add(1) {
				err = step(done.Load())
			}
			stop.Store(true)
			return err
		})
	}
	repeat(&closed, func(n int64) error {
		return os.WriteFile(fmt.Sprint(s.A, "/live", busyHalves[n%2], "/", n), fmt.Append(nil, n), 0o644)
	})
	repeat(&moves, func(n int64) error {
		from, to := s.B+"/live"+busyHalves[n%2]+"/token", s.B+"/live"+busyHalves[1-n%2]+"/token"
		return errors.Join(os.Rename(from, to), os.WriteFile(to, fmt.Append(nil, n), 0))
	})
	defer func() {
		stop.Store(true)
		cluster.Must(t, workers.Wait())
	}()

	portraits := map[string]string{}
	for i := range 6 {
		files, moved := closed.Load(), moves.Load()
		cluster.Eventually(t, "the workers to go on", func() bool { return stop.Load() || closed.Load() > files+1 && moves.Load() > moved })
		name, before := fmt.Sprint("/snapshot", i), closed.Load()
		if i%2 == 0 {
			cluster.Must(t, ioctl.Snapshot(s.B+"/live", s.B+name, false))
		} else {
			cluster.Must(t, client.Snapshot(t.Context(), s.Home+"/live", s.Home+name, true))
		}
		checkOneInstant(t, s.A+name, int(before))
		for _, half := range busyHalves {
			portraits[name+half] = portrait(t, s.A+name+half)
		}
	}
	stop.Store(true)
	cluster.Must(t, workers.Wait())
	shellIn(t, s.Cluster, s.A, "for f in live/a/*; do echo overwritten 1<>$f; done; rm -r live/z")
	fresh := s.Mount().Join(s.Home)
	for name, want := range portraits {
		looksLike(t, fresh+name, want)
	}
}

func TestSnapshotsOfSnapshotsKeepEverything(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, variedTree)
	original := portrait(t, s.A+"/tree")
	cluster.Must(t, ioctl.Snapshot(s.A+"/tree", s.A+"/first", true))
	cluster.Must(t, ioctl.Snapshot(s.B+"/first", s.B+"/second", false))
	looksLike(t, s.A+"/second", original)

	shellIn(t, s.Cluster, s.B, "echo more >>second/f; rm second/d/g")
	fileHolds(t, s.A+"/second/d/same", []byte("one\nmore\n"))
	changed := portrait(t, s.A+"/second")
	cluster.Must(t, ioctl.Snapshot(s.A+"/second", s.A+"/third", false))
	looksLike(t, s.B+"/tree", original)
	looksLike(t, s.B+"/first", original)
	cluster.Must(t, errors.Join(ioctl.DeleteSnapshot(s.A+"/first"), os.RemoveAll(s.A+"/second"), os.RemoveAll(s.A+"/tree")))
	looksLike(t, s.B+"/third", changed)
}

func TestReadOnlySnapshotRefusesEvenRoot(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, variedTree)
	cluster.Must(t, ioctl.Snapshot(s.A+"/tree", s.A+"/frozen", true))
	top, f, outside := s.A+"/frozen", s.A+"/frozen/f", s.A+"/tree/f"
	before := portrait(t, top)
	_, appending := os.OpenFile(f, os.O_WRONLY|os.O_APPEND, 0)
	_, truncating := os.OpenFile(f, os.O_RDONLY|os.O_TRUNC, 0)
	for what, err := range map[string]error{
		"write": os.WriteFile(f, nil, 0), "append": appending, "open and truncate": truncating, "truncate": os.Truncate(f, 0),
		"create": os.WriteFile(top+"/new", nil, 0o644), "mkdir": os.Mkdir(top+"/new", 0o755), "symlink": os.Symlink("f", top+"/new"),
		"unlink": syscall.Unlink(f), "rmdir": syscall.Rmdir(top + "/d/empty"),
		"move out": os.Rename(f, s.A+"/new"), "move in": os.Rename(outside, top+"/new"), "replace": os.Rename(outside, f),
		"exchange": unix.Renameat2(unix.AT_FDCWD, outside, unix.AT_FDCWD, f, unix.RENAME_EXCHANGE),
		"link out": os.Link(f, s.A+"/new"), "link in": os.Link(outside, top+"/new"),
		"chmod": os.Chmod(top, 0o777), "chown": os.Chown(f, os.Getuid(), os.Getgid()), "utimes": syscall.Utimes(f, make([]syscall.Timeval, 2)),
		"setxattr": unix.Setxattr(f, "user.a", nil, 0), "snapshot into": ioctl.Snapshot(outside, top+"/new", false),
	} {
		cluster.FailsWith(t, what, err, syscall.EROFS)
	}
	cluster.FailsWith(t, "restore over", s.Client().RestoreSnapshot(t.Context(), s.Home+"/tree", s.Home+"/frozen"), fs.ErrReadOnly)
	looksLike(t, s.B+"/frozen", before)
}

func TestRestorePutsATreeBackInOneStep(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	client := s.Client()
	shellIn(t, s.Cluster, s.A, variedTree)
	good := portrait(t, s.A+"/tree")
	cluster.Must(t, ioctl.Snapshot(s.A+"/tree", s.A+"/good", true))
	shellIn(t, s.Cluster, s.A, "rm -r tree/d; echo bad >tree/f; touch tree/new")
	bad := portrait(t, s.B+"/tree")

	var restorer errgroup.Group
	var done atomic.Bool
	restorer.Go(func() error {
		defer done.Store(true)
		return client.RestoreSnapshot(t.Context(), s.Home+"/good", s.Home+"/tree")
	})
	for !done.Load() {
		if data, err := os.ReadFile(s.B + "/tree/f"); string(data) != "bad\n" && string(data) != "one\n" {
			t.Errorf("during the restore the file holds %q: %v", data, err)
			break
		}
	}
	cluster.Must(t, restorer.Wait())
	looksLike(t, s.B+"/tree", good)
	shellIn(t, s.Cluster, s.A, "echo writable >tree/f; mv tree restored")
	looksLike(t, s.B+"/good", good)
	cluster.Must(t, client.Undelete(t.Context(), s.Home+"/tree"))
	looksLike(t, s.B+"/tree", bad)
}

func TestSnapshotGivesNoNewAccess(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	const owner, stranger = 1001, 1002
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, `mkdir -p private/project mixed/closed; mkdir -m777 public private/inbox
echo s | tee private/project/f mixed/secret mixed/closed/f mixed/open
chmod 700 private mixed/closed; chmod 600 mixed/secret; chown -R 1001:1001 private mixed`)
	snapshot := func(uid int, from, to string) error {
		return withFileUser(uid, func() error { return ioctl.Snapshot(s.A+"/"+from, s.A+"/public/"+to, false) })
	}
	read := func(uid int, name string) error {
		return withFileUser(uid, func() error { _, err := os.ReadFile(filepath.Join(s.B, "public", name)); return err })
	}
	cluster.Must(t, errors.Join(snapshot(owner, "private/project", "project"), snapshot(0, "private/project/f", "file"), snapshot(stranger, "mixed", "mixed")))
	for _, name := range []string{"project/f", "file", "mixed/secret", "mixed/closed/f"} {
		cluster.FailsWith(t, "the owner reads "+name, read(owner, name), nil)
		cluster.FailsWith(t, "a stranger reads "+name, read(stranger, name), syscall.EACCES)
	}
	cluster.FailsWith(t, "a stranger reads what was open", read(stranger, "mixed/open"), nil)
	cluster.FailsWith(t, "the snapshot's maker opens it up", withFileUser(stranger, func() error { return os.Chmod(s.A+"/public/mixed/secret", 0o644) }), syscall.EPERM)

	var inbox syscall.Stat_t
	cluster.Must(t, syscall.Stat(s.A+"/private/inbox", &inbox))
	source := openUntilEnd(t, s.A+"/mixed/open", os.O_RDONLY)
	cluster.FailsWith(t, "a snapshot into a directory that is out of reach", withFileUser(stranger, func() error {
		return rawIoctl(source, rawSnapshotIoctl, &rawSnapshot{directory: inbox.Ino, name: [256]byte{'s'}})
	}), syscall.EACCES)
}

func TestCpSharesData(t *testing.T) {
	t.Parallel()
	s, data := cluster.Shared(t), cluster.Bytes(1, 5<<20+7)
	cluster.Must(t, os.WriteFile(s.A+"/original", data, 0o644))
	shellIn(t, s.Cluster, s.B, "cp original copy")
	client := s.Client()
	if original, copied := chunksOfFile(t, client, s.Home+"/original"), chunksOfFile(t, client, s.Home+"/copy"); !slices.Equal(original, copied) {
		t.Errorf("the original is in chunks %v, and the copy in %v", original, copied)
	}
	shellIn(t, s.Cluster, s.B, "printf changed 1<>original")
	fileHolds(t, s.A+"/copy", data)
	fileHolds(t, s.A+"/original", append([]byte("changed"), data[7:]...))
}
