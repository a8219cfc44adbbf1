package sim

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/integration/internal/workload"
)

// codedChunks names the count of those that there are whenever the policy changes.
const codedChunks = "coded chunks"

// changeCoding gives the whole tree a policy, and now and then another, until the run ends.
func (c *cluster) changeCoding(random *rand.Rand) {
	ctx, library := c.operator.use()
	for on, first := true, true; on; first = false {
		policy := fs.Coding{Data: 1 + random.IntN(min(c.servers-2, 3)), Parity: 2, Compress: random.IntN(2) == 0, After: workload.Pick(random, 0, 0, 5*time.Second)}
		if c.fills {
			policy.Data, policy.After = 2, 0 // A full cluster has no room for a costlier one.
		} else if !first && random.IntN(5) == 0 {
			policy = fs.Coding{}
		}
		c.Logf("set the policy %+v", policy)
		c.must(library.SetCoding(ctx, ".", policy))
		on = c.Sleep(20*time.Second + workload.UpTo(random, time.Minute))
		status, _ := c.status()
		c.Count(codedChunks, int(status.Coding.Chunks))
	}
}

// keepColdFiles has files that are left alone for long enough to be coded, and that shrink. It reads them, and now and then changes one.
func (c *cluster) keepColdFiles(random *rand.Rand) {
	files := map[string][]byte{}
	for c.Sleep(workload.UpTo(random, 2*time.Second)) {
		if c.fills {
			continue
		}
		var err error
		if name := fmt.Sprint("cold", random.IntN(6)); files[name] != nil && random.IntN(8) > 0 {
			err = c.library.expect(name, files[name])
			c.Count("cold files read", 1)
		} else {
			files[name] = bytes.Repeat(fmt.Appendln(nil, random.Uint64()), 1+random.IntN(10_000))
			for i := 0; i < len(files[name]); i += 1 + random.IntN(20) {
				files[name][i] = byte(random.Uint32())
			}
			err = c.steady.write(name, files[name])
		}
		if err != nil {
			c.Failf("cold files: %v", err)
		}
	}
}

// awaitCoded checks that the backlog is worked off.
func (c *cluster) awaitCoded() error {
	return c.await("coding to finish", func() error {
		if status, err := c.status(); err != nil || status.Coding.Backlog > 0 || status.Chunks.UnderReplicated > 0 {
			return fmt.Errorf("%+v, %w", status, err)
		}
		return nil
	})
}

// code has the file kept coded, with a code that nothing else has, and returns its chunk.
func (c *cluster) code(policy fs.Coding) (chunk uint64, err error) {
	ctx, library := c.operator.use()
	if err := library.SetCoding(ctx, "kept", policy); err != nil {
		return 0, err
	}
	err = c.await("the file to be coded", func() error {
		extent, err := c.extentOfKept()
		if chunk = extent.Chunk; err != nil || len(extent.Replicas) > 1 {
			return fmt.Errorf("it has the extent %+v, %w", extent, err)
		}
		return c.checkWhole(chunk)
	})
	return chunk, err
}

func (c *cluster) checkWhole(chunk uint64) error {
	ctx, library := c.operator.use()
	if health, err := library.CheckChunk(ctx, chunk, false); err != nil || len(health.Good) < health.Wanted {
		return fmt.Errorf("%+v, %w", health, err)
	}
	return nil
}

// onShard does something to each file of one shard of a coded chunk.
func (c *cluster) onShard(chunk uint64, index int, do func(handle uint64, r replica) error) error {
	handle, err := chunk+1+uint64(index), errors.New("the shard has no file")
	for _, n := range c.chunkservers {
		if r, ok := n.replicas()[handle]; ok {
			err = do(handle, r)
		}
	}
	return err
}

func removeShard(_ uint64, r replica) error { return removeReplica(nil, r) }

// forge gives a shard a wrong block with the right checksum, as a chunkserver with bad memory might.
func forge(handle uint64, r replica) error {
	f, err := r.disk.Open(func(string, string) error { return nil }).OpenFile(r.name, os.O_RDWR)
	if err != nil {
		return err
	}
	block := make([]byte, wire.BlockSize)
	_, dataErr := f.WriteAt(block, dataStart)
	_, sumErr := f.WriteAt(chunkio.AppendSums(nil, handle, 0, block), wire.BlockSize)
	return errors.Join(dataErr, sumErr, f.Sync(), f.Close())
}

// The lost shard is rebuilt from the next, which is wrong.
func findsWrongShard(c *cluster, kept []byte) error {
	chunk, err := c.code(fs.Coding{Data: 1, Parity: 3})
	if err == nil {
		err = cmp.Or(c.onShard(chunk, 1, forge), c.onShard(chunk, 0, removeShard))
	}
	if err != nil {
		return err
	}
	return cmp.Or(c.await("the shard to be rebuilt", func() error { return c.checkWhole(chunk) }), c.steady.expect("kept", kept))
}

func readsRemains(c *cluster, kept []byte) error {
	chunk, err := c.code(fs.Coding{Data: 3, Parity: 1})
	if err == nil {
		err = cmp.Or(c.onShard(chunk, 1, removeShard), c.onShard(chunk, 3, removeShard))
	}
	if err == nil {
		err = failsWith(func() error { return c.steady.expect("kept", kept) }, fs.ErrUnavailable)
	}
	if err != nil {
		return err
	}
	ctx, library := c.library.use()
	f, err := library.OpenFile(ctx, "kept", os.O_RDWR, 0)
	if err != nil {
		return err
	}
	span := int(wire.SpanOf(uint32(len(kept)), 3))
	for _, at := range []int{0, 2 * span} {
		got := make([]byte, min(span, len(kept)-at))
		if _, err := f.ReadAt(got, int64(at)); err != nil || !bytes.HasPrefix(kept[at:], got) {
			return fmt.Errorf("the bytes from %d on are lost with the others: %w", at, err)
		}
	}
	// Once the lost range is written again, the rest is moved out, and the cluster heals.
	_, err = f.WriteAt(kept[span:2*span], int64(span))
	return cmp.Or(err, f.Close(), c.awaitHealthy(), c.steady.expect("kept", kept))
}
