package input

import (
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"io"
)

func (f Format) compressed() bool { return f == gzipText || f == deflateText || f == bzip2Text }

// decompress returns the contents of a file in a compressed format.
func (f Format) decompress(file *bufio.Reader) io.Reader {
	switch f {
	case bzip2Text:
		return bzip2.NewReader(file)
	case deflateText:
		return &members{file: file, open: func() (io.Reader, error) { return zlib.NewReader(file) }}
	}
	var member gzip.Reader
	return &members{file: file, open: func() (io.Reader, error) {
		err := member.Reset(file)
		member.Multistream(false)
		return &member, err
	}}
}

// members reads compressed streams that follow each other, and passes over the
// zeros with which tar, dd and tapes fill a block. Any other bytes are an error.
type members struct {
	file    *bufio.Reader // As an io.ByteReader, it is read no further than a member's end.
	open    func() (io.Reader, error)
	current io.Reader
}

func (m *members) Read(p []byte) (int, error) {
	for {
		if m.current == nil {
			if err := m.skipZeros(); err != nil {
				return 0, err
			}
			member, err := m.open()
			if err != nil {
				return 0, err
			}
			m.current = member
		}
		n, err := m.current.Read(p)
		if err != io.EOF {
			return n, err
		}
		if m.current = nil; n > 0 {
			return n, nil
		}
	}
}

func (m *members) skipZeros() error {
	for {
		if b, err := m.file.ReadByte(); err != nil {
			return err
		} else if b != 0 {
			return m.file.UnreadByte()
		}
	}
}
