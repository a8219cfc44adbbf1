package failures

import (
	"fmt"
	"os"
	"testing"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestSmallWritesThatNoChunkserverHasOutliveACrashAndAreInABackup(t *testing.T) {
	c := start(t, cluster.Options{})
	m, written := c.Mount(), files{}
	eventually(t, "a write to be inline", func() bool {
		must(t, os.WriteFile(m.Join("probe"), []byte("x"), 0o644))
		return c.Leader().Ask().GetInline() > 0
	})
	for i, size := range []int{1, 5000, wire.MaxInline} {
		name := fmt.Sprint("f", i)
		written[name] = cluster.Bytes(uint64(i), size)
		must(t, os.WriteFile(m.Join(name), written[name], 0o644))
	}
	killAll(c.Daemons()...)
	startAll(c.Masters...)
	c.Await("a leader", func(*wire.MasterStatus) bool { return true })
	written.check(t, c)

	c.Restore(backUp(t, c))
	startAll(c.Chunkservers...)
	c.Await("the bytes to be moved", func(s *wire.MasterStatus) bool { return s.Inline == 0 && s.Replicas.Total > 0 })
	written.check(t, c)
	c.Ctl("fsck", "--deep")
}
