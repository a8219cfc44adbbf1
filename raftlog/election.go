package raftlog

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

// An election takes six syncs in a row on the candidate, and six on each voter.
// No fixed timeout suits both a fast disk and a slow one, so a candidate's timer
// stands still for as long as it or a voter is seen to be writing.
const (
	// voteTime is the longest that a candidate waits for a voter's disk.
	voteTime = 15 * time.Second
	// voterPause separates its looks at a voter that has not answered.
	voterPause = 100 * time.Millisecond
	// suspendTime is how long each sign of progress stops the timer.
	suspendTime = 2 * voterPause
	// noticeTime lets Raft take in a new timeout before it gets the next message. If
	// it is too short, a slow election is merely held again.
	noticeTime = 2 * time.Millisecond
)

// electionTimer controls the timer after which a candidate gives up its term.
// Nothing but the speed of elections depends on it.
type electionTimer struct {
	log *Log

	mu    sync.Mutex // Guards until, and changes of Raft's timeouts.
	until time.Time  // The end of the suspension.
}

// suspend stops the timer for at least d, after which it starts afresh. If Raft is
// writing its term and vote by then, it starts when those are on disk.
func (e *electionTimer) suspend(d time.Duration) {
	e.mu.Lock()
	if end := time.Now().Add(d); end.After(e.until) {
		e.until = end
	}
	e.mu.Unlock()
	e.update()
	time.AfterFunc(d, e.update)
}

func (e *electionTimer) suspended() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Now().Before(e.until)
}

// update gives Raft the timeout that is due.
func (e *electionTimer) update() {
	e.mu.Lock()
	defer e.mu.Unlock()
	timeout := electionTimeout
	if time.Now().Before(e.until) {
		timeout = voteTime
	}
	// Raft's own timers start a moment before the Log has it.
	if r := e.log.raft.Load(); r != nil && r.ReloadableConfig().ElectionTimeout != timeout {
		if err := setTimeouts(r, timeout); err != nil {
			e.log.fail(err)
		}
	}
}

// setTimeouts restarts a candidate's timer with another timeout. Raft looks at the
// new values only when the heartbeat timeout falls, so that first goes up by a hair.
func setTimeouts(r *raft.Raft, election time.Duration) error {
	c := r.ReloadableConfig()
	c.HeartbeatTimeout, c.ElectionTimeout = electionTimeout+1, election+1
	if err := r.ReloadConfig(c); err != nil {
		return err
	}
	c.HeartbeatTimeout, c.ElectionTimeout = electionTimeout, election
	return r.ReloadConfig(c)
}

func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestPreVoteRequest, reply *raft.RequestPreVoteResponse) error {
	t.timer.update() // A master that was the only voter has a long timeout.
	err := t.campaign(func() error { return t.NetworkTransport.RequestPreVote(id, to, request, reply) })
	if err == nil && reply.Granted && t.log.raft.Load().State() == raft.Candidate {
		t.timer.suspend(suspendTime) // On this reply Raft may start its timer, and then write.
		host.Sleep(t.log.ctx, noticeTime)
	}
	return err
}

func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestVoteRequest, reply *raft.RequestVoteResponse) error {
	ctx, cancel := context.WithTimeout(t.log.ctx, voteTime)
	defer cancel()
	go t.waitForVoter(ctx, string(to), request.Term)
	return t.campaign(func() error { return t.NetworkTransport.RequestVote(id, to, request, reply) })
}

// waitForVoter keeps the election of a term open while the voter is writing.
func (t *transport) waitForVoter(ctx context.Context, voter string, term uint64) {
	r := t.log.raft.Load()
	for r != nil && host.Sleep(ctx, voterPause) && r.State() == raft.Candidate && r.CurrentTerm() == term {
		if g, err := t.log.streams.ask(voter); err == nil && g.Writing && ctx.Err() == nil {
			t.timer.suspend(suspendTime)
		}
	}
}

// campaign asks for a vote, if this master may vote for itself. It retries
// because each idle connection may date from before the peer restarted.
func (t *transport) campaign(ask func() error) (err error) {
	for range idleConnections + 1 {
		if !t.mayVote() || t.log.givesWay() {
			return errAbstaining
		}
		if err = ask(); err == nil {
			break
		}
	}
	return err
}

func (t *transport) mayVote() bool {
	l := t.log
	r := l.raft.Load()
	return r != nil && r.State() != raft.Leader && l.caughtUp() && !l.lease.promised()
}

// behind reports whether a candidate's log, which ends at the given entry, lacks some of ours.
func behind(term, index uint64, ours *store) bool {
	return position{Term: term, Index: index}.before(ours.end())
}

// preVote answers in Raft's place. Raft refuses until its own random timer has
// noticed that the leader is gone, which can double the pause.
func (t *transport) preVote(request *raft.RequestPreVoteRequest) *raft.RequestPreVoteResponse {
	r := t.log.raft.Load()
	term := r.CurrentTerm()
	// On slow disks every follower's timer fires during the first one's election, and
	// their own would split the votes each time.
	standing := r.State() == raft.Candidate && (t.timer.suspended() || t.log.store.voting.Load() > 0)
	return &raft.RequestPreVoteResponse{
		Term:    max(term, request.Term),
		Granted: t.mayVote() && !standing && request.Term >= term && !behind(request.LastLogTerm, request.LastLogIndex, t.log.store),
	}
}

func (t *transport) vote(request *raft.RequestVoteRequest) (any, error) {
	if !t.mayVote() {
		return nil, errAbstaining
	}
	request.LeadershipTransfer = true // Only skips the refusal that preVote describes.
	// Given an id, Raft refuses a candidate that its own log does not list yet,
	// though that may be the only one who can win.
	request.ID = nil
	replies := make(chan raft.RPCResponse, 1)
	t.forward(raft.RPC{Command: request, RespChan: replies})
	select {
	case reply := <-replies:
		// Heartbeats are answered meanwhile. Any that was accepted before Raft moved
		// to the candidate's term has made its promise by now.
		if !t.mayVote() {
			break
		}
		// Raft stores a vote's term before its candidate. After a crash between the two it
		// repeats a vote that it never gave, without a look at the logs (its issue 661).
		if answer, ok := reply.Response.(*raft.RequestVoteResponse); ok && behind(request.LastLogTerm, request.LastLogIndex, t.log.store) {
			answer.Granted = false
		}
		return reply.Response, reply.Error
	case <-t.log.ctx.Done():
	}
	return nil, errAbstaining
}

// takeOver starts the election that Term.HandOver asks for. A request that comes
// late finds a new promise.
func (t *transport) takeOver(rpc raft.RPC) {
	l := t.log
	if !t.mayVote() || l.raft.Load().State() != raft.Follower || !l.logged().votes(l.config.Self) {
		rpc.Respond(nil, errAbstaining)
		return
	}
	t.timer.suspend(suspendTime)
	t.forward(rpc)
}
