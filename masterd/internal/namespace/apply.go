package namespace

import (
	"fmt"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// Applied says what a command did.
type Applied struct {
	// Err is set if the command as a whole was refused, and changed nothing that a client can see.
	Err     error
	Outcome *wire.Outcome
	// Session and Sequence name the client's command that Outcome answers.
	Session, Sequence uint64
	// Replayed means that the command had been applied before.
	Replayed bool
	// Unfinished means that a snapshot is still being copied for the command.
	// State.Outcome gives the outcome later.
	Unfinished bool
	// Chunks were sealed or forgotten, or want another number of copies.
	Chunks []uint64
	// Shrunk has the chunks that lost references, regained some of all that they had lost, or gained a file that may want
	// another code. Rewanted has the files and trees that may want other copies or another code: see ChunksOf. Either may repeat.
	Shrunk, Rewanted []uint64
	// Work counts steps of about a microsecond: rows of the tables that were changed.
	Work  int
	Audit bool
}

// Cost implements raftlog.Costly. A step takes as long as about so many bytes of small commands.
func (a *Applied) Cost() int { return 96 * a.Work }

// Delegated refuses a call that needs a directory which is delegated to another session.
type Delegated struct{ Ino, Session uint64 }

func (l *Delegated) Error() string {
	return fmt.Sprintf("directory %d is leased to another client", l.Ino)
}
func (l *Delegated) Unwrap() error { return wire.Kind_LEASED }

// Caller reads the state on behalf of a user of a session.
type Caller struct {
	*State
	Session uint64
	Cred    *wire.Cred
	// Stale reads go past delegations, and so may miss what other sessions have queued.
	Stale bool

	scope // The zero value confines to nothing.
}

// get is how every call reaches an inode, so that none gets out of its scope, past
// a delegation, or into a snapshot that is half made.
func (c Caller) get(ino uint64) (*node, error) {
	if err := c.Reach(ino); err != nil {
		return nil, err
	}
	if delegate, ok := c.delegateOf(ino); ok && delegate != c.Session && !c.Stale {
		return nil, &Delegated{ino, delegate}
	}
	return c.node(ino)
}

func (c Caller) dir(ino uint64, want uint32) (*node, error) {
	n, err := c.get(ino)
	if err != nil {
		return nil, err
	}
	if !posix.IsDir(n.Attr) {
		return nil, wire.Kind_NOT_DIR
	}
	return n, n.permit(c.Cred, want)
}

// actor is on whose behalf an operation runs.
type actor struct {
	Caller
	now int64 // The client's clock.
}

// tx is one operation. Each checks all that can fail before it changes anything.
type tx struct {
	*Machine
	actor
	applied *Applied
	result  *wire.Result
	logged  int64 // The leader's clock.
	// refused has the files for which a quota has turned away a write of this command.
	refused *[]uint64
	// budget is how many more extents this command may deal with one by one.
	budget *int
}

var errReadOnly = wire.Errorf(wire.Kind_READ_ONLY, "part of a read-only snapshot")

// mutable returns an inode that is about to be changed.
func (t *tx) mutable(ino uint64) (*node, error) {
	n, err := t.get(ino)
	if err == nil && n.ReadOnly {
		return nil, errReadOnly
	}
	return n, err
}

// change returns the note that tells caches about n.
func (t *tx) change(n *node) *wire.Change {
	// An operation comes back to the same few inodes, or else to none.
	for _, c := range t.result.Changes[max(len(t.result.Changes)-8, 0):] {
		if c.Ino == n.Ino {
			c.Attr = n.Attr
			return c
		}
	}
	c := &wire.Change{Ino: n.Ino, Attr: n.Attr}
	t.result.Changes = append(t.result.Changes, c)
	return c
}

// put stores a changed inode.
func (t *tx) put(n *node) *wire.Change {
	n.Ctime = t.now
	t.store(n)
	return t.change(n)
}

// Apply runs one command of the log.
func (m *Machine) Apply(cmd *wire.Command) *Applied {
	m.applied++
	a := &Applied{Session: cmd.Session, Sequence: cmd.Sequence}
	client := m.sessions[cmd.Session]
	if cmd.Session != 0 {
		if client == nil {
			return &Applied{Err: wire.Kind_EXPIRED}
		}
		client.acknowledge(cmd.Acknowledged)
		if cmd.Sequence < client.acknowledged {
			return &Applied{Err: wire.Errorf(wire.Kind_UNKNOWN_OUTCOME, "a command arrived after its client gave up on it")}
		}
		if outcome, done := m.Outcome(cmd.Session, cmd.Sequence); outcome != nil || !done {
			a.Outcome, a.Replayed, a.Unfinished = outcome, true, !done
			return a
		}
		// The oldest command always gets through, and lets the client acknowledge the rest.
		if client.results >= maxResults && cmd.Sequence > client.acknowledged {
			return &Applied{Err: wire.Errorf(wire.Kind_UNAVAILABLE, "this client has yet to acknowledge %d results", client.results)}
		}
	}
	a.Outcome = &wire.Outcome{}
	var refused []uint64
	budget := extentBudget
	if m.work = 0; !m.saveAhead(cmd) {
		return &Applied{Err: ErrSaving, Work: m.work}
	}
	for _, op := range cmd.Ops {
		t := &tx{Machine: m, actor: actor{m.CallerOf(cmd.Session, op.Cred), op.Time}, applied: a, result: &wire.Result{}, logged: cmd.Time, refused: &refused, budget: &budget}
		err := t.run(m.atLevel(op), len(cmd.Ops) == 1)
		if kind := wire.KindOf(err); len(cmd.Ops) == 1 && (kind == wire.Kind_LEASED || kind == wire.Kind_UNAVAILABLE) {
			return &Applied{Err: err} // Not remembered: it will be tried again.
		}
		t.result.Failure = wire.Fail(err)
		for _, c := range t.result.Changes {
			m.noteRoom(c.Attr)
		}
		a.Outcome.Results = append(a.Outcome.Results, t.result)
	}
	a.Work = m.work
	if client := m.sessions[a.Session]; client != nil && !a.Unfinished && a.Sequence >= client.acknowledged {
		client.remember(a.Sequence, a.Outcome)
	}
	return a
}

// fenced reports whether the session has ended since its command began.
func (t *tx) fenced() bool { return t.Session != 0 && t.sessions[t.Session] == nil }

func (t *tx) run(op *wire.Op, alone bool) error {
	if t.fenced() {
		return wire.Kind_EXPIRED
	}
	if err := t.Admit(op); err != nil {
		return err
	}
	if t.memoryFull && t.Session != 0 && grows(op) {
		return ErrMemoryFull
	}
	switch op := op.Op.(type) {
	case *wire.Op_Create:
		return t.create(op.Create)
	case *wire.Op_Link:
		return t.link(op.Link)
	case *wire.Op_Remove:
		return t.remove(op.Remove)
	case *wire.Op_Rename:
		return t.rename(op.Rename, false)
	case *wire.Op_RenameWhiteout:
		if rename := op.RenameWhiteout.Rename; rename != nil && !rename.Exchange {
			return t.rename(rename, true)
		}
		return wire.Kind_INVALID
	case *wire.Op_Publish:
		return t.publishFile(op.Publish)
	case *wire.Op_RemoveUnchanged:
		return t.removeUnchanged(op.RemoveUnchanged)
	case *wire.Op_Concat:
		return t.concat(op.Concat)
	case *wire.Op_SetAttr:
		return t.setAttr(op.SetAttr)
	case *wire.Op_SetXattr:
		return t.setXattr(op.SetXattr)
	case *wire.Op_Write:
		return t.write(op.Write)
	case *wire.Op_WriteInline:
		return t.writeInline(op.WriteInline)
	case *wire.Op_Punch:
		return t.punch(op.Punch)
	case *wire.Op_Clone:
		return t.clone(op.Clone)
	case *wire.Op_Allocate:
		return t.allocate(op.Allocate)
	case *wire.Op_Seal:
		return t.sealOwn(op.Seal.Handle)
	case *wire.Op_Lease:
		return t.delegate(op.Lease)
	case *wire.Op_SetLock:
		return t.setLock(op.SetLock)
	case *wire.Op_Snapshot:
		if alone {
			return t.snapshot(op.Snapshot, "")
		}
	case *wire.Op_Undelete:
		return t.undelete(op.Undelete.Id)
	case *wire.Op_Discard:
		return t.discard(op.Discard.Ids)
	case *wire.Op_Drain:
		return t.drain(op.Drain)
	case *wire.Op_SetQuota:
		return t.setQuota(op.SetQuota)
	case *wire.Op_SetCoding:
		return t.setCoding(op.SetCoding)
	case *wire.Op_AddSchedule:
		return t.addSchedule(op.AddSchedule)
	case *wire.Op_RemoveSchedule:
		return t.removeSchedule(op.RemoveSchedule.Name)
	case *wire.Op_EndSession:
		if t.Session == 0 || t.Session == op.EndSession.Session {
			return t.endSession(op.EndSession.Session)
		}
	}
	if t.Session == 0 {
		return t.runOwn(op)
	}
	return wire.Errorf(wire.Kind_UNSUPPORTED, "this master does not take that operation from a client")
}

// runOwn runs the operations that only the master issues.
func (t *tx) runOwn(op *wire.Op) error {
	switch op := op.Op.(type) {
	case *wire.Op_StartSession:
		return t.startSession(op.StartSession)
	case *wire.Op_RunSchedule:
		return t.runSchedule(op.RunSchedule.Name)
	case *wire.Op_ContinueSnapshot:
		return t.continueSnapshot()
	case *wire.Op_Backups:
		t.upkeepBackups(op.Backups)
	case *wire.Op_Purge:
		t.purge(op.Purge.Inos)
	case *wire.Op_Collect:
		t.collect(op.Collect.Handles)
	case *wire.Op_Relocate:
		return t.relocate(op.Relocate)
	case *wire.Op_MakeStripe:
		return t.makeStripe(op.MakeStripe)
	case *wire.Op_SetChunkCopies:
		t.setChunkCopies(op.SetChunkCopies)
	case *wire.Op_SetWantedCopies:
		t.setWantedCopies(op.SetWantedCopies)
	case *wire.Op_Tidy:
		t.tidy()
		t.handOver()
	case *wire.Op_SetMemoryFull:
		t.memoryFull = op.SetMemoryFull.Full
	case *wire.Op_Audit:
		t.applied.Audit = true
	case *wire.Op_Revoke:
		return t.revoke(op.Revoke.Serials)
	case *wire.Op_RaiseLevel:
		return t.raiseLevel(op.RaiseLevel.Level)
	case *wire.Op_UpdateRoster:
		return t.updateRoster(op.UpdateRoster.Entries)
	case *wire.Op_ForgetChunkserver:
		t.forgetChunkserver(op.ForgetChunkserver)
	default:
		return wire.Kind_UNSUPPORTED
	}
	return nil
}
