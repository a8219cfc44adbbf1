package raftlog

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

const greetingTimeout = 2 * time.Second

// greeting opens a connection, first from the caller and then from the callee,
// as JSON after two bytes of length.
type greeting struct {
	// Protocol is the newest level that its program knows, and Oldest the one that
	// it has recorded. Masters talk if these ranges overlap.
	Protocol, Oldest uint32

	Self   string
	Origin // Its Epoch is known only while it is Running.
	// Running says that it is in a cluster, and can take Raft's messages.
	Running bool
	// Asking says that the caller has none, and wants only the callee's greeting.
	Asking bool

	Name string // See membership.
	// Founders are its cluster's, or else those that it would found one with.
	Founders []string
	Willing  bool    // Whether it would do that now.
	Members  Members // The newest set that it knows to be committed,
	Logged   Members // and the last in its log.

	Intact bool     // Whether it remembers all that it has acknowledged.
	Term   uint64   // Raft's current term.
	End    position // Of its log.
	Full   bool     // Whether its disk is.
	// Exhausted says that its disk has no room beyond its reserve, and so is about to be full. The first release leaves it out.
	Exhausted bool
	// Writing says that it waits for its disk just now. The first release leaves it out.
	Writing bool
}

// mismatch says why the peer is no fellow of g, if it is none.
func (g greeting) mismatch(peer greeting) error {
	switch {
	case peer.Protocol < g.Oldest || peer.Oldest > g.Protocol:
		return fmt.Errorf("runs levels %d to %d, not %d to %d; upgrade the older of the two", peer.Oldest, peer.Protocol, g.Oldest, g.Protocol)
	case peer.Cluster != g.Cluster && peer.Cluster != "" && g.Cluster != "":
		return fmt.Errorf("belongs to cluster %q, not %q; check its --dir", peer.Cluster, g.Cluster)
	case peer.Running && g.Running && peer.Epoch != g.Epoch:
		return errors.New("is from another restore of the cluster; empty the directory of the older one, and start it with --join in place of any --peers")
	case peer.Willing && g.Cluster == "" && len(g.Founders) > 0 && !slices.Equal(peer.Founders, g.Founders):
		return fmt.Errorf("has --peers %q; give all masters the same list", strings.Join(peer.Founders, ","))
	}
	return nil
}

func (g greeting) talksRaftWith(peer greeting) bool {
	return g.Running && peer.Running && !peer.Asking && g.Cluster == peer.Cluster && g.mismatch(peer) == nil
}

func (g greeting) send(w io.Writer) error {
	text, err := json.Marshal(g)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.LittleEndian.AppendUint16(nil, uint16(len(text))), text...))
	return err
}

func readGreeting(r io.Reader) (g greeting, err error) {
	var size uint16
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return g, err
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return g, err
	}
	err = json.Unmarshal(text, &g)
	return g, err
}

// streams makes and takes connections, and gives Raft those that are with a
// master of the same cluster. All of them close when ctx ends.
type streams struct {
	ctx      context.Context
	dial     func(context.Context, string) (net.Conn, error)
	own      func() greeting
	called   func(by greeting)
	accepted chan net.Conn
}

func newStreams(ctx context.Context, dial func(context.Context, string) (net.Conn, error), own func() greeting, called func(greeting)) *streams {
	return &streams{ctx: ctx, dial: dial, own: own, called: called, accepted: make(chan net.Conn)}
}

func (s *streams) serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err == nil {
			go s.answer(s.adopt(conn))
		} else if errors.Is(err, net.ErrClosed) || !host.Sleep(s.ctx, retryPause) {
			return
		}
	}
}

func (s *streams) answer(conn net.Conn) {
	peer, err := readGreeting(conn)
	if err == nil {
		s.called(peer)
	}
	if own := s.own(); err == nil && own.send(conn) == nil && own.talksRaftWith(peer) && conn.SetDeadline(time.Time{}) == nil {
		select {
		case s.accepted <- conn:
			return
		case <-s.ctx.Done():
		}
	}
	_ = conn.Close()
}

func (s *streams) call(address string, own greeting) (net.Conn, greeting, error) {
	ctx, cancel := context.WithTimeout(s.ctx, greetingTimeout)
	defer cancel()
	conn, err := s.dial(ctx, address)
	if err != nil {
		return nil, greeting{}, err
	}
	conn = s.adopt(conn)
	var peer greeting
	if err = own.send(conn); err == nil {
		peer, err = readGreeting(conn)
	}
	if err == nil && peer.Self != address {
		err = fmt.Errorf("it calls itself %q", peer.Self)
	}
	if err != nil {
		_ = conn.Close()
		return nil, greeting{}, err
	}
	return conn, peer, nil
}

// ask returns a peer's greeting.
func (s *streams) ask(address string) (greeting, error) {
	own := s.own()
	own.Asking = true
	conn, peer, err := s.call(address, own)
	if err == nil {
		_ = conn.Close()
	}
	return peer, err
}

func (s *streams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	own := s.own()
	conn, peer, err := s.call(string(address), own)
	if err != nil {
		return nil, err
	}
	if !own.talksRaftWith(peer) {
		_ = conn.Close()
		return nil, errors.New("it is not in this cluster")
	}
	return conn, nil // Raft sets a deadline for each call.
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close leaves the port, which is shared, to Log.Close.
func (s *streams) Close() error { return nil }

// Addr serves only Raft's debug messages.
func (s *streams) Addr() net.Addr { return &net.TCPAddr{} }

// adopt ties a new connection to ctx, and bounds the wait for its greetings.
func (s *streams) adopt(conn net.Conn) net.Conn {
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	return &stream{Conn: conn, ctx: s.ctx, release: context.AfterFunc(s.ctx, func() { _ = conn.Close() })}
}

type stream struct {
	net.Conn
	ctx     context.Context
	release func() bool
}

// Write sends nothing once the log has stopped, even before the connection is
// closed. store.Set relies on that.
func (s *stream) Write(p []byte) (int, error) {
	if s.ctx.Err() != nil {
		return 0, net.ErrClosed
	}
	return s.Conn.Write(p)
}

func (s *stream) Close() error {
	s.release()
	return s.Conn.Close()
}
