package failures

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// BenchmarkWriterPause reports the longest that a write and sync of 128 KiB takes
// around a fault: the median over the faults, and the worst.
func BenchmarkWriterPause(b *testing.B) {
	leader := func(c *cluster.Cluster, _ int) *cluster.Process { return c.Leader() }
	chunkserver := func(c *cluster.Cluster, i int) *cluster.Process { return c.Chunkservers[i%3] }
	kill, start := (*cluster.Process).Kill, (*cluster.Process).Start
	freeze, thaw := (*cluster.Process).Freeze, (*cluster.Process).Thaw
	for _, fault := range []struct {
		name       string
		victim     func(*cluster.Cluster, int) *cluster.Process
		begin, end func(*cluster.Process)
	}{
		{"leader killed", leader, kill, start},
		{"leader frozen", leader, freeze, thaw},
		{"chunkserver killed", chunkserver, kill, start},
		{"chunkserver frozen", chunkserver, freeze, thaw},
	} {
		b.Run(fault.name, func(b *testing.B) {
			c := cluster.Start(b, cluster.Options{})
			data := make([]byte, 128<<10) // It is too large to be inline.
			var pauses []time.Duration
			for i := 0; b.Loop(); i++ {
				m := c.Mount() // A new client, whose chain has every chunkserver.
				f := create(b, m.Join(fmt.Sprint(i)), 0)
				longestWrite := func() (longest time.Duration) {
					for range 20 {
						began := time.Now()
						write(b, f, data)
						must(b, f.Sync())
						longest = max(longest, time.Since(began))
					}
					return longest
				}
				longestWrite()
				p := fault.victim(c, i)
				fault.begin(p)
				pauses = append(pauses, longestWrite())
				fault.end(p)
				must(b, f.Close())
				m.Unmount()
				awaitHealth(b, c, "ok")
			}
			slices.Sort(pauses)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(pauses[len(pauses)/2].Seconds(), "median-s")
			b.ReportMetric(pauses[len(pauses)-1].Seconds(), "worst-s")
		})
	}
}

// fill writes and syncs a file, and returns the rate in MiB/s.
func fill(path string, mebibytes int) (rate float64, err error) {
	f, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	data, began := cluster.Bytes(1, mib), time.Now()
	for range mebibytes {
		if _, err := f.Write(data); err != nil {
			return 0, err
		}
	}
	err = f.Sync()
	return float64(mebibytes) / time.Since(began).Seconds(), err
}

// BenchmarkRepair refills a wiped chunkserver, from its first copy to its last,
// and compares that with writing as much to the same disk.
func BenchmarkRepair(b *testing.B) {
	const size = 1024
	c := cluster.Start(b, cluster.Options{MasterFlags: quickDeath})
	m, p := c.Mount(), c.Chunkservers[0]
	_, err := fill(m.Join("f"), size)
	must(b, err)
	m.Unmount()
	var repair, disk float64
	for b.Loop() {
		p.Wipe()
		rate, err := fill(filepath.Join(c.Dir, "plain"), size)
		must(b, err)
		awaitState(c, p, "dead")
		leader := c.Leader()
		before := leader.Ask().Replicas.CopiedBytes
		p.Start()
		await := func(condition func(*wire.ReplicaStatus) bool) time.Time {
			for began := time.Now(); !condition(leader.Ask().GetReplicas()); time.Sleep(20 * time.Millisecond) {
				if time.Since(began) > cluster.Patience {
					b.Fatal("the repair does not end")
				}
			}
			return time.Now()
		}
		began := await(func(s *wire.ReplicaStatus) bool { return s.GetCopying() > 0 })
		ended := await(func(s *wire.ReplicaStatus) bool { return s.GetCopiedBytes() >= before+size*mib })
		repair, disk = repair+size/ended.Sub(began).Seconds(), disk+rate
		c.AwaitHealthy()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(repair/float64(b.N), "repair-MiB/s")
	b.ReportMetric(disk/float64(b.N), "disk-MiB/s")
	b.ReportMetric(repair/disk, "ratio")
}

// BenchmarkElectionsOnASaturatedDisk counts them while four writers on a mount,
// and two on the disk itself, write as fast as they can.
func BenchmarkElectionsOnASaturatedDisk(b *testing.B) {
	const size = 256
	c := cluster.Start(b, cluster.Options{MasterFlags: []string{"--trash-time", "0s"}})
	m, before := c.Mount(), c.Leader().Metric("gfs_master_term")
	for b.Loop() {
		var writers sync.WaitGroup
		for i, dir := range []string{m.Path, m.Path, m.Path, m.Path, c.Dir, c.Dir} {
			writers.Go(func() {
				if _, err := fill(filepath.Join(dir, fmt.Sprint("load", i)), size); err != nil {
					b.Error(err)
				}
			})
		}
		writers.Wait()
	}
	b.ReportMetric((4*3+2)*size*float64(b.N)/b.Elapsed().Seconds(), "disk-MiB/s")
	b.ReportMetric(c.Leader().Metric("gfs_master_term")-before, "elections")
}
