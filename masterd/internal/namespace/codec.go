package namespace

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

// codec writes or reads a checkpoint. One function for each type names its
// fields for both directions, so that the two cannot drift apart. The first
// error sticks.
//
// The stream is cut into blocks, each a length and a CRC32C of 4 bytes and then
// that many bytes; an empty block ends it. No field spans two blocks, and none
// is believed before its block is verified.
type codec struct {
	w       io.Writer
	r       *bufio.Reader
	block   []byte // Written and not yet flushed, or verified and not yet read.
	space   []byte
	written int64
	err     error
}

const (
	blockTarget = 256 << 10
	blockLimit  = 4 * wire.MaxMessage
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the checkpoint is damaged")
)

func (c *codec) reading() bool { return c.r != nil }

func (c *codec) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.block = nil
}

func (c *codec) flush() {
	header := binary.LittleEndian.AppendUint32(nil, uint32(len(c.block)))
	header = binary.LittleEndian.AppendUint32(header, crc32.Checksum(c.block, castagnoli))
	for _, part := range [][]byte{header, c.block} {
		if c.err == nil {
			n, err := c.w.Write(part)
			c.written, c.err = c.written+int64(n), err
		}
	}
	c.block = c.block[:0]
}

func (c *codec) refill() {
	var header [8]byte
	if _, err := io.ReadFull(c.r, header[:]); err != nil || c.err != nil {
		c.fail(errors.Join(errDamaged, err))
		return
	}
	size := int(binary.LittleEndian.Uint32(header[:]))
	if size > blockLimit {
		c.fail(errDamaged)
		return
	}
	if size > cap(c.space) {
		c.space = make([]byte, size)
	}
	c.block = c.space[:size]
	if _, err := io.ReadFull(c.r, c.block); err != nil || crc32.Checksum(c.block, castagnoli) != binary.LittleEndian.Uint32(header[4:]) {
		c.fail(errors.Join(errDamaged, err))
	}
}

type integer interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int64 | ~int
}

func numbers[T integer](c *codec, fields ...*T) {
	for _, field := range fields {
		if !c.reading() {
			if len(c.block) >= blockTarget {
				c.flush()
			}
			c.block = binary.AppendUvarint(c.block, uint64(*field))
			continue
		}
		if len(c.block) == 0 && c.err == nil {
			c.refill()
		}
		value, n := binary.Uvarint(c.block)
		if n <= 0 {
			c.fail(errDamaged)
			n = 0
		}
		*field, c.block = T(value), c.block[n:]
	}
}

func text[T ~string | ~[]byte](c *codec, field *T) {
	length := uint64(len(*field))
	if numbers(c, &length); !c.reading() {
		c.block = append(c.block, *field...)
	} else if length > uint64(len(c.block)) {
		c.fail(errDamaged)
	} else if length > 0 {
		*field, c.block = T(string(c.block[:length])), c.block[length:]
	}
}

func message[M any, P interface {
	*M
	proto.Message
}](c *codec, field *P) {
	var encoded []byte
	var err error
	if !c.reading() {
		encoded, err = proto.MarshalOptions{Deterministic: true}.Marshal(*field)
	}
	if text(c, &encoded); c.reading() {
		*field = new(M)
		err = proto.Unmarshal(encoded, *field)
	}
	if err != nil {
		c.fail(err)
	}
}

// sequence handles count items: it writes those that each yields, or reads them
// and passes them to add.
func sequence[T any](c *codec, count int, each func(func(T) bool), add func(T), fields func(*codec, *T)) {
	numbers(c, &count)
	item := new(T)
	if !c.reading() {
		each(func(next T) bool { *item = next; fields(c, item); return c.err == nil })
		return
	}
	for i := 0; i < count && c.err == nil; i++ {
		*item = *new(T)
		if fields(c, item); c.err == nil {
			add(*item)
		}
	}
}
