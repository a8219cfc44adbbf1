package namespace

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the model test's first seed")
	seeds     = flag.Uint64("seeds", 10, "how many seeds the model test tries")
	steps     = flag.Int("steps", 600, "steps for each seed")
)

// trial sends random commands to a state and to the model.
type trial struct {
	*model
	t      testing.TB
	random *rand.Rand
	state  *Machine
	// follower gets the same commands, and often restarts from a checkpoint.
	follower *Machine
	seen     map[uint64]*seen
	clients  []*client
	clock    int64
	history  []*wire.Command
	purging  bool // The model frees at once what takes the state many commands.
	topIno   uint64
	planned  []*wire.Op // Upkeep that is carried out later, when it may be out of date.
	tally    map[string]int
}

type client struct {
	session, sequence, acknowledged uint64
	chunk, nextIno                  uint64
	sent                            []*wire.Command
	outcomes                        map[uint64]*wire.Outcome
}

func newTrial(t testing.TB, seed uint64, tally map[string]int) *trial {
	r := &trial{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), state: New(), follower: New(), tally: tally,
		model: &model{sessions: map[uint64]bool{}, trash: map[uint64]*deleted{}, open: map[uint64]uint64{}, disk: map[uint64][]byte{}},
	}
	r.files = map[uint64]*file{wire.RootIno: {
		ino: wire.RootIno, mode: syscall.S_IFDIR | 0o1777, copies: wire.DefaultCopies, mtime: 1,
		kids: map[string]*file{}, xattrs: map[string]string{},
	}}
	setBudgets(t, 1+r.random.IntN(8), 1+r.random.IntN(8))
	setExtentBudget(t, 1+r.random.IntN(3))
	for range 3 {
		r.clients = append(r.clients, r.connect())
	}
	return r
}

func TestAgainstModel(t *testing.T) {
	for level := uint32(wire.FirstLevel); level <= wire.NewestLevel; level++ {
		t.Run(fmt.Sprint("level=", level), func(t *testing.T) { tryLevel(t, level) })
	}
}

func tryLevel(t *testing.T, level uint32) {
	tally := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r := newTrial(t, seed, tally)
			if r.plantQuotas(); level > wire.FirstLevel {
				r.upgrade(level, int(seed%2)**steps/4)
			}
			r.walk(*steps)
			r.deleteEverything()
		})
	}
	t.Log(tally)
	if t.Failed() || *seeds < 8 {
		return
	}
	events := `Create Link Remove Rename SetAttr SetXattr Write Punch Clone Lease SetLock Snapshot SetQuota
		Undelete Discard Purge Collect Relocate EndSession replayed published-later abandoned purged-in-parts
		over-quota within-quota out-of-scope in-scope`
	if level > wire.FirstLevel {
		events += " WriteInline inline-moved Publish RemoveUnchanged Concat published-over published-with-directory Tidy SetWantedCopies raised-while-copying quota-kept quota-brought-back deleted-among-others ranges exclusive saved-ahead"
	}
	for _, event := range strings.Fields(events) {
		if tally[event] == 0 {
			t.Errorf("no seed reached %s", event)
		}
	}
}

// upgrade raises the level after so many steps, or before if a snapshot is being copied.
func (r *trial) upgrade(level uint32, steps int) {
	for i := 0; i < steps && (i < steps/2 || r.copying == nil); i++ {
		r.step()
	}
	if r.copying != nil {
		r.tally["raised-while-copying"]++
	}
	r.send(nil, op(&wire.RaiseLevel{Level: level}))
}

func (r *trial) walk(steps int) {
	var late io.WriterTo
	var want []byte
	for i := range steps {
		if r.step(); i%20 != 0 || r.copying != nil {
			continue
		}
		r.require(late == nil || bytes.Equal(written(r.t, late), want), "later commands reached a checkpoint")
		late, _ = r.state.Checkpoint()
		want = saved(r.t, r.state)
		r.require(bytes.Equal(saved(r.t, r.follower), want), "two masters differ")
		var err error
		r.follower, err = Restore(bytes.NewReader(want))
		r.require(err == nil, "restore: %v", err)
		r.require(bytes.Equal(saved(r.t, r.follower), want), "a restored checkpoint differs")
		err = r.follower.check()
		r.require(err == nil, "after a restore: %v", err)
	}
}

