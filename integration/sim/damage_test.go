package sim

import (
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gfs/gfs/fs/host/simhost"
)

// replica is a chunk's file on a chunkserver's disk.
type replica struct {
	disk *simhost.Disk
	name string
	size int64
}

func (n *node) replicas() map[uint64]replica {
	found, disk := map[uint64]replica{}, n.Disk()
	for name, size := range disk.Files() {
		if handle, ok := strings.CutSuffix(path.Base(name), ".chunk"); ok {
			if chunk, err := strconv.ParseUint(handle, 16, 64); err == nil {
				found[chunk] = replica{disk, name, size}
			}
		}
	}
	return found
}

// dataStart is where a replica's data follows its header and checksums.
const dataStart = 68 << 10

// anywhere returns an offset in a replica's header, its first checksums or its data.
func (r replica) anywhere(random *rand.Rand) int64 {
	if r.size <= dataStart || random.IntN(4) == 0 {
		return []int64{0, dataStart - 64<<10}[random.IntN(2)] + random.Int64N(32)
	}
	return dataStart + random.Int64N(r.size-dataStart)
}

func flipBit(random *rand.Rand, r replica) error { return r.disk.Flip(r.name, r.anywhere(random)) }

func scratch(random *rand.Rand, r replica) error {
	at := r.anywhere(random)
	return r.disk.Scratch(r.name, at, at+512)
}

func removeReplica(_ *rand.Rand, r replica) error {
	return r.disk.Open(func(string, string) error { return nil }).Remove(r.name)
}

// spoil damages some of a chunkserver's replicas. Half the time the server is
// restarted, and finds them so.
func (c *cluster) spoil(damage func(*rand.Rand, replica) error) harm {
	return func(random *rand.Rand, n *node) func() {
		replicas := n.replicas()
		if !c.damage.Spoil(c.Load, random, slices.Sorted(maps.Keys(replicas)), func(chunk uint64) error {
			c.Logf("damage chunk %x", chunk)
			return damage(random, replicas[chunk])
		}) {
			return nil
		}
		if random.IntN(2) == 0 {
			n.kill()
			n.start()
		}
		return func() {}
	}
}
