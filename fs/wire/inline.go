package wire

import "hash/crc32"

const (
	// InlineLevel is the first that has WriteInline.
	InlineLevel = 2
	// MaxInline is the most bytes that one WriteInline brings.
	MaxInline = 64 << 10
	// FirstInline is the first handle of an inline chunk: the bytes of one WriteInline,
	// which the masters hold until the leader has moved them to chunkservers.
	FirstInline = 1 << 63
)

// IsInline reports whether a handle is an inline chunk's.
func IsInline(handle uint64) bool { return handle >= FirstInline }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// NewInline takes over data, which must not change afterwards.
func NewInline(data []byte) *Inline {
	return &Inline{Data: data, Sum: crc32.Checksum(data, castagnoli)}
}

// damage is zero if the bytes match their checksum.
func (in *Inline) damage() uint32 { return in.GetSum() ^ crc32.Checksum(in.GetData(), castagnoli) }

// Intact reports whether the bytes match their checksum.
func (in *Inline) Intact() bool { return in.damage() == 0 }

// Part returns a range of the bytes, which is intact only if all of them are.
func (in *Inline) Part(offset, length uint32) *Inline {
	if int(length) == len(in.Data) {
		return in
	}
	part := NewInline(in.Data[offset:][:length])
	part.Sum ^= in.damage()
	return part
}

// AnyWrite returns the Write of an operation, inline or not, or nil if it has none.
func (op *Op) AnyWrite() *Write {
	if inline := op.GetWriteInline(); inline != nil {
		return inline.Write
	}
	return op.GetWrite()
}
