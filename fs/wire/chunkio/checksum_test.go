package chunkio

import (
	"math/rand/v2"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestReseededChecksumsAreThoseOfTheNewPlace(t *testing.T) {
	data := make([]byte, 300*wire.BlockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sums := AppendSums(nil, 78, 5*wire.BlockSize, data)
	sums[len(sums)-1] ^= 1
	if Reseed(sums, 78, 5*wire.BlockSize, 1<<50, 2700*wire.BlockSize); Verified(sums, 1<<50, 2700*wire.BlockSize, data) != len(data)-wire.BlockSize {
		t.Error("not just the checksum that was wrong fails")
	}
}
