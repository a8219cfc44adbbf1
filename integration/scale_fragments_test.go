package integration

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// overwriteAtRandom changes a share of a file's blocks, and returns what it then holds.
func overwriteAtRandom(b *testing.B, client *fs.Client, name string, old []byte, percent int) []byte {
	f, err := client.OpenFile(b.Context(), name, os.O_WRONLY, 0)
	cluster.Must(b, err)
	data, blocks := slices.Clone(old), len(old)/wire.BlockSize
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(blocks)[:blocks*percent/100] {
		block := data[i*wire.BlockSize:][:wire.BlockSize]
		slices.Reverse(block)
		_, err = f.WriteAt(block, int64(i*wire.BlockSize))
		cluster.Must(b, err)
	}
	cluster.Must(b, f.Close())
	return data
}

// timeReading reads a file in order through a new client or mount, which has nothing cached.
func timeReading(b *testing.B, c *cluster.Cluster, mounted bool, name string, want []byte) (took time.Duration) {
	var f io.ReadCloser
	var err error
	if mounted {
		m := c.Mount()
		defer m.Unmount()
		f, err = os.Open(m.Join(name))
	} else {
		client := c.Client()
		defer client.Close()
		f, err = client.Open(b.Context(), name)
	}
	cluster.Must(b, err)
	buf := make([]byte, 1<<20)
	for at := 0; at < len(want); at += len(buf) {
		took += timed(func() { _, err = io.ReadFull(f, buf) })
		if cluster.Must(b, err); !bytes.Equal(buf[:64], want[at:][:64]) {
			b.Fatalf("%s is wrong at %d", name, at)
		}
	}
	cluster.Must(b, f.Close())
	return took
}

// BenchmarkScaleOverwrittenReads reports the speed of reading files of 256 MiB in order, as a share of a fresh
// file's, once the compactor has done with them. Each figure is the median of the rounds.
func BenchmarkScaleOverwrittenReads(b *testing.B) {
	c := cluster.Start(b, cluster.Options{})
	client, image := c.Client(), cluster.Bytes(1, 256<<20)
	cluster.Must(b, client.SetCopies(b.Context(), "/", 1))
	cluster.Must(b, client.WriteFile(b.Context(), "fresh", image, 0o644))
	files := map[string][]byte{}
	for _, percent := range []int{10, 50} {
		own, clone := fmt.Sprint("own", percent), fmt.Sprint("clone", percent)
		cluster.Must(b, client.WriteFile(b.Context(), own, image, 0o644))
		cluster.Must(b, client.Snapshot(b.Context(), "fresh", clone, false))
		files[own], files[clone] = overwriteAtRandom(b, client, own, image, percent), overwriteAtRandom(b, client, clone, image, percent)
	}
	cluster.Must(b, client.Close())
	for before, now := -1.0, 0.0; now != before; before, now = now, chunkserversSum(c, "written_bytes_total") {
		time.Sleep(25 * time.Second) // The compactor leaves a file alone for less than this.
	}
	figures := map[string][]float64{}
	for b.Loop() {
		for way, mounted := range map[string]bool{"library-": false, "mount-": true} {
			for name, want := range files {
				fresh := timeReading(b, c, mounted, "fresh", image).Seconds()
				figures[way+"MiB/s"] = append(figures[way+"MiB/s"], 256/fresh)
				figures[way+name] = append(figures[way+name], fresh/timeReading(b, c, mounted, name, want).Seconds())
			}
		}
	}
	for unit, all := range figures {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2], unit)
	}
	for name, want := range files {
		if got, err := c.Client().ReadFile(b.Context(), name); err != nil || !bytes.Equal(got, want) {
			b.Errorf("%s is wrong: %v", name, err)
		}
	}
}
