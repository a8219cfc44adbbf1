package keys

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// handshake connects a client to a server. It returns the server's end, and why the
// server refuses the client, if it does.
func handshake(t *testing.T, client, server *Keys) (_ net.Conn, refusal error) {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = near.Close() })
	connected := make(chan error)
	go func() {
		_, err := client.Connect(t.Context(), near, "test", server.role)
		connected <- err
	}()
	conn, _, refusal, err := server.Accept(t.Context(), far, nil, "test")
	if clientErr := <-connected; err != nil || clientErr != nil {
		t.Fatal(err, clientErr)
	}
	return conn, refusal
}

func TestAConnectionEndsWithItsCertificate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, server := authority(t)
		dir := t.TempDir()
		h, err := a.Issue(dir, Principal{Role: Client, Name: "brief", Expires: time.Now().Add(time.Hour)})
		client, loadErr := Load(dir, Client)
		if err != nil || loadErr != nil {
			t.Fatal(err, loadErr)
		}
		conn, refusal := handshake(t, client, server)
		if _, err := conn.Read(make([]byte, 1)); refusal != nil || err == nil || !time.Now().Equal(h.Expires) {
			t.Errorf("it ended at %v with %v and %v, want at %v", time.Now(), refusal, err, h.Expires)
		}
		time.Sleep(time.Second)
		_, refusal = handshake(t, client, server)
		says(t, refusal, "expired at")
		_, err = Load(dir, Client)
		says(t, err, "expired at")
	})
}