func (r *trial) fail(format string, args ...any) {
	r.t.Helper()
	for _, cmd := range r.history[max(len(r.history)-5, 0):] {
		r.t.Log(cmd)
	}
	r.t.Fatalf(format, args...)
}

func (r *trial) require(ok bool, format string, args ...any) {
	if !ok {
		r.t.Helper()
		r.fail(format, args...)
	}
}

// apply runs a command on both masters, and makes the checks that need no model.
func (r *trial) apply(cmd *wire.Command) *Applied {
	r.history = append(r.history, cmd)
	twins := r.twins(cmd)
	a, b := r.state.Apply(proto.CloneOf(cmd)), r.follower.Apply(proto.CloneOf(cmd))
	for _, judge := range twins {
		judge(a)
	}
	r.require(proto.Equal(a.Outcome, b.Outcome) && wire.KindOf(a.Err) == wire.KindOf(b.Err) &&
		a.Replayed == b.Replayed && slices.Equal(a.Chunks, b.Chunks), "two masters answer %+v and %+v", a, b)
	err := r.state.check()
	r.require(err == nil, "%v", err)
	for _, handle := range a.Chunks {
		if _, ok := r.state.Chunk(handle); !ok {
			delete(r.disk, handle)
		}
	}
	before := r.seen
	if r.seen = r.observe(); a.Replayed {
		r.checkChanges(before, r.seen, nil)
	} else {
		r.checkChanges(before, r.seen, a.Outcome)
	}
	return a
}

// send logs a new command of a client, or of the master if from is nil.
func (r *trial) send(from *client, ops ...*wire.Op) *Applied {
	r.clock++
	cmd := &wire.Command{Time: r.clock, Ops: ops}
	if from != nil {
		from.sequence++
		from.acknowledged = max(from.acknowledged, from.sequence-min(from.sequence, 4))
		cmd.Session, cmd.Sequence, cmd.Acknowledged = from.session, from.sequence, from.acknowledged
	}
	for _, op := range ops {
		op.Time = -r.clock
	}
	wasCopying, first := r.copying != nil, r.state.nextIno
	a := r.apply(cmd)
	for ; errors.Is(a.Err, ErrSaving); r.tally["saved-ahead"]++ {
		a = r.apply(cmd)
	}
	for i, op := range ops {
		c := &call{model: r.model, session: cmd.Session, cred: op.Cred, now: op.Time, result: &wire.Result{Failure: wire.Fail(a.Err)}}
		if a.Err == nil {
			c.result = a.Outcome.Results[i]
		}
		if c.run(op); r.copying != nil && !wasCopying {
			r.topIno = first
		}
		if r.copying != nil && (!wasCopying || op.GetContinueSnapshot() != nil) && !a.Unfinished {
			c = r.finishSnapshot(c.result, a)
		}
		r.agree(c, op)
	}
	if from != nil && a.Err == nil {
		from.sent = append(from.sent, cmd)
	}
	if i := slices.IndexFunc(r.clients, func(c *client) bool { return c.session == a.Session }); i >= 0 && !a.Unfinished {
		r.clients[i].outcomes[a.Sequence] = proto.CloneOf(a.Outcome)
	}
	if !r.purging {
		r.compare()
	}
	return a
}

func (r *trial) agree(c *call, op *wire.Op) {
	kind := c.result.Failure.GetKind()
	if kind != wire.Kind_OK || !c.ok() {
		r.require(slices.Contains(c.refusals, kind), "%v gives %s, want one of %q", op, kind.String(), c.refusals)
		r.require(len(c.result.Changes) == 0, "%v fails, and has changes", op)
		r.tally[kind.String()]++
		return
	}
	r.require(c.result.Value == c.value, "%v gives %d, want %d", op, c.result.Value, c.value)
	r.tally[strings.TrimPrefix(fmt.Sprintf("%T", op.Op), "*wire.Op_")]++
}

