package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path"
	"syscall"
	"time"

	"github.com/soheilhy/cmux"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
)

const (
	// greetingTimeout bounds how long a connection may take to say who it is.
	greetingTimeout = 10 * time.Second
	idleTimeout     = 2 * time.Minute
	maxStreams      = 128 // gRPC calls at once on one connection; more wait.
)

// Port is a daemon's one TCP port, split into raw connections, gRPC and HTTP, each
// plain or inside TLS. Register and Allow services, add routes, take Data or Raft,
// and then call Serve.
type Port struct {
	GRPC *grpc.Server
	// HTTP is open to anyone, and is also served as HTTPS if there are keys.
	HTTP *http.ServeMux
	// Handler serves those requests. It starts as HTTP, which redirects a path that is not clean.
	Handler http.Handler
	// WebCertificate is for HTTPS. It starts as the program's own.
	WebCertificate func() (*tls.Certificate, error)

	network        Network
	root           net.Listener
	allowed        map[string][]keys.Role
	raw, grpc, web *handover
	carriesData    bool
	rawRoles       []keys.Role // Nil if the port takes no raw connections.
}

// Listen opens a port.
func (n Network) Listen(address string) (*Port, error) {
	at, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w; give HOST:PORT", address, err)
	}
	if n.Keys == nil && !n.Insecure && !at.IP.IsLoopback() {
		return nil, fmt.Errorf("cannot listen on %s without keys, except on loopback; give --keys, or --insecure to trust the whole network", address)
	}
	root, err := n.net().Listen(at)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("port %s is in use; stop what listens there, or choose another port", address)
	} else if err != nil {
		return nil, err
	}
	if tcp, ok := root.(*net.TCPListener); ok { // Only sockets are scarce.
		root = limit(tcp, maxConns, maxConnsPerHost)
	}
	p := &Port{
		HTTP: http.NewServeMux(), WebCertificate: n.Keys.Certificate, network: n, root: root,
		allowed: map[string][]keys.Role{}, raw: newHandover(root), grpc: newHandover(root), web: newHandover(root),
	}
	p.Handler = p.HTTP
	p.GRPC = grpc.NewServer(grpc.Creds(handshaker{TransportCredentials: insecure.NewCredentials()}), grpc.InTapHandle(p.admit), grpc.WaitForHandlers(true),
		grpc.MaxRecvMsgSize(wire.MaxMessage), grpc.MaxConcurrentStreams(maxStreams), grpc.ConnectionTimeout(greetingTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: idleTimeout}),
		grpc.StaticStreamWindowSize(flowWindow), grpc.StaticConnWindowSize(flowWindow))
	return p, nil
}

// Addr returns the address that the port listens on.
func (p *Port) Addr() string { return p.root.Addr().String() }

// Advertised returns an error unless others can reach the port at its address.
func (p *Port) Advertised() error {
	if at := p.root.Addr().(*net.TCPAddr); at.IP.IsUnspecified() {
		return fmt.Errorf("other machines are told the address in --listen, so it must name this one, as in 10.0.0.1:%d", at.Port)
	}
	return nil
}

// Allow opens a gRPC service ("gfs.Master") or one method ("/gfs.Master/Talk") to
// the roles. With keys, what is not allowed is refused.
func (p *Port) Allow(methodOrService string, roles ...keys.Role) { p.allowed[methodOrService] = roles }

// Data returns the connections made by DialData. Plain ones have the methods of
// *net.TCPConn, for sendfile and writev.
func (p *Port) Data() net.Listener {
	p.carriesData, p.rawRoles = true, keys.Roles
	return p.raw
}

// Raft returns the connections made by DialRaft.
func (p *Port) Raft() net.Listener {
	p.rawRoles = []keys.Role{keys.Master}
	return p.raw
}

// caller is a gRPC connection, and who is at the other end.
type caller struct {
	net.Conn
	principal keys.Principal
	refusal   error
}

func (*caller) AuthType() string { return "gfs" }

func callerOf(ctx context.Context) *caller {
	from, _ := peer.FromContext(ctx)
	return from.AuthInfo.(*caller)
}

// Caller returns who made a gRPC call. Without keys everybody is an admin.
func Caller(ctx context.Context) keys.Principal { return callerOf(ctx).principal }

