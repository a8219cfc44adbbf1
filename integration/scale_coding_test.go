package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func usedBytes(status *wire.MasterStatus) (used float64) {
	for _, s := range status.Replicas.Servers {
		if s.State == "up" {
			used += float64(s.Used)
		}
	}
	return used
}

// codeNow sets a policy on data that is at rest. It returns how long coding took, and what the data then takes.
func codeNow(b *testing.B, c *cluster.Cluster, name string, policy fs.Coding, size int) (took time.Duration, stored float64) {
	client, leader := c.Client(), c.Leader()
	defer client.Close()
	time.Sleep(7 * time.Second) // The compactor has looked at the new chunks.
	before, began := leader.Ask(), time.Now()
	cluster.Must(b, client.SetCoding(b.Context(), name, policy))
	c.Await("coding", func(s *wire.MasterStatus) bool { return s.Coding.Bytes >= before.Coding.Bytes+uint64(size) })
	took = time.Since(began)
	time.Sleep(3 * time.Second) // The replicas have gone.
	return took, usedBytes(leader.Ask()) - usedBytes(before) + 3*float64(size)
}

// timeRandomReads reads blocks through a mount, past its page cache, from eight threads.
func timeRandomReads(b *testing.B, m *cluster.Mount, name string, want []byte) time.Duration {
	f, err := os.OpenFile(m.Join(name), os.O_RDONLY|syscall.O_DIRECT, 0)
	cluster.Must(b, err)
	defer f.Close()
	var readers errgroup.Group
	return timed(func() {
		for range 8 {
			readers.Go(func() error {
				for range 600 {
					block, at := make([]byte, wire.BlockSize), rand.IntN(len(want)/wire.BlockSize)*wire.BlockSize
					if _, err := f.ReadAt(block, int64(at)); err != nil || !bytes.HasPrefix(want[at:], block) {
						return fmt.Errorf("%s is wrong at %d: %w", name, at, err)
					}
				}
				return nil
			})
		}
		cluster.Must(b, readers.Wait())
	})
}

// BenchmarkScaleCoding is for -benchtime 1x. It compares 6+3 on nine chunkservers with three copies. Each share of speed is the median of five rounds.
func BenchmarkScaleCoding(b *testing.B) {
	const size, smallFiles = 512 << 20, 8192
	c := cluster.Start(b, cluster.Options{Masters: 1, Chunkservers: 9, MasterFlags: []string{"--dead-after", "1h"}})
	sixAndThree, image := fs.Coding{Data: 6, Parity: 3}, cluster.Bytes(1, size)
	text, _ := gcide(b)
	text = text[:len(text)>>20<<20]
	client, ctx := c.Client(), b.Context()
	cluster.Must(b, client.Mkdir(ctx, "small", 0o755))
	var writers errgroup.Group
	writers.SetLimit(16)
	for i := range smallFiles {
		writers.Go(func() error { return client.WriteFile(ctx, fmt.Sprint("small/", i), image[i<<12:][:1<<12], 0o644) })
	}
	cluster.Must(b, writers.Wait())
	for name, data := range map[string][]byte{"coded": image, "copies": image, "text": text, "text-copies": text} {
		cluster.Must(b, client.WriteFile(ctx, name, data, 0o644))
	}
	cluster.Must(b, client.Close())

	took, stored := codeNow(b, c, "coded", sixAndThree, size)
	b.ReportMetric(size>>20/took.Seconds(), "coding-MiB/s")
	b.ReportMetric(stored/size, "stored-large")
	_, stored = codeNow(b, c, "small", sixAndThree, smallFiles<<12)
	b.ReportMetric(stored/(smallFiles<<12), "stored-small")
	took, stored = codeNow(b, c, "text", fs.Coding{Data: 6, Parity: 3, Compress: true}, len(text))
	b.ReportMetric(float64(len(text)>>20)/took.Seconds(), "compressing-MiB/s")
	b.ReportMetric(stored/float64(len(text)), "stored-text")

	m, figures := c.Mount(), map[string][]float64{}
	inOrder := func(unit, coded, copies string, want []byte) {
		for way, mounted := range map[string]bool{"library-": false, "mount-": true} {
			base := timeReading(b, c, mounted, copies, want).Seconds()
			figures[way+unit] = append(figures[way+unit], base/timeReading(b, c, mounted, coded, want).Seconds())
		}
	}
	atRandom := func(unit, coded, copies string, want []byte) {
		figures[unit] = append(figures[unit], timeRandomReads(b, m, copies, want).Seconds()/timeRandomReads(b, m, coded, want).Seconds())
	}
	for range 5 {
		inOrder("in-order", "coded", "copies", image)
		inOrder("text-in-order", "text", "text-copies", text)
		atRandom("random", "coded", "copies", image)
		atRandom("text-random", "text", "text-copies", text)
	}

	// Three copies do not outlive three servers, so the file that is compared with gets a fourth.
	c.Ctl("replication", "4", "gfs:/copies")
	cluster.Must(b, c.Client().Remove(ctx, "text-copies"))
	c.Ctl("trash", "empty")
	time.Sleep(3 * time.Second)
	c.AwaitHealthy()
	down := c.Chunkservers[:3]
	for _, p := range down {
		p.Kill()
	}
	time.Sleep(4 * time.Second)
	for range 5 {
		inOrder("degraded", "coded", "copies", image)
	}
	for unit, all := range figures {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2], unit)
	}

	cluster.Must(b, c.Client().Remove(ctx, "copies"))
	c.Ctl("trash", "empty")
	for _, p := range down {
		c.Ctl("forget", p.Address)
	}
	time.Sleep(3 * time.Second)
	before := c.Leader().Ask().Replicas.CopiedBytes
	took = timed(func() {
		for range down {
			c.AddChunkserver()
		}
		c.Await("the shards to be rebuilt", func(s *wire.MasterStatus) bool { return s.Replicas.UnderReplicated == 0 })
	})
	b.ReportMetric(float64((c.Leader().Ask().Replicas.CopiedBytes-before)>>20)/took.Seconds(), "rebuilding-MiB/s")
}
