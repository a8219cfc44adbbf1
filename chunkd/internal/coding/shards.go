// Package coding reads coded chunks from their shards, and packs chunks for compression. fs/wire
// describes both formats. It has no network or disk of its own.
//
// Decoding cannot tell bad input, so whoever fetches shards for it must check their checksums.
// Every goroutine that a call starts has ended when it returns.
package coding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/reedsolomon"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// SlowAfter is how long a shard may take before others are fetched in its place. It is
// below the time for which a client waits for one server.
const SlowAfter = 200 * time.Millisecond

// Shards is a stripe, and the way to its shards.
type Shards struct {
	*wire.Stripe
	// Sound and Doubtful have the indexes of the shards that can be asked for, in the order in which to try them.
	Sound, Doubtful []int
	// Fetch fills dst with verified bytes of a shard. It is called from several goroutines.
	Fetch func(ctx context.Context, shard int, offset uint32, dst []byte) error
}

// ReadShard fills dst, of at most a frame, from one shard: as it is stored or, if that is missing, slow or corrupt,
// by decoding. The error is ctx's, CORRUPT if only damage is in the way, or else UNAVAILABLE.
func (s *Shards) ReadShard(ctx context.Context, shard int, offset uint32, dst []byte) error {
	g := &gathering{Shards: s, want: shard, offset: offset, dst: dst, parts: make([][]byte, s.Shards())}
	err := g.run(ctx)
	// Shards that are damaged in different blocks may still make up a whole.
	first, last := offset/wire.BlockSize, (offset+uint32(len(dst))-1)/wire.BlockSize
	if err == nil || g.corrupt == 0 || first == last || ctx.Err() != nil {
		return err
	}
	middle := (first + last + 1) / 2 * wire.BlockSize
	if err := s.ReadShard(ctx, shard, offset, dst[:middle-offset]); err != nil {
		return err
	}
	return s.ReadShard(ctx, shard, middle, dst[middle-offset:])
}

// gathering is one attempt to get a range of a shard, or the same range of enough others.
type gathering struct {
	*Shards
	want     int
	offset   uint32
	dst      []byte
	parts    [][]byte // What has arrived, by shard.
	corrupt  int
	failures []string
}

type arrival struct {
	shard int
	data  []byte
	err   error
}

func (g *gathering) run(ctx context.Context) error {
	buffers, err := g.fetch(ctx)
	defer func() {
		for _, b := range buffers {
			chunkio.PutBuffer(b)
		}
	}()
	if err != nil || g.parts[g.want] != nil {
		return err
	}
	code, err := codeFor(g.Code())
	if err != nil {
		return err
	}
	required := make([]bool, len(g.parts))
	required[g.want], g.parts[g.want] = true, g.dst[:0]
	return code.ReconstructSome(g.parts, required)
}

// fetch returns once the wanted shard is in dst, or enough others are in parts. Nothing writes to the buffers then.
func (g *gathering) fetch(parent context.Context) (buffers [][]byte, err error) {
	ctx, cancel := context.WithCancel(parent)
	var fetches sync.WaitGroup
	defer fetches.Wait()
	defer cancel()
	untried, arrivals := slices.Concat(g.Sound, g.Doubtful), make(chan arrival, len(g.parts))
	out, have := 0, 0
	start := func(i int) {
		a := arrival{shard: untried[i], data: g.dst}
		if untried, out = slices.Delete(untried, i, i+1), out+1; a.shard != g.want {
			a.data = chunkio.GetBuffer(len(g.dst))
			buffers = append(buffers, a.data)
		}
		fetches.Go(func() {
			a.err = g.Fetch(ctx, a.shard, g.offset, a.data)
			arrivals <- a
		})
	}
	// So many fetches must be out or done, of which late are not counted on.
	needed, late := int(g.Data), 0
	if i := slices.Index(g.Sound, g.want); i >= 0 {
		start(i)
		needed = 1
	}
	slow := time.NewTicker(SlowAfter)
	defer slow.Stop()
	for {
		for len(untried) > 0 && have+out-min(late, out) < needed {
			start(0)
		}
		if out == 0 {
			return buffers, g.failure()
		}
		select {
		case <-ctx.Done():
			return buffers, ctx.Err()
		case <-slow.C:
			late = min(late+1, out)
		case a := <-arrivals:
			if out--; a.err != nil {
				g.note(a)
			} else if g.parts[a.shard], have = a.data, have+1; a.shard == g.want || have == int(g.Data) {
				return buffers, nil
			}
		}
		needed = int(g.Data)
	}
}

func (g *gathering) note(a arrival) {
	if errors.Is(a.err, wire.Kind_CORRUPT) {
		g.corrupt++
	}
	g.failures = append(g.failures, fmt.Sprintf("shard %d: %v", a.shard, a.err))
}

func (g *gathering) failure() error {
	kind := wire.Kind_UNAVAILABLE
	if g.corrupt > int(g.Parity) {
		kind = wire.Kind_CORRUPT
	}
	return wire.Errorf(kind, "fewer than %d shards of coded chunk %016x can be read; %d have a known place. %s",
		g.Data, g.Handle, len(g.Sound)+len(g.Doubtful), strings.Join(g.failures, "; "))
}

// codes has a reedsolomon.Encoder for each pair of sizes that has been used.
var codes sync.Map

// codeFor uses the library's default matrix, which is the one that wire.Stripe_VANDERMONDE names.
func codeFor(code wire.Code) (reedsolomon.Encoder, error) {
	code.Compress = false
	if known, ok := codes.Load(code); ok {
		return known.(reedsolomon.Encoder), nil
	}
	// The cache of inversions has no bound, and a frame is too short to share between cores.
	made, err := reedsolomon.New(int(code.Data), int(code.Parity), reedsolomon.WithInversionCache(false), reedsolomon.WithMaxGoroutines(1))
	if err == nil {
		codes.Store(code, made)
	}
	return made, err
}
