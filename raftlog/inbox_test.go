package raftlog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
)

// scripted is a follower whose leader is played by the test.
type scripted struct {
	*master
	t       *testing.T
	network *raft.NetworkTransport
	term    uint64   // The leader's, above any that there has been.
	end     position // Of the follower's log, at the start.
}

func newScripted(t *testing.T) *scripted {
	c := startCluster(t, 2)
	c.add("first", 0)
	c.expect("first")
	follower, leader := c.masters[0], c.masters[1]
	leader.stop()
	greet := func() greeting { g := follower.greeting(); g.Self = leader.name; return g }
	streams := newStreams(t.Context(), leader.dial, greet, func(greeting) {})
	s := &scripted{master: follower, t: t, term: 1000, network: raft.NewNetworkTransportWithLogger(dialOnly{streams}, 0, patience, follower.raftLogger)}
	t.Cleanup(func() { _ = s.network.Close() })
	s.send(position{}, 0)
	s.end = follower.store.end()
	return s
}

func (s *scripted) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("m1"), Addr: []byte("m1")}
}

// send has the follower accept commands after an entry, and returns the last.
func (s *scripted) send(after position, commit uint64, commands ...string) position {
	s.t.Helper()
	request := &raft.AppendEntriesRequest{RPCHeader: s.header(), Term: s.term, PrevLogEntry: after.Index, PrevLogTerm: after.Term, LeaderCommitIndex: commit}
	for _, command := range commands {
		after = position{Term: s.term, Index: after.Index + 1}
		request.Entries = append(request.Entries, &raft.Log{Index: after.Index, Term: s.term, Data: encodeEntry(firstLevel, s.term, [][]byte{[]byte(command)})})
	}
	var reply raft.AppendEntriesResponse
	if must(s.t, s.network.AppendEntries("", "m0", request, &reply)); !reply.Success {
		s.t.Fatalf("the follower refuses %q after entry %d", commands, request.PrevLogEntry)
	}
	return after
}

func (s *scripted) sendCheckpoint(at position, items string) {
	s.t.Helper()
	request := &raft.InstallSnapshotRequest{
		RPCHeader: s.header(), SnapshotVersion: raft.SnapshotVersionMax, Term: s.term, LastLogIndex: at.Index, LastLogTerm: at.Term,
		Configuration: raft.EncodeConfiguration(configuration(s.peers)), ConfigurationIndex: 1, Size: int64(len(items)),
	}
	var reply raft.InstallSnapshotResponse
	if must(s.t, s.network.InstallSnapshot("", "m0", request, &reply, strings.NewReader(items))); !reply.Success {
		s.t.Fatal("the follower refuses a checkpoint")
	}
}

func (s *scripted) expect(items ...string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("it has applied %q", items), func() bool { return slices.Equal(s.machine.all(), items) })
}

func TestDelayedCheckpointLeavesAcknowledgedEntries(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	at := position{Term: s.term, Index: 100}
	s.sendCheckpoint(at, `["saved"]`)
	last := s.send(at, at.Index, "acknowledged")
	s.sendCheckpoint(at, `["saved"]`)
	must(t, s.store.GetLog(last.Index, new(raft.Log)))
	s.send(last, last.Index)
	s.expect("saved", "acknowledged")
}

func TestEntriesAfterACheckpointCanBeSentAgain(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	at := position{Term: s.term, Index: 100}
	s.sendCheckpoint(at, `["saved"]`)
	s.send(at, at.Index, "a") // The leader never gets the reply.
	s.send(at, at.Index, "a", "b")
	s.send(position{Term: s.term, Index: at.Index - 1}, at.Index+3, "in the checkpoint", "a", "b", "c")
	s.expect("saved", "a", "b", "c")
}

func TestFollowerAppliesOnlyWhatItKnowsToBeTheLeaders(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	shared := s.send(s.end, 0, "shared")
	s.send(shared, 0, "never committed")
	s.term++
	s.send(shared, shared.Index+1)
	s.send(shared, shared.Index+1, "committed")
	s.expect("first", "shared", "committed")
}

func TestFollowerAnswersHeartbeatsWhileItsDiskIsBusy(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	written := make(chan struct{})
	func() {
		s.store.writing.Lock()
		defer s.store.writing.Unlock()
		go func() {
			defer close(written)
			_ = s.network.AppendEntries("", "m0", &raft.AppendEntriesRequest{
				RPCHeader: s.header(), Term: s.term, PrevLogEntry: s.end.Index, PrevLogTerm: s.end.Term,
				Entries: []*raft.Log{{Index: s.end.Index + 1, Term: s.term, Type: raft.LogNoop}},
			}, new(raft.AppendEntriesResponse))
		}()
		eventually(t, "it is writing", s.store.busy)
		s.send(position{}, 0)
	}()
	<-written
}

func TestDeposedLeaderGetsNoPromise(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	before := s.lease.heard.Load()
	var reply raft.AppendEntriesResponse
	must(t, s.network.AppendEntries("", "m0", &raft.AppendEntriesRequest{RPCHeader: s.header(), Term: s.term - 1}, &reply))
	if reply.Success || s.lease.heard.Load() != before {
		t.Errorf("a heartbeat of an earlier term gets %+v, and holds up elections", reply)
	}
}
