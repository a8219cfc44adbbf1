package transport

import (
	"crypto/tls"
	"net"
	"slices"
	"sync"

	"github.com/gfs/gfs/fs/host"
)

const (
	recordSize = 16 << 10  // The most data in one record of TLS.
	batchSize  = 256 << 10 // The most data that goes to the socket at once.
)

// batches has buffers that hold a batch with its records' headers.
var batches = sync.Pool{New: func() any { return new([batchSize + recordSize]byte) }}

// batched lies between TLS and the socket. TLS makes a system call for each record, which
// costs as much as encrypting it. This makes one for many, and holds a buffer only meanwhile.
type batched struct {
	net.Conn

	in     *[batchSize + recordSize]byte
	unread []byte // In in.
	behind bool   // The last read found more than a record.

	mu      host.Mutex // Guards out. Reading can make TLS write.
	out     []byte     // It is nil unless records are being gathered.
	writing host.Mutex // It is held from the start of gathering to its end.
}

func (b *batched) Read(p []byte) (n int, err error) {
	if b.in == nil && !b.behind {
		n, err = b.Conn.Read(p)
		b.behind = n == len(p) && n > recordSize/2
		return n, err
	} else if b.in == nil {
		b.in = batches.Get().(*[batchSize + recordSize]byte)
		n, err = b.Conn.Read(b.in[:])
		b.unread, b.behind = b.in[:n], n == len(b.in)
	}
	n = copy(p, b.unread)
	if b.unread = b.unread[n:]; len(b.unread) > 0 {
		return n, nil // An error comes again with the next read.
	}
	batches.Put(b.in)
	b.in = nil
	return n, err
}

func (b *batched) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.out == nil {
		return b.Conn.Write(p)
	}
	b.out = append(b.out, p...)
	return len(p), nil
}

// gather sends in one piece all that write gives to Write.
func (b *batched) gather(write func() error) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	buffer := batches.Get().(*[batchSize + recordSize]byte)
	defer batches.Put(buffer)
	b.mu.Lock()
	b.out = buffer[:0]
	b.mu.Unlock()
	err := write()
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		_, err = b.Conn.Write(b.out)
	}
	b.out = nil
	return err
}

// secured is a connection with TLS. It closes without TLS's goodbye, which can wait five seconds
// for a frozen peer. Frames carry their own lengths, so one that is cut short shows.
type secured struct {
	*tls.Conn
	below *batched
}

func (s secured) Close() error { return s.NetConn().Close() }

func (s secured) Write(p []byte) (n int, err error) {
	if len(p) <= recordSize {
		return s.Conn.Write(p)
	}
	for batch := range slices.Chunk(p, batchSize) {
		if err := s.below.gather(func() (err error) {
			_, err = s.Conn.Write(batch)
			return err
		}); err != nil {
			return n, err
		}
		n += len(batch)
	}
	return n, nil
}
