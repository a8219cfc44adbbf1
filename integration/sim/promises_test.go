package sim

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// A promise is one of docs/guarantees.md that the workloads cannot check, because
// they allow no error and wait for no timer. It runs on a cluster at rest, which has
// a file called kept with the given bytes.
type promise struct {
	name  string
	check func(c *cluster, kept []byte) error
}

var promises = []promise{
	{"writes are committed within a second", commitsUnasked},
	{"an outage is an error, and passes", survivesOutage},
	{"one good copy of each block is enough", mendsFromPieces},
	{"the last copy stays", keepsLastCopy},
	{"full disks are an error, and pass", refusesWhenFull},
	{"an expired client is told", tellsOfExpiry},
	{"a cache ends with its lease", dropsCache},
	{"a wrong shard is not spread", findsWrongShard},
	{"what is left of a stripe can be read", readsRemains},
	{"a small write outlives the loss of all power", survivesPowerLoss},
	{"a backup has the small writes that no chunkserver has", restoresSmallWrites},
}

const callTimeout = time.Minute

// checkPromises checks one, which the seed picks.
func (c *cluster) checkPromises() error {
	p, kept := promises[c.Seed%uint64(len(promises))], make([]byte, wire.MaxInline+wire.BlockSize) // It goes straight to chunkservers.
	_, _ = rand.NewChaCha8([32]byte{}).Read(kept)
	if c.fills {
		return nil
	}
	c.Logf("check that %s", p.name)
	c.Count("promises: "+p.name, 1)
	ctx, library := c.operator.use()
	policy, err := library.Coding(ctx, ".")
	if policy.Data > 0 {
		policy.After = time.Hour // New files stay replicated.
	}
	err = cmp.Or(err, library.SetCoding(ctx, ".", policy.Coding), c.operator.write("kept", kept))
	if err == nil {
		err = p.check(c, kept)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return nil
}

func (n *client) write(name string, data []byte) error {
	ctx, library := n.use()
	return library.WriteFile(ctx, name, data, 0o644)
}

// expect checks a file's contents.
func (n *client) expect(name string, want []byte) error {
	ctx, library := n.use()
	got, err := library.ReadFile(ctx, name)
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("the %s reads %d bytes of %s, which are not the %d written", n.Name, len(got), name, len(want))
	}
	return err
}

// writeOpen leaves a new file open, and does not sync it.
func (n *client) writeOpen(name string, data []byte) (*fs.File, error) {
	ctx, library := n.use()
	f, err := library.OpenFile(ctx, name, os.O_RDWR|os.O_CREATE, 0o644)
	if err == nil {
		_, err = f.Write(data)
	}
	return f, err
}

// failsWith checks that a call returns one of some errors, in time.
func failsWith(call func() error, wanted ...error) error {
	began, err := time.Now(), call()
	if took := time.Since(began); took > callTimeout+10*time.Second || !slices.ContainsFunc(wanted, func(w error) bool { return errors.Is(err, w) }) {
		return fmt.Errorf("a call that should fail with %q gave %q after %v", wanted, fmt.Sprint(err), took)
	}
	return nil
}

func commitsUnasked(c *cluster, data []byte) error {
	for _, writer := range []*client{c.victim, c.writeback} {
		if _, err := writer.writeOpen(writer.Name, data[:100]); err != nil {
			return err
		}
		time.Sleep(time.Second + 20*c.syncTime) // A new chunk and a commit take several syncs.
		writer.kill()
		if err := c.steady.expect(writer.Name, data[:100]); err != nil {
			return err
		}
	}
	return nil
}

func survivesOutage(c *cluster, kept []byte) error {
	reader := c.newClient("read-only client", fs.Config{ReadOnly: true})
	if c.history.failed() {
		return nil
	}
	for _, n := range c.masters[:2] {
		n.kill()
	}
	err := failsWith(func() error { return c.steady.write("late", kept) }, fs.ErrUnavailable, fs.ErrUnknownOutcome)
	err = cmp.Or(err, reader.expect("kept", kept))
	for _, n := range c.masters[:2] {
		n.start()
	}
	return cmp.Or(err, c.await("the client to recover", func() error { return c.steady.write("late", kept) }), c.library.expect("late", kept))
}

// flipEverywhere flips a bit in each replica of kept, at the offset in the file that
// where gives for it. Doing so again undoes it.
func (c *cluster) flipEverywhere(extent fs.Extent, where func(replica int) int64) error {
	for _, n := range c.chunkservers {
		if i := slices.Index(extent.Replicas, n.address); i >= 0 {
			r := n.replicas()[extent.Chunk]
			if err := n.Disk().Flip(r.name, dataStart+extent.ChunkOffset+where(i)); err != nil {
				return fmt.Errorf("the replica on %s: %w", n.Name, err)
			}
		}
	}
	return nil
}

