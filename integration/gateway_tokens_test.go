package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func newKeys(t *testing.T) string {
	dir := t.TempDir()
	cluster.Must(t, keys.Init(dir))
	return dir
}

// open fetches a page that needs no token.
func (g *webHDFS) open(page string) (string, error) {
	reply, err := g.client.Get(g.scheme + "://" + g.address + page)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("status %d: %s", reply.StatusCode, text)
	}
	return string(text), err
}

func TestGatewayNeedsAGoodToken(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	g := startGateway(t, c, "/").overHTTPS(c.Keys + "/ca.crt")
	g.send("PUT /private-name?op=CREATE&replication=1", "text")
	g.answers("GET /private-name?op=OPEN", "text")
	stranger := g.with("")
	stranger.throws("GET /private-name?op=OPEN", "401 SecurityException")
	stranger.throws("GET /private-name?op=OPEN&user.name=root", "401 SecurityException")
	stranger.throws("DELETE /private-name?op=DELETE", "401 SecurityException")

	expired, _ := userToken(t, c.Keys, keys.Gateway, "root", -time.Minute)
	dashboard, _ := userToken(t, c.Keys, keys.Dashboard, "root", time.Hour)
	foreign, _ := userToken(t, newKeys(t), keys.Gateway, "root", time.Hour)
	revoked, principal := userToken(t, c.Keys, keys.Gateway, "root", time.Hour)
	g.with(revoked).answers("GET /private-name?op=OPEN", "text")
	c.Ctl("keys", "revoke", fmt.Sprint(principal.Serial))
	cluster.Eventually(t, "the gateway to hear of the revocation", func() bool {
		status, _ := g.with(revoked).call("GET /?op=GETFILESTATUS", "")
		return status != http.StatusOK
	})
	signature := func(token string) string { return token[strings.LastIndexByte(token, '.')+1:] }
	forged := strings.TrimSuffix(foreign, signature(foreign)) + signature(g.token)
	said := ""
	for token, why := range map[string]string{
		expired: "has expired", dashboard: "not for the gateway", revoked: "is revoked",
		foreign: "not one of this cluster's", forged: "not one of this cluster's", "junk": "not one of this cluster's",
	} {
		for from, query := range map[*webHDFS]string{g.with(token): "", stranger: "&delegation=" + token} {
			status, text := from.call("GET /private-name?op=OPEN"+query, "")
			if said += text; status != http.StatusForbidden || !strings.Contains(text, why) {
				t.Errorf("got %d %s, want %q", status, text, why)
			}
		}
	}
	// Slips of a user who has a good token.
	for _, request := range []string{"GET /?op=OPEN?delegation=", "GET /&delegation=", "GET /absent?op=OPEN&delegation=", "GET /?x=%zz&delegation=", "GET /?op=OPEN;delegation="} {
		_, text := stranger.call(request+g.token, "")
		said += text
	}

	health, err := stranger.open("/healthz")
	cluster.Must(t, err)
	metrics, err := stranger.open("/metrics")
	cluster.Must(t, err)
	if health != "ok\n" || strings.Contains(metrics, "private-name") ||
		!strings.Contains(metrics, `gfs_gateway_requests_total{op="OPEN",result="ok"} `) ||
		!strings.Contains(metrics, `gfs_gateway_requests_total{op="DELETE",result="unauthenticated"} 1`) {
		t.Errorf("got %q and these metrics:\n%s", health, metrics)
	}
	for _, token := range []string{g.token, expired, dashboard, revoked, foreign} {
		if strings.Contains(said+metrics+g.log(), signature(token)) {
			t.Error("a token is in an error, a metric or the log")
		}
	}
}

func TestGatewayTakesATokenAsDelegation(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home).overHTTPS(s.Keys + "/ca.crt")
	var reply struct{ Token struct{ URLString string } }
	g.decode("GET /?op=GETDELEGATIONTOKEN", &reply)
	for i, token := range []string{g.token, reply.Token.URLString} {
		name := fmt.Sprint("/", i)
		g.with("").send("PUT "+name+"?op=CREATE&delegation="+token, "text") // The redirect keeps it, and HTTPS.
		holdsText(t, s.A+name, "text")
	}
	g.answers("PUT /b?op=CREATE&noredirect=true", `{"Location":"https://`+g.address+`/webhdfs/v1/b?data=true\u0026op=CREATE"}`)
}

func TestGatewayShowsAndRenewsItsOwnCertificate(t *testing.T) {
	s := cluster.Shared(t)
	first, second := newKeys(t), newKeys(t)
	pair := first + "/admin.pem"
	g := startGateway(t, s.Cluster, s.Home, "--tls-cert", pair, "--tls-key", pair)
	trusts := func(dir string) bool {
		_, err := g.overHTTPS(dir + "/ca.crt").open("/healthz")
		return err == nil
	}
	cluster.Must(t, os.WriteFile(pair, []byte("half a file"), 0o600))
	if !trusts(first) || trusts(s.Keys) {
		t.Error("it does not show the last good certificate that it was given")
	}
	cluster.Must(t, os.Rename(second+"/admin.pem", pair))
	if !trusts(second) {
		t.Error("it does not show the renewed certificate")
	}
}

func TestGatewayRefusesToStartUnsafely(t *testing.T) {
	dir, single := newKeys(t), t.TempDir()
	authority, err := keys.OpenAuthority(dir)
	cluster.Must(t, err)
	_, err = authority.Issue(single, keys.Principal{Role: keys.Client, Name: "one", Expires: time.Now().Add(time.Hour), User: &keys.User{UID: 1000}})
	cluster.Must(t, err)
	s := cluster.Shared(t)
	for want, flags := range map[string][]string{
		"give both":             {"--tls-cert", dir + "/admin.pem"},
		"cannot use --tls-cert": {"--tls-cert", dir + "/ca.crt", "--tls-key", dir + "/admin.pem"},
		"give --keys too":       {"--keys=", "--tls-cert", dir + "/admin.pem", "--tls-key", dir + "/admin.pem"},
		"these keys allow one":  {"--keys", single},
		"without keys":          {"--keys=", "--listen", "0.0.0.0:0"},
	} {
		if r := s.TryCtl(append([]string{"gateway", "--listen", "127.0.0.1:0"}, flags...)...); r.Code == 0 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%q: got %+v, want %q", flags, r, want)
		}
	}
}

func TestGatewayWithoutKeysBelievesAllButWebPages(t *testing.T) {
	cluster.NeedRoot(t)
	g := startGateway(t, cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1, NoKeys: true}), "/")
	g.send("PUT /secret?op=CREATE&permission=600&replication=1", "secret")
	g.answers("GET /secret?op=OPEN&user.name=root", "secret")
	g.answers("GET /?op=GETDELEGATIONTOKEN", `{"Token":null}`)
	for _, claim := range []string{"user.name=nobody", "user.name=root&doas=nobody", "user.name=no-such-user"} {
		g.throws("GET /secret?op=OPEN&"+claim, "403 AccessControlException")
	}
	g.throws("POST /secret?op=TRUNCATE&newlength=0", "403 AccessControlException", "Origin: https://example.com")
	g.throws("GET /secret?op=OPEN", "403 AccessControlException", "Host: example.com")
}
