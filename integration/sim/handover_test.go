package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/workload"
)

// TestHandover passes one session from client to client, as remounts do, each time just after a fault has begun.
func TestHandover(t *testing.T) {
	first := cmp.Or(*firstSeed, 1+rand.Uint64N(1e9))
	for seed := first; seed < first+max(*seeds/6, 2); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				h := &history{seed: seed}
				c := newCluster(t, h)
				defer c.shutDown()
				err := c.boot()
				if err == nil {
					err = handOverUnderFaults(c, rand.New(rand.NewPCG(seed, 1)))
				}
				if err != nil {
					h.fail(err.Error())
				}
				if h.failed() {
					t.Error(h.save())
				}
			})
		})
	}
}

// relay is the client that has a session now, with a file that it has locked and appends to.
type relay struct {
	ctx    context.Context
	config vfs.Config
	client *vfs.Client
	file   *vfs.File
}

// pass fails if the client does not come to rest within a second. The old one then goes on.
func (r *relay) pass() (err error) {
	brief, cancel := context.WithTimeout(r.ctx, time.Second)
	defer cancel()
	var handover *vfs.Handover
	if err := r.client.HandOver(brief, func(h *vfs.Handover) error { handover = h; return nil }); err != nil {
		return err
	}
	var files map[uint64]*vfs.File
	r.client, files, err = vfs.Resume(r.ctx, r.config, handover, func(*vfs.Client) vfs.Observer { return nil })
	r.file = files[r.file.ID()]
	return err
}

func handOverUnderFaults(c *cluster, random *rand.Rand) (err error) {
	machine, root := c.newNode("relay"), &wire.Cred{Checked: true}
	r := &relay{ctx: machine.Start(), config: vfs.Config{Masters: c.founders, Keys: c.keys, Writeback: c.Seed%2 == 0}}
	r.config.Logger = machine.logger(r.ctx)
	if r.client, err = vfs.Dial(r.ctx, r.config); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.client.Close()) }()
	if r.file, _, err = r.client.Create(r.ctx, root, &wire.Create{Parent: wire.RootIno, Name: []byte("log"), Mode: syscall.S_IFREG | 0o666}, true); err != nil {
		return err
	}
	lock := &wire.Lock{Owner: 1, Flock: true, Type: wire.Lock_EXCLUSIVE, Last: math.MaxInt64}
	if err := r.file.TryLock(r.ctx, lock); err != nil {
		return err
	}
	var want []byte
	passed := 0
	for round := range 40 {
		record := fmt.Appendln(nil, "record", round)
		if _, err := r.file.Append(r.ctx, record); err != nil {
			return err
		}
		want = append(want, record...)
		end := workload.Pick(random,
			func() func() { return func() {} },
			func() func() { return kill(random, c.leader()) },
			func() func() { return kill(random, workload.Pick(random, c.chunkservers...)) },
			func() func() { return c.network.Cut(c.leader().Machine, machine.Machine) },
			func() func() {
				reset := time.AfterFunc(workload.UpTo(random, 5*c.syncTime), func() { c.network.Reset(machine.Machine) })
				return func() { reset.Stop() }
			},
		)()
		err := r.pass()
		if c.Logf("handover %d: %v", round, err); err == nil {
			passed++
		}
		end()
		if err := cmp.Or(r.file.Sync(r.ctx), c.steady.expect("log", want), c.awaitHealthy()); err != nil {
			return err
		}
	}
	if passed < 5 {
		return fmt.Errorf("only %d handovers were made", passed)
	}
	return r.checkLock(lock)
}

// checkLock checks that the lock is held, and that the client knows it well enough to give it up.
func (r *relay) checkLock(lock *wire.Lock) error {
	other, err := vfs.Dial(r.ctx, r.config)
	if err != nil {
		return err
	}
	defer other.Close()
	f, _, err := other.Open(r.ctx, nil, r.file.Ino(), false)
	if err != nil {
		return err
	} else if err := f.TryLock(r.ctx, lock); !errors.Is(err, wire.Kind_LOCKED) {
		return fmt.Errorf("taking the lock from another client gives %q", fmt.Sprint(err))
	}
	return cmp.Or(r.file.UnlockOwn(r.ctx), f.TryLock(r.ctx, lock))
}
