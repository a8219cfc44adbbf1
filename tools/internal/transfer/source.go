package transfer

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"math"
	"sync"

	"github.com/gfs/gfs/tools/internal/inode"
)

// bufferSize is the most that one read or write moves.
const bufferSize = 1 << 20

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

type span struct{ start, end int64 }

// whole is the data of a file with no holes. It goes by the end of the file and
// not by its size, which is wrong for those in /proc.
var whole = []span{{0, math.MaxInt64}}

// source is an open file that is to be copied.
type source struct {
	file interface {
		io.ReaderAt
		io.Closer
		inode.Inode
	}
	info     fs.FileInfo
	data     []span // What is not holes.
	progress func(int64)
}

// sink is an open file that is to be filled.
type sink interface {
	io.WriterAt
	Truncate(size int64) error
}

// copyTo copies the data, and leaves the holes.
func (s *source) copyTo(ctx context.Context, to sink) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	var at int64
	for _, data := range s.data {
		s.progress(data.start - at)
		for at = data.start; at < data.end; {
			n, err := s.file.ReadAt(buffer[:min(data.end-at, bufferSize)], at)
			if err != nil && err != io.EOF || ctx.Err() != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			if _, err := to.WriteAt(buffer[:n], at); err != nil {
				return err
			}
			s.progress(int64(n))
			if at += int64(n); err == io.EOF {
				return nil
			}
		}
	}
	if size := s.info.Size(); at < size {
		s.progress(size - at)
		return to.Truncate(size)
	}
	return nil
}
