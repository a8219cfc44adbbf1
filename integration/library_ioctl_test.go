package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestIoctlsFromC(t *testing.T) {
	cluster.NeedProgram(t, "cc", "gcc")
	t.Parallel()
	s, program := cluster.Shared(t), filepath.Join(t.TempDir(), "ioctls")
	cluster.Succeed(t, s.Command("cc", "-Wall", "-Wextra", "-Werror", "-I../fuse/ioctl", "-o", program, "testdata/ioctls.c"))
	if got, want := shellIn(t, s.Cluster, s.A, "printf go >log; "+program+"; ls"), fmt.Sprintf("offset 2, limit %d\nkept\nlog\n", fs.MaxRecord); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	fileHolds(t, s.B+"/kept", []byte("go"+strings.Repeat("c", 40000)))
	cluster.FailsWith(t, "truncating the snapshot", os.Truncate(s.B+"/kept", 0), syscall.EROFS)
}

func TestIoctlsFromPython(t *testing.T) {
	cluster.NeedProgram(t, "python3", "python3")
	t.Parallel()
	s, record := cluster.Shared(t), cluster.Bytes(1, 50_000)
	python := func(args ...string) string {
		cmd := s.Command("python3", append([]string{"../fuse/ioctl/example.py"}, args...)...)
		cmd.Stdin = bytes.NewReader(record)
		return cluster.Succeed(t, cmd)
	}
	if got := python("append", s.A+"/log") + python("snapshot", s.A+"/log", s.A+"/old") + python("append", s.B+"/log"); got != "0\n50000\n" {
		t.Errorf("the offsets are %q", got)
	}
	fileHolds(t, s.A+"/log", bytes.Repeat(record, 2))
	fileHolds(t, s.B+"/old", record)
	python("delete", s.B+"/old")
	cluster.FailsWith(t, "a deleted snapshot", syscall.Access(s.A+"/old", 0), syscall.ENOENT)
}

// The ABI is spelt out here once more, so that a change to it fails a test.
const rawSnapshotIoctl, rawDeleteIoctl, rawAppendIoctl = 0x41104781, 0x41104782, 0xfff84783

type rawSnapshot struct {
	directory       uint64
	flags, reserved uint32
	name            [256]byte
}

type rawAppend struct {
	id, _         uint64
	length, flags uint32
	_             [16352]byte
}

func rawIoctl[T any](f *os.File, request uintptr, argument *T) error {
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, f.Fd(), request, uintptr(unsafe.Pointer(argument))); errno != 0 {
		return errno
	}
	return nil
}

