package failures

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func chunks(n int) []int { return slices.Repeat([]int{mib}, n) }

func TestDeadServersChunksAreCopiedAndTrimmedWhenItReturns(t *testing.T) {
	c := start(t, cluster.Options{Chunkservers: 4, MasterFlags: quickDeath})
	written := store(t, c, "f", chunks(8)...)
	dead := c.At(firstExtent(t, c, "f0").Replicas[0])
	dead.Kill()
	awaitCopies(t, c, 3)
	dead.Start()
	c.AwaitHealthy()
	awaitCopies(t, c, 3)
	written.check(t, c)
	c.Ctl("fsck", "--deep")
}

func TestShortRestartCausesNoCopies(t *testing.T) {
	c := start(t, cluster.Options{Chunkservers: 4})
	store(t, c, "f", chunks(4)...)
	p := c.At(firstExtent(t, c, "f0").Replicas[0])
	p.Kill()
	awaitState(c, p, "silent")
	awaitHealth(t, c, "degraded")
	p.Start()
	awaitHealth(t, c, "ok")
	if copied := c.Leader().Ask().Replicas.CopiedBytes; copied > 0 {
		t.Errorf("%d bytes were copied", copied)
	}
}

func TestBadReplicasAreReplacedThoughNobodyReadsThem(t *testing.T) {
	c := start(t, cluster.Options{MasterFlags: []string{"--scrub-every", "2s"}})
	written, p := store(t, c, "f", chunks(3)...), c.Chunkservers[0]
	replicas := map[string]cluster.Replica{}
	for name := range written {
		replicas[name] = p.Replicas()[firstExtent(t, c, name).Chunk]
	}
	must(t, replicas["f0"].Corrupt(mib/2))
	must(t, replicas["f1"].Shorten(mib/2))
	must(t, os.Remove(string(replicas["f2"])))
	for name, r := range replicas {
		eventually(t, name+" to be mended", func() bool { return bytes.Equal(r.Data(), written[name]) })
	}
}

func TestLosingARackLosesNothing(t *testing.T) {
	c := start(t, cluster.Options{Chunkservers: 6, Racks: []string{"a", "b", "c"}})
	written := store(t, c, "f", chunks(12)...)
	for chunk, servers := range locations(c) {
		racks := map[int]bool{}
		for _, p := range servers {
			racks[slices.Index(c.Chunkservers, p)%3] = true
		}
		if len(racks) != 3 {
			t.Errorf("chunk %x is in %d racks", chunk, len(racks))
		}
	}
	killAll(c.Chunkservers[0], c.Chunkservers[3])
	written.check(t, c)
}

func TestNewServerGetsItsShare(t *testing.T) {
	c := start(t, cluster.Options{ChunkserverFlags: []string{"--capacity", "1GiB"}})
	written := store(t, c, "f", chunks(24)...)
	p := c.AddChunkserver()
	eventually(t, "half of a fair share to move", func() bool { return len(p.Replicas()) >= 9 })
	awaitCopies(t, c, 3)
	written.check(t, c)
}

// The reader's cached locations all go out of date, and it is not told.
func TestDrainedServersCanBeSwitchedOff(t *testing.T) {
	c := start(t, cluster.Options{})
	written, reader := store(t, c, "f", mixed...), c.Client()
	written.checkWith(t, reader)
	old := slices.Clone(c.Chunkservers)
	for _, p := range old {
		c.AddChunkserver()
		c.Ctl("drain", p.Address)
	}
	for _, p := range old {
		awaitState(c, p, "drained")
	}
	killAll(old...)
	written.checkWith(t, reader)
	awaitCopies(t, c, 3)
	awaitHealth(t, c, "ok")
}

func TestReplicationIsChangedAndInherited(t *testing.T) {
	c := start(t, cluster.Options{Chunkservers: 4})
	must(t, c.Client().Mkdir(t.Context(), "d", 0o755))
	c.Ctl("replication", "2", "gfs:/d")
	written := store(t, c, "d/f", mib)
	awaitCopies(t, c, 2)
	for _, copies := range []int{4, 1} {
		c.Ctl("replication", fmt.Sprint(copies), "gfs:/d/f0")
		awaitCopies(t, c, copies)
		written.check(t, c)
	}
}

func TestFailedDiskCostsOnlyItsChunks(t *testing.T) {
	c := start(t, cluster.Options{Disks: 2})
	written, p := store(t, c, "f", chunks(8)...), c.Chunkservers[0]
	c.AwaitHealthy()
	must(t, os.Rename(p.Dirs[0], p.Dirs[0]+"-failed"))
	lost := len(written) - len(p.Replicas())
	c.Await("the disk's chunks to be copied", func(s *wire.MasterStatus) bool { return s.Replicas.CopiedBytes >= uint64(lost*mib) })
	awaitCopies(t, c, 3)
	if copied := c.Leader().Ask().Replicas.CopiedBytes; lost != 4 || copied != 4*mib {
		t.Errorf("%d chunks of 8 were lost, and %d bytes copied", lost, copied)
	}
	cluster.Contains(t, c.TryCtl("status").Stdout, p.Dirs[0])
	killAll(c.Chunkservers[1:]...)
	written.check(t, c)
}

func TestFsckNamesDamageAndTheLastCopiesAreKept(t *testing.T) {
	c := start(t, cluster.Options{})
	written, m := store(t, c, "f", mib, mib), c.Mount()
	c.Ctl("fsck", "--deep")
	chunk := firstExtent(t, c, "f1").Chunk
	flip := func(servers ...*cluster.Process) {
		for _, p := range servers {
			must(t, p.Replicas()[chunk].Corrupt(5000))
		}
	}
	flip(c.Chunkservers...)
	r := c.TryCtl("fsck", "--deep")
	if cluster.Contains(t, r.Stdout, "f1: bytes 0-1048575"); r.Code != 1 {
		t.Errorf("fsck ended with status %d", r.Code)
	}
	cluster.Contains(t, r.Stdout, "damaged ranges: 1,")
	if data, err := os.ReadFile(m.Join("f1")); !errors.Is(err, syscall.EIO) || !bytes.HasPrefix(written["f1"], data) {
		t.Errorf("reading the corrupt file gives %d bytes (right: %v), and %v", len(data), bytes.HasPrefix(written["f1"], data), err)
	}
	files{"f0": written["f0"]}.checkOn(t, m)

	// An operator mends one replica.
	flip(c.Chunkservers[0])
	c.Chunkservers[0].Restart()
	eventually(t, "the others to be mended from it", func() bool { return c.TryCtl("fsck", "--deep").Code == 0 })
	written.checkOn(t, m)
}
