package coding

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/gfs/gfs/fs/wire"
)

// Frames have checksums of their own, by default. With these options neither kind starts a goroutine, or can fail to be made.
var (
	encoders = sync.Pool{New: func() any {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(wire.PackedFrame))
		return e
	}}
	decoders = sync.Pool{New: func() any {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(wire.PackedFrame))
		return d
	}}
)

// Packer makes the index and the stream of a packed chunk, in memory. The zero value is ready.
type Packer struct {
	packed []byte
	frames int
	length int // Of the bytes that were added.
}

// Add takes the chunk's next bytes. Only the last may be other than a multiple of wire.PackedFrame.
func (p *Packer) Add(data []byte) {
	encoder := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(encoder)
	if p.packed == nil {
		p.packed = make([]byte, wire.PackedIndex)
	}
	for ; len(data) > 0; p.frames++ {
		frame, start := data[:min(len(data), wire.PackedFrame)], len(p.packed)
		if p.packed = encoder.EncodeAll(frame, p.packed); len(p.packed)-start >= len(frame) {
			p.packed = append(p.packed[:start], frame...)
		}
		binary.LittleEndian.PutUint32(p.packed[4*p.frames:], uint32(len(p.packed)-wire.PackedIndex))
		p.length, data = p.length+len(frame), data[len(frame):]
	}
}

// Packed returns the index and then the stream, or nil if they save too little to be worth slower reads.
func (p *Packer) Packed() []byte {
	if len(p.packed) > p.length-p.length/16 {
		return nil
	}
	return p.packed
}

// unpackFrame returns as many bytes as plain has, in it or in stored. Only the lengths say whether the frame is
// compressed, so a user's own zstd data stays as it is.
func unpackFrame(stored, plain []byte) ([]byte, error) {
	if len(stored) == len(plain) {
		return stored, nil
	}
	decoder := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(decoder)
	data, err := decoder.DecodeAll(stored, plain[:0])
	if err == nil && len(data) != len(plain) {
		err = fmt.Errorf("it has %d bytes, not %d", len(data), len(plain))
	}
	return data, err
}
