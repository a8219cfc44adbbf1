//go:build soak

package soak

import (
	"math/rand/v2"
	"testing"
)

// BenchmarkOverwriteAmplification overwrites random blocks of a file that half fills the
// cluster, and reports the bytes that each copy's chunkserver wrote for each byte of those.
// One iteration writes as much as the file holds, and syncs after each MiB, so that the
// mount's buffers absorb next to nothing.
func BenchmarkOverwriteAmplification(b *testing.B) {
	const size, warmRounds = capacity / 2, 2
	c := start(b)
	m, f := create(b, c.Mount(), "image", size)
	round := func() float64 {
		before := writtenPerCopy(c)
		for i := range len(m.seeds) {
			must(b, m.write(f, rand.N(len(m.seeds)), 1))
			if (i+1)%pieceBlocks == 0 {
				must(b, f.Sync())
			}
		}
		return (writtenPerCopy(c) - before) / size
	}
	for range warmRounds {
		b.Logf("while warming up: %.2f", round())
	}
	b.SetBytes(size)
	var total float64
	for b.Loop() {
		total += round()
	}
	b.ReportMetric(total/float64(b.N), "written/byte")
	must(b, m.checkAll(c.Mount()))
}
