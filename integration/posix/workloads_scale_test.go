//go:build workloads

package posix

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

var files = flag.Int("files", 1_000_000, "how many files the tests of scale make")

// resident returns a process's memory in MiB.
func (p pair) resident(process *cluster.Process) (mib int) {
	_, rest, _ := strings.Cut(p.read(fmt.Sprintf("/proc/%d/status", process.Pid())), "RssAnon:")
	p.must(second(fmt.Sscan(rest, &mib)))
	return mib >> 10
}

func TestWorkloadMemoryStaysFlat(t *testing.T) {
	const rounds, noiseMiB = 20, 24
	c := cluster.Start(t, cluster.Options{})
	m := c.Mount("--writeback")
	p := pair{t, m.Path, m.Path}
	client := c.Client()
	memory := map[*cluster.Process][]int{}
	for round := range rounds {
		dir := fmt.Sprint(p.a, "/", round)
		p.must(os.Mkdir(dir, 0o755))
		p.fill(dir, *files/rounds)
		f := p.open(dir, os.O_RDONLY)
		p.drain(f)
		p.must(unix.Rmdir(dir), f.Sync(), f.Close())
		p.must(second(client.EmptyTrash(t.Context())))
		cluster.Eventually(t, "the inodes to be freed", func() bool { return c.Leader().Metric("gfs_master_inodes") == 1 })
		for _, process := range append(c.Daemons()[:len(c.Masters)], m.Process) {
			memory[process] = append(memory[process], p.resident(process))
		}
	}
	for process, mib := range memory {
		t.Logf("MiB of %s after each round: %v", process.Name, mib)
		// The least of the last quarter, since garbage comes and goes.
		if early, late := slices.Max(mib[:rounds/4]), slices.Min(mib[rounds*3/4:]); late > early+noiseMiB {
			t.Errorf("%s grows from %d to %d MiB", process.Name, early, late)
		}
	}
}

func TestWorkloadHugeDirectory(t *testing.T) {
	const makers, boundMiB = 16, 320
	c := cluster.Start(t, cluster.Options{})
	reader := c.Mount()
	p, client := pair{t, c.Mount("--writeback").Join("huge"), reader.Join("huge")}, c.ClientWith(fs.Config{Writeback: true})
	p.must(client.Mkdir(t.Context(), "huge", 0o755))
	began := time.Now()
	p.together(makers, func(p pair, first int) { // Linux would make one name of a directory at a time.
		for n := first; n < *files; n += makers {
			p.must(client.WriteFile(t.Context(), fmt.Sprint("huge/stay", n), nil, 0o644))
		}
	})
	p.must(client.Close())
	t.Logf("made %d names in %v", *files, time.Since(began))
	began = time.Now()
	p.listWhileChanging(*files, 2000)
	t.Logf("listed them in %v, and the mount has %d MiB", time.Since(began), p.resident(reader.Process))
	began, peak := time.Now(), 0
	names, err := os.ReadDir(p.b)
	p.must(err)
	for i, name := range names {
		if p.must(second(name.Info())); i%10_000 == 0 {
			peak = max(peak, p.resident(reader.Process))
		}
	}
	t.Logf("listed them and read their attributes in %v, with at most %d MiB", time.Since(began), peak)
	if peak > boundMiB {
		t.Errorf("the mount took more than %d MiB; before Linux 6.18 it cannot have the kernel forget inodes", boundMiB)
	}
}

func TestWorkloadLockLimit(t *testing.T) {
	const limit, owners = 65536, 256
	c := cluster.Start(t, cluster.Options{})
	p := pair{t, c.Mount().Path, c.Mount().Path}
	held := make([]*os.File, owners)
	for i := range held {
		held[i] = p.open(fmt.Sprint(p.a, "/", i), os.O_RDWR|os.O_CREATE)
	}
	p.together(owners, func(p pair, i int) {
		for n := range int64(limit / owners) {
			p.must(lockRange(held[i], unix.F_OFD_SETLK, unix.F_WRLCK, 2*n, 1))
		}
	})
	p.gives("one more", tryFlock(held[0], unix.LOCK_EX), unix.ENOLCK)
	p.must(tryFlock(p.open(p.b+"/1", os.O_RDONLY), unix.LOCK_EX))
	p.must(lockRange(held[0], unix.F_OFD_SETLK, unix.F_UNLCK, 0, 1), tryFlock(held[0], unix.LOCK_EX))
}
