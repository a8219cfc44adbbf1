package namespace

import (
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestAWhiteoutTakesTheOldNameAndCountsAgainstItsQuota(t *testing.T) {
	f := newBoundedFixture(t)
	dir := f.make("/d", syscall.S_IFDIR|0o755, 0, 0)
	file := f.make("/d/a", syscall.S_IFREG|0o644, 0, 0)
	move := func(from, to string) *wire.RenameWhiteout {
		return &wire.RenameWhiteout{Rename: &wire.Rename{Parent: dir, Name: []byte(from), NewParent: dir, NewName: []byte(to)}}
	}
	f.must(root, &wire.Quota{Ino: dir, Files: 2})
	f.must(root, move("a", "b"))
	if left := f.resolve(root, "/d/a"); f.ino("/d/b") != file || left.GetMode() != syscall.S_IFCHR || left.Rdev != 0 {
		t.Fatalf("the old name has %v", left)
	}
	f.expect(wire.Kind_QUOTA, root, move("b", "c"))
	f.expect(wire.Kind_NOT_EXIST, root, move("x", "c"))
	f.expect(wire.Kind_INVALID, root, &wire.RenameWhiteout{})
	if f.ino("/d/b") != file || f.ino("/d/c") != 0 || f.ino("/d/x") != 0 {
		t.Fatal("a refused rename has changed a name")
	}
}
