package chunkd

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

func BenchmarkStreamToThreeReplicas(b *testing.B) {
	_, chain := startNodes(b, 3)
	data := random(1, wire.ChunkSize)
	b.SetBytes(wire.ChunkSize)
	for handle := uint64(1); b.Loop(); handle++ {
		writeChunk(b, handle, data, chain...)
	}
}

// BenchmarkSmallWrite weighs small files that share a chunk against a chunk each.
func BenchmarkSmallWrite(b *testing.B) {
	data := random(1, block)
	for _, copies := range []int{1, 3} {
		b.Run(fmt.Sprintf("copies=%d/append", copies), func(b *testing.B) {
			_, chain := startNodes(b, copies)
			handle := uint64(1)
			w := openWriter(b, handle, chain...)
			for b.Loop() {
				if w.Room() == 0 {
					handle++
					w = openWriter(b, handle, chain...)
				}
				must(b, put(b, w, data))
			}
		})
		b.Run(fmt.Sprintf("copies=%d/new-chunk", copies), func(b *testing.B) {
			_, chain := startNodes(b, copies)
			for handle := uint64(1); b.Loop(); handle++ {
				writeChunk(b, handle, data, chain...)
			}
		})
	}
}

func BenchmarkCachedRead(b *testing.B) {
	_, chain := startNodes(b, 1)
	writeChunk(b, 1, random(1, wire.ChunkSize), chain...)
	r := chunkio.NewReader(transport.Network{})
	defer r.Close()
	for _, size := range []int{block, wire.FrameSize} {
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) {
			dst := make([]byte, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				if err := r.Read(b.Context(), chunkio.Source{Handle: 1, Replicas: chain}, uint32(rand.N(wire.ChunkSize/size)*size), dst); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkBuild(b *testing.B) {
	nodes, chain := startNodes(b, 2)
	writeChunk(b, 1, random(1, wire.ChunkSize), chain[0])
	b.SetBytes(wire.ChunkSize)
	for handle := uint64(2); b.Loop(); handle++ {
		must(b, nodes[1].build(handle, &wire.BuildRequest_Source{Handle: 1, Length: wire.ChunkSize, Replicas: chain[:1]}))
	}
}
