package queue

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/cache"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/vfs/internal/session"
	"github.com/gfs/gfs/fs/wire"
)

const root, firstIno = wire.RootIno, 100

// fixture is a Queue with a scripted master, which has an empty root and no chunkservers.
// The monitor's lock guards it, and a test holds that.
type fixture struct {
	*Queue
	t       *testing.T
	session *session.Session
	lapsed  bool // The lease has run out.
	credit  uint64
	refuses string // The master fails the operation that is described so.

	sent   []string // It has the commands so far, each as its operations.
	losses []error
}

func run(t *testing.T, writeback bool, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f, mon := &fixture{t: t, session: &session.Session{}}, monitor.New(time.Minute, slog.New(slog.DiscardHandler))
		defer mon.Enter().Unlock()
		defer mon.Close()
		inodes := cache.New(master{f}.Coherent, Pinned)
		inodes.FillPage("", &wire.Reply{Dir: &wire.Attr{Ino: root, Mode: syscall.S_IFDIR | 0o777, Nlink: 2}}, 0)
		f.Queue = New(mon, master{f}, inodes, Config{
			Buffers: 1 << 20, Writeback: writeback, ReadOnly: func() bool { return false },
			OnLoss: func(_ *Node, err error) bool { f.losses = append(f.losses, err); return false },
		})
		test(f)
	})
}

// master implements Conn.
type master struct{ *fixture }

func (m master) Current() *session.Session { return m.session }
func (m master) Credit() uint64            { return m.credit }
func (m master) Coherent() bool            { return !m.lapsed }

func (m master) Run(ctx context.Context, _ *session.Session, op *wire.Op, learn func([]*wire.Result)) (*wire.Result, error) {
	if op.GetAllocate() != nil {
		m.mon.Sleep(ctx, 10*time.Second)
		return nil, cmp.Or(context.Cause(ctx), error(wire.Kind_NO_SPACE))
	}
	results, _, _ := m.Commit([]*wire.Op{op}, nil)
	learn(results)
	return results[0], results[0].Failure.Err()
}

func (m master) Commit(ops []*wire.Op, _ func(error)) (results []*wire.Result, _ chan struct{}, _ error) {
	var command []string
	for _, op := range ops {
		result := &wire.Result{Value: firstIno}
		if command = append(command, describe(op)); describe(op) == m.refuses {
			result.Failure = wire.Fail(wire.Kind_IO)
		}
		results = append(results, result)
	}
	m.sent = append(m.sent, strings.Join(command, ", "))
	return results, nil, nil
}

