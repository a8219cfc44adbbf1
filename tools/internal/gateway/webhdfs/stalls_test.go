package webhdfs

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gfs/gfs/chunkd"
	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/masterd"
)

const (
	briefIdle = 500 * time.Millisecond
	patience  = 30 * time.Second
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startCluster runs a master and a chunkserver in this process.
func startCluster(t *testing.T) *fs.Client {
	var ports [2]net.Listener
	for i := range ports {
		var err error
		ports[i], err = net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
	}
	master := masterd.Defaults()
	master.Dir, master.Listen = t.TempDir(), ports[0].Addr().String()
	chunkserver := chunkd.Config{Dirs: []string{t.TempDir()}, Listen: ports[1].Addr().String(), Masters: []string{master.Listen}}
	for _, port := range ports {
		must(t, port.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	var daemons sync.WaitGroup
	t.Cleanup(func() { stop(); daemons.Wait() })
	daemons.Go(func() { t.Log("the master ended:", masterd.Run(ctx, master)) })
	daemons.Go(func() { t.Log("the chunkserver ended:", chunkd.Run(ctx, chunkserver)) })
	client, err := fs.Dial(ctx, fs.Config{Masters: chunkserver.Masters})
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client.As(0, 0)
}

// An exchange is one request, on a connection of its own.
type exchange struct {
	net.Conn
	served <-chan struct{}
}

// begin sends a request's head, and none of its body.
func begin(t *testing.T, g *handler, request string, length int) exchange {
	served := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		defer close(served)
		g.ServeHTTP(w, in)
	}))
	t.Cleanup(server.Close)
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	method, target, _ := strings.Cut(request, " ")
	_, err = fmt.Fprintf(conn, "%s %s%s&data=true HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", method, Prefix, target, length)
	must(t, err)
	return exchange{conn, served}
}

func (e exchange) send(t *testing.T, text string) exchange {
	_, err := io.WriteString(e, text)
	must(t, err)
	return e
}

func (e exchange) want(t *testing.T, status int, words string) {
	t.Helper()
	reply, err := http.ReadResponse(bufio.NewReader(e), nil)
	must(t, err)
	if text, err := io.ReadAll(reply.Body); err != nil || reply.StatusCode != status || !strings.Contains(string(text), words) {
		t.Errorf("got %d %s (%v), want %d with %q", reply.StatusCode, text, err, status, words)
	}
}

func TestStalledClients(t *testing.T) {
	client := startCluster(t)
	run := func(name string, test func(*testing.T, *handler)) {
		t.Run(name, func(t *testing.T) {
			must(t, client.WriteFile(t.Context(), "f", []byte("old"), 0o644))
			test(t, New(Config{Client: client, Root: "/"}).(*handler))
		})
	}
	holds := func(t *testing.T, want string) {
		t.Helper()
		if got, err := client.ReadFile(t.Context(), "f"); err != nil || string(got) != want {
			t.Errorf("the file has %q (%v), want %q", got, err, want)
		}
	}
	run("an append gives up the lock", func(t *testing.T, g *handler) {
		g.appendIdle = briefIdle
		begin(t, g, "POST /f?op=APPEND", 100).send(t, "part").want(t, http.StatusForbidden, "sent nothing for 500ms")
		begin(t, g, "POST /f?op=APPEND", 4).send(t, " new").want(t, http.StatusOK, "")
		holds(t, "old new")
	})
	run("an upload changes nothing", func(t *testing.T, g *handler) {
		g.idle = briefIdle
		begin(t, g, "PUT /f?op=CREATE&overwrite=true", 100).send(t, "part").want(t, http.StatusForbidden, "sent nothing")
		holds(t, "old")
	})
	run("a body that nobody wants holds up no reply", func(t *testing.T, g *handler) {
		g.idle = briefIdle
		begin(t, g, "POST /absent?op=APPEND", 100).want(t, http.StatusNotFound, "")
	})
	run("a download is cut off", func(t *testing.T, g *handler) {
		g.idle = briefIdle
		f, err := client.Create(t.Context(), "f")
		must(t, err)
		must(t, f.Truncate(1<<30))
		must(t, f.Close())
		select {
		case <-begin(t, g, "GET /f?op=OPEN", 0).served:
		case <-time.After(patience):
			t.Error("it is still being served")
		}
	})
	run("appends have a limit of their own", func(t *testing.T, g *handler) {
		for range maxAppends {
			must(t, g.appends.Take(""))
		}
		begin(t, g, "POST /f?op=APPEND", 4).send(t, " new").want(t, http.StatusForbidden, "RetriableException")
		begin(t, g, "GET /f?op=OPEN", 0).want(t, http.StatusOK, "old")
		g.appends.Free("")
		for range 2 {
			begin(t, g, "POST /f?op=APPEND", 4).send(t, " new").want(t, http.StatusOK, "")
		}
		holds(t, "old new new")
	})
}
