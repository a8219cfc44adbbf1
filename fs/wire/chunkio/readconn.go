package chunkio

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

// progressStep is how much must arrive to renew a read's patience, so that a
// server that trickles counts as slow while a narrow link does not.
const progressStep = 64 << 10

// readConn is a connection that carries one read at a time.
type readConn struct {
	server string
	conn   net.Conn
	in     *bufio.Reader // Of the readConn itself.

	patience time.Duration
	arrived  int // Since the deadline was last set.

	header [HeaderSize + chunktoken.Size]byte
	sums   [wire.FrameSize / wire.BlockSize * sumSize]byte
	edge   [wire.BlockSize]byte // A block of which only a part is wanted.
}

func dialRead(ctx context.Context, network transport.Network, server string, patience time.Duration) (*readConn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := network.DialData(ctx, server)
	if err != nil {
		return nil, err
	}
	c := &readConn{server: server, conn: conn}
	// The reply to a small read takes one system call; large ones bypass the buffer.
	c.in = bufio.NewReaderSize(c, 3*wire.BlockSize)
	return c, nil
}

func (c *readConn) close() { _ = c.conn.Close() }

func (c *readConn) renew() {
	c.arrived = 0
	_ = c.conn.SetDeadline(time.Now().Add(c.patience))
}

func (c *readConn) Read(p []byte) (int, error) {
	if c.arrived >= progressStep {
		c.renew()
	}
	n, err := c.conn.Read(p)
	c.arrived += n
	return n, err
}

func (c *readConn) send(h Header) error {
	c.renew()
	_, err := c.conn.Write(h.Append(c.header[:0]))
	return err
}

// fetch reads a range whose blocks fit in one frame, and returns how many
// leading bytes of dst are good. If that is not all, either the replica is at
// fault (refusal) or the connection is, and cannot be used again (err).
func (c *readConn) fetch(from Source, offset uint32, dst []byte) (good int, refusal, err error) {
	skip := int(offset % wire.BlockSize)
	want := Header{Type: Read, Handle: from.Handle, Token: from.Token, Offset: offset - uint32(skip), Length: uint32(wire.Blocks(skip+len(dst)) * wire.BlockSize)}
	if err := c.send(want); err != nil {
		return 0, nil, err
	}
	got, err := ReadHeader(c.in)
	if err != nil {
		return 0, nil, err
	}
	if got.Type == Fail {
		refusal, err = decodeFail(c.in, got)
		return 0, refusal, err
	}
	if want.Type, want.Token = Data, got.Token; got != want {
		return 0, nil, errors.New("the reply does not match the request")
	}
	verified, err := c.receive(want, skip, dst)
	if err != nil || verified == int(want.Length) {
		return min(max(verified-skip, 0), len(dst)), nil, err
	}
	bad := want.Offset + uint32(verified)
	// A connection that fails here is found stale by its next read.
	_ = c.send(Header{Type: Suspect, Handle: from.Handle, Token: from.Token, Offset: bad, Length: wire.BlockSize})
	return max(verified-skip, 0), wire.Errorf(wire.Kind_CORRUPT, "the block at %d fails its checksum", bad), nil
}

// receive reads the body of a Data frame, of which dst wants the part from skip
// on. It returns how many leading bytes of the frame are verified.
func (c *readConn) receive(h Header, skip int, dst []byte) (verified int, err error) {
	if _, err := io.ReadFull(c.in, c.sums[:SumsSize(int(h.Length))]); err != nil {
		return 0, err
	}
	for at := 0; len(dst) > 0; skip = 0 {
		direct := skip == 0 && len(dst) >= wire.BlockSize
		piece := c.edge[:]
		if direct {
			piece = dst[:len(dst)-len(dst)%wire.BlockSize]
		}
		if _, err := io.ReadFull(c.in, piece); err != nil {
			return verified, err
		}
		if verified == at {
			verified += Verified(c.sums[SumsSize(at):], h.Handle, h.Offset+uint32(at), piece)
		}
		at += len(piece)
		if direct {
			dst = dst[len(piece):]
		} else {
			dst = dst[copy(dst, piece[skip:]):]
		}
	}
	return verified, nil
}
