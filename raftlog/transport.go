package raftlog

import (
	"errors"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

const (
	rpcTimeout = 10 * time.Second
	// idleConnections is how many are kept to each peer: for entries and heartbeats.
	idleConnections = 2
	// messageBytes is the size at which a message takes no more entries, so
	// that it fits in rpcTimeout.
	messageBytes = 4 << 20
)

var errAbstaining = errors.New("this master takes no part just now")

// transport stands between Raft and the network. It keeps the lease, withholds
// votes, and holds back acknowledgements until the leader's own write is done.
// This file has what a leader sends, inbox.go what a follower receives, and
// election.go both sides of a vote.
type transport struct {
	*raft.NetworkTransport
	log      *Log
	incoming chan raft.RPC // Unbuffered: a send ends when Raft's main loop takes the message.
	timer    *electionTimer
	pacer    *pacer
}

// Without this, Raft silently does no pre-vote.
var _ raft.WithPreVote = (*transport)(nil)

func newTransport(l *Log) *transport {
	t := &transport{log: l, incoming: make(chan raft.RPC), timer: &electionTimer{log: l}, pacer: &pacer{log: l, followers: map[raft.ServerID]pace{}},
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: l.streams, Logger: l.raftLogger, MaxPool: idleConnections, Timeout: rpcTimeout,
			// No pipeline: it would bypass AppendEntries, and one entry is in flight.
			MaxRPCsInFlight: 1,
		})}
	t.NetworkTransport.SetHeartbeatHandler(t.heartbeat)
	return t
}

func (t *transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.log.config.Self) }

// AppendEntries keeps trying to deliver entries for as long as this master
// leads, because Raft would back off for up to ten seconds.
func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	size := 0
	for i, entry := range request.Entries {
		if size += len(entry.Data); size >= messageBytes {
			request.Entries = request.Entries[:i+1] // Raft goes on from the last one here.
			break
		}
	}
	if !t.pacer.hold(id, request) {
		*reply = raft.AppendEntriesResponse{Term: request.Term, LastLog: request.PrevLogEntry, Success: true} // As it was last time.
		return nil
	}
	for {
		sent := time.Now()
		err := t.appendOnce(id, to, request, reply)
		acknowledged := err == nil && reply.Success
		if t.pacer.note(id, request, sent, acknowledged); acknowledged {
			t.pacer.rest(request)
		}
		if err == nil || isHeartbeat(request) || !t.pauseFor(to, request.Term) {
			return err
		}
	}
}

// pauseFor waits a little, and reports whether the follower still needs entries.
func (t *transport) pauseFor(follower raft.ServerAddress, term uint64) bool {
	l := t.log
	return host.Sleep(l.ctx, retryPause) && l.leads(term) && l.logged().has(string(follower))
}

func (t *transport) appendOnce(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	l := t.log
	if l.resigned.Load() == request.Term {
		// Raft steps down at once for news of a later term, and for nothing else.
		*reply = raft.AppendEntriesResponse{Term: request.Term + 1}
		return nil
	} else if l.givesWay() {
		return errAbstaining // A silent leader is replaced.
	}
	sent := l.lease.clock()
	if err := t.NetworkTransport.AppendEntries(id, to, request, reply); err != nil || !reply.Success {
		return err
	}
	l.lease.acknowledge(request.Term, id, sent)
	if n := len(request.Entries); n > 0 {
		// Raft has counted the leader's copy already: see store.StoreLogs.
		return l.store.await(request.Entries[n-1].Index)
	}
	return nil
}

// InstallSnapshot reports a failure only once the follower answers again, lest
// Raft read the checkpoint over and over, and back off.
func (t *transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, request *raft.InstallSnapshotRequest, reply *raft.InstallSnapshotResponse, data io.Reader) error {
	l := t.log
	err := t.NetworkTransport.InstallSnapshot(id, to, request, reply, data)
	for err != nil && t.pauseFor(to, request.Term) {
		if peer, err := l.streams.ask(string(to)); err == nil && peer.Running {
			break
		}
	}
	return err
}
