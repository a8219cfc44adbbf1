//go:build upgrade

package upgrade

import (
	"fmt"
	"os"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestAnOldMountReadsWritesThatAreStillInline(t *testing.T) {
	c := start(t)
	c.swap(current, c.Daemons()...)
	writer, reader := c.mount(current), c.mount(released)
	must(t, os.WriteFile(writer.Join("f"), []byte("at level 1"), 0o644))
	if inline := c.Leader().Ask().GetInline(); inline > 0 {
		t.Fatalf("the masters hold %d inline bytes at level 1", inline)
	}
	c.Ctl("upgrade", "finish")
	for _, offset := range []int64{0, 100_000} {
		f, err := os.OpenFile(writer.Join("f"), os.O_WRONLY, 0)
		must(t, err)
		round, text := 0, ""
		cluster.Eventually(t, "a write to be inline", func() bool {
			round++
			text = fmt.Sprintf("round %04d", round)
			_, err := f.WriteAt([]byte(text), offset)
			must(t, err)
			must(t, f.Sync())
			return c.Leader().Ask().GetInline() > 0
		})
		must(t, f.Close())
		if got, err := os.ReadFile(reader.Join("f")); err != nil || string(got[offset:]) != text {
			t.Fatalf("the old mount reads %d bytes, and not %q at %d: %v", len(got), text, offset, err)
		}
	}
}
