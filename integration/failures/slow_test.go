package failures

import (
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func elections(masters ...*cluster.Process) (won int) {
	for _, p := range masters {
		won += strings.Count(p.Log(), "msg=leading")
	}
	return won
}

func TestMastersElectAndKeepALeaderOnSlowDisks(t *testing.T) {
	c := start(t, cluster.Options{Chunkservers: 1})
	old, followers, client := c.Leader(), c.Followers(), c.Client()
	for _, p := range followers {
		defer p.SlowDisks(time.Second)()
	}
	before := elections(followers...)
	old.Kill()
	for _, name := range []string{"a", "b", "c", "d"} {
		must(t, client.Mkdir(t.Context(), name, 0o755))
	}
	if won := elections(followers...) - before; won != 1 {
		t.Errorf("there were %d leaders in turn", won)
	}
}

func TestLoneMasterLeadsOnASlowDisk(t *testing.T) {
	t.Parallel()
	cluster.NeedProgram(t, "strace", "strace")
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	p := c.Masters[0]
	p.Kill()
	p.Args = append(strings.Fields("strace -DDqqf --seccomp-bpf -o/dev/null -etrace=fsync,fdatasync -einject=fsync,fdatasync:delay_exit=300000"), p.Args...)
	p.Start()
	c.Leader()
	cluster.Contains(t, p.Log(), "msg=leading term=3\n") // The first run led term 2.
}