// admit runs before any of a call's messages are read.
func (p *Port) admit(ctx context.Context, call *tap.Info) (context.Context, error) {
	if p.network.Keys == nil {
		return ctx, nil
	}
	roles, ok := p.allowed[call.FullMethodName]
	if !ok {
		roles = p.allowed[path.Base(path.Dir(call.FullMethodName))]
	}
	from := callerOf(ctx)
	err := from.refusal
	if err == nil {
		err = from.principal.Has(roles...)
	}
	if err != nil {
		return nil, status.Error(codes.PermissionDenied, err.Error())
	}
	return ctx, nil
}

// Serve runs until ctx ends or the port fails, and closes the port.
func (p *Port) Serve(ctx context.Context) error {
	mux := cmux.New(p.root)
	defer mux.Close()
	mux.SetReadTimeout(greetingTimeout)
	// cmux's own prefix matcher reads one byte more than the prefix.
	go each(mux.Match(readMagic), p.takePlainRaw)
	go each(mux.Match(cmux.TLS()), func(conn net.Conn) { p.takeTLS(ctx, conn) })
	go each(mux.Match(cmux.HTTP2()), p.takePlainGRPC)
	go each(mux.Match(cmux.HTTP1Fast()), p.web.give)
	web := &http.Server{
		Handler: p.Handler, ReadHeaderTimeout: greetingTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 3)
	go func() { failed <- p.GRPC.Serve(p.grpc) }()
	go func() { failed <- web.Serve(p.web) }()
	go func() { failed <- mux.Serve() }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	p.Close()
	_ = web.Close()
	return err
}

// Close releases the port, cancels the gRPC handlers and waits for them. Serve does so too.
func (p *Port) Close() {
	_, _ = p.root.Close(), p.raw.Close()
	p.GRPC.Stop()
}

func each(listener net.Listener, take func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go take(conn)
	}
}

func readMagic(r io.Reader) bool {
	var got [len(rawMagic)]byte
	_, err := io.ReadFull(r, got[:])
	return err == nil && string(got[:]) == rawMagic
}

func (p *Port) takePlainRaw(conn net.Conn) {
	if p.rawRoles == nil || p.network.Keys != nil && (!p.carriesData || !p.network.plain(conn)) {
		_ = conn.Close()
		return
	}
	// The matcher took exactly the magic from the socket, so nothing is lost.
	p.raw.give(conn.(*cmux.MuxConn).Conn)
}

func (p *Port) takePlainGRPC(conn net.Conn) {
	if p.network.Keys == nil {
		p.grpc.give(&caller{Conn: conn, principal: keys.Principal{Role: keys.Admin}})
	} else {
		p.refuseGRPC(conn, keys.ErrNone)
	}
}

// refuseGRPC keeps a connection just long enough to say why.
func (p *Port) refuseGRPC(conn net.Conn, refusal error) {
	time.AfterFunc(greetingTimeout, func() { _ = conn.Close() })
	p.grpc.give(&caller{Conn: conn, refusal: refusal})
}

func (p *Port) takeTLS(ctx context.Context, conn net.Conn) {
	if p.network.Keys == nil {
		_, _ = io.WriteString(conn, "HTTP/1.0 400 Bad Request\r\n\r\nThis server has no keys, and so no TLS.\n")
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, conn) // Unread bytes would turn the close into a reset.
		_ = conn.Close()
		return
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	secured, principal, refusal, err := p.network.Keys.Accept(ctx, conn, p.WebCertificate, protocolGRPC, protocolRaw)
	if err != nil {
		return
	}
	switch protocol := secured.ConnectionState().NegotiatedProtocol; {
	case protocol == protocolGRPC && refusal == nil:
		p.grpc.give(&caller{Conn: abrupt{secured}, principal: principal})
	case protocol == protocolGRPC:
		p.refuseGRPC(abrupt{secured}, refusal)
	case protocol != protocolRaw:
		p.web.give(secured)
	case refusal == nil && principal.Has(p.rawRoles...) == nil:
		p.raw.give(abrupt{secured})
	default:
		_ = abrupt{secured}.Close()
	}
}
