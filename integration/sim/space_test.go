package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	realcluster "github.com/gfs/gfs/integration/internal/cluster"
)

const smallCapacity = 30 << 20

// filledAndFreed names the count of a filler's rounds.
const filledAndFreed = "times filled and freed"

// filler is the workload of a cluster with small chunkservers.
type filler struct {
	*cluster
	kept map[string][]byte
	made int
}

// write makes a small file, or leaves none.
func (f *filler) write(random *rand.Rand) error {
	name, data := fmt.Sprint("files/", f.made), realcluster.Bytes(random.Uint64(), 1+random.IntN(300<<10))
	f.made++
	err := f.steady.write(name, data)
	if ctx, library := f.steady.use(); err == nil {
		f.kept[name] = data
	} else if removal := library.Remove(ctx, name); !errors.Is(removal, os.ErrNotExist) {
		return cmp.Or(removal, err)
	}
	return err
}

// fillAndFree fills the cluster with small files, deletes most of them, and must then be
// able to write again. It frees the cluster at the end of a run too, so that it can heal.
func (f *filler) fillAndFree(random *rand.Rand, progressed func()) (err error) {
	for err == nil && f.Sleep(20*time.Millisecond) {
		progressed()
		err = f.write(random)
	}
	if errors.Is(err, fs.ErrNoSpace) {
		f.Logf("the cluster is full, with %d files", len(f.kept))
		defer f.Count(filledAndFreed, 1)
	} else if err != nil {
		return fmt.Errorf("filling the cluster: %w", err)
	}
	ctx, library := f.steady.use()
	for _, name := range slices.Sorted(maps.Keys(f.kept)) {
		if progressed(); random.IntN(10) == 0 {
			err = f.library.expect(name, f.kept[name])
		} else {
			err = library.Remove(ctx, name)
			delete(f.kept, name)
		}
		if err != nil {
			return fmt.Errorf("freeing the cluster: %w", err)
		}
	}
	for range 50 {
		progressed()
		if err := f.await("room after a deletion", func() error { return f.write(random) }); err != nil {
			return err
		}
	}
	return nil
}

// awaitCompact checks that a cluster at rest holds little besides what its files show.
func (c *cluster) awaitCompact() error {
	const slack = 4 << 20 // For the chunks that are open, or not worth a rewrite.
	return c.await("the compactor", func() error {
		reply, err := c.call(wire.AdminClient.Census)
		if census := reply.GetCensus(); err == nil && census.Used > (census.Live+census.Snapshots+census.Trash)*3/2+slack {
			return fmt.Errorf("the census is %v", census)
		}
		return err
	})
}
