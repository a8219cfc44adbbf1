package failures

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

var noTrash = cluster.Options{MasterFlags: []string{"--trash-time", "0s"}}

func backUp(t *testing.T, c *cluster.Cluster, flags ...string) string {
	path := filepath.Join(t.TempDir(), "backup")
	c.Ctl(append([]string{"backup", path}, flags...)...)
	return path
}

// collectOnce proves that chunkservers delete what the masters take for garbage.
// It returns the chunk and the inode number that it has used.
func collectOnce(t *testing.T, c *cluster.Cluster) (chunk, ino uint64) {
	store(t, c, "garbage", mib)
	chunk, client := firstExtent(t, c, "garbage0").Chunk, c.Client()
	defer client.Close()
	info, err := client.Stat(t.Context(), "garbage0")
	must(t, err)
	must(t, client.Remove(t.Context(), "garbage0"))
	eventually(t, "garbage to be collected", func() bool { return locations(c)[chunk] == nil })
	return chunk, info.Ino()
}

func TestRestoreBringsBackEveryFileAndDeletesNothingNewer(t *testing.T) {
	c := start(t, noTrash)
	m, before := c.Mount(), store(t, c, "f", mixed...)
	maps.Copy(before, store(t, c, "small", slices.Repeat([]int{70_000}, 10)...))
	open := create(t, m.Join("open"), 0)
	write(t, open, []byte("before"))
	must(t, open.Sync())
	before["open"] = []byte("before")
	older := backUp(t, c, "--keep", "0s")
	if info, err := os.Stat(older); err != nil || info.Mode() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}

	// Nobody touches small0, but its chunk is compacted once its neighbours are gone.
	after, shared := maps.Clone(before), firstExtent(t, c, "small0").Chunk
	for name := range before {
		if strings.HasPrefix(name, "small") && name != "small0" {
			must(t, os.Remove(m.Join(name)))
			delete(after, name)
		}
	}
	eventually(t, "compaction", func() bool { return firstExtent(t, c, "small0").Chunk != shared })
	write(t, open, []byte(" and after"))
	must(t, open.Sync())
	after["open"] = []byte("before and after")
	maps.Copy(after, store(t, c, "new", mib))
	chunk, ino := collectOnce(t, c)
	newer := backUp(t, c)

	for range 2 {
		c.Restore(older)
		before.check(t, c)
		nextChunk, nextIno := collectOnce(t, c)
		if nextChunk <= chunk || nextIno <= ino || max(nextChunk, nextIno) >= 1<<53 {
			t.Errorf("chunk %d and inode %d come after %d and %d", nextChunk, nextIno, chunk, ino)
		}
		chunk, ino = nextChunk, nextIno
	}
	before.checkOn(t, m)
	eventually(t, "the mount's session to be void", func() bool { return strings.Contains(m.Log(), "expired") })
	c.Ctl("fsck", "--deep")
	cluster.Contains(t, c.TryCtl("status").Stdout, "delete-unknown")

	c.Restore(newer)
	after.check(t, c)
}

func TestFsckNamesWhatABackupNoLongerKeeps(t *testing.T) {
	c := start(t, noTrash)
	written := store(t, c, "f", mib, mib)
	backup, old := backUp(t, c), firstExtent(t, c, "f1").Chunk
	store(t, c, "new", mib)
	unknown := firstExtent(t, c, "new0").Chunk
	must(t, c.Client().WriteFile(t.Context(), "f1", []byte("rewritten"), 0o644))
	if collectOnce(t, c); len(locations(c)[old]) != 3 {
		t.Fatalf("the backup's data has %d replicas", len(locations(c)[old]))
	}
	c.Ctl("backup", "--release")
	eventually(t, "the old data to be collected", func() bool { return locations(c)[old] == nil })

	c.Restore(backup)
	collectOnce(t, c)
	files{"f0": written["f0"]}.check(t, c)
	if r := c.TryCtl("fsck"); r.Code != 1 || !strings.Contains(r.Stdout, "f1: bytes 0-1048575: missing") || strings.Contains(r.Stdout, "f0") {
		t.Errorf("fsck gives %+v", r)
	}
	if n := len(locations(c)[unknown]); n != 3 {
		t.Fatalf("a chunk that is newer than the backup has %d replicas", n)
	}
	c.Ctl("delete-unknown")
	eventually(t, "the unknown chunk to be deleted", func() bool { return locations(c)[unknown] == nil })
	c.Await("no unknown replica", func(s *wire.MasterStatus) bool { return s.Replicas.Unknown == 0 })
	files{"f0": written["f0"]}.check(t, c)
}