func openUntilEnd(t *testing.T, name string, flag int) *os.File {
	t.Helper()
	f, err := os.OpenFile(name, flag, 0o644)
	cluster.Must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func TestMalformedIoctlsChangeNothing(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, "mkdir -p d/e; echo old >f")
	before := portrait(t, s.B)
	writer, reader, dir := openUntilEnd(t, s.A+"/f", os.O_WRONLY), openUntilEnd(t, s.A+"/f", os.O_RDONLY), openUntilEnd(t, s.A, os.O_RDONLY)
	var home, file syscall.Stat_t
	cluster.Must(t, syscall.Stat(s.A, &home))
	cluster.Must(t, syscall.Stat(s.A+"/f", &file))
	named := func(on *os.File, request uintptr, name string, argument rawSnapshot) error {
		copy(argument.name[:], name)
		return rawIoctl(on, request, &argument)
	}
	here := rawSnapshot{directory: home.Ino}
	begun := rawAppend{length: 1, flags: 1}
	cluster.Must(t, rawIoctl(reader, rawAppendIoctl, &begun))
	_, oversized := ioctl.RecordAppend(writer, make([]byte, fs.MaxRecord+1))
	for what, test := range map[string]struct {
		got  error
		want syscall.Errno
	}{
		"unknown request":       {rawIoctl(writer, rawSnapshotIoctl+9, &here), syscall.ENOTTY},
		"another size":          {rawIoctl(writer, rawSnapshotIoctl-8<<16, &here), syscall.ENOTTY},
		"null argument":         {rawIoctl[rawSnapshot](writer, rawSnapshotIoctl, nil), syscall.EFAULT},
		"unknown flag":          {named(reader, rawSnapshotIoctl, "s", rawSnapshot{directory: home.Ino, flags: 4}), syscall.EINVAL},
		"two directories":       {named(reader, rawSnapshotIoctl, "s", rawSnapshot{directory: home.Ino, flags: 2}), syscall.EINVAL},
		"reserved is set":       {named(reader, rawSnapshotIoctl, "s", rawSnapshot{directory: home.Ino, reserved: 1}), syscall.EINVAL},
		"name without an end":   {named(reader, rawSnapshotIoctl, strings.Repeat("n", 256), here), syscall.ENAMETOOLONG},
		"empty name":            {named(reader, rawSnapshotIoctl, "", here), syscall.EINVAL},
		"name with a slash":     {named(reader, rawSnapshotIoctl, "d/s", here), syscall.EINVAL},
		"dot dot":               {named(reader, rawSnapshotIoctl, "..", here), syscall.EINVAL},
		"directory zero":        {named(reader, rawSnapshotIoctl, "s", rawSnapshot{}), syscall.ENOENT},
		"no such directory":     {named(reader, rawSnapshotIoctl, "s", rawSnapshot{directory: 1 << 50}), syscall.ENOENT},
		"directory is a file":   {named(reader, rawSnapshotIoctl, "s", rawSnapshot{directory: file.Ino}), syscall.ENOTDIR},
		"delete with more set":  {named(dir, rawDeleteIoctl, "d", here), syscall.EINVAL},
		"delete on a file":      {named(reader, rawDeleteIoctl, "d", rawSnapshot{}), syscall.ENOTDIR},
		"delete no snapshot":    {ioctl.DeleteSnapshot(s.A + "/d"), syscall.EINVAL},
		"delete nothing":        {ioctl.DeleteSnapshot(s.A + "/absent"), syscall.ENOENT},
		"into itself":           {ioctl.Snapshot(s.A+"/d", s.A+"/d/e/s", false), syscall.EINVAL},
		"onto a name":           {ioctl.Snapshot(s.A+"/d", s.A+"/f", false), syscall.EEXIST},
		"to another mount":      {ioctl.Snapshot(s.A+"/d", s.B+"/s", false), syscall.EXDEV},
		"on another filesystem": {ioctl.Snapshot(t.TempDir(), t.TempDir()+"/s", false), syscall.ENOTTY},
		"oversized record":      {oversized, syscall.EMSGSIZE},
		"empty record":          {rawIoctl(writer, rawAppendIoctl, &rawAppend{}), syscall.EINVAL},
		"length past the piece": {rawIoctl(writer, rawAppendIoctl, &rawAppend{length: 16353}), syscall.EINVAL},
		"more and discard":      {rawIoctl(writer, rawAppendIoctl, &rawAppend{length: 1, flags: 3}), syscall.EINVAL},
		"another file's id":     {rawIoctl(writer, rawAppendIoctl, &rawAppend{id: begun.id, length: 1}), syscall.EINVAL},
		"append to a reader":    {rawIoctl(reader, rawAppendIoctl, &rawAppend{length: 1}), syscall.EBADF},
		"append to a directory": {rawIoctl(dir, rawAppendIoctl, &rawAppend{length: 1}), syscall.EISDIR},
	} {
		cluster.FailsWith(t, what, test.got, test.want)
	}
	cluster.Must(t, writer.Close())
	looksLike(t, s.B, before)
}

func TestUnfinishedRecordsAreBoundedAndFreed(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	name := s.Mount().Join(s.Home, "f")
	hoarder, other := openUntilEnd(t, name, os.O_WRONLY|os.O_CREATE), openUntilEnd(t, name, os.O_WRONLY)
	var err error
	for i := 0; i < 10_000 && err == nil; i++ {
		err = rawIoctl(hoarder, rawAppendIoctl, &rawAppend{length: 1, flags: 1})
	}
	cluster.FailsWith(t, "records that never end", err, syscall.ENOBUFS)
	cluster.Must(t, hoarder.Close())
	record := cluster.Bytes(1, 100_000)
	cluster.Eventually(t, "room for a record", func() bool {
		_, err := ioctl.RecordAppend(other, record)
		return err == nil
	})
	fileHolds(t, name, record)
}

func TestOnlyAWritersRecordDropsSetuid(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	s := cluster.Shared(t)
	shellIn(t, s.Cluster, s.A, "touch f; chmod 4777 f")
	for _, step := range []struct {
		flag int
		err  error
		mode string
	}{{os.O_RDONLY, syscall.EBADF, "4777\n"}, {os.O_WRONLY, nil, "777\n"}} {
		f := openUntilEnd(t, s.A+"/f", step.flag)
		cluster.FailsWith(t, "append", withFileUser(1001, func() error { return rawIoctl(f, rawAppendIoctl, &rawAppend{length: 1}) }), step.err)
		if got := shellIn(t, s.Cluster, s.A, "stat -c %a f"); got != step.mode {
			t.Errorf("with open flags %d the mode becomes %s", step.flag, got)
		}
	}
}
