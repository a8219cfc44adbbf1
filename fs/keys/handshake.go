package keys

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"time"
)

// Web is the ALPN protocol of browsers, which are not asked for a certificate.
const Web = "http/1.1"

// guarded is a connection that ends when its peer's certificate expires or is revoked.
type guarded struct {
	net.Conn
	keys *Keys
	// These are set by guard, and guarded by keys.mu.
	serial uint64
	expiry *time.Timer
}

func (g *guarded) guard(peer Principal) {
	k := g.keys
	k.mu.Lock()
	defer k.mu.Unlock()
	g.serial, k.conns[g] = peer.Serial, true
	g.expiry = time.AfterFunc(time.Until(peer.Expires), func() { _ = g.Close() })
	if k.revoked[peer.Serial] { // Since it was verified.
		_ = g.Conn.Close()
	}
}

func (g *guarded) Close() error {
	g.keys.mu.Lock()
	if g.keys.conns[g] {
		delete(g.keys.conns, g)
		g.expiry.Stop()
	}
	g.keys.mu.Unlock()
	return g.Conn.Close()
}

// Distrust says why a server's certificate is not good.
type Distrust struct{ error }

// Connect secures a connection to a server, which must have the role. The error
// is a Distrust if the server is at fault. After an error conn is closed.
func (k *Keys) Connect(ctx context.Context, conn net.Conn, protocol string, server Role) (*tls.Conn, error) {
	var peer Principal
	g := &guarded{Conn: conn, keys: k}
	secured := tls.Client(g, &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{protocol}, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, // Of host names only: VerifyConnection checks the rest.
		VerifyConnection: func(state tls.ConnectionState) (err error) {
			if peer, err = k.verify(state.PeerCertificates, server); err != nil {
				return Distrust{err}
			}
			return nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return k.Certificate() },
	})
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	g.guard(peer)
	return secured, nil
}

// Certificate returns the program's own, as it is now.
func (k *Keys) Certificate() (*tls.Certificate, error) {
	cert, _ := k.current()
	return cert, nil
}

// Accept secures a connection from a client that speaks Web or one of the
// protocols. web gives the certificate for browsers. A client whose certificate
// is not good still gets a connection, over which it can be told the refusal.
func (k *Keys) Accept(ctx context.Context, conn net.Conn, web func() (*tls.Certificate, error), protocols ...string) (_ *tls.Conn, peer Principal, refusal, err error) {
	g := &guarded{Conn: conn, keys: k}
	secured := tls.Server(g, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if len(hello.SupportedProtos) == 0 || slices.Contains(hello.SupportedProtos, Web) {
			return &tls.Config{NextProtos: []string{Web}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return web() }}, nil
		}
		return &tls.Config{
			MinVersion: tls.VersionTLS13, NextProtos: protocols, DynamicRecordSizingDisabled: true, SessionTicketsDisabled: true,
			ClientAuth: tls.RequestClientCert, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return k.Certificate() },
		}, nil
	}})
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, Principal{}, nil, err
	}
	if peer, refusal = k.verify(secured.ConnectionState().PeerCertificates, Roles...); refusal == nil {
		g.guard(peer)
	}
	return secured, peer, refusal, nil
}
