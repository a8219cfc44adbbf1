package failures

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestRestoreKeepsLaterRevocations(t *testing.T) {
	c := start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	server, leaver := c.Chunkservers[0], filepath.Join(t.TempDir(), "leaver")
	c.Ctl("keys", "issue", leaver, "--role", "client")
	backup := backUp(t, c)
	c.Ctl("keys", "revoke", "leaver")
	eventually(t, "the chunkserver to hear of it", func() bool { return hasAttestation(server) })
	server.Kill()
	c.Restore(backup)
	server.Start()
	c.AwaitHealthy()
	refused(t, c, "is revoked", "ls", "gfs:/", "--keys", leaver)

	eventually(t, "the masters to log it", func() bool { return strings.Contains(c.Ctl("keys", "list"), "revoked") })
	server.Kill()
	c.Masters[0].Restart()
	c.Leader()
	refused(t, c, "is revoked", "ls", "gfs:/", "--keys", leaver)
}

func hasAttestation(p *cluster.Process) bool {
	text, _ := os.ReadFile(filepath.Join(p.Dirs[0], "masters.json"))
	return strings.Contains(string(text), "signature")
}

func TestChunkserversKeysCannotStopTheMasters(t *testing.T) {
	c := start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	master, written := c.Masters[0], store(t, c, "f", 100)
	own, err := keys.Load(c.Keys, keys.Chunkserver)
	must(t, err)
	masters, err := keys.Load(c.Keys, keys.Master)
	must(t, err)
	id, later := master.Ask().Cluster, uint64(1<<62)
	attest := func(by *keys.Keys, cluster string) *wire.Attestation {
		a, err := wire.Attest(by, &wire.Attestation_Facts{Cluster: cluster, LowestTerm: later, Revoked: []uint64{own.Principal().Serial}})
		must(t, err)
		return a
	}
	altered := attest(masters, "another")
	altered.Facts = attest(own, id).Facts

	conn, err := transport.Network{Keys: own}.DialGRPC(master.Address, keys.Master)
	must(t, err)
	defer conn.Close()
	claim := &wire.HeartbeatRequest{
		Protocol: wire.Protocol, Cluster: id, Server: "claimant", Address: "claimant:1", Sequence: 1, Term: later,
		Attestations: []*wire.Attestation{{}, attest(own, id), attest(masters, "another"), altered},
	}
	// The alarm lasts only a while after each heartbeat, and starting gfsctl can take longer.
	eventually(t, "the status to tell of the claim", func() bool {
		reply, err := wire.NewMasterClient(conn).Heartbeat(t.Context(), claim)
		if must(t, err); reply.Failure == nil || len(reply.Secrets) > 0 {
			t.Fatalf("the claim gets %v", reply.Failure)
		}
		return strings.Contains(c.TryCtl("status").Stdout, "claims a later restore")
	})
	written.check(t, c)
	store(t, c, "later", 100).check(t, c)
}
