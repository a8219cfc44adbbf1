//go:build soak

// Package soak checks that a cluster which is nearly full stays the same size and speed
// under mixed work, and measures what overwrites cost. It runs by make soak.
package soak

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const (
	mib       = 1 << 20
	blockSize = 4096
	// Each of the copies chunkservers has this capacity, and holds all the data.
	capacity = 1024 * mib
	copies   = 3
)

var must = cluster.Must

func TestMain(m *testing.M) { os.Exit(cluster.Main(m)) }

// start runs a cluster whose trash is kept so briefly that it reaches a steady size.
func start(t testing.TB) *cluster.Cluster {
	return cluster.Start(t, cluster.Options{
		Chunkservers: copies, MasterFlags: []string{"--trash-time", "30s"}, ChunkserverFlags: []string{"--capacity", fmt.Sprint(capacity)},
	})
}

// sum adds up a metric of the chunkservers.
func sum(c *cluster.Cluster, metric string) (total float64) {
	for _, p := range c.Chunkservers {
		total += p.Metric(metric)
	}
	return total
}

// writtenPerCopy returns the bytes that a chunkserver has written, on average.
func writtenPerCopy(c *cluster.Cluster) float64 {
	return sum(c, "gfs_chunkserver_written_bytes_total") / copies
}

// contents returns a block for each seed.
func contents(seeds []uint64) []byte {
	data := make([]byte, 0, len(seeds)*blockSize)
	for _, seed := range seeds {
		random := rand.NewPCG(seed, seed)
		for range blockSize / 8 {
			data = binary.LittleEndian.AppendUint64(data, random.Uint64())
		}
	}
	return data
}
