package webhdfs

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gfs/gfs/tools/internal/gateway"
)

// guarded returns a gateway that has no cluster, and takes "token-NAME" for NAME.
// It answers the request that it admits here with status 400.
func guarded() (g *handler, ask func(scheme, from, token string) (int, string)) {
	g = New(Config{CheckToken: func(token string) (string, error) {
		if user, ok := strings.CutPrefix(token, "token-"); ok {
			return user, nil
		}
		return "", errors.New("bad token")
	}}).(*handler)
	return g, func(scheme, from, token string) (int, string) {
		in, reply := httptest.NewRequest(http.MethodGet, scheme+"://gateway.example"+Prefix+"/?delegation="+token, nil), httptest.NewRecorder()
		in.RemoteAddr = from
		g.ServeHTTP(reply, in)
		return reply.Code, reply.Body.String()
	}
}

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	_, ask := guarded()
	for _, c := range []struct {
		scheme, from, want string
	}{
		{"http", "192.0.2.1:5", "plain HTTP shows tokens"},
		{"http", "[2001:db8::1]:5", "plain HTTP shows tokens"},
		{"https", "192.0.2.1:5", "op is missing"},
		{"http", "127.0.0.1:5", "op is missing"},
		{"http", "[::1]:5", "op is missing"},
	} {
		if _, got := ask(c.scheme, c.from, "token-ann"); !strings.Contains(got, c.want) {
			t.Errorf("%s from %s: got %s, want %q", c.scheme, c.from, got, c.want)
		}
	}
}

func TestATokenForNobodyIsNotTheGatewaysOwn(t *testing.T) {
	_, ask := guarded()
	if status, got := ask("https", "192.0.2.1:5", "token-"); status != http.StatusForbidden || !strings.Contains(got, "names no user") {
		t.Errorf("got %d %s", status, got)
	}
}

func TestOneUserCannotTakeEverySlot(t *testing.T) {
	g, ask := guarded()
	for range gateway.MaxRequests / 2 {
		must(t, g.requests.Take("ann"))
	}
	if _, got := ask("https", "192.0.2.1:5", "token-ann"); !strings.Contains(got, "limit for one user") {
		t.Errorf("the busy user got %s", got)
	}
	if status, got := ask("https", "192.0.2.1:5", "token-bob"); status != http.StatusBadRequest {
		t.Errorf("another user got %d %s", status, got)
	}
}

func TestHadoopsFormOfAToken(t *testing.T) {
	for _, n := range []int{1, 127, 128, 255, 256, 1000} {
		token := strings.Repeat("x", n)
		wrapped := wrapToken("", token, "kind", "service")
		if got := unwrapToken(wrapped); got != token {
			t.Errorf("%d bytes came back as %q", n, got)
		}
		for cut := range n {
			if got := unwrapToken(wrapped[:cut]); got != wrapped[:cut] {
				t.Fatalf("%d bytes cut to %d gave %q", n, cut, got)
			}
		}
	}
}
