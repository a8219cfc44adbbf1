package integration

import (
	"errors"
	"flag"
	"fmt"
	iofs "io/fs"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

var scaleFileMiB = flag.Int("scale.file-mib", 10<<10, "size of the file in BenchmarkScaleSnapshotOfAFile")

// reportWaits reports the median and the longest.
func reportWaits(b *testing.B, name string, waits []time.Duration) {
	slices.Sort(waits)
	b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "median-"+name+"-ms")
	b.ReportMetric(waits[len(waits)-1].Seconds()*1000, "max-"+name+"-ms")
}

func timeSnapshots(b *testing.B, client *fs.Client, source string) {
	var waits []time.Duration
	for b.Loop() {
		began := time.Now()
		cluster.Must(b, client.Snapshot(b.Context(), source, fmt.Sprint("snapshot", len(waits)), false))
		waits = append(waits, time.Since(began))
	}
	reportWaits(b, "snapshot", waits)
}

// The file has one copy, which saves disk space and changes nothing for the master.
func BenchmarkScaleSnapshotOfAFile(b *testing.B) {
	c := cluster.Start(b, cluster.Options{})
	client, block := c.Client(), cluster.Bytes(1, 1<<20)
	cluster.Must(b, client.SetCopies(b.Context(), "/", 1))
	f, err := client.Create(b.Context(), "file")
	for i := 0; i < *scaleFileMiB && err == nil; i++ {
		_, err = f.Write(block)
	}
	cluster.Must(b, err)
	cluster.Must(b, f.Close())
	before := chunkserversSum(c, "written_bytes_total")
	timeSnapshots(b, client, "file")
	b.ReportMetric(chunkserversSum(c, "written_bytes_total")-before, "bytes-stored")
}

// startWithThousands makes "tree", of directories that each hold 1,000 small files.
func startWithThousands(b *testing.B, thousands int) *cluster.Cluster {
	c := cluster.Start(b, cluster.Options{})
	client := c.ClientWith(fs.Config{Writeback: true})
	cluster.Must(b, client.MkdirAll(b.Context(), "tree/0", 0o755))
	for i := range 1000 {
		cluster.Must(b, client.WriteFile(b.Context(), fmt.Sprint("tree/0/file", i), []byte("x"), 0o644))
	}
	for i := 1; i < thousands; i++ {
		cluster.Must(b, client.Snapshot(b.Context(), "tree/0", fmt.Sprint("tree/", i), false))
	}
	cluster.Must(b, client.Close())
	return c
}

func BenchmarkScaleSnapshotOf100000Files(b *testing.B) {
	timeSnapshots(b, startWithThousands(b, 100).Client(), "tree")
}

// Another client looks up names and makes them meanwhile, with pauses of a
// millisecond. The cache answers none of its calls.
func BenchmarkScaleSnapshotOfAMillionFiles(b *testing.B) {
	c := startWithThousands(b, 1000)
	client, other := c.Client(), c.Client()
	cluster.Must(b, other.Mkdir(b.Context(), "elsewhere", 0o755))
	var stop atomic.Bool
	var probes errgroup.Group
	var reads, changes []time.Duration
	probe := func(waits *[]time.Duration, call func(n int) error) {
		probes.Go(func() (err error) {
			for ; !stop.Load() && err == nil; time.Sleep(time.Millisecond) {
				began := time.Now()
				err = call(len(*waits))
				*waits = append(*waits, time.Since(began))
			}
			return err
		})
	}
	probe(&changes, func(n int) error { return other.Symlink(b.Context(), "target", fmt.Sprint("elsewhere/", n)) })
	probe(&reads, func(n int) error {
		if _, err := other.Stat(b.Context(), fmt.Sprint("absent", n)); !errors.Is(err, iofs.ErrNotExist) {
			return fmt.Errorf("looking up an absent name: %v", err)
		}
		return nil
	})
	timeSnapshots(b, client, "tree")
	stop.Store(true)
	cluster.Must(b, probes.Wait())
	reportWaits(b, "read", reads)
	reportWaits(b, "change", changes)
}
