package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type issuer struct {
	*keys.Authority
	t   *testing.T
	dir string
}

func newIssuer(t *testing.T) issuer {
	dir := t.TempDir()
	if err := keys.Init(dir); err != nil {
		t.Fatal(err)
	}
	return issuer{must(keys.OpenAuthority(dir)), t, dir}
}

func (i issuer) network(role keys.Role, valid time.Duration) Network {
	dir := i.t.TempDir()
	must(i.Issue(dir, keys.Principal{Role: role, Name: "first", Expires: time.Now().Add(valid)}, "127.0.0.1"))
	return Network{Keys: must(keys.Load(dir, role))}
}

// echo answers Status with its caller's name.
type echo struct{ wire.UnimplementedMasterServer }

func (echo) Status(ctx context.Context, _ *wire.StatusRequest) (*wire.MasterStatus, error) {
	return &wire.MasterStatus{Leader: Caller(ctx).Name}, nil
}

// serve starts a port that echoes raw connections, and takes Status from clients.
func serve(t *testing.T, n Network, raw func(*Port) net.Listener) string {
	p := must(n.Listen("127.0.0.1:0"))
	wire.RegisterMasterServer(p.GRPC, echo{})
	p.Allow(wire.Master_Status_FullMethodName, keys.Client)
	p.HTTP.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) })
	go each(raw(p), func(conn net.Conn) {
		defer conn.Close()
		_, _ = io.Copy(conn, conn)
	})
	go func() { _ = p.Serve(t.Context()) }()
	return p.Addr()
}

func ask(t *testing.T, n Network, address string) (string, error) {
	conn := must(n.DialGRPC(address, keys.Master))
	defer conn.Close()
	status, err := wire.NewMasterClient(conn).Status(t.Context(), &wire.StatusRequest{})
	return status.GetLeader(), err
}

func echoes(conn net.Conn, err error) bool {
	if err != nil {
		return false
	}
	_, _ = conn.Write([]byte{1})
	_, err = conn.Read(make([]byte, 1))
	return err == nil
}

func refused(t *testing.T, err error, why string) {
	t.Helper()
	if r := Refusal(err); !errors.Is(r, wire.Kind_ACCESS) || !strings.Contains(r.Error(), why) {
		t.Errorf("got %v; want a refusal with %q", err, why)
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	ours, theirs := newIssuer(t), newIssuer(t)
	master, client, revoked := ours.network(keys.Master, time.Hour), ours.network(keys.Client, time.Hour), ours.network(keys.Client, time.Hour)
	master.Keys.Revoke([]uint64{revoked.Keys.Principal().Serial})
	address := serve(t, master, (*Port).Raft)
	if name, err := ask(t, client, address); name != "first" {
		t.Fatalf("a good client got %q, %v", name, err)
	}
	for why, c := range map[string]struct {
		from Network
		to   string
	}{
		"needs keys":         {Network{}, address},
		"another cluster":    {theirs.network(keys.Client, time.Hour), address},
		"is revoked":         {revoked, address},
		"one of [client]":    {ours.network(keys.Chunkserver, time.Hour), address},
		"one of [master]":    {client, serve(t, ours.network(keys.Client, time.Hour), (*Port).Raft)},
		"it runs without ke": {client, serve(t, Network{}, (*Port).Raft)},
	} {
		_, err := ask(t, c.from, c.to)
		refused(t, err, why)
	}
	conn := must(client.DialGRPC(address, keys.Master))
	defer conn.Close()
	_, err := wire.NewMasterClient(conn).Heartbeat(t.Context(), &wire.HeartbeatRequest{})
	refused(t, err, "wrong role") // Nothing allows that method.
}

func TestRaftIsOnlyForMasters(t *testing.T) {
	ours, theirs := newIssuer(t), newIssuer(t)
	address := serve(t, ours.network(keys.Master, time.Hour), (*Port).Raft)
	if !echoes(ours.network(keys.Master, time.Hour).DialRaft(t.Context(), address)) {
		t.Error("a master is refused")
	}
	if echoes(Network{}.DialRaft(t.Context(), address)) || echoes(ours.network(keys.Admin, time.Hour).DialRaft(t.Context(), address)) {
		t.Error("an admin, or somebody without keys, may speak Raft")
	}
	// A real client of another cluster would hang up first.
	stranger := must(theirs.network(keys.Master, time.Hour).Keys.Certificate())
	for _, certs := range [][]tls.Certificate{nil, {*stranger}} {
		if echoes(tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{protocolRaw}, Certificates: certs})) {
			t.Errorf("Raft is open to TLS with %d of another cluster's certificates", len(certs))
		}
	}
}

