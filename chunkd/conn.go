package chunkd

import (
	"bufio"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// accept serves data connections until the port closes and they have all ended.
// The port bounds their number.
func (s *server) accept(ctx context.Context, listener net.Listener) {
	var conns sync.WaitGroup
	defer conns.Wait()
	var all shares
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		conns.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			share := all.join(conn.RemoteAddr())
			defer share.conns.Add(-1)
			s.serveConn(ctx, &peer{conn: conn, idle: s.idle, share: share})
		})
	}
}

// peer is a data connection, whose reads time out when it is silent.
type peer struct {
	conn    net.Conn
	in      *bufio.Reader // Of the peer itself.
	idle    time.Duration
	share   *share
	waiting atomic.Uint64 // Counts entries to and exits from Read: odd inside it.
}

func (p *peer) Read(b []byte) (int, error) {
	_ = p.conn.SetReadDeadline(time.Now().Add(p.idle))
	p.waiting.Add(1)
	defer p.waiting.Add(1)
	return p.conn.Read(b)
}

// serveConn returns at the first frame that is malformed or out of place.
func (s *server) serveConn(ctx context.Context, p *peer) {
	// A small frame takes one system call; large ones bypass the buffer.
	p.in = bufio.NewReaderSize(p, 2*wire.BlockSize)
	count := s.metrics.readCounter(p.conn.RemoteAddr())
	for {
		h, err := chunkio.ReadHeader(p.in)
		if err != nil {
			return
		}
		s.load.Add(1)
		more := false
		switch h.Type {
		case chunkio.Read:
			more = s.serveRead(ctx, p.conn, h, count) == nil
		case chunkio.Suspect:
			if _, _, err := s.tokens.Read(h.Token, h.Handle, h.Offset, wire.BlockSize); err == nil && p.share.suspicions.Allow() {
				// The store marks and logs what it finds.
				_, _ = s.store.Check(h.Handle, h.Offset, wire.BlockSize)
			}
			more = true
		case chunkio.Open:
			s.serveStream(ctx, p, h)
		}
		s.load.Add(-1)
		if !more {
			return
		}
	}
}

func (s *server) serveRead(ctx context.Context, conn net.Conn, h chunkio.Header, count func(uint32)) (err error) {
	_ = conn.SetWriteDeadline(time.Now().Add(s.idle))
	start, end, refusal := s.tokens.Read(h.Token, h.Handle, h.Offset, h.Length)
	var coded *shardMap
	if refusal == nil {
		coded, refusal = s.findCoded(ctx, h.Handle)
	}
	h.Type = chunkio.Data
	if prefix := h.Append(make([]byte, 0, chunkio.HeaderSize)); coded != nil {
		refusal, err = s.sendCoded(ctx, conn, prefix, coded, start, end)
	} else if refusal == nil {
		refusal, err = s.store.Send(conn, prefix, h.Handle, start, end, nil)
	}
	if refusal != nil {
		_, err = conn.Write(chunkio.EncodeFail(0, refusal))
	} else if err == nil {
		count(h.Length)
	}
	return err
}
