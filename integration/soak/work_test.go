//go:build soak

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// Each of the two users keeps 410 MiB on average, which makes 80% of the capacity.
const (
	largeFiles, largeSize   = 8, 50 * mib
	smallFiles, smallBlocks = 450, 8 // A small file has up to smallBlocks.
	logBlocks               = 4 * mib / blockSize
	snapshotTime            = 15 * time.Second
	// pause is the time between the steps on small files and logs. Overwrites have none.
	pause = 20 * time.Millisecond
)

// user works in a directory of its own. It writes through one mount, and checks through
// the other. Its three steps share nothing but the meter, so they may run side by side.
type user struct {
	dir            string
	writer, reader *cluster.Mount
	client         *fs.Client
	meter          *meter

	large      []*model
	files      []*os.File // Those of large.
	snapshot   *model
	snapshotAt time.Time

	small []*model
	made  int

	log *model
}

// fill makes the files that the user starts with.
func (u *user) fill(t *testing.T) {
	must(t, os.Mkdir(u.writer.Join(u.dir), 0o755))
	for i := range largeFiles {
		m, f := create(t, u.writer, fmt.Sprint(u.dir, "/large", i), largeSize)
		u.large, u.files = append(u.large, m), append(u.files, f)
	}
	for range smallFiles {
		must(t, u.makeSmall())
	}
	u.log = &model{name: u.dir + "/log"}
	must(t, u.log.append(u.writer, 1))
	must(t, u.takeSnapshot())
}

// stepLarge overwrites a range and syncs it, and reads another. One in four is longer than a block.
func (u *user) stepLarge() error {
	i, n := rand.N(largeFiles), 1
	if rand.N(4) == 0 {
		n += rand.N(pieceBlocks)
	}
	m, f := u.large[i], u.files[i]
	err := u.meter.do(n, func() error {
		if err := m.write(f, rand.N(len(m.seeds)-n+1), n); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		return err
	} else if err := m.check(u.reader, rand.N(len(m.seeds)-n+1), n); err != nil || time.Since(u.snapshotAt) < snapshotTime {
		return err
	} else if err := u.snapshot.checkAll(u.reader); err != nil {
		return err
	} else if err := u.client.DeleteSnapshot(context.Background(), u.snapshot.name); err != nil {
		return err
	}
	return u.takeSnapshot()
}

// takeSnapshot takes one of a single large file, since there is no room to keep them all twice.
func (u *user) takeSnapshot() error {
	m := u.large[rand.N(largeFiles)]
	u.snapshot, u.snapshotAt = &model{u.dir + "/snapshot", slices.Clone(m.seeds)}, time.Now()
	return u.client.Snapshot(context.Background(), m.name, u.snapshot.name, true)
}

func (u *user) makeSmall() error {
	m, n := &model{name: fmt.Sprint(u.dir, "/small", u.made)}, 1+rand.N(smallBlocks)
	u.small, u.made = append(u.small, m), u.made+1
	return u.meter.do(n, func() error { return m.append(u.writer, n) })
}

// stepSmall checks a small file, deletes it and makes another.
func (u *user) stepSmall() error {
	time.Sleep(pause)
	i := rand.N(len(u.small))
	m := u.small[i]
	u.small = slices.Delete(u.small, i, i+1)
	if err := u.meter.do(0, func() error { return m.checkAll(u.reader) }); err != nil {
		return err
	} else if err := u.meter.do(0, func() error { return os.Remove(u.writer.Join(m.name)) }); err != nil {
		return err
	}
	return u.makeSmall()
}

// stepLog appends to the log. It first checks and deletes one that is full.
func (u *user) stepLog() error {
	time.Sleep(pause)
	if len(u.log.seeds) >= logBlocks {
		if err := u.log.checkAll(u.reader); err != nil {
			return err
		} else if err := os.Remove(u.writer.Join(u.log.name)); err != nil {
			return err
		}
		u.log.seeds = nil
	}
	return u.meter.do(1, func() error { return u.log.append(u.writer, 1) })
}

// models returns all that the user should have.
func (u *user) models() []*model { return slices.Concat(u.large, u.small, []*model{u.snapshot, u.log}) }
