package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// BenchmarkScaleUpkeep is for -benchtime 1x. It reports the CPU time that a lone master
// spends on being idle, on freeing the same dead bytes, and on gfsctl df, as its files grow
// tenfold. Those are copies of a tree of 1,000 small ones.
func BenchmarkScaleUpkeep(b *testing.B) {
	c := cluster.Start(b, cluster.Options{Masters: 1, MasterFlags: []string{"--audit-every", "1h"}})
	client, ctx, made := c.ClientWith(fs.Config{Writeback: true}), b.Context(), 0
	fill := func(dir string, size int) {
		cluster.Must(b, client.Mkdir(ctx, dir, 0o755))
		for i := range 1000 {
			cluster.Must(b, client.WriteFile(ctx, fmt.Sprint(dir, "/", i), make([]byte, size), 0o644))
		}
		cluster.Must(b, client.Sync(ctx))
		time.Sleep(5 * time.Second) // The chunk is sealed.
	}
	cpu := func(work func()) float64 {
		before := c.Masters[0].Metric("process_cpu_seconds_total")
		work()
		return c.Masters[0].Metric("process_cpu_seconds_total") - before
	}
	fill("tree", wire.BlockSize) // Whole blocks leave nothing to compact.
	for _, thousands := range []int{1000, 10_000} {
		for ; made < thousands; made++ {
			cluster.Must(b, client.Snapshot(ctx, "tree", fmt.Sprint("copy", made), false))
		}
		dir := fmt.Sprint("churn", thousands)
		fill(dir, 32<<10)
		for cpu(func() { time.Sleep(5 * time.Second) }) > 0.5 { // A checkpoint is being written.
		}
		b.Run(fmt.Sprint("files=", thousands*1000), func(b *testing.B) {
			var idle []float64
			for range 11 {
				idle = append(idle, 1000*cpu(func() { time.Sleep(time.Second) }))
			}
			b.ReportMetric(slices.Sorted(slices.Values(idle))[len(idle)/2], "idle-ms/s")
			b.ReportMetric(1000*cpu(func() {
				before := chunkserversSum(c, "used_bytes")
				for i := range 900 {
					cluster.Must(b, client.Remove(ctx, fmt.Sprint(dir, "/", i)))
				}
				_, err := client.EmptyTrash(ctx)
				cluster.Must(b, err)
				cluster.Eventually(b, "the compactor", func() bool { return chunkserversSum(c, "used_bytes") < before-3*800*(32<<10) })
			}), "freeing-ms")
			b.ReportMetric(1000*cpu(func() { c.Ctl("df") }), "df-ms")
		})
	}
}