func (c *cluster) extentOfKept() (fs.Extent, error) {
	ctx, library := c.operator.use()
	for extent, err := range library.Extents(ctx, "kept", 0) {
		return extent, err
	}
	return fs.Extent{}, errors.New("the file has no extent")
}

func mendsFromPieces(c *cluster, kept []byte) error {
	extent, err := c.extentOfKept()
	if err == nil {
		err = c.flipEverywhere(extent, func(replica int) int64 { return int64(replica) * 4 * wire.BlockSize })
	}
	if err != nil {
		return err
	}
	return cmp.Or(c.steady.expect("kept", kept), c.await("the replicas to be mended", func() error {
		extent, err := c.extentOfKept()
		if err != nil {
			return err
		}
		ctx, library := c.operator.use()
		if health, err := library.CheckChunk(ctx, extent.Chunk, true); err != nil || len(health.Good) < health.Wanted {
			return fmt.Errorf("%+v, %w", health, err)
		}
		return nil
	}), c.library.expect("kept", kept))
}

// Another file shares the chunk, so the cluster heals only if the compactor moves that one out.
func keepsLastCopy(c *cluster, kept []byte) error {
	extent, err := c.extentOfKept()
	if err == nil {
		err = cmp.Or(c.operator.write("beside", kept), c.flipEverywhere(extent, func(int) int64 { return 0 }))
	}
	if err != nil {
		return err
	}
	if err := failsWith(func() error { return c.steady.expect("kept", kept) }, fs.ErrCorrupt); err != nil {
		return err
	}
	time.Sleep(30 * time.Second)
	ctx, library := c.library.use()
	f, err := library.Open(ctx, "kept")
	if err != nil {
		return err
	}
	end := make([]byte, wire.BlockSize)
	if _, err := f.ReadAt(end, int64(len(kept)-len(end))); err != nil || !bytes.HasSuffix(kept, end) {
		return fmt.Errorf("the undamaged end of a file is lost: %w", err)
	}
	return cmp.Or(f.Close(), library.Remove(ctx, "kept"), c.steady.expect("beside", kept))
}

func refusesWhenFull(c *cluster, kept []byte) error {
	var ends []func()
	for _, n := range c.chunkservers {
		space := n.Disk().Space()
		n.Disk().SetSpace(host.Filesystem{Size: space.Size})
		ends = append(ends, func() { n.Disk().SetSpace(space) })
	}
	large := bytes.Repeat(kept, 2*wire.FrameSize/len(kept)) // More than an open chunk may have in reserve.
	err := cmp.Or(failsWith(func() error { return c.steady.write("large", large) }, fs.ErrNoSpace), c.library.expect("kept", kept))
	together(ends...)()
	if err = cmp.Or(err, c.await("room", func() error { return c.steady.write("large", large) }), c.library.expect("large", large)); err != nil {
		return err
	}
	ctx, library := c.operator.use()
	if err := cmp.Or(library.Mkdir(ctx, "limited", 0o755), library.SetQuota(ctx, "limited", fs.Quota{Bytes: 1000})); err != nil {
		return err
	}
	return failsWith(func() error { return c.steady.write("limited/large", large) }, fs.ErrQuota)
}

func tellsOfExpiry(c *cluster, kept []byte) error {
	ctx, _ := c.victim.use()
	f, err := c.victim.writeOpen("kept", kept[:1])
	if err == nil {
		err = cmp.Or(f.Lock(ctx, fs.Lock{}), f.Sync())
	}
	if err != nil {
		return err
	}
	heal := c.isolate(nil, c.victim.node)
	if _, err := f.WriteAt([]byte("written under a lock that is then lost"), 0); err != nil {
		return err
	}
	ctx, library := c.steady.use()
	rival, err := library.OpenFile(ctx, "kept", os.O_RDWR, 0)
	if err == nil {
		err = rival.Lock(ctx, fs.Lock{})
	}
	heal()
	return cmp.Or(err, failsWith(f.Sync, fs.ErrExpired), c.steady.expect("kept", kept))
}

func dropsCache(c *cluster, kept []byte) error {
	ctx, cached := c.victim.use()
	if _, err := cached.Stat(ctx, "late"); !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("a file that was never made gives %w", err)
	}
	defer c.isolate(nil, c.victim.node)()
	if err := c.steady.write("late", kept); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return failsWith(func() error {
		_, err := cached.Stat(ctx, "late")
		return err
	}, context.DeadlineExceeded)
}
