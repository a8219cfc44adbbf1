package failures

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestWriterDoesNotWaitForACopy(t *testing.T) {
	c := start(t, cluster.Options{})
	f, data := create(t, c.Mount().Join("f"), 0), cluster.Bytes(1, 9*mib)
	for i, piece := range slices.Collect(slices.Chunk(data, 3*mib)) {
		if write(t, f, piece); i < 2 {
			c.Chunkservers[i].Kill() // With part of the piece on its way.
		}
		must(t, f.Sync())
	}
	must(t, f.Close())
	awaitHealth(t, c, "degraded")
	startAll(c.Chunkservers[:2]...)
	awaitHealth(t, c, "ok")
	awaitCopies(t, c, 3)
	killAll(c.Chunkservers[1:]...)
	files{"f": data}.check(t, c)
}

// A replica's length is its version. This one goes back to an older version, as
// on a disk that lied about a sync, and is for a while the only one in reach.
func TestStaleReplicaIsNeverServedAndShortensNoOther(t *testing.T) {
	c := start(t, cluster.Options{})
	written, stale := store(t, c, "f", 2*mib), c.Chunkservers[0]
	r := stale.Replicas()[firstExtent(t, c, "f0").Chunk]
	killAll(c.Chunkservers...)
	must(t, r.Shorten(mib))
	stale.Start()
	eventually(t, "the chunk to count as missing", func() bool { return c.Status().Chunks.Missing == 1 })
	if data, err := c.ClientWith(fs.Config{Timeout: 2 * time.Second}).ReadFile(t.Context(), "f0"); err == nil {
		t.Errorf("%d bytes were read from the stale replica", len(data))
	}
	startAll(c.Chunkservers[1:]...)
	eventually(t, "the stale replica to be replaced", func() bool { return bytes.Equal(r.Data(), written["f0"]) })
	c.AwaitHealthy()
	c.Ctl("fsck", "--deep")
}

// The first record is on every replica, and its writer dies before it commits.
func TestUncommittedRecordIsNeverSeenAndHoldsUpNoAppender(t *testing.T) {
	c := start(t, cluster.Options{MasterFlags: quickExpiry, NoInline: true})
	m := c.Mount("--allow-other")
	f := create(t, m.Join("log"), os.O_APPEND)
	write(t, f, []byte("first\n"))
	must(t, f.Sync())
	var cuts []cluster.Cut
	for _, p := range c.Masters {
		cuts = append(cuts, cluster.Requests(m.Process, p))
	}
	defer c.Partition(cuts...)()
	write(t, f, []byte("uncommitted\n"))
	eventually(t, "the record to reach the disks", func() bool {
		return !slices.ContainsFunc(c.Chunkservers, func(p *cluster.Process) bool {
			for _, r := range p.Replicas() {
				if bytes.Contains(r.Data(), []byte("uncommitted")) {
					return false
				}
			}
			return true
		})
	})
	other, err := c.Client().OpenFile(t.Context(), "log", os.O_WRONLY, 0)
	must(t, err)
	_, err = other.RecordAppend([]byte("second\n"))
	must(t, err)
	m.Kill()
	files{"log": []byte("first\nsecond\n")}.check(t, c)
}

func TestRecordWhoseReplyIsLostLandsOnceAcrossAFailover(t *testing.T) {
	c := start(t, cluster.Options{})
	m, reader := c.Mount("--allow-other"), c.Client()
	f, leader := create(t, m.Join("log"), 0), c.Leader()
	_, err := ioctl.RecordAppend(f, []byte("first\n"))
	must(t, err)
	_, err = reader.Stat(t.Context(), "log") // This recalls the mount's delegation.
	must(t, err)

	defer c.Partition(cluster.Replies(leader, m.Process))()
	var offset int64
	returned := make(chan error, 1)
	go func() {
		var err error
		offset, err = ioctl.RecordAppend(f, []byte("second\n"))
		returned <- err
	}()
	eventually(t, "the record to be committed", func() bool {
		info, err := reader.Stat(t.Context(), "log")
		return err == nil && info.Size() > 6
	})
	leader.Kill()
	if must(t, <-returned); offset != 6 {
		t.Errorf("its writer is told of offset %d", offset)
	}
	files{"log": []byte("first\nsecond\n")}.check(t, c)
}

func TestHalfMadeSnapshotOutlivesItsLeader(t *testing.T) {
	c := start(t, cluster.Options{})
	client, ctx := c.Client(), t.Context()
	must(t, client.Mkdir(ctx, "tree", 0o755))
	written := store(t, c, "tree/f", 100)
	// The tree doubles, until copying it takes 16 commands or more.
	const size = 1 << 17
	deepest := "f0"
	for n := 2; n < size; n *= 2 {
		must(t, client.Snapshot(ctx, "tree", "copy", false))
		must(t, client.Rename(ctx, "copy", fmt.Sprint("tree/", n)))
		deepest = fmt.Sprint(n, "/", deepest)
	}
	leader, followers := c.Leader(), c.Followers()
	before := leader.Ask().GetInodes()
	// Each of those commands now waits a second for a follower's disk.
	restoreOne, restoreOther := followers[0].SlowDisks(time.Second), followers[1].SlowDisks(time.Second)
	returned := make(chan error, 1)
	go func() { returned <- client.Snapshot(ctx, "tree", "copy", false) }()
	var copied uint64
	eventually(t, "the copy to begin", func() bool {
		copied = max(leader.Ask().GetInodes(), before) - before
		return copied > 0
	})
	leader.Kill()
	restoreOne()
	restoreOther()
	if copied > size/2 {
		t.Fatalf("the leader had copied %d of %d inodes, so the case was not staged", copied, size)
	}
	must(t, <-returned)
	files{"copy/" + deepest: written["tree/f0"]}.check(t, c)
	if after := c.Leader().Ask().GetInodes(); after != before+size {
		t.Errorf("a snapshot of %d inodes added %d", size, after-before)
	}
}
