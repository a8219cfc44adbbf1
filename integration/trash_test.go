package integration

import (
	"fmt"
	iofs "io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func trashedPaths(t *testing.T, client *fs.Client) (paths []string) {
	t.Helper()
	for e, err := range client.Trash(t.Context()) {
		cluster.Must(t, err)
		paths = append(paths, e.Path)
	}
	return paths
}

func TestUndeleteUndoesRmRf(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	// A directory's time is that of its last change, which the restore is.
	const describe = `find tree \( -type d -printf '%p %m %U\n' \) -o -printf '%p %y %m %U %n %s %T@ %l\n' | sort; cat tree/f tree/d/g`
	shellIn(t, s.Cluster, s.A, variedTree)
	before := shellIn(t, s.Cluster, s.B, describe)
	shellIn(t, s.Cluster, s.A, "rm -rf tree")
	cluster.Must(t, s.Client().Undelete(t.Context(), s.Home+"/tree"))
	if after := shellIn(t, s.Cluster, s.B, describe); after != before {
		t.Errorf("the tree is\n%s\nand was\n%s", after, before)
	}
}

func TestUsersHaveTheirOwnTrash(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	s := cluster.Shared(t)
	cluster.Must(t, os.Chmod(s.A, 0o777))
	for _, uid := range []int{1001, 1002} {
		name := fmt.Sprint(s.A, "/", uid)
		cluster.Must(t, withFileUser(uid, func() error { return os.WriteFile(name, []byte("mine"), 0o600) }))
		cluster.Must(t, withFileUser(uid, func() error { return os.Remove(name) }))
	}
	root, err := s.Client().Sub(t.Context(), s.Home)
	cluster.Must(t, err)
	first, second := root.As(1001, 1001), root.As(1002, 1002)
	if got := fmt.Sprint(trashedPaths(t, root), trashedPaths(t, first), trashedPaths(t, second)); got != "[/1001 /1002] [/1001] [/1002]" {
		t.Errorf("root and the two users see %s", got)
	}
	cluster.FailsWith(t, "restoring another's file", first.Undelete(t.Context(), "1002"), iofs.ErrNotExist)
	_, err = first.EmptyTrash(t.Context())
	cluster.Must(t, err)
	cluster.FailsWith(t, "restoring from an emptied trash", root.Undelete(t.Context(), "1001"), iofs.ErrNotExist)
	cluster.Must(t, second.Undelete(t.Context(), "1002"))
	fileHolds(t, s.B+"/1002", []byte("mine"))
}

func TestTrashGivesWayWhenSpaceRunsShort(t *testing.T) {
	t.Parallel()
	// Less the compactor's reserve of a sixth, this has ample room for two of the files, and none for three.
	c := cluster.Start(t, cluster.Options{Masters: 1, ChunkserverFlags: []string{"--capacity", "130MiB"}})
	m, data := c.Mount(), cluster.Bytes(1, 40<<20)
	for _, name := range []string{"oldest", "newer"} {
		cluster.Must(t, os.WriteFile(m.Join(name), data, 0o644))
		cluster.Must(t, os.Remove(m.Join(name)))
	}
	client := c.Client()
	if got := trashedPaths(t, client); len(got) != 2 {
		t.Fatalf("with room left the trash has %q", got)
	}
	cluster.Must(t, os.WriteFile(m.Join("kept"), data, 0o644))
	fileHolds(t, m.Join("kept"), data)
	if got := trashedPaths(t, client); slices.Contains(got, "/oldest") {
		t.Errorf("the trash still has %q", got)
	}
}

func awaitNoChunks(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	cluster.Eventually(t, "the chunkservers to hold no chunk", func() bool { return chunkserversSum(c, "chunks") == 0 })
	for _, p := range c.Chunkservers {
		cluster.Must(t, filepath.WalkDir(filepath.Join(p.Dirs[0], "chunks"), func(name string, e iofs.DirEntry, err error) error {
			if err == nil && !e.IsDir() {
				cluster.Eventually(t, name+" to go", func() bool { _, err := os.Stat(name); return os.IsNotExist(err) })
			}
			return err
		}))
	}
}

func TestTrashTime(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, MasterFlags: []string{"--trash-time", "1s"}})
	client := c.Client()
	cluster.Must(t, client.WriteFile(t.Context(), "f", cluster.Bytes(1, 2<<20), 0o644))
	cluster.Must(t, client.Remove(t.Context(), "f"))
	awaitNoChunks(t, c)
	cluster.FailsWith(t, "restoring too late", client.Undelete(t.Context(), "f"), iofs.ErrNotExist)
}

func TestDeletingEverythingLeavesNoChunk(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{MasterFlags: []string{"--session-timeout", "10s"}})
	m, victim, client := c.Mount(), c.Mount(), c.Client()
	shellIn(t, c, m.Path, variedTree+"\nhead -c 3000000 /dev/urandom >big; cp big clone; echo x 1<>big; echo y >>clone; mv d/g f")
	cluster.Must(t, ioctl.Snapshot(m.Join("tree"), m.Join("frozen"), true))
	cluster.Must(t, ioctl.Snapshot(m.Join("frozen"), m.Join("copy"), false))

	// A client dies with a chunk open, for a file that has no name.
	unnamed := openUntilEnd(t, victim.Join("unnamed"), os.O_WRONLY|os.O_CREATE)
	cluster.Must(t, os.Remove(victim.Join("unnamed")))
	_, err := unnamed.WriteString(strings.Repeat("x", 2<<20))
	cluster.Must(t, err)
	cluster.Must(t, unnamed.Sync())
	cluster.Must(t, ioctl.DeleteSnapshot(m.Join("frozen")))
	cluster.Must(t, client.RemoveAll(t.Context(), "copy"))
	shellIn(t, c, m.Path, "rm -rf tree")
	victim.Kill()
	if chunkserversSum(c, "chunks") == 0 {
		t.Fatal("the trash holds no chunk")
	}
	_, err = client.EmptyTrash(t.Context())
	cluster.Must(t, err)
	awaitNoChunks(t, c)
	cluster.Eventually(t, "only the root to be left", func() bool { return c.Leader().Metric("gfs_master_inodes") == 1 })
}
