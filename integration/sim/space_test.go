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

// fillAndFree fills the cluster with small files, deletes most of them, and must then be
// able to write again, over and over.
func (c *cluster) fillAndFree(random *rand.Rand) error {
	ctx, library := c.steady.use()
	kept, made := map[string][]byte{}, 0
	write := func() error {
		name, data := fmt.Sprint("files/", made), realcluster.Bytes(random.Uint64(), 1+random.IntN(300<<10))
		made++
		err := c.steady.write(name, data)
		if err == nil {
			kept[name] = data
		} else if removal := library.Remove(ctx, name); !errors.Is(removal, os.ErrNotExist) {
			return cmp.Or(removal, err)
		}
		return err
	}
	for end := time.Now().Add(faultyTime); time.Now().Before(end) && c.Sleep(0); c.Count("times filled and freed", 1) {
		var err error
		for err == nil && c.Sleep(20*time.Millisecond) {
			err = write()
		}
		if err != nil && !errors.Is(err, fs.ErrNoSpace) {
			return fmt.Errorf("filling the cluster: %w", err)
		}
		c.Logf("the cluster is full, with %d files", len(kept))
		for _, name := range slices.Sorted(maps.Keys(kept)) {
			if random.IntN(10) == 0 {
				err = c.library.expect(name, kept[name])
			} else {
				err = library.Remove(ctx, name)
				delete(kept, name)
			}
			if err != nil {
				return fmt.Errorf("freeing the cluster: %w", err)
			}
		}
		for range 50 {
			if err := c.await("room after a deletion", write); err != nil {
				return err
			}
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