func (r *trial) finishSnapshot(result *wire.Result, a *Applied) *call {
	c, top := r.publish(), r.copying.top
	if c.result = result; wire.KindOf(a.Err) == wire.Kind_LEASED {
		return c // It is tried again.
	}
	if c.ok() {
		r.tallyQuotas(top)
	}
	r.copying = nil
	r.adopt(top, r.topIno)
	// How far the top is narrowed has tests of its own.
	got := r.seen[top.ino].attr
	r.require(got.mode&^top.mode == 0 && (top.mode^got.mode)&^0o77 == 0 && (got.uid == top.uid || got.uid == c.cred.Uid), "the top of a snapshot is %+v", got)
	top.mode, top.uid = got.mode, got.uid
	if !c.ok() {
		r.tally["abandoned"]++
	} else if c.now != -r.clock {
		r.tally["published-later"]++
	}
	return c
}

// adopt learns which inode numbers the state gave to a copy.
func (r *trial) adopt(f *file, ino uint64) {
	r.require(r.seen[ino] != nil && (f.ino == ino || f.ino == 0 && r.files[ino] == nil), "a snapshot lacks a file, or links it wrongly: %d", ino)
	f.ino, r.files[ino] = ino, f
	for name, kid := range f.kids {
		r.adopt(kid, r.seen[ino].kids[name])
	}
}

// retry sends an old command again, which must change nothing.
func (r *trial) retry(c *client) {
	if len(c.sent) == 0 {
		return
	}
	cmd := pick(r, c.sent[max(len(c.sent)-6, 0):])
	a := r.apply(cmd)
	switch want := c.outcomes[cmd.Sequence]; {
	case !r.sessions[c.session]:
		r.require(a.Err == wire.Kind_EXPIRED, "an ended session's retry gives %+v", a)
	case cmd.Sequence < c.acknowledged:
		r.require(wire.KindOf(a.Err) == wire.Kind_UNKNOWN_OUTCOME, "a late retry gives %+v", a)
	default:
		r.require(a.Replayed && a.Unfinished == (want == nil) && proto.Equal(a.Outcome, want), "a retry gives %+v, want %v", a, want)
		r.tally["replayed"]++
	}
	r.compare()
}

// purge asks for some inodes to be freed, until those that are orphans are gone.
func (r *trial) purge(inos []uint64) {
	due := func(orphans []uint64) []uint64 {
		return slices.DeleteFunc(orphans, func(ino uint64) bool { return !slices.Contains(inos, ino) })
	}
	r.purging = true
	for r.send(nil, op(&wire.Purge{Inos: inos})); len(due(r.state.Orphans(0, 1<<20))) > 0; r.tally["purged-in-parts"]++ {
		r.send(nil, op(&wire.Purge{Inos: inos}))
	}
	for gone := due(r.orphans()); len(gone) > 0; gone = due(r.orphans()) {
		delete(r.files, gone[0])
	}
	r.purging = false
	r.compare()
}

func (r *trial) deleteEverything() {
	for _, c := range r.clients {
		r.send(nil, op(&wire.EndSession{Session: c.session}))
	}
	r.send(nil, op(&wire.EndSession{}))
	for r.copying != nil {
		r.send(nil, op(&wire.ContinueSnapshot{}))
	}
	for _, dir := range r.snapshotted() {
		for _, name := range slices.Sorted(maps.Keys(dir.snapshots)) {
			r.send(nil, op(&wire.Remove{Parent: wire.OwnSnapshots + dir.ino, Name: []byte(name), What: wire.Remove_SNAPSHOT}))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.root().kids)) {
		what := wire.Remove_TREE
		if r.root().kids[name].readOnly {
			what = wire.Remove_SNAPSHOT
		}
		r.send(nil, op(&wire.Remove{Parent: wire.RootIno, Name: []byte(name), What: what}))
	}
	r.send(nil, op(&wire.Discard{Ids: r.state.OldTrash(r.clock+1, 0, 0, wire.MaxExtents)}))
	setBudgets(r.t, 64, 64)
	for len(r.orphans()) > 0 {
		r.purge(r.orphans())
	}
	for r.state.Untidy() {
		r.send(nil, op(&wire.Tidy{}))
	}
	r.send(nil, op(&wire.Collect{Handles: r.state.Unreferenced(1 << 20)}))
	left := r.state.Counts()
	r.require(left.Inodes == 1 && left.Chunks+left.Trash+left.Sessions+r.state.InlineBytes() == 0 && len(r.disk) == 0, "%+v are left", left)
	r.require(r.state.series.count+r.state.touched.count+r.state.savedRanges.count == 0, "some of the history is left")
}
