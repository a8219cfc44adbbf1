package fs_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
)

const inlineLimit = 4 << 20

// simulateInline is simulate for a master that takes small writes itself.
func simulateInline(t *testing.T, capacity uint64, test func(*testing.T, *cluster, *fs.Client)) {
	(&cluster{capacities: []uint64{capacity, capacity, capacity}, inlineLimit: inlineLimit}).simulate(t, 1, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{Timeout: 10 * time.Second, Logger: unlogged})
		ok(t, c.Mkdir(ctx, "d", 0o755))
		test(t, cluster, c)
	})
}

func (c *cluster) inline(t *testing.T) int {
	return c.metric(t, c.masters[0], "gfs_master_inline_bytes")
}
func (c *cluster) chunks(t *testing.T) int { return c.metric(t, c.masters[0], "gfs_master_chunks") }

func TestSmallFilesAreOneCommitEachAndThenShareAChunk(t *testing.T) {
	simulateInline(t, 0, func(t *testing.T, cluster *cluster, c *fs.Client) {
		const files = 100
		build(t, c, "d/first")
		equal(t, "commands", cluster.calls(t, "command", func() {
			for i := range files {
				ok(t, c.WriteFile(ctx, fmt.Sprint("d/", i), noise(i, 1+i*50), 0o644))
			}
		}), files)
		for _, wantChunks := range []int{0, 1} {
			reader := cluster.dial(t, fs.Config{})
			for i := range files {
				sameBytes(t, "a file", must(reader.ReadFile(ctx, fmt.Sprint("d/", i))), noise(i, 1+i*50))
			}
			equal(t, "chunks", cluster.chunks(t), wantChunks)
			equal(t, "whether the master has let go", cluster.inline(t) == 0, wantChunks > 0)
			time.Sleep(6 * time.Second)
		}
	})
}

func TestAFileOfInlineAndStoredPiecesIsReadWhole(t *testing.T) {
	simulateInline(t, 0, func(t *testing.T, cluster *cluster, c *fs.Client) {
		want, random := noise(0, 3<<20), seeded(t)
		f := must(c.Create(ctx, "d/f"))
		must(f.Write(want))
		ok(t, f.Sync())
		for i := range 60 {
			piece, at := noise(i, 1+random.IntN(20<<10)), random.IntN(len(want)-20<<10)
			copy(want[at:], piece)
			must(f.WriteAt(piece, int64(at)))
			ok(t, f.Sync())
		}
		got, reader := make([]byte, len(want)), must(cluster.dial(t, fs.Config{}).Open(ctx, "d/f"))
		for at := 0; at < len(got); at += 4 << 10 { // Small reads in order are fetched ahead.
			must(reader.ReadAt(got[at:][:4<<10], int64(at)))
		}
		sameBytes(t, "the file", got, want)
		equal(t, "whether any of it is inline", cluster.inline(t) > 0, true)
	})
}

func TestAWriterCannotKeepItsBytesFromTheChunkservers(t *testing.T) {
	simulateInline(t, 0, func(t *testing.T, cluster *cluster, c *fs.Client) {
		f := must(c.Create(ctx, "d/f"))
		var writer sync.WaitGroup
		defer writer.Wait()
		writer.Go(func() {
			for range 500 {
				must(f.WriteAt([]byte("again"), 0))
				ok(t, f.Sync())
				time.Sleep(time.Millisecond)
			}
		})
		time.Sleep(50 * time.Millisecond)
		equal(t, "whether it is inline", cluster.inline(t) > 0, true)
		began, replicas := time.Now(), 0
		for e, err := range cluster.dial(t, fs.Config{}).Extents(ctx, "d/f", 0) {
			ok(t, err)
			replicas += len(e.Replicas)
		}
		equal(t, "replicas", replicas, 3)
		equal(t, "whether the answer comes while it writes", time.Since(began) < 250*time.Millisecond, true)
	})
}

func TestPastTheLimitSmallWritesGoToChunkservers(t *testing.T) {
	simulateInline(t, 0, func(t *testing.T, cluster *cluster, c *fs.Client) {
		for i := range 3 * inlineLimit / wire.MaxInline {
			ok(t, c.WriteFile(ctx, fmt.Sprint("d/", i), noise(i, wire.MaxInline), 0o644))
			if held := cluster.inline(t); held > inlineLimit+wire.MaxInline {
				t.Fatalf("the master holds %d bytes", held)
			}
		}
	})
}

func TestAClusterWithLittleRoomTakesNothingInline(t *testing.T) {
	simulateInline(t, 500<<20, func(t *testing.T, cluster *cluster, c *fs.Client) {
		build(t, c, "d/f")
		equal(t, "inline bytes", cluster.inline(t), 0)
	})
}

func TestInlineBytesOutlastAnOutageOfTheChunkserversAndNoMoreAreTaken(t *testing.T) {
	simulateInline(t, 0, func(t *testing.T, cluster *cluster, c *fs.Client) {
		ok(t, c.WriteFile(ctx, "d/kept", []byte("kept"), 0o644))
		for _, address := range cluster.chunkservers {
			cluster.stops[address]()
		}
		time.Sleep(4 * time.Second)
		wantError(t, c.WriteFile(ctx, "d/late", []byte("late"), 0o644), fs.ErrUnavailable)
		wantFile(t, cluster.dial(t, fs.Config{}), "d/kept", "kept")
	})
}

func TestInlineBytesAreNotTradedForOneReplicaUnlessAReaderNeedsThat(t *testing.T) {
	simulateInline(t, 0, func(t *testing.T, cluster *cluster, c *fs.Client) {
		build(t, c, "d/f")
		cluster.stops[cluster.chunkservers[0]]()
		cluster.stops[cluster.chunkservers[1]]()
		time.Sleep(time.Minute)
		equal(t, "whether the master still has them", cluster.inline(t) > 0, true)
		for _, err := range c.Extents(ctx, "d/f", 0) {
			ok(t, err)
		}
		time.Sleep(time.Second)
		equal(t, "inline bytes", cluster.inline(t), 0)
	})
}
