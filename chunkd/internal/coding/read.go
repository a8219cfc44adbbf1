package coding

import (
	"context"
	"encoding/binary"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// Read fills dst, of at most a frame, with the coded chunk's bytes from an offset on. Its errors are those of ReadShard.
func (s *Shards) Read(ctx context.Context, offset uint32, dst []byte) error {
	if uint64(offset)+uint64(len(dst)) > uint64(s.Length) {
		return wire.Errorf(wire.Kind_NO_CHUNK, "coded chunk %016x has %d bytes", s.Handle, s.Length)
	} else if s.Packed {
		return s.unpack(ctx, offset, dst)
	}
	return s.readStream(ctx, offset, dst)
}

// readStream reads what the data shards' parts hold, laid end to end.
func (s *Shards) readStream(ctx context.Context, offset uint32, dst []byte) error {
	start, part := s.Part()
	for len(dst) > 0 {
		n := min(uint32(len(dst)), part-offset%part, wire.FrameSize)
		if err := s.ReadShard(ctx, int(offset/part), start+offset%part, dst[:n]); err != nil {
			return err
		}
		offset, dst = offset+n, dst[n:]
	}
	return nil
}

func (s *Shards) unpack(ctx context.Context, offset uint32, dst []byte) error {
	index := chunkio.GetBuffer(wire.PackedIndex)
	defer chunkio.PutBuffer(index)
	// Every data shard has the index, so take it from the one that is likely to have the frames too.
	if err := s.readIndex(ctx, int(offset/s.Span()), index); err != nil {
		return err
	}
	startOf := func(frame uint32) uint32 {
		if frame == 0 {
			return 0
		}
		return binary.LittleEndian.Uint32(index[4*(frame-1):])
	}
	first, end := offset/wire.PackedFrame, (offset+uint32(len(dst))+wire.PackedFrame-1)/wire.PackedFrame
	_, part := s.Part()
	for frame := first; frame < end; frame++ {
		if startOf(frame+1) <= startOf(frame) || startOf(frame+1)-startOf(frame) > wire.PackedFrame || startOf(frame+1) > part*s.Data {
			return wire.Errorf(wire.Kind_CORRUPT, "the index of coded chunk %016x is damaged", s.Handle)
		}
	}
	stream, plain := chunkio.GetBuffer(int(startOf(end)-startOf(first))), chunkio.GetBuffer(wire.PackedFrame)
	defer chunkio.PutBuffer(stream)
	defer chunkio.PutBuffer(plain)
	if err := s.readStream(ctx, startOf(first), stream); err != nil {
		return err
	}
	for frame := first; frame < end; frame++ {
		at := frame * wire.PackedFrame
		data, err := unpackFrame(stream[startOf(frame)-startOf(first):startOf(frame+1)-startOf(first)], plain[:min(s.Length-at, wire.PackedFrame)])
		if err != nil {
			return wire.Errorf(wire.Kind_CORRUPT, "frame %d of coded chunk %016x: %v", frame, s.Handle, err)
		}
		dst = dst[copy(dst, data[max(offset, at)-at:]):]
	}
	return nil
}

// readIndex tries the other data shards only if the stripe cannot be decoded.
func (s *Shards) readIndex(ctx context.Context, likely int, index []byte) error {
	err := s.ReadShard(ctx, likely, 0, index)
	for _, shard := range s.Sound {
		if err != nil && shard < int(s.Data) && s.Fetch(ctx, shard, 0, index) == nil {
			return nil
		}
	}
	return err
}
