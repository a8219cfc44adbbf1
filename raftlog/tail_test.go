package raftlog

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/host/simhost"
)

// crashing is a store that is reopened with entries in its tail, as after a crash.
type crashing struct {
	*store
	t    *testing.T
	dir  string
	want []*raft.Log
	term uint64
}

func newCrashing(t *testing.T) *crashing {
	t.Parallel()
	c := &crashing{t: t, dir: t.TempDir()}
	must(t, c.open())
	t.Cleanup(c.crash)
	return c
}

func (c *crashing) open() (err error) {
	c.store, err = openStore(c.t.Context(), host.Local.Disk, c.dir, nil, func(err error) { c.t.Error(err) }, func(uint64) bool { return false })
	return err
}

func (c *crashing) crash() {
	if c.store != nil {
		must(c.t, c.close())
		c.store = nil
	}
}

// add appends an entry for each size, each in a term of its own.
func (c *crashing) add(sizes ...int) {
	from := len(c.want)
	for _, size := range sizes {
		c.term++
		data := encodeEntry(firstLevel, c.term, [][]byte{bytes.Repeat([]byte{'x'}, size)})
		c.want = append(c.want, &raft.Log{Index: uint64(len(c.want) + 1), Term: c.term, Data: data})
	}
	must(c.t, c.StoreLogs(c.want[from:]))
}

func (c *crashing) check() {
	c.t.Helper()
	if last, err := c.LastIndex(); err != nil || last != uint64(len(c.want)) {
		c.t.Fatalf("the log ends at %d, not %d (%v)", last, len(c.want), err)
	}
	for _, want := range c.want {
		var got raft.Log
		must(c.t, c.GetLog(want.Index, &got))
		if got.Term != want.Term || !bytes.Equal(got.Data, want.Data) {
			c.t.Fatalf("entry %d is of term %d, not %d, or has other data", want.Index, got.Term, want.Term)
		}
	}
}

func (c *crashing) restart() {
	c.t.Helper()
	c.crash()
	must(c.t, c.open())
	c.check()
}

func (c *crashing) zero(at int) {
	file, err := os.OpenFile(filepath.Join(c.dir, tailName), os.O_WRONLY, 0)
	must(c.t, err)
	defer file.Close()
	_, err = file.WriteAt(make([]byte, 512), int64(at))
	must(c.t, err)
}

func TestTailAndBoltAreOneLogAcrossCrashes(t *testing.T) {
	c, seed := newCrashing(t), rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range 150 {
		switch n := random.IntN(20); {
		case n < 2 && len(c.want) > 0:
			keep := max(0, len(c.want)-1-random.IntN(8))
			must(t, c.DeleteRange(uint64(keep+1), uint64(len(c.want))))
			c.want = c.want[:keep]
		case n < 6:
			c.restart()
		case n < 8:
			c.add(random.IntN(tailSize * 2 / 3))
		default:
			c.add([]int{random.IntN(100), random.IntN(2 * tailPage)}[:1+n%2]...)
		}
	}
	c.check()
}

func TestDeletedEntriesDoNotComeBackFromTheTail(t *testing.T) {
	c := newCrashing(t)
	for range 4 {
		c.add(1)
	}
	must(t, c.DeleteRange(2, 4))
	c.want = c.want[:1]
	c.restart()
	c.add(1) // This overwrites the first record, and the others seem to follow on.
	c.restart()
}

func TestTornRecordCostsOnlyItself(t *testing.T) {
	c := newCrashing(t)
	c.add(1)
	for sector := 0; sector < 2*tailPage; sector += 512 {
		c.add(1)
		at := c.used
		c.add(2 * tailPage)
		c.zero(at + sector)
		c.want = c.want[:len(c.want)-1]
		c.restart()
	}
}

func TestCrashBetweenMovingEntriesAndTheNewRound(t *testing.T) {
	c := newCrashing(t)
	c.add(1)
	c.add(1, 1)
	round := c.round
	c.add(tailSize)
	must(t, c.SetUint64(roundKey, round))
	c.restart()
	c.add(1)
	c.restart()
}

func TestDamagedTailIsAClearError(t *testing.T) {
	c := newCrashing(t)
	for range 3 {
		c.add(1)
	}
	c.crash()
	c.zero(0)
	wantError(t, c.open(), "log.tail has a bad record at byte 0")
	must(t, os.Remove(filepath.Join(c.dir, tailName)))
	wantError(t, c.open(), "log.tail is missing")
}

func TestBoltThatLostItsLastTransactionIsAClearError(t *testing.T) {
	c := newCrashing(t)
	c.add(1)
	c.add(1)
	must(t, c.emptyTail())
	c.add(1)
	must(t, c.SetUint64(roundKey, c.round-1))
	c.crash()
	wantError(t, c.open(), "older than log.tail")
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte("short"))
	f.Add([]byte("index...term....tdata"))
	f.Fuzz(func(t *testing.T, item []byte) {
		decodeRecord(1, append(bytes.Clone(item), make([]byte, lengthSize)...))
		// A sound checksum lets the item reach the checks behind it.
		body := encodeEntry(firstLevel, 1, [][]byte{item})
		record := append([]byte{byte(len(body)), byte(len(body) >> 8), byte(len(body) >> 16), 0}, body...)
		entries, size := decodeRecord(1, record)
		if (size > 0) != (len(item) >= itemHeader) || size > 0 && !bytes.HasPrefix(encodeRecord(1, entries), record) {
			t.Errorf("%x decodes to %v in %d bytes", record, entries, size)
		}
	})
}

func TestRecordWhoseSyncFailedIsMadeDurableAtTheNextStart(t *testing.T) {
	disk, dir, failing := simhost.NewDisk(), t.TempDir(), false
	start := func() *tailed {
		log := &tailed{bolt: bolt{path: filepath.Join(dir, logName), disk: disk.Open(func(op, _ string) error {
			if failing && op == "sync" {
				return syscall.EIO
			}
			return nil
		})}}
		must(t, errors.Join(log.disk.MkdirAll(dir), log.open()))
		must(t, log.openTail(dir))
		for parent := dir; parent != "/"; parent = filepath.Dir(parent) {
			must(t, log.disk.SyncDir(filepath.Dir(parent)))
		}
		return log
	}
	entry := func(index uint64) []*raft.Log { return []*raft.Log{{Index: index, Term: 1}} }
	log := start()
	must(t, log.StoreLogs(entry(1)))
	if failing = true; log.StoreLogs(entry(2)) == nil {
		t.Fatal("the sync did not fail")
	}
	must(t, log.Close())
	failing = false
	log = start()
	must(t, errors.Join(log.StoreLogs(entry(3)), log.Close()))
	disk = disk.AfterPowerLoss(rand.New(rand.NewPCG(1, 0)))
	log = start()
	defer log.Close()
	must(t, log.GetLog(2, new(raft.Log)))
}
