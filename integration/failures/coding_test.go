package failures

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func startCoded(t *testing.T, chunkservers int, flags ...string) *cluster.Cluster {
	return start(t, cluster.Options{Masters: 1, Chunkservers: chunkservers, MasterFlags: slices.Concat(quickDeath, noTrash.MasterFlags, flags)})
}

// awaitCoded waits until so many bytes of the whole tree are coded.
func awaitCoded(t *testing.T, c *cluster.Cluster, bytes int) {
	t.Helper()
	client := c.Client()
	defer client.Close()
	eventually(t, fmt.Sprint(bytes, " bytes to be coded"), func() bool {
		info, err := client.MeasureCoding(t.Context(), "/")
		return err == nil && info.Coded == int64(bytes)
	})
}

func (f files) size() (bytes int) {
	for _, data := range f {
		bytes += len(data)
	}
	return bytes
}

func TestCodedFilesStayOrdinaryAndOutliveTheirServers(t *testing.T) {
	c := startCoded(t, 6)
	m, written := c.Mount(), store(t, c, "f", mixed...)
	written["text"] = bytes.Repeat([]byte("a line that repeats\n"), 500_000)
	must(t, os.WriteFile(m.Join("text"), written["text"], 0o644))
	c.Ctl("snapshot", "create", "gfs:/", "gfs:/.snapshot/before")
	c.Ctl("coding", "3+2", "gfs:/text", "--after", "0s", "--compress")
	cluster.Contains(t, c.Ctl("coding", "2+2", "gfs:/", "--after", "0s"), "2+2 after 0s")
	awaitCoded(t, c, written.size())
	awaitCopies(t, c, 1)
	cluster.Contains(t, c.Ctl("info", "gfs:/text"), "3+2 after 0s, compressed", "coded:")
	cluster.Contains(t, c.Ctl("status"), "which saves")
	var du []struct {
		WithCopies int `json:"with_copies"`
	}
	must(t, json.Unmarshal([]byte(c.Ctl("du", "--json", "gfs:/text", "gfs:/f5")), &du))
	if du[0].WithCopies > len(written["text"])/20 || du[1].WithCopies/len(written["f5"]) != 2 {
		t.Errorf("they take %v", du)
	}
	backup, before := backUp(t, c), maps.Clone(written)

	f := create(t, m.Join("f5"), 0)
	_, err := f.WriteAt([]byte("changed"), mib)
	must(t, err)
	must(t, f.Close())
	written["f5"] = slices.Concat(before["f5"][:mib], []byte("changed"), before["f5"][mib+7:])
	written[".snapshot/before/f5"] = before["f5"]
	if r := c.TryCtl("ok-to-stop", c.Chunkservers[0].Address, c.Chunkservers[1].Address); r.Code != 0 {
		t.Errorf("two may not stop: %+v", r)
	}
	c.Chunkservers[0].Kill()
	c.Chunkservers[1].Freeze()
	written.check(t, c)
	c.Chunkservers[1].Thaw()
	c.Await("the shards to be rebuilt", func(s *wire.MasterStatus) bool {
		return s.Replicas.Servers[0].Dead && s.Replicas.UnderReplicated+s.Replicas.Missing == 0
	})
	c.Ctl("fsck", "--deep")
	cluster.Contains(t, c.TryCtl("drain", c.Chunkservers[2].Address).Stderr, "cannot finish")
	c.Ctl("drain", "--cancel", c.Chunkservers[2].Address)

	c.Ctl("coding", "off", "gfs:/")
	c.Ctl("coding", "inherit", "gfs:/text")
	awaitCoded(t, c, 0)
	written.checkOn(t, m)
	c.Restore(backup)
	killAll(c.Chunkservers[2:4]...)
	before.check(t, c)
}

func TestTooFewServersLeaveDataReplicatedAndStatusSaysWhy(t *testing.T) {
	c := startCoded(t, 3)
	written := store(t, c, "f", mib)
	cluster.Contains(t, c.TryCtl("coding", "2+2", "gfs:/", "--after", "0s").Stderr, "takes 4 chunkservers")
	awaitHealth(t, c, "degraded")
	cluster.Contains(t, c.Ctl("status"), "needs 4 chunkservers", "backlog: 1.0 MiB")
	awaitCopies(t, c, 3)
	c.AddChunkserver()
	awaitCoded(t, c, mib)
	awaitHealth(t, c, "ok")
	written.check(t, c)
}