func describe(op *wire.Op) string {
	switch lease := op.GetLease(); {
	case lease.GetReserve():
		return "reserve"
	case lease.GetRelease():
		return "release"
	case lease != nil:
		return "delegate"
	case op.GetCreate() != nil:
		return "create " + string(op.GetCreate().Name)
	}
	return strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", op.Op), "*wire.Op_"))
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// create returns a new file in the root, or nil if it could not be queued.
func (f *fixture) create(name string) *Node {
	op := &wire.Create{Parent: root, Name: []byte(name), Mode: syscall.S_IFREG | 0o644}
	_, err := f.Create(f.t.Context(), nil, op)
	f.must(err)
	return f.cache.Nodes[op.Ino]
}

func (f *fixture) write(n *Node, text string, offset uint64) *Change {
	ch, _, err := f.Write(f.t.Context(), nil, n, 1, []byte(text), offset, false)
	f.must(err)
	return ch
}

// expect lets time pass, and checks the commands that were sent since it was last called.
func (f *fixture) expect(after time.Duration, want ...string) {
	f.t.Helper()
	f.mon.Sleep(f.t.Context(), after)
	f.Tick()
	if f.mon.Sleep(f.t.Context(), time.Millisecond); !slices.Equal(f.sent, want) {
		f.t.Errorf("it sent %q, want %q", f.sent, want)
	}
	f.sent = nil
}

func TestPredictedChangesShowAtOnceAndShareACommit(t *testing.T) {
	run(t, false, func(f *fixture) {
		a, _ := f.create("a"), f.create("b")
		f.SetAttr(nil, &wire.SetAttr{Ino: a.Ino, Mode: new(uint32(0o600))})
		if ino, known := f.Lookup(f.cache.Node(root), "a"); !known || ino != firstIno || f.Attr(a).Mode&0o777 != 0o600 {
			f.t.Errorf("a is inode %d with %v", ino, f.Attr(a))
		}
		f.expect(0, "delegate", "reserve")
		if f.expect(maxDelay, "create a, create b, setattr"); Pinned(a) || a.Local.Uncommitted || !f.Idle() {
			f.t.Error("something is left of the changes")
		}
		f.expect(delegationIdle, "release")
	})
}

func TestOnlyACertainResultIsPredicted(t *testing.T) {
	for name, spoil := range map[string]func(*fixture){
		"the name exists":     func(f *fixture) { f.create("b") },
		"the lease has ended": func(f *fixture) { f.lapsed = true },
		"it was recalled":     func(f *fixture) { f.Recall(f.cache.Node(root)) },
		"the client closes":   func(f *fixture) { f.Draining = true },
		"a quota is near":     func(f *fixture) { f.heedQuota(&wire.Attr{Parent: root, Room: new(uint64(1))}) },
	} {
		run(t, false, func(f *fixture) {
			f.create("a")
			if spoil(f); f.create("b") != nil {
				f.t.Errorf("a create is queued though %s", name)
			}
		})
	}
}

func TestARecallAndADirectCommandGoBehindQueuedChanges(t *testing.T) {
	run(t, false, func(f *fixture) {
		f.create("a")
		_, err := f.Direct(f.t.Context(), &wire.Op{Op: &wire.Op_Rename{Rename: &wire.Rename{}}}, root)
		f.must(err)
		f.expect(0, "delegate", "reserve", "create a", "rename")
		f.create("b")
		f.Recall(f.cache.Node(root))
		f.expect(0, "create b, release")
	})
}

func TestUnstoredDataHoldsUpOtherFilesOnlyWithWriteback(t *testing.T) {
	for writeback, want := range map[bool]string{false: "create a, create b", true: "create a"} {
		run(t, writeback, func(f *fixture) {
			a := f.create("a")
			f.write(a, "data", 0)
			f.CloseFile(a)
			f.create("b")
			f.expect(maxDelay+1, "delegate", "reserve", want)
		})
	}
}

func TestALostWriteTakesTheLaterOnesWithIt(t *testing.T) {
	run(t, false, func(f *fixture) {
		n := f.cache.Node(2)
		f.write(n, "one", 0)
		first := f.All()[0]
		f.mon.Sleep(f.t.Context(), time.Second)
		second := f.write(n, "two", 3)
		if size := n.Local.WithWrites(&wire.Attr{}).Size; size != 6 {
			f.t.Errorf("the size is %d", size)
		}
		f.must(f.Await(f.t.Context(), first))
		if patches, _ := n.Local.Patches(0, 6); second.Err() != wire.Kind_NO_SPACE || patches != nil || f.losses == nil {
			f.t.Errorf("the second write has %v; reads see %v; writers heard %v", second.Err(), patches, f.losses)
		}
		f.must(f.Await(f.t.Context(), second))
		if f.expect(0); f.uploader.Buffered != 0 {
			f.t.Error("the buffers are not freed")
		}
	})
}

func TestWritebackReportsAnUnheardLossOnce(t *testing.T) {
	run(t, true, func(f *fixture) {
		f.refuses = "create a"
		f.create("a")
		if first, second := f.SyncNames(f.t.Context()), f.SyncNames(f.t.Context()); wire.KindOf(first) != wire.Kind_IO || second != nil {
			f.t.Errorf("got %v, then %v", first, second)
		}
	})
}

func TestNothingOfAnExpiredSessionIsSent(t *testing.T) {
	run(t, false, func(f *fixture) {
		a := f.create("a")
		f.expect(0, "delegate", "reserve")
		f.Expire()
		f.session.Expired, f.session = true, &session.Session{}
		if f.expect(delegationIdle * 2); f.Attr(a) != nil || !slices.Equal(f.losses, []error{wire.Kind_EXPIRED}) {
			f.t.Errorf("the file has %v, and its writers heard %v", f.Attr(a), f.losses)
		}
		f.create("b")
		f.expect(0, "delegate", "reserve")
	})
}
