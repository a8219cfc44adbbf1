package observe

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestDoctor(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, small)
	doctor := func(code int, flags []string, parts ...string) {
		t.Helper()
		r := c.TryCtl(append([]string{"doctor"}, flags...)...)
		if r.Code != code {
			t.Errorf("doctor %q: %+v", flags, r)
		}
		cluster.Contains(t, strings.Join(strings.Fields(r.Stdout), " "), parts...)
	}
	admin := filepath.Join(c.Keys, "admin.pem")
	doctor(1, nil, "problem keys every user may read the secret key in "+admin+" to do: give it mode 600")
	must(t, os.Chmod(admin, 0o600))
	doctor(0, nil, "ok keys admin", "ok ports every server answers, 4 in all", "ok versions", "ok clocks", "ok cluster")

	brief, server, foreign := t.TempDir(), t.TempDir(), t.TempDir()
	c.Ctl("keys", "issue", brief, "--role=client", "--name=brief", "--valid", "48h")
	c.Ctl("keys", "issue", server, "--role=chunkserver")
	c.Ctl("keys", "init", foreign)
	doctor(0, []string{"--keys", brief}, "warning keys the certificate of client", "renew it")
	doctor(1, []string{"--keys", server}, "problem keys gfsctl needs an admin's or a client's keys")
	doctor(1, []string{"--keys", foreign}, "another cluster's", "ok ports")
	doctor(1, []string{"--keys="}, "this cluster needs keys")
	c.Ctl("keys", "issue", c.Keys, "--role=chunkserver", "--valid", "48h")
	doctor(0, nil, "warning keys the certificate of "+c.Chunkservers[0].Address+" expires on")

	c.Chunkservers[0].Kill()
	m := c.Mount()
	m.Process.Kill()
	doctor(1, nil, "problem ports nothing listens at "+c.Chunkservers[0].Address, "problem fuse the process that served "+m.Path+" has gone")
}
