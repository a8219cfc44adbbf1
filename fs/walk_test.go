package fs_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
)

func TestOnlyAWalkHasDirectoriesListedAhead(t *testing.T) {
	simulate(t, 1, 1, func(t *testing.T, cluster *cluster) {
		maker, dirs := cluster.dial(t, fs.Config{}), []string{"d"}
		for i := range 8 {
			dirs = append(dirs, fmt.Sprint(dirs[i], "/d"))
		}
		ok(t, maker.MkdirAll(ctx, dirs[8], 0o755))
		ok(t, maker.Close())
		calls := func(pause time.Duration) int {
			c := cluster.dial(t, fs.Config{})
			return cluster.calls(t, "read", func() {
				for _, dir := range dirs[:8] {
					equal(t, "the entries of "+dir, len(must(c.ReadDir(ctx, dir))), 1)
					time.Sleep(pause)
				}
			})
		}
		// The walk has the one directory listed that it has yet to come to, and none twice.
		equal(t, "the calls of a walk, beyond those of somebody who browses", calls(10*time.Millisecond)-calls(time.Second), 1)
	})
}
