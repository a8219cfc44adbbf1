package posix

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fuse"
	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestAMountOfOneDirectory(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	cluster.Must(t, os.Mkdir(s.B+"/top", 0o755))
	s.Ctl("quota", "set", s.B+"/top", "--bytes", "64MiB")
	p := pair{t, s.Mount("--root", s.Home+"/top").Path, s.B + "/top"}
	p.is("the root's inode", p.stat(p.a).Ino, int64(p.stat(p.b).Ino))
	var space unix.Statfs_t
	p.must(unix.Statfs(p.a, &space))
	p.is("the size", space.Blocks*uint64(space.Bsize), 64<<20)

	p.must(os.Mkdir(p.a+"/d", 0o755))
	p.write(p.a+"/d/f", "one")
	p.must(os.Rename(p.a+"/d/f", p.a+"/f"), os.Link(p.a+"/f", p.a+"/link"), ioctl.Snapshot(p.a+"/f", p.a+"/copy", false))
	p.is("the names", p.list(p.b), []string{"copy", "d", "f", "link"})

	// The kernel hears of another mount's changes to the root.
	p.gives("a name that is yet to come", second(os.Stat(p.a+"/new")), unix.ENOENT)
	p.write(p.b+"/new", "two")
	p.must(os.Chmod(p.b, 0o750))
	p.holds("new", "two")
	p.is("the root's mode", p.stat(p.a).Mode&0o777, 0o750)

	// Commands follow the directory, and never act on another that has taken its path.
	p.must(os.Rename(p.b, s.B+"/moved"), os.Mkdir(p.b, 0o755))
	p.write(p.b+"/new", "another's")
	s.Ctl("rm", p.a+"/new")
	p.is("the names after the move", p.list(s.B+"/moved"), []string{"copy", "d", "f", "link"})
	s.Ctl("rm", "-r", s.B+"/moved")
	p.must(os.Rename(p.b, s.B+"/moved"))
	cluster.Contains(t, s.TryCtl("rm", p.a+"/new").Stderr, "has been deleted")
	p.is("the other directory's file", p.read(s.B+"/moved/new"), "another's")
}

func TestARootThatIsNoDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	cluster.Must(t, os.WriteFile(s.A+"/file", nil, 0o644))
	for root, says := range map[string]string{
		s.Home + "/file": "not a directory", "gfs:" + s.Home + "/missing": "no such file", "relative": "starts with /", "": "starts with /",
	} {
		cluster.Contains(t, s.TryCtl("mount", t.TempDir(), "--foreground", "--root", root).Stderr, says)
	}
}

// The first release's gfsctl loads whatever follows the first newline as keys, and knows of no --root.
func TestWithoutKeysOnlyAnOldGfsctlRefusesAMountOfOneDirectory(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1, NoKeys: true})
	cluster.Must(t, c.Client().Mkdir(t.Context(), "/top", 0o755))
	p, value := pair{T: t, a: c.Mount("--root", "/top").Path}, make([]byte, 256)
	n, err := unix.Getxattr(p.a, fuse.ClusterXattr, value)
	p.must(err, os.Mkdir(p.a+"/d", 0o755))
	p.is("the attribute", string(value[:n]), c.MasterList()+"\n\nthis mount needs a newer gfsctl")
	c.Ctl("rm", "-r", p.a+"/d")
	p.is("the names", p.list(p.a), []string{})
}
