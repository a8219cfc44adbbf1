package failures

import (
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestFreshMountReadsAllWithoutTheLeaderAndTwoChunkservers(t *testing.T) {
	c := start(t, cluster.Options{})
	written := store(t, c, "f", append(mixed, wire.ChunkSize+5)...)
	killAll(c.Leader(), c.Chunkservers[0], c.Chunkservers[1])
	written.checkOn(t, c.Mount())
	awaitHealth(t, c, "degraded")
}

func TestClosedFilesSurviveKillingEverything(t *testing.T) {
	c := start(t, cluster.Options{})
	m, written := c.Mount(), files{"small": []byte("small"), "large": cluster.Bytes(1, 5*mib)}
	for name, data := range written {
		must(t, os.WriteFile(m.Join(name), data, 0o644))
	}
	for _, p := range append(c.Daemons(), m.Process) {
		p.Signal(syscall.SIGKILL)
	}
	killAll(c.Daemons()...)
	startAll(c.Daemons()...)
	m.Restart()
	written.checkOn(t, m)
	c.AwaitHealthy()
}

func TestOpenFilesAndLocksRideThroughFailovers(t *testing.T) {
	c := start(t, cluster.Options{})
	m, other := c.Mount(), c.Mount()
	f, data := create(t, m.Join("f"), 0), cluster.Bytes(1, 3*mib)
	must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	for piece := range slices.Chunk(data, mib) {
		write(t, f, piece[:1000])
		leader := c.Leader()
		leader.Kill()
		write(t, f, piece[1000:])
		must(t, f.Sync())
		leader.Start()
	}
	files{"f": data}.checkOn(t, other)
	rival := create(t, other.Join("f"), 0)
	if err := syscall.Flock(int(rival.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EAGAIN) {
		t.Errorf("taking the lock that the first mount holds: %v", err)
	}
	must(t, f.Close())
}

func TestReadOnlyMountsWorkWithNoMajority(t *testing.T) {
	c := start(t, cluster.Options{})
	written := store(t, c, "f", mixed...)
	early, survivor := c.Mount("--read-only"), c.Followers()[0]
	awaitCaughtUp(t, c, survivor)
	killAll(slices.DeleteFunc(slices.Clone(c.Masters), func(p *cluster.Process) bool { return p == survivor })...)
	written.checkOn(t, early)
	written.checkOn(t, c.Mount("--read-only"))
	awaitHealth(t, c, "down")
}

func awaitCaughtUp(t *testing.T, c *cluster.Cluster, p *cluster.Process) {
	t.Helper()
	c.Await(p.Name+" to catch up", func(leader *wire.MasterStatus) bool {
		own := p.Ask()
		return own.GetApplied() >= leader.Applied && own.GetLeader() != ""
	})
}

func TestEachMasterInTurnIsWipedAndRejoins(t *testing.T) {
	c := start(t, cluster.Options{})
	written := store(t, c, "f", mixed...)
	for _, p := range c.Masters {
		p.Wipe()
		p.Start()
		awaitCaughtUp(t, c, p)
	}
	written.check(t, c)
	store(t, c, "later", 100).check(t, c)
}

// The wiped master and the one that was away would be a majority that lacks the file.
func TestWipedMasterDoesNotOutvoteTheLastCopyOfTheLog(t *testing.T) {
	c := start(t, cluster.Options{})
	leader, followers := c.Leader(), c.Followers()
	followers[0].Kill()
	written := store(t, c, "f", 100)
	leader.Kill()
	followers[1].Wipe()
	startAll(followers...)
	if r := c.TryCtl("ls", "gfs:/"); r.Code != 1 {
		t.Errorf("a cluster that lacks the newest log answers: %+v", r)
	}
	leader.Start()
	written.check(t, c)
}

func TestOneMasterAloneRecovers(t *testing.T) {
	c := start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	written, m := store(t, c, "f", mixed...), c.Mount()
	f := create(t, m.Join("open"), 0)
	write(t, f, []byte("before "))
	c.Masters[0].Restart()
	write(t, f, []byte("after"))
	must(t, f.Close())
	written["open"] = []byte("before after")
	written.check(t, c)
}

func TestDeposedLeaderServesNothingStale(t *testing.T) {
	c := start(t, cluster.Options{})
	store(t, c, "f", 100)
	old := c.Leader()
	heal := c.Partition(cluster.Requests(old, c.Followers()[0]), cluster.Requests(old, c.Followers()[1]))
	defer heal()
	m := c.Mount()
	old.Freeze()
	written := store(t, c, "f", 200)
	old.Thaw()
	written.checkOn(t, m)
	written.check(t, c)
}

func TestDeletedFileStaysOpenAcrossAFailover(t *testing.T) {
	c := start(t, cluster.Options{MasterFlags: []string{"--trash-time", "0s"}})
	written, client := store(t, c, "f", mib, mib), c.Client()
	kept, gone := firstExtent(t, c, "f0").Chunk, firstExtent(t, c, "f1").Chunk
	f := create(t, c.Mount().Join("f0"), 0)
	must(t, client.Remove(t.Context(), "f0"))
	c.Leader().Kill()
	must(t, client.Remove(t.Context(), "f1"))
	eventually(t, "the file that is not open to be collected", func() bool { return locations(c)[gone] == nil })
	got, err := io.ReadAll(f)
	must(t, err)
	same(t, "f0", got, written["f0"])
	must(t, f.Close())
	eventually(t, "the closed file to be collected", func() bool { return locations(c)[kept] == nil })
}