func TestRevocationEndsOpenConnections(t *testing.T) {
	ours := newIssuer(t)
	master, revoked := ours.network(keys.Master, time.Hour), ours.network(keys.Master, time.Hour)
	address := serve(t, master, (*Port).Raft)
	first := must(revoked.DialRaft(t.Context(), address))
	if !echoes(first, nil) {
		t.Fatal("refused before the revocation")
	}
	if master.Keys.Revoke([]uint64{revoked.Keys.Principal().Serial}); echoes(first, nil) {
		t.Error("a revoked peer keeps its connection")
	}
}

func TestRenewalNeedsNoRestart(t *testing.T) {
	ours := newIssuer(t)
	client := ours.network(keys.Client, time.Hour)
	address := serve(t, ours.network(keys.Master, time.Hour), (*Port).Raft)
	must(ours.Issue(client.Keys.Dir(), keys.Principal{Role: keys.Client, Name: "second", Expires: time.Now().Add(time.Hour)}))
	if name, err := ask(t, client, address); name != "second" {
		t.Errorf("after a renewal: %q, %v", name, err)
	}
	if err := os.Truncate(filepath.Join(client.Keys.Dir(), "client.pem"), 100); err != nil {
		t.Fatal(err)
	}
	if name, err := ask(t, client, address); name != "second" {
		t.Errorf("with a file that is half copied: %q, %v", name, err)
	}
}

func TestHTTPIsOpenPlainAndOverTLS(t *testing.T) {
	ours := newIssuer(t)
	address, roots := serve(t, ours.network(keys.Master, time.Hour), (*Port).Raft), x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(ours.dir, "ca.crt"))))
	browser := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	for _, scheme := range []string{"http://", "https://"} {
		reply := must(browser.Get(scheme + address + "/page"))
		if text := must(io.ReadAll(reply.Body)); string(text) != "/page" {
			t.Errorf("%s gave %q", scheme, text)
		}
		_ = reply.Body.Close()
	}
}

func TestOffLoopbackNeedsKeys(t *testing.T) {
	if _, err := (Network{}).Listen("192.0.2.1:7301"); err == nil || !strings.Contains(err.Error(), "--insecure") {
		t.Errorf("got %v", err)
	}
}

func TestOneHostCannotTakeEveryConnection(t *testing.T) {
	listener := limit(must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})), 3, 2)
	defer listener.Close()
	ended := make(chan struct{}, 8)
	go each(listener, func(conn net.Conn) {
		_, _ = io.Copy(conn, conn)
		_ = conn.Close()
		ended <- struct{}{}
	})
	var held []net.Conn
	dial := func(host byte) bool {
		conn := must((&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, host)}}).Dial("tcp", listener.Addr().String()))
		t.Cleanup(func() { _ = conn.Close() })
		held = append(held, conn)
		return echoes(conn, nil)
	}
	if got := [5]bool{dial(1), dial(1), dial(1), dial(2), dial(3)}; got != [5]bool{true, true, false, true, false} {
		t.Fatalf("served: %v", got)
	}
	_ = held[0].Close()
	if <-ended; !dial(1) {
		t.Error("a closed connection still counts")
	}
}
