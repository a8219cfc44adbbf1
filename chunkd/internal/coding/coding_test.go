package coding

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/gfs/gfs/fs/wire"
)

// stripe is shards in memory, of which some may be harmed.
type stripe struct {
	Shards
	shards  [][]byte
	harm    func(ctx context.Context, shard int, offset, end uint32) error
	fetches atomic.Int32
}

func encode(t testing.TB, data []byte, k, m uint32, compress bool) *stripe {
	s := &stripe{harm: func(context.Context, int, uint32, uint32) error { return nil }}
	s.Stripe = &wire.Stripe{Data: k, Parity: m, Length: uint32(len(data))}
	s.ShardLength = s.Span()
	var packer Packer
	var index []byte
	if packer.Add(data); compress && packer.Packed() != nil {
		index, data = packer.Packed()[:wire.PackedIndex], packer.Packed()[wire.PackedIndex:]
		s.Packed, s.ShardLength = true, wire.PackedIndex+wire.SpanOf(uint32(len(data)), k)
	}
	s.Fetch = func(ctx context.Context, shard int, offset uint32, dst []byte) error {
		s.fetches.Add(1)
		clear(dst)
		err := s.harm(ctx, shard, offset, offset+uint32(len(dst)))
		if err == nil {
			copy(dst, s.shards[shard][offset:][:len(dst)])
		}
		return err
	}
	for i := range int(k + m) {
		shard := make([]byte, s.ShardLength)
		if i < int(k) {
			data = data[copy(shard[copy(shard, index):], data):]
		} else if err := s.ReadShard(t.Context(), i, 0, shard); err != nil {
			t.Fatal(err)
		}
		s.shards, s.Sound = append(s.shards, shard), append(s.Sound, i)
	}
	s.fetches.Store(0)
	return s
}

func (s *stripe) lose(shards ...int) {
	s.harm = func(_ context.Context, shard int, _, _ uint32) error {
		if slices.Contains(shards, shard) {
			return wire.Kind_NO_CHUNK
		}
		return nil
	}
}

func (s *stripe) expect(t *testing.T, data []byte, offset, length int) {
	t.Helper()
	got := make([]byte, length)
	if err := s.Read(t.Context(), uint32(offset), got); err != nil || !bytes.Equal(got, data[offset:][:length]) {
		t.Fatalf("%v: %d bytes at %d are wrong: %v", s.Stripe, length, offset, err)
	}
}

// mixed returns blocks of text, with stretches that do not shrink.
func mixed(random *rand.Rand, blocks int) (data []byte) {
	for len(data) < blocks*wire.BlockSize {
		noise := random.IntN(4) == 0
		for range 20_000 {
			if data = append(data, byte(random.Uint32())); !noise {
				data = fmt.Append(data, "the line ", random.IntN(10))
			}
		}
		for i := 0; noise && i < 2*wire.PackedFrame; i++ {
			data = append(data, byte(random.Uint32()))
		}
	}
	return data[:blocks*wire.BlockSize]
}

func TestAnyRangeIsReadWithAnyShardsLostThatTheCodeAllows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 60 {
		k, m := 1+random.Uint32N(wire.MaxDataShards), 1+random.Uint32N(wire.MaxParityShards)
		data := mixed(random, 1+random.IntN(200))
		s := encode(t, data, k, m, random.IntN(2) == 0)
		if err := s.Check(); err != nil {
			t.Fatal(err)
		}
		s.lose(random.Perm(int(k + m))[:m]...)
		s.expect(t, data, 0, len(data))
		for range 5 {
			offset := random.IntN(len(data))
			s.expect(t, data, offset, 1+random.IntN(len(data)-offset))
		}
		shard := random.IntN(int(k + m))
		got := make([]byte, s.ShardLength)
		if err := s.ReadShard(t.Context(), shard, 0, got); err != nil || !bytes.Equal(got, s.shards[shard]) {
			t.Fatalf("%v: shard %d is rebuilt wrong: %v", s.Stripe, shard, err)
		}
	}
}

// The parity is worked out here from the words of wire.Stripe_VANDERMONDE, and not by the library.
func TestTheMatrixIsTheOneThatTheFormatNames(t *testing.T) {
	times := func(a, b byte) (product byte) {
		for ; b > 0; a, b = a<<1^a>>7*0x1d, b>>1 {
			product ^= a * (b & 1)
		}
		return product
	}
	// So the shards are the values at 0, 1, 2 and so on of one polynomial with K coefficients.
	coefficients := []byte{7, 200, 13, 99, 255, 1}
	value := func(x int) (sum byte) {
		for _, c := range coefficients {
			sum = times(sum, byte(x)) ^ c
		}
		return sum
	}
	data := make([]byte, 6*wire.BlockSize)
	for i := range 6 {
		data[i*wire.BlockSize] = value(i)
	}
	for i, shard := range encode(t, data, 6, wire.MaxParityShards, false).shards {
		if shard[0] != value(i) {
			t.Errorf("shard %d starts with %d, want %d", i, shard[0], value(i))
		}
	}
}

func TestBeyondTheParityWhatSurvivesIsReadAndTheRestFails(t *testing.T) {
	data := bytes.Repeat(mixed(rand.New(rand.NewPCG(2, 0)), 64), 6)
	for _, compress := range []bool{false, true} {
		s := encode(t, data, 3, 1, compress)
		s.lose(0, 1)
		s.expect(t, data, len(data)-wire.BlockSize, wire.BlockSize)
		if err := s.Read(t.Context(), 0, make([]byte, 1)); !errors.Is(err, wire.Kind_UNAVAILABLE) {
			t.Errorf("a lost range gives %v", err)
		}
	}
}

func TestDamageInEveryShardIsReadAroundUnlessItIsInOnePlace(t *testing.T) {
	data := mixed(rand.New(rand.NewPCG(3, 0)), 40)
	s, step := encode(t, data, 4, 2, false), uint32(wire.BlockSize)
	s.harm = func(_ context.Context, shard int, offset, end uint32) error {
		if bad := uint32(shard) * step; offset <= bad && bad < end {
			return wire.Kind_CORRUPT
		}
		return nil
	}
	s.expect(t, data, 0, len(data))
	step = 0
	if err := s.Read(t.Context(), 0, make([]byte, len(data))); !errors.Is(err, wire.Kind_CORRUPT) {
		t.Errorf("a block that is damaged everywhere gives %v", err)
	}
}

func TestASmallReadTouchesOneShardUnlessThatIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := mixed(rand.New(rand.NewPCG(4, 0)), 60)
		s := encode(t, data, 6, 3, false)
		if s.expect(t, data, 100, 100); s.fetches.Load() != 1 {
			t.Errorf("it took %d fetches", s.fetches.Load())
		}
		s.harm = func(ctx context.Context, shard int, _, _ uint32) error {
			if shard < 2 {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		began := time.Now()
		if s.expect(t, data, 100, 100); time.Since(began) > 2*SlowAfter {
			t.Errorf("two frozen servers cost %v", time.Since(began))
		}
	})
}

func TestAUsersOwnZstdFramesComeBackAsTheyAre(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 0))
	encoder, _ := zstd.NewWriter(nil)
	data := encoder.EncodeAll(mixed(random, 400), nil)[:wire.PackedFrame]
	data = append(data, make([]byte, 4*wire.PackedFrame)...)
	s := encode(t, data, 2, 1, true)
	if s.expect(t, data, 0, len(data)); !s.Packed || !bytes.HasPrefix(s.shards[0][wire.PackedIndex:], data[:100]) {
		t.Error("the frame that does not shrink is not stored as it is")
	}
}
