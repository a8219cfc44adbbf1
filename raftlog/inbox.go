package raftlog

import (
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

var newestHeader = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}

func (t *transport) Consumer() <-chan raft.RPC { return t.incoming }

// SetHeartbeatHandler drops Raft's handler, which changes the term and the state
// beside the main loop. A candidate could then lead a term that it never won, with
// the votes of the one before (hashicorp/raft issue 695).
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

// heartbeat answers by itself for a follower that is in the leader's term already,
// so that the leader keeps its lease while the main loop waits for the disk. Any
// other heartbeat may change something, and goes through the main loop.
func (t *transport) heartbeat(rpc raft.RPC) {
	term, r := rpc.Command.(*raft.AppendEntriesRequest).Term, t.log.raft.Load()
	// The promise comes before the look at the term, and transport.vote has the
	// opposite order. So either this is not answered here, or the vote is withheld.
	t.promiseTo(term)
	if r.State() != raft.Follower || r.CurrentTerm() != term {
		t.forward(rpc)
		return
	}
	select {
	case t.incoming <- unanswered(rpc.Command): // It keeps Raft from campaigning.
	default: // Raft notes the contact when it is done with the leader's last message.
	}
	rpc.Respond(&raft.AppendEntriesResponse{RPCHeader: newestHeader, Term: term, LastLog: r.LastIndex(), Success: true}, nil)
}

// unanswered wraps a message whose reply nobody reads.
func unanswered(request any) raft.RPC {
	return raft.RPC{Command: request, RespChan: make(chan raft.RPCResponse, 1)}
}

// promiseTo makes the lease's promise, unless Raft is going to refuse the leader.
func (t *transport) promiseTo(term uint64) {
	if term >= t.log.raft.Load().CurrentTerm() {
		t.log.lease.promise()
	}
}

// receive screens all that peers send, but for heartbeats.
func (t *transport) receive() {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			switch request := rpc.Command.(type) {
			case *raft.RequestPreVoteRequest:
				rpc.Respond(t.preVote(request), nil)
			case *raft.RequestVoteRequest:
				rpc.Respond(t.vote(request))
			case *raft.TimeoutNowRequest:
				t.takeOver(rpc)
			case *raft.AppendEntriesRequest:
				t.receiveEntries(rpc, request)
			case *raft.InstallSnapshotRequest:
				t.receiveCheckpoint(rpc, request)
			default:
				rpc.Respond(nil, errAbstaining)
			}
		case <-t.log.ctx.Done():
			return
		}
	}
}

// receiveEntries mends two things that Raft gets wrong when the leader sends
// entries that this master has already.
func (t *transport) receiveEntries(rpc raft.RPC, request *raft.AppendEntriesRequest) {
	t.promiseTo(request.Term)
	// Raft would apply its whole log, also past what the message shows to be the leader's.
	request.LeaderCommitIndex = min(request.LeaderCommitIndex, request.PrevLogEntry+uint64(len(request.Entries)))
	if request.PrevLogEntry < t.log.store.end().Index {
		if !t.awaitIdle() {
			rpc.Respond(nil, errAbstaining)
			return
		}
		// Raft would refuse what follows an entry that only a checkpoint has. Such an
		// entry is committed, so it is the leader's too.
		if first := t.log.store.first(); request.PrevLogEntry < first {
			request.Entries = request.Entries[min(first-1-request.PrevLogEntry, uint64(len(request.Entries))):]
			request.PrevLogEntry, request.PrevLogTerm = 0, 0
		}
	}
	t.forward(rpc)
}

// receiveCheckpoint keeps Raft from installing one that the log has passed, as a
// delayed message may bring. Raft would delete the later entries, though the leader
// may have committed them on the strength of this copy.
func (t *transport) receiveCheckpoint(rpc raft.RPC, request *raft.InstallSnapshotRequest) {
	t.promiseTo(request.Term)
	idle, term := t.awaitIdle(), t.log.raft.Load().CurrentTerm()
	if idle && (request.Term < term || !t.log.store.passed(position{Term: request.LastLogTerm, Index: request.LastLogIndex})) {
		t.forward(rpc)
		return
	}
	_, err := io.Copy(io.Discard, rpc.Reader)
	if !idle || request.Term > term { // A heartbeat soon brings the term, and the leader tries again.
		err = errors.Join(err, errAbstaining)
	}
	rpc.Respond(&raft.InstallSnapshotResponse{RPCHeader: newestHeader, Term: term, Success: err == nil}, err)
}

// awaitIdle returns true once Raft is done with every message that it has been
// given, which it shows by taking one of term zero.
func (t *transport) awaitIdle() bool {
	return t.forward(unanswered(&raft.AppendEntriesRequest{RPCHeader: newestHeader}))
}

// forward hands a message to Raft once its whole log is on disk, so that a
// former leader does not acknowledge an entry that it is still writing. While a
// write waits for space, it refuses messages rather than leave them to pile up,
// and returns false.
func (t *transport) forward(rpc raft.RPC) bool {
	l := t.log
	for {
		gotStuck := l.store.gotStuck.next()
		if l.store.stuck.Load() > 0 || l.ctx.Err() != nil {
			rpc.Respond(nil, errAbstaining)
			return false
		}
		incoming, written := t.incoming, chan struct{}(nil)
		if p := l.store.pending.Load(); p != nil {
			incoming, written = nil, p.done
		}
		select {
		case incoming <- rpc:
			return true
		case <-written:
		case <-gotStuck:
		case <-l.ctx.Done():
		}
	}
}
