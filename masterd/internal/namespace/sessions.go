package namespace

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// maxReserves bounds the ranges of inode numbers that a session holds. A client
// asks for a range only behind the creates that use the last one.
const maxReserves = 4

// What one client can make the masters hold. Masters that replay one log must
// agree on these.
var (
	maxResults     = 1 << 16 // Unacknowledged, of one session.
	maxOpenChunks  = 1 << 14
	maxDelegations = wire.MaxDelegations
	maxSessions    = 1 << 12 // Of one principal.
)

var errDelegations = wire.Errorf(wire.Kind_LOCKED, "this client has leased too many directories")

type session struct {
	host         string
	principal    *wire.Holder
	root         uint64 // What the principal's subtree was when the session began.
	acknowledged uint64
	outcomes     map[uint64]*wire.Outcome // By sequence, from acknowledged on.
	reserves     [][2]uint64              // Unused inode numbers: next and end.
	overdraft    quota                    // See affordQueued.

	locks, delegations, chunks, results int // How many it holds.
}

func (c *session) remember(sequence uint64, outcome *wire.Outcome) {
	c.outcomes[sequence] = outcome
	c.results += len(outcome.Results)
}

func (c *session) forget(sequence uint64) {
	c.results -= len(c.outcomes[sequence].GetResults())
	delete(c.outcomes, sequence)
}

func (c *session) acknowledge(sequence uint64) {
	if sequence <= c.acknowledged {
		return
	}
	if sequence-c.acknowledged > uint64(len(c.outcomes)) {
		for s := range c.outcomes {
			if s < sequence {
				c.forget(s)
			}
		}
	} else {
		for s := c.acknowledged; s < sequence; s++ {
			c.forget(s)
		}
	}
	c.acknowledged = sequence
}

// takeIno uses up a reserved number, and those before it in its range.
func (c *session) takeIno(ino uint64) bool {
	if c == nil {
		return false
	}
	for i, r := range c.reserves {
		if r[0] <= ino && ino < r[1] {
			c.reserves[i][0] = ino + 1
			return true
		}
	}
	return false
}

// Sessions returns the id of every session, with its host.
func (s *State) Sessions() map[uint64]string {
	hosts := make(map[uint64]string, s.sessions.len())
	for id, c := range s.sessions.all() {
		hosts[id] = c.host
	}
	return hosts
}

// Outcome returns what a command did, or nil if that is not remembered. done is
// false while a snapshot is being copied for the command.
func (s *State) Outcome(session, sequence uint64) (outcome *wire.Outcome, done bool) {
	if s.job != nil && s.job.session == session && s.job.sequence == sequence {
		return nil, false
	}
	if c := s.sessions.at(session); c != nil {
		outcome = c.outcomes[sequence]
	}
	return outcome, true
}

// StartedBy reports whether a session exists, and was started by such a principal.
func (s *State) StartedBy(principal *wire.Holder, session uint64) bool {
	c := s.sessions.at(session)
	return c != nil && proto.Equal(c.principal, principal)
}

// MayStart refuses a principal one more session.
func (s *State) MayStart(principal *wire.Holder) error {
	held := 0
	for _, c := range s.sessions.all() {
		if c.principal.GetName() == principal.GetName() && c.principal.GetRole() == principal.GetRole() {
			held++
		}
	}
	if held >= maxSessions {
		return wire.Errorf(wire.Kind_ACCESS, "%d clients use the keys of %q, which is the most; close some, or issue keys under another name", held, principal.GetName())
	}
	return s.Shadow(principal, nil).Rooted()
}

func (t *tx) startSession(op *wire.StartSession) error {
	if op.Session == 0 { // It stands for the master.
		return wire.Kind_INVALID
	}
	if t.sessions[op.Session] == nil {
		if err := t.MayStart(op.Holder); err != nil {
			return err
		}
		root := t.Find(string(op.Holder.GetSubtree()))
		t.sessions[op.Session] = &session{host: op.Host, principal: op.Holder, root: root, outcomes: map[uint64]*wire.Outcome{}}
	}
	// A new cluster has no time until its first command.
	if root, _ := t.inodes.get(wire.RootIno); root.ctime == 0 {
		root.atime, root.mtime, root.ctime = t.logged, t.logged, t.logged
		t.inodes.set(wire.RootIno, root)
	}
	return nil
}

// endSession fences a session in one step: it can commit nothing more by the
// time that its locks are free. Session zero holds the master's own open chunks.
func (t *tx) endSession(id uint64) error {
	for _, handle := range slices.Sorted(maps.Keys(t.open)) {
		if t.open[handle].session == id {
			t.seal(handle)
		}
	}
	maps.DeleteFunc(t.delegations, func(_, delegate uint64) bool { return delegate == id })
	for ino, locks := range t.locks {
		t.storeLocks(ino, slices.DeleteFunc(slices.Clone(locks), func(l *wire.Lock) bool { return l.Session == id }))
	}
	delete(t.sessions, id)
	return nil
}

func (t *tx) delegate(op *wire.Lease) error {
	c := t.sessions[t.Session]
	switch {
	case c == nil:
		return wire.Kind_INVALID
	case op.Reserve:
		t.result.Value = t.nextIno
		t.nextIno += wire.ReservedInos
		c.reserves = append(c.reserves[max(len(c.reserves)+1-maxReserves, 0):], [2]uint64{t.result.Value, t.nextIno})
		return nil
	case op.Release:
		if t.delegations[op.Ino] == t.Session {
			t.setDelegation(op.Ino, 0)
		}
		return nil
	}
	if err := t.Reach(op.Ino); err != nil {
		return err
	}
	if delegate, ok := t.delegateOf(op.Ino); ok && delegate != t.Session || t.Tight(op.Ino) {
		return wire.Kind_LOCKED // A delegation is only a speed-up: not worth a recall.
	}
	dir, err := t.dir(op.Ino, posix.Write|posix.Search)
	if err != nil {
		return err
	}
	if c.delegations >= maxDelegations {
		return errDelegations
	} else if !isLive(op.Ino) {
		return errReadOnly
	}
	if t.setDelegation(op.Ino, t.Session); t.hasSnapshots(op.Ino) {
		t.result.Value = 1
	}
	t.change(dir).AllNames = true
	return nil
}

// setDelegation gives a directory to a session or, with zero, to none.
func (m *Machine) setDelegation(dir, session uint64) {
	if c := m.sessions[m.delegations[dir]]; c != nil {
		delete(m.delegations, dir)
		if c.delegations--; c.delegations == 0 && m.sessions[session] != c {
			c.overdraft = quota{}
		}
	}
	if session != 0 {
		m.delegations[dir] = session
		m.sessions[session].delegations++
	}
}

// delegateOf returns the session that a directory is delegated to, unless it has left that one's subtree.
func (s *State) delegateOf(dir uint64) (session uint64, ok bool) {
	session = s.delegations.at(dir)
	if ok = session != 0; ok && len(s.sessions.at(session).principal.GetSubtree()) > 0 {
		ok = s.CallerOf(session, nil).Reach(dir) != wire.Kind_STALE
	}
	return session, ok
}

// Holds reports whether a delegation still stands.
func (s *State) Holds(l *Delegated) bool {
	delegate, ok := s.delegateOf(l.Ino)
	return ok && delegate == l.Session
}
