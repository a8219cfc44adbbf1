package raftlog

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/leaseclock"
)

const (
	// promiseTime is how long a master helps to elect nobody after it hears from
	// a leader. It is a heartbeat short of electionTimeout, so that the first
	// follower to campaign finds the others free.
	promiseTime = 400 * time.Millisecond
	// leaseTime is how long the leader counts on that, allowing for clock rates.
	// Masters of other releases count on both, so neither may move towards the other.
	leaseTime = 350 * time.Millisecond
)

// lease holds both sides of the promise that lets a leader read alone. Each side
// has the clock that errs on the safe side when the machine is suspended.
type lease struct {
	start time.Time              // A follower's times are on the monotonic clock, since then.
	clock func() leaseclock.Time // For a leader's.
	self  string
	// members is whose promises count: the newest set known to be committed. The
	// log is at most one change past it, and the majorities of the two overlap.
	members atomic.Pointer[Members]
	// heard is when a leader last called. It begins at zero, as if one just
	// had: the process before this one may have made a promise.
	heard   atomic.Int64
	grant   atomic.Pointer[grant]
	renewed signal

	mu   sync.Mutex // Guards term, sent and writes to members and grant.
	term uint64
	sent map[raft.ServerID]leaseclock.Time // Of each follower's latest acknowledged message in term.
}

type grant struct {
	term  uint64
	until leaseclock.Time
	alone bool // This master is a majority by itself.
}

func newLease(self string, clock leaseclock.Clock) *lease {
	l := &lease{start: time.Now(), clock: clock, self: self, sent: map[raft.ServerID]leaseclock.Time{}}
	l.members.Store(&Members{})
	l.grant.Store(&grant{})
	return l
}

func (l *lease) now() time.Duration { return time.Since(l.start) }

// promise must be called before Raft sees a leader's message.
func (l *lease) promise() {
	for {
		old := l.heard.Load()
		if l.heard.CompareAndSwap(old, int64(l.now())) {
			return
		}
	}
}

// promised reports whether a leader may be counting on this master.
func (l *lease) promised() bool { return l.now() < time.Duration(l.heard.Load())+promiseTime }

// acknowledge records that a follower accepted a message. What counts is when
// it was sent: the reply may have taken any time.
func (l *lease) acknowledge(term uint64, follower raft.ServerID, sent leaseclock.Time) {
	defer l.renewed.raise()
	l.mu.Lock()
	defer l.mu.Unlock()
	if term < l.term {
		return
	} else if term > l.term {
		l.term = term
		clear(l.sent)
	}
	if sent.Compare(l.sent[follower]) > 0 {
		l.sent[follower] = sent
	}
	l.renew()
}

// follow takes a committed set, unless a newer is known.
func (l *lease) follow(members Members) {
	defer l.renewed.raise()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.members.Load().Version < members.Version {
		l.members.Store(&members)
		l.renew()
	}
}

func (l *lease) renew() {
	members := l.members.Load()
	needed := members.quorum()
	var times []leaseclock.Time
	for _, address := range members.Voters {
		if address == l.self {
			needed--
		} else if sent, ok := l.sent[raft.ServerID(address)]; ok {
			times = append(times, sent)
		}
	}
	g := &grant{term: l.term, alone: needed == 0}
	if slices.SortFunc(times, leaseclock.Time.Compare); !g.alone && len(times) >= needed {
		g.until = times[len(times)-needed].Add(leaseTime)
	}
	l.grant.Store(g)
}

// held reports whether enough followers are bound to the leader of term.
func (l *lease) held(term uint64) bool {
	g := l.grant.Load()
	return g.alone || g.term == term && g.until.Left(l.clock()) > 0
}
