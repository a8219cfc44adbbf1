package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
)

// Network is how a program listens and dials. The zero value has no keys, and
// listens only on loopback.
type Network struct {
	Keys *keys.Keys
	// Insecure lets a program without keys listen on any address.
	Insecure bool
	// PlainData sends and takes chunk data without encryption, as loopback always does.
	PlainData bool
	// Net is nil for this machine's.
	Net host.Net
}

func (n Network) net() host.Net { return cmp.Or(n.Net, host.Local.Net) }

// What a TLS connection carries, as ALPN names it, besides keys.Web.
const (
	protocolGRPC = "h2"
	protocolRaw  = "gfs/1"
)

// rawMagic opens a plain connection that carries chunk data or Raft.
const rawMagic = "GFS\x01"

// flowWindow is fixed, which turns off gRPC's probing: a ping for each message.
const flowWindow = 4 << 20

// plain reports whether a connection's chunk data goes without TLS.
func (n Network) plain(conn net.Conn) bool {
	return n.Keys == nil || n.PlainData || conn.RemoteAddr().(*net.TCPAddr).IP.IsLoopback()
}

// DialData connects to the Data listener of a chunkserver's port.
func (n Network) DialData(ctx context.Context, address string) (net.Conn, error) {
	return n.dialRaw(ctx, address, keys.Chunkserver)
}

// DialRaft connects to the Raft listener of a master's port.
func (n Network) DialRaft(ctx context.Context, address string) (net.Conn, error) {
	return n.dialRaw(ctx, address, keys.Master)
}

func (n Network) dialRaw(ctx context.Context, address string, server keys.Role) (net.Conn, error) {
	conn, err := n.net().Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	if n.Keys != nil && (server == keys.Master || !n.plain(conn)) {
		secured, err := n.Keys.Connect(ctx, conn, protocolRaw, server)
		if err != nil {
			return nil, err
		}
		return abrupt{secured}, nil
	}
	if _, err := io.WriteString(conn, rawMagic); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// abrupt closes without TLS's goodbye, which can wait five seconds for a frozen
// peer. Frames carry their own lengths, so one that is cut short shows.
type abrupt struct{ *tls.Conn }

func (a abrupt) Close() error { return a.NetConn().Close() }

// DialGRPC returns a connection to the port at address, whose owner must have the
// role. It connects when first used, and again soon after each failure.
func (n Network) DialGRPC(address string, server keys.Role) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(handshaker{insecure.NewCredentials(), n.Keys, server}),
		grpc.WithContextDialer(n.net().Dial),
		grpc.WithStaticStreamWindowSize(flowWindow), grpc.WithStaticConnWindowSize(flowWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(wire.MaxMessage)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 2 * time.Second,
		}))
}

// handshaker joins gRPC to the handshakes of package keys.
type handshaker struct {
	credentials.TransportCredentials
	keys   *keys.Keys
	server keys.Role
}

func (t handshaker) Clone() credentials.TransportCredentials { return t }

// distrusted marks a handshake's error, of which gRPC passes on only the text.
const distrusted = "the server cannot be trusted: "

func (t handshaker) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if t.keys == nil {
		return t.TransportCredentials.ClientHandshake(ctx, authority, conn)
	}
	secured, err := t.keys.Connect(ctx, conn, protocolGRPC, t.server)
	if why, ok := errors.AsType[keys.Distrust](err); ok {
		return nil, nil, errors.New(distrusted + strings.ReplaceAll(why.Error(), `"`, "'"))
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return nil, nil, errors.New(distrusted + "it runs without keys; give it --keys, or leave them out here")
	} else if err != nil {
		return nil, nil, err
	}
	return abrupt{secured}, credentials.TLSInfo{State: secured.ConnectionState()}, nil
}

// ServerHandshake finds the work done: the port has to know what a connection
// carries before it can hand it over.
func (t handshaker) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return conn, conn.(*caller), nil
}

// Refusal returns why a gRPC call failed if that was over keys, and else nil.
func Refusal(err error) error {
	s := status.Convert(err)
	if s.Code() == codes.PermissionDenied {
		return wire.Errorf(wire.Kind_ACCESS, "%s", s.Message())
	} else if _, why, found := strings.Cut(s.Message(), distrusted); found {
		return wire.Errorf(wire.Kind_ACCESS, "%s%s", distrusted, strings.TrimSuffix(why, `"`))
	}
	return nil
}
