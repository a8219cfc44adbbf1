//go:build upgrade

package upgrade

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestAnOldMountReadsCodedDataAroundALostServer(t *testing.T) {
	c := start(t)
	files := map[string][]byte{"plain": cluster.Bytes(1, 5<<20), "packed": bytes.Repeat([]byte("a line\n"), 1<<20)}
	writer := c.mount(released)
	for name, data := range files {
		must(t, os.WriteFile(writer.Join(name), data, 0o644))
	}
	writer.Unmount()
	c.swap(current, c.Daemons()...)
	if r := c.TryCtl("coding", "2+1", "gfs:/"); r.Code != 1 || !strings.Contains(r.Stderr, "gfsctl upgrade finish") {
		t.Errorf("a policy at level 1 gives %+v", r)
	}
	c.Ctl("du")
	c.Ctl("upgrade", "finish")
	c.Ctl("coding", "2+1", "gfs:/packed", "--after", "0s", "--compress")
	c.Ctl("coding", "2+1", "gfs:/plain", "--after", "0s")
	c.Await("coding", func(s *wire.MasterStatus) bool { return s.Coding.Chunks == 2 && s.Replicas.Total == 2 })
	c.run(released, "fsck", "--deep")

	read := func() {
		reader := c.mount(released)
		defer reader.Unmount()
		for name, want := range files {
			if got, err := os.ReadFile(reader.Join(name)); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%s is wrong: %v", name, err)
			}
		}
	}
	c.Chunkservers[0].Kill()
	read()
	released.start(c.Chunkservers[0]) // It serves its shards to the others.
	c.awaitOK()
	c.Chunkservers[1].Kill()
	read()
}