func TestLostMajorityIsRecoveredFromTheSurvivor(t *testing.T) {
	c := start(t, noTrash)
	written, survivor := store(t, c, "f", mixed...), c.Followers()[0]
	awaitCaughtUp(t, c, survivor)
	refused(t, c, "in use", "backup", filepath.Join(t.TempDir(), "backup"), "--from-dir", survivor.Dirs[0])
	survivor.Kill()
	store(t, c, "missed", mib)
	missed := firstExtent(t, c, "missed0").Chunk
	backup, old := backUp(t, c, "--from-dir", survivor.Dirs[0]), t.TempDir()
	must(t, os.CopyFS(old, os.DirFS(survivor.Dirs[0])))

	c.Restore(backup)
	written.check(t, c)
	if chunk, _ := collectOnce(t, c); chunk <= missed || len(locations(c)[missed]) != 3 {
		t.Errorf("chunk %d, which the survivor missed, is on %d servers, and the next is %d", missed, len(locations(c)[missed]), chunk)
	}

	// With no restored master up, it is the chunkservers that turn the old one away.
	killAll(c.Daemons()...)
	survivor.Wipe()
	must(t, os.CopyFS(survivor.Dirs[0], os.DirFS(old)))
	startAll(survivor, c.Chunkservers[0])
	if code := survivor.Wait(); code != 1 {
		t.Errorf("the old master ends with status %d", code)
	}
	cluster.Contains(t, survivor.Log(), "out of date")
}

func TestRestoreRefusesBadInputAndLeavesNothing(t *testing.T) {
	c := start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	written := store(t, c, "f", 100)
	backup, scratch := backUp(t, c), t.TempDir()
	whole, err := os.ReadFile(backup)
	must(t, err)
	flipped := slices.Clone(whole)
	flipped[len(whole)/2]++
	bad, dir := filepath.Join(scratch, "bad"), filepath.Join(scratch, "dir")
	for text, why := range map[string]string{
		"": "not a backup", string(flipped): "damaged", string(whole[:len(whole)-1]): "cut short",
		strings.Replace(string(whole), " 1\n", " 2\n", 1): "upgrade gfs",
	} {
		must(t, os.WriteFile(bad, []byte(text), 0o600))
		refused(t, c, why, "restore", bad, "--dir", dir)
	}
	master := c.Masters[0]
	refused(t, c, "not empty", "restore", backup, "--dir", master.Dirs[0])
	refused(t, c, "has a log already", "restore", backup, "--dir", dir, "--dir", dir, "--peers", "127.0.0.1:1,127.0.0.1:2")
	refused(t, c, "not a regular file", "backup", scratch)
	refused(t, c, "not a master's directory", "backup", backup, "--from-dir", scratch)
	if r := c.TryCtl("backup", "-"); r.Code != 2 {
		t.Errorf("a backup to standard output gives %+v", r)
	}

	// A master that has lost its directory founds another cluster, which costs no data.
	master.Wipe()
	master.Start()
	c.Chunkservers[0].Wait()
	cluster.Contains(t, c.Chunkservers[0].Log(), "keep this one, and see gfsctl restore")

	c.Ctl("restore", backup, "--dir", dir)
	master.Wipe()
	must(t, os.CopyFS(master.Dirs[0], os.DirFS(dir)))
	startAll(c.Daemons()...)
	written.check(t, c)
}
