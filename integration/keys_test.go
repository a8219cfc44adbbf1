package integration

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	iofs "io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestKeysAreCheckedAndRevoked(t *testing.T) {
	t.Parallel()
	c, dir := cluster.Start(t, cluster.Options{Chunkservers: 1}), t.TempDir()
	shellIn(t, c, dir, `gfsctl keys issue alice --role client; gfsctl keys issue node --role chunkserver; gfsctl keys init other`)
	with := func(keys string, args ...string) cluster.Result { return c.TryCtl(append(args, "--keys="+keys)...) }
	alice := filepath.Join(dir, "alice")
	for _, command := range [][]string{{"ls", "gfs:/"}, {"status"}} {
		saysInOneLine(t, with("", command...), 1, "needs keys")
		saysInOneLine(t, with(filepath.Join(dir, "other"), command...), 1, "another cluster's keys")
		saysInOneLine(t, with(filepath.Join(dir, "node"), command...), 1, "no certificate for the role client")
	}
	saysInOneLine(t, c.TryCtl("keys", "revoke", "admin"), 1, "this command uses that certificate")
	saysInOneLine(t, c.TryCtl("keys", "revoke", "master"), 1, "gfsctl master remove")

	client := c.ClientWith(fs.Config{Keys: alice, Timeout: cluster.Patience / 20})
	cluster.Must(t, client.WriteFile(t.Context(), "before", []byte("x"), 0o644))
	token := strings.TrimSpace(c.Ctl("keys", "token", "gateway", "--user", "alice"))
	gateway := c.Client()
	if user, _, err := gateway.TokenUser(token); user != "alice" {
		t.Fatal(user, err)
	}
	c.Ctl("keys", "revoke", "alice")
	if err := client.Mkdir(t.Context(), "after", 0o755); err == nil {
		t.Error("a revoked client made a change")
	}
	if _, err := client.Stat(t.Context(), "before"); !errors.Is(err, iofs.ErrPermission) {
		t.Errorf("a revoked client's read: %v", err)
	}
	cluster.Eventually(t, "other clients to hear of it", func() bool {
		_, _, err := gateway.TokenUser(token)
		return err != nil
	})
	for _, p := range c.Masters {
		p.Restart()
	}
	c.Leader()
	saysInOneLine(t, with(alice, "mount", t.TempDir(), "--foreground"), 1, "is revoked")
	noLogHas(t, c, "a user's token", []byte(token[strings.LastIndexByte(token, '.')+1:]))
	if list := c.Ctl("keys", "list"); strings.Count(list, "revoked") != 2 {
		t.Errorf("want a certificate and a token revoked:\n%s", list)
	}
}

func TestABadRoleIssuesNoneOfTheOthers(t *testing.T) {
	s, dir := cluster.Shared(t), filepath.Join(t.TempDir(), "node")
	saysInOneLine(t, s.TryCtl("keys", "issue", dir, "--role", "master,chunkd"), 1, `no role "chunkd"`)
	saysInOneLine(t, s.TryCtl("keys", "issue", dir, "--role", "client,admin"), 2, "one of the two")
	_, err := os.Stat(dir)
	cluster.FailsWith(t, "its directory", err, iofs.ErrNotExist)
}

func TestRevokedChunkserverIsShutOutUntilRenewed(t *testing.T) {
	t.Parallel()
	c, dir := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1}), filepath.Join(t.TempDir(), "node")
	c.Ctl("keys", "issue", dir, "--role", "chunkserver")
	p := c.AddChunkserver("--keys", dir)
	c.AwaitHealthy()
	c.Ctl("keys", "revoke", "node")
	cluster.Eventually(t, "it to be shut out, and to say why", func() bool {
		return strings.Contains(c.Ctl("status"), p.Address+" is silent") && strings.Contains(p.Log(), "cannot report")
	})
	c.Ctl("keys", "issue", dir, "--role", "chunkserver")
	c.AwaitHealthy()
	key, err := os.ReadFile(filepath.Join(dir, "chunkserver.pem"))
	cluster.Must(t, err)
	lines := strings.Split(string(key), "\n")
	noLogHas(t, c, "a private key", []byte(lines[len(lines)-4]))
}

// noLogHas looks for a secret in every form that a log could give it.
func noLogHas(t *testing.T, c *cluster.Cluster, what string, secret []byte) {
	t.Helper()
	numbers, quoted := strings.Trim(fmt.Sprintf("%d", secret), "[]"), strconv.Quote(string(secret))
	forms := []string{string(secret), quoted[1 : len(quoted)-1], numbers, hex.EncodeToString(secret), base64.StdEncoding.EncodeToString(secret)}
	logs, _ := filepath.Glob(filepath.Join(c.Dir, "*.log"))
	if len(logs) < len(c.Daemons()) {
		t.Errorf("the only logs are %q", logs)
	}
	for _, name := range logs {
		text, err := os.ReadFile(name)
		if err != nil || slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(string(text), form) }) {
			t.Errorf("%s has %s, or %v", name, what, err)
		}
	}
}

func TestPathsUnderAConfinedMountAreNotMisread(t *testing.T) {
	c, dir := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1}), filepath.Join(t.TempDir(), "team")
	client := c.Client()
	cluster.Must(t, client.MkdirAll(t.Context(), "/team/x", 0o777))
	cluster.Must(t, client.Mkdir(t.Context(), "/x", 0o777))
	c.Ctl("keys", "issue", dir, "--role", "client", "--subtree", "/team")
	m := c.Mount("--keys", dir)
	saysInOneLine(t, c.TryCtl("rm", "-r", m.Join("x")), 1, "use the mount's keys")
	shellIn(t, c, m.Path, "unset GFS_MASTERS GFS_KEYS; gfsctl rm -r x")
	printsExactly(t, c.Ctl("ls", "gfs:/team"))
	_, err := client.Stat(t.Context(), "/x")
	cluster.Must(t, err)
}