func TestReplicasStayWhenAShardCannotBeBuilt(t *testing.T) {
	c := startCoded(t, 4, "--repair-rate", "128KiB")
	written := store(t, c, "f", 2*mib)
	chunk := firstExtent(t, c, "f0").Chunk
	c.Ctl("coding", "2+2", "gfs:/", "--after", "0s")
	eventually(t, "the first shard", func() bool { return len(locations(c)) > 1 })
	lost := c.Chunkservers[slices.IndexFunc(c.Chunkservers, func(p *cluster.Process) bool {
		return len(p.Replicas()) == 0 || len(p.Replicas()) == 1 && p.Replicas()[chunk] != ""
	})]
	lost.Kill() // It has yet to build its parity, which takes it seconds.
	eventually(t, "the other shards to be collected", func() bool { return len(locations(c)) == 1 && len(locations(c)[chunk]) >= 2 })
	written.check(t, c)
}

func TestFsckNamesOnlyTheFilesThatLostShardsHeld(t *testing.T) {
	c := startCoded(t, 3)
	written := store(t, c, "f", 40<<10, 40<<10)
	c.Ctl("coding", "2+1", "gfs:/", "--after", "0s")
	awaitCoded(t, c, written.size())
	awaitCopies(t, c, 1)
	chunk, shards := firstExtent(t, c, "f0").Chunk, locations(c)
	killAll(shards[chunk+2][0], shards[chunk+3][0])
	r := c.TryCtl("fsck")
	if cluster.Contains(t, r.Stdout, "f0: bytes 0-40959: last copy", "f1: bytes 0-40959: missing"); r.Code != 1 {
		t.Errorf("fsck gives %+v", r)
	}
	delete(written, "f1")
	written.check(t, c)
	c.Ctl("replication", "2", "gfs:/")
	c.Ctl("rm", "gfs:/f1")
	c.Await("the file to be purged", func(s *wire.MasterStatus) bool { return s.Inodes == 2 })
	c.AddChunkserver()
	eventually(t, "what is left to be moved out", func() bool { return len(firstExtent(t, c, "f0").Replicas) == 2 })
	written.check(t, c)
}

func TestDeletingFreesCodedChunks(t *testing.T) {
	c := startCoded(t, 4)
	written, client := store(t, c, "f", slices.Repeat([]int{100_000}, 100)...), c.Client()
	c.Ctl("coding", "3+1", "gfs:/", "--after", "0s")
	awaitCoded(t, c, written.size())
	for i := range 100 {
		if name := fmt.Sprint("f", i); i%5 > 0 {
			must(t, client.Remove(t.Context(), name))
			delete(written, name)
		}
	}
	c.Await("compaction", func(s *wire.MasterStatus) bool { return s.Coding.Stored < uint64(written.size())*3/2 })
	awaitCoded(t, c, written.size())
	written.check(t, c)
}

func TestCodingFreesAFullClusterAndNeverUsesUpItsReserve(t *testing.T) {
	c := start(t, cluster.Options{Masters: 1, MasterFlags: noTrash.MasterFlags, ChunkserverFlags: []string{"--capacity", "60MiB"}})
	written := store(t, c, "f", 15*mib, 15*mib, 15*mib) // Each is longer than the reserve of 10 MiB, and its shards are not.
	used := func(s *wire.MasterStatus) uint64 { return s.Replicas.Servers[0].Used }
	c.Ctl("coding", "2+1", "gfs:/", "--after", "0s", "--compress")
	c.Await("coding to wait for room", func(s *wire.MasterStatus) bool { return len(s.Coding.Blocked) > 0 && s.Coding.Backlog == 45*mib })
	c.Ctl("coding", "2+1", "gfs:/", "--after", "0s")
	c.Await("the space to be freed", func(s *wire.MasterStatus) bool { return s.Coding.Bytes == 45*mib && used(s) < 24*mib })
	written.check(t, c)
}
