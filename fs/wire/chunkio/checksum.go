package chunkio

import (
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/gfs/gfs/fs/wire"
)

const sumSize = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// SumsSize returns the length of the checksums of n bytes.
func SumsSize(n int) int { return wire.Blocks(n) * sumSize }

// blockSum is a CRC32C seeded with the block's place, so that the right bytes
// in the wrong place fail. It is never zero, so a zeroed entry fails too.
// Chunk files store these values: a change here is a new format.
func blockSum(handle uint64, offset uint32, block []byte) uint32 {
	sum := crc32.Update(seed(handle, offset), castagnoli, block)
	if len(block) < wire.BlockSize {
		sum = crc32.Update(sum, castagnoli, padding[len(block):])
	}
	return max(sum, 1)
}

func seed(handle uint64, offset uint32) uint32 {
	const spread = 0x9e3779b97f4a7c15
	return uint32(handle*spread>>32) + offset/wire.BlockSize
}

// seedEffects has what each byte of a seed, at each of its values, does to the CRC of a block. A CRC is linear, so they add up.
var seedEffects = sync.OnceValue(func() *[4][256]uint32 {
	var effects [4][256]uint32
	for i := range effects {
		for value := range effects[i] {
			effects[i][value] = crc32.Update(uint32(value)<<(8*i), castagnoli, padding[:]) ^ crc32.Update(0, castagnoli, padding[:])
		}
	}
	return &effects
})

// Reseed turns the checksums of blocks at one place into those of the same blocks at another, without
// their bytes. One that was wrong stays so. One in 2^32 that was right turns wrong, as a CRC of zero is stored as one.
func Reseed(sums []byte, from uint64, fromOffset uint32, to uint64, toOffset uint32) {
	effects := seedEffects()
	for at := uint32(0); len(sums) > 0; at, sums = at+wire.BlockSize, sums[sumSize:] {
		if sum, change := binary.LittleEndian.Uint32(sums), seed(from, fromOffset+at)^seed(to, toOffset+at); sum != 0 {
			sum ^= effects[0][byte(change)] ^ effects[1][byte(change>>8)] ^ effects[2][byte(change>>16)] ^ effects[3][change>>24]
			binary.LittleEndian.PutUint32(sums, max(sum, 1))
		}
	}
}

// padding fills the last block of a frame. Nothing writes to it.
var padding [wire.BlockSize]byte

// AppendSums appends the checksums of data, which starts at a block boundary of
// the chunk. A last, partial block counts as padded with zeros.
func AppendSums(sums []byte, handle uint64, offset uint32, data []byte) []byte {
	for at := 0; at < len(data); at += wire.BlockSize {
		block := data[at:min(at+wire.BlockSize, len(data))]
		sums = binary.LittleEndian.AppendUint32(sums, blockSum(handle, offset+uint32(at), block))
	}
	return sums
}

// Verified returns how many leading bytes of data, which is whole blocks, match
// their checksums.
func Verified(sums []byte, handle uint64, offset uint32, data []byte) int {
	for at := 0; at < len(data); at += wire.BlockSize {
		if binary.LittleEndian.Uint32(sums[SumsSize(at):]) != blockSum(handle, offset+uint32(at), data[at:at+wire.BlockSize]) {
			return at
		}
	}
	return len(data)
}
