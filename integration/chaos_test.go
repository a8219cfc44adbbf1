package integration

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/gfs/gfs/integration/internal/chaos"
)

var (
	chaosFor = flag.Duration("chaos.for", 40*time.Second, "how long TestChaos runs")
	// The variable serves a run of all packages, of which the others lack the flag.
	chaosSeed = flag.String("chaos.seed", cmp.Or(os.Getenv("GFS_CHAOS_SEED"), "0"), "the seed of TestChaos, or 0 for a random one")
)

func TestChaos(t *testing.T) {
	seed, err := strconv.ParseUint(*chaosSeed, 10, 64)
	if err != nil {
		t.Fatal("the seed:", err)
	}
	chaos.Run(t, *chaosFor, cmp.Or(seed, rand.Uint64()))
}
