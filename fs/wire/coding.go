package wire

import (
	"fmt"
	"slices"
)

// CodingLevel is the first level that has coded chunks.
const CodingLevel = 2

// The limits of a code.
const (
	MaxDataShards   = 16
	MaxParityShards = 8
	MaxShards       = MaxDataShards + MaxParityShards
)

// A packed chunk is cut into pieces of PackedFrame bytes. Each is stored as one zstd frame or, if that
// would be no shorter, as it is. Their index has the end of each in the stream of them all, as 4 bytes in
// little-endian order, and then zeros. Every data shard starts with the index, and goes on with its part of the stream.
const (
	PackedFrame = 64 << 10
	PackedIndex = ChunkSize / PackedFrame * 4
)

// Code is a way to store a chunk in shards. The zero value stands for replicas.
type Code struct {
	Data, Parity uint8
	Compress     bool
}

// Shards returns how many a stripe of the code has.
func (c Code) Shards() int { return int(c.Data) + int(c.Parity) }

func (c Code) String() string { return fmt.Sprintf("%d+%d", c.Data, c.Parity) }

// Code returns the code of a policy that has passed Check.
func (c *Coding) Code() Code { return Code{uint8(c.GetData()), uint8(c.GetParity()), c.GetCompress()} }

// Check fails for a policy that is outside the limits.
func (c *Coding) Check() error {
	switch {
	case c.GetData() == 0 && c.GetParity() == 0 && !c.GetCompress() && c.GetAfter() == 0:
	case c.Data < 1 || c.Data > MaxDataShards || c.Parity < 1 || c.Parity > MaxParityShards:
		return Errorf(Kind_INVALID, "a code K+M has from 1 to %d data shards, and from 1 to %d parity shards", MaxDataShards, MaxParityShards)
	case c.After < 0:
		return Errorf(Kind_INVALID, "the time before data is coded cannot be negative")
	}
	return nil
}

// Code returns the stripe's code. That of a nil stripe is zero.
func (s *Stripe) Code() Code { return Code{uint8(s.GetData()), uint8(s.GetParity()), s.GetCompress()} }

// Shards returns how many the stripe has.
func (s *Stripe) Shards() int { return s.Code().Shards() }

// Shard returns the handle of a shard.
func (s *Stripe) Shard(index int) uint64 { return s.Handle + 1 + uint64(index) }

// Index is the reverse of Shard. It returns -1 for the coded chunk's own handle.
func (s *Stripe) Index(handle uint64) int { return int(handle-s.Handle) - 1 }

// Stored returns the bytes in all the shards.
func (s *Stripe) Stored() uint64 { return uint64(s.Shards()) * uint64(s.GetShardLength()) }

// Span returns how many of the chunk's bytes each data shard has: exactly if it is not packed, and else on average.
func (s *Stripe) Span() uint32 { return SpanOf(s.Length, s.Data) }

// Part returns where a data shard's part of the stream, or of the chunk if it is not packed, begins in the shard, and its length.
func (s *Stripe) Part() (start, length uint32) {
	if s.Packed {
		start = PackedIndex
	}
	return start, s.ShardLength - start
}

// SpanOf returns the whole blocks, in bytes, that each of so many parts needs to hold a length between them.
func SpanOf(length, parts uint32) uint32 {
	return (uint32(Blocks(int(length))) + parts - 1) / parts * BlockSize
}

// Check fails unless the stripe's sizes agree. Its digests may be absent.
func (s *Stripe) Check() error {
	whole := func(n uint32) bool { return n > 0 && n <= ChunkSize && n%BlockSize == 0 }
	if s.GetData() == 0 || (&Coding{Data: s.Data, Parity: s.Parity}).Check() != nil || s.Matrix != Stripe_VANDERMONDE ||
		!whole(s.Length) || !whole(s.ShardLength) || s.Packed && s.ShardLength <= PackedIndex || !s.Packed && s.ShardLength != s.Span() ||
		len(s.Digests) != 0 && len(s.Digests) != s.Shards() {
		return Errorf(Kind_INVALID, "malformed stripe: %v", s)
	}
	return nil
}

// Within reports whether one of the ranges has all the bytes from start up to end.
func Within(ranges []*Range, start, end uint64) bool {
	return slices.ContainsFunc(ranges, func(r *Range) bool { return r.Start <= start && end <= r.End })
}
