package failures

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// awaitRoster returns once the leader has logged what it knows of the chunkservers,
// as it does before it forgets any. An extra one is started for that.
func awaitRoster(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	extra := c.AddChunkserver()
	awaitState(c, extra, "up")
	extra.Kill()
	c.Ctl("forget", extra.Address)
	c.Chunkservers = c.Chunkservers[:len(c.Chunkservers)-1]
}

func TestLostServerIsListedUntilItIsForgotten(t *testing.T) {
	c := start(t, cluster.Options{Chunkservers: 5})
	written, lost, drained := store(t, c, "f", chunks(6)...), c.Chunkservers[0], c.Chunkservers[1]
	c.Ctl("drain", drained.Address)
	awaitState(c, drained, "drained")
	refused(t, c, "is running", "forget", lost.Address)
	refused(t, c, "no chunkserver has the address", "forget", c.Masters[0].Address)
	awaitRoster(t, c)
	killAll(lost, drained)
	backup := backUp(t, c)
	for _, interrupt := range []func(){
		func() { killAll(c.Masters...); startAll(c.Masters...) },
		func() { c.Restore(backup) },
	} {
		interrupt()
		awaitState(c, drained, "drained")
		awaitReason(t, c, "chunkserver "+lost.Address+" is silent")
		c.Ctl("forget", lost.Address)
		awaitHealth(t, c, "ok")
	}
	awaitCopies(t, c, 3)
	c.Ctl("forget", drained.Address)
	for _, p := range c.Masters {
		eventually(t, p.Name+" to forget both", func() bool { return len(p.Ask().GetReplicas().GetServers()) == 3 })
	}

	startAll(lost, drained)
	awaitState(c, lost, "up")
	awaitState(c, drained, "up")
	awaitCopies(t, c, 3)
	written.check(t, c)
}

// mapped spells an IPv4 address in IPv6's long form, which needs no IPv6 to use.
func mapped(address string) string {
	at := netip.MustParseAddrPort(address)
	return fmt.Sprintf("[%s]:%d", netip.AddrFrom16(at.Addr().As16()).StringExpanded(), at.Port())
}

func TestCommandsKnowDaemonsByAnySpelling(t *testing.T) {
	c := start(t, cluster.Options{Prepare: func(p *cluster.Process) {
		if p.Name == "master3" {
			p.Args[slices.Index(p.Args, p.Address)] = mapped(p.Address)
		}
	}})
	follower, server, joiner := c.Followers()[0], c.Chunkservers[0], c.StartJoiner()
	c.Ctl("ok-to-stop", mapped(server.Address), mapped(follower.Address), follower.Address)
	cluster.Contains(t, c.Ctl("master", "add", joiner.Address), mapped(joiner.Address))
	c.Ctl("master", "transfer", mapped(follower.Address))
	if c.Leader() != follower {
		t.Error("the lead has not moved")
	}
	c.Ctl("master", "remove", joiner.Address)
	c.Ctl("drain", mapped(server.Address))
	awaitState(c, server, "drained")
	c.Ctl("drain", mapped(server.Address), "--cancel")
	awaitState(c, server, "up")
	server.Kill()
	cluster.Contains(t, c.Ctl("forget", mapped(server.Address)), "forgot "+server.Address)
}
