//go:build upgrade

package upgrade

import (
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestDfSaysThatAnOldLeaderCannotAnswer(t *testing.T) {
	r := cluster.Run(t, start(t).Command(current.program("gfsctl"), "df"))
	if cluster.Contains(t, r.Stderr, "upgrade the masters"); r.Code != 1 {
		t.Errorf("df ends with status %d", r.Code)
	}
}
