package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// A service is a server that a test runs beside its cluster.
type service struct {
	cmd   *exec.Cmd
	ready []string // What matched in its log.
	ended chan struct{}
	log   func() string
}

// startService returns once the command's output matches ready.
func startService(t *testing.T, cmd *exec.Cmd, ready string) *service {
	t.Helper()
	log, err := os.CreateTemp(t.TempDir(), "log")
	cluster.Must(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = cluster.Patience / 4
	cluster.Must(t, cmd.Start())
	s := &service{cmd: cmd, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(s.ended)
	}()
	s.log = func() string {
		all, _ := os.ReadFile(log.Name())
		return string(all)
	}
	t.Cleanup(func() {
		<-s.ended
		if all := s.log(); t.Failed() {
			t.Logf("the end of the log of %q:\n%s", cmd.Args, all[max(0, len(all)-3000):])
		}
	})
	pattern := regexp.MustCompile(ready)
	cluster.Eventually(t, "the log to say "+ready, func() bool {
		select {
		case <-s.ended:
			t.Fatalf("%q ended", cmd.Args)
		default:
		}
		s.ready = pattern.FindStringSubmatch(s.log())
		return s.ready != nil
	})
	return s
}

func (s *service) kill() {
	_ = s.cmd.Process.Kill()
	<-s.ended
}

// A webHDFS is a gateway, and a client of it.
type webHDFS struct {
	*service
	t       *testing.T
	address string
	keys    string // The cluster's.
	token   string // Sent with each call, unless it is empty.
	scheme  string
	client  *http.Client
}

// startGateway returns a client that acts as the test's own user, over plain HTTP.
func startGateway(t *testing.T, c *cluster.Cluster, root string, flags ...string) *webHDFS {
	t.Helper()
	s := startService(t, c.Command("gfsctl", append([]string{"gateway", "--listen", "127.0.0.1:0", "--root", root}, flags...)...), `https?://(\S+)/webhdfs/v1`)
	g := &webHDFS{service: s, t: t, address: s.ready[1], keys: c.Keys, scheme: "http", client: http.DefaultClient}
	if c.Keys == "" {
		return g
	}
	me, err := user.Current()
	cluster.Must(t, err)
	return g.as(me.Username)
}

func userToken(t *testing.T, dir string, use keys.Use, user string, life time.Duration) (string, keys.Principal) {
	t.Helper()
	authority, err := keys.OpenAuthority(dir)
	cluster.Must(t, err)
	token, principal, err := authority.Token(use, user, time.Now().Add(life))
	cluster.Must(t, err)
	return token, principal
}

func (g *webHDFS) as(user string) *webHDFS {
	token, _ := userToken(g.t, g.keys, keys.Gateway, user, time.Hour)
	return g.with(token)
}

func (g webHDFS) with(token string) *webHDFS {
	g.token = token
	return &g
}

// overHTTPS trusts only the authority in a file.
func (g webHDFS) overHTTPS(authority string) *webHDFS {
	text, err := os.ReadFile(authority)
	cluster.Must(g.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	g.scheme, g.client = "https", &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	return &g
}

// call sends a request such as "GET /a?op=OPEN", and follows redirects.
func (g *webHDFS) call(request, body string, headers ...string) (int, string) {
	g.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(g.t.Context(), method, g.scheme+"://"+g.address+"/webhdfs/v1"+target, strings.NewReader(body))
	cluster.Must(g.t, err)
	if g.token != "" {
		r.Header.Set("Authorization", "Bearer "+g.token)
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Set(name, value)
		}
	}
	reply, err := g.client.Do(r)
	cluster.Must(g.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	cluster.Must(g.t, err)
	return reply.StatusCode, string(text)
}

func (g *webHDFS) send(request, body string) string {
	g.t.Helper()
	status, text := g.call(request, body)
	if status/100 != 2 {
		g.t.Fatalf("%s: status %d: %s", request, status, text)
	}
	return text
}

// answers checks a whole reply, but for the newline that ends JSON.
func (g *webHDFS) answers(request, want string) {
	g.t.Helper()
	if got := g.send(request, ""); got != want && got != want+"\n" {
		g.t.Errorf("%s: got %d bytes %.200q, want %d bytes %.200q", request, len(got), got, len(want), want)
	}
}

func (g *webHDFS) decode(request string, into any) {
	g.t.Helper()
	cluster.Must(g.t, json.Unmarshal([]byte(g.send(request, "")), into))
}

// throws checks for an exception, given as in "404 FileNotFoundException".
func (g *webHDFS) throws(request, want string, headers ...string) {
	g.t.Helper()
	status, text := g.call(request, "", headers...)
	var reply struct {
		RemoteException struct{ Exception, JavaClassName, Message string }
	}
	err := json.Unmarshal([]byte(text), &reply)
	e := reply.RemoteException
	if err != nil || fmt.Sprint(status, " ", e.Exception) != want || e.Message == "" || !strings.HasSuffix(e.JavaClassName, "."+e.Exception) {
		g.t.Errorf("%s: got %d %s, want %s", request, status, text, want)
	}
}

// holdsText checks a file's contents, as a mount sees them.
func holdsText(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s has %d bytes %.80q (%v), want %d bytes %.80q", path, len(got), got, err, len(want), want)
	}
}

// holdsNames checks a directory's names, given with spaces between.
func holdsNames(t *testing.T, dir, want string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if got := strings.Join(names, " "); err != nil || got != want {
		t.Errorf("%s has %q (%v), want %q", dir, got, err, want)
	}
}
