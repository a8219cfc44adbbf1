package raftlog

// This file lists all that the package assumes of hashicorp/raft beyond its
// documentation. Each test runs the bare library, and says who relies on it.
//
// Of the library's open bugs, inbox.go keeps clear of issues 695 (heartbeats) and,
// with keptEntries, 697 (a checkpoint that the log goes on past). Term.HandOver
// avoids 696 (leadership transfer), and transport.vote 661 (a vote that is torn by a
// crash). Issue 248, a checkpoint that is taken while one is installed, costs only a
// second transfer.

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// transport.heartbeat, transport.awaitIdle: nothing but the handler that we drop
// gets around the main loop, which takes one message at a time. A message of term
// zero changes nothing. transport.vote: a term is on disk before CurrentTerm has it.
func TestRaftTakesOneMessageAtATime(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		b.disk.delay = time.Second
		first := b.give(&raft.AppendEntriesRequest{RPCHeader: from("b"), Term: 5})
		if synctest.Wait(); b.CurrentTerm() != 1 {
			t.Error("the term rose before it was written")
		}
		idle := b.give(&raft.AppendEntriesRequest{RPCHeader: newestHeader})
		if len(first) == 0 {
			t.Error("it took a message before it was done with the last")
		}
		if leader, _ := b.LeaderWithID(); (<-idle).Response.(*raft.AppendEntriesResponse).Success || b.CurrentTerm() != 5 || leader != "b" {
			t.Error("a message of term zero had an effect")
		}
	})
}

// transport.heartbeat: one that goes through the main loop keeps a follower from
// campaigning, and so does an append that took longer than the timeout.
func TestRaftCountsHeartbeatsAndFinishedAppendsAsContact(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		for range 20 {
			b.ask(&raft.AppendEntriesRequest{RPCHeader: from("b"), Term: 1})
			time.Sleep(electionTimeout / 2)
		}
		b.disk.delay = 10 * electionTimeout
		b.ask(&raft.AppendEntriesRequest{RPCHeader: from("b"), Term: 1, PrevLogEntry: 1, PrevLogTerm: 1, Entries: noops(1, 2, 2)})
		if time.Sleep(electionTimeout / 2); b.State() != raft.Follower {
			t.Error("it campaigns")
		}
	})
}

// transport.heartbeat, transport.receive: the network transport gives the handler
// heartbeats, and nothing that has entries, an entry to match or a commit index.
// transport.AppendEntries: it offers no pipeline.
func TestRaftSortsOutHeartbeats(t *testing.T) {
	network, err := raft.NewTCPTransportWithConfig("127.0.0.1:0", nil, &raft.NetworkTransportConfig{Logger: hclog.NewNullLogger(), MaxRPCsInFlight: 1})
	must(t, err)
	defer network.Close()
	network.SetHeartbeatHandler(func(rpc raft.RPC) { rpc.Respond(&raft.AppendEntriesResponse{Success: true}, nil) })
	for i, request := range []*raft.AppendEntriesRequest{{}, {Entries: noops(1, 1, 1)}, {PrevLogEntry: 1}, {LeaderCommitIndex: 1}} {
		if i > 0 {
			go func() { rpc := <-network.Consumer(); rpc.Respond(&raft.AppendEntriesResponse{}, nil) }()
		}
		request.RPCHeader, request.Term = from("a"), 1
		var reply raft.AppendEntriesResponse
		if must(t, network.AppendEntries("", network.LocalAddr(), request, &reply)); reply.Success != (i == 0) {
			t.Errorf("%+v is a heartbeat: %v", request, reply.Success)
		}
	}
	if _, err := network.AppendEntriesPipeline("", network.LocalAddr()); !errors.Is(err, raft.ErrPipelineReplicationNotSupported) {
		t.Errorf("a pipeline: %v", err)
	}
}

// transport.vote: the flag and the missing id skip only the checks for a known
// leader and a known candidate. The term and the vote are stored before the reply.
// Log.join and Seed: under these keys.
func TestRaftVotesOnceATermForALogAsGoodAsItsOwn(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		b.ask(&raft.AppendEntriesRequest{RPCHeader: from("b"), Term: 1})
		granted := func(candidate string, term, end uint64) bool {
			header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, Addr: []byte(candidate)}
			return b.ask(&raft.RequestVoteRequest{RPCHeader: header, Term: term, LastLogTerm: 1, LastLogIndex: end, LeadershipTransfer: true}).(*raft.RequestVoteResponse).Granted
		}
		if !granted("stranger", 2, 1) || granted("b", 2, 1) {
			t.Error("the vote of term 2 did not go to the first who asked, and to it alone")
		}
		term, _ := b.disk.GetUint64(termKey)
		voteTerm, _ := b.disk.GetUint64(voteTermKey)
		if candidate, _ := b.disk.Get(candidateKey); term != 2 || voteTerm != 2 || string(candidate) != "stranger" {
			t.Errorf("it stored term %d, and a vote for %q in %d", term, candidate, voteTerm)
		}
		if granted("b", 3, 0) {
			t.Error("a shorter log got the vote")
		}
	})
}

// transport.campaign: a master of several leads only by votes that it has asked for
// through the transport, and its term stays as it is until it has won a pre-vote.
func TestRaftAsksBeforeItStands(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		if time.Sleep(20 * electionTimeout); b.CurrentTerm() != 1 || b.State() != raft.Candidate {
			t.Errorf("without pre-votes it is a %v in term %d", b.State(), b.CurrentTerm())
		}
		b.peer.Store(&peer{preVotes: true})
		if time.Sleep(20 * electionTimeout); b.CurrentTerm() == 1 || b.State() != raft.Candidate {
			t.Errorf("without votes it is a %v in term %d", b.State(), b.CurrentTerm())
		}
	})
}

// electionTimer: setTimeouts reaches a candidate at once, holds for the election
// that its pre-vote leads to, and restarts the timer after the candidate's writes.
func TestRaftRestartsACandidatesTimer(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		b.disk.delay = time.Second
		won := make(chan bool)
		b.peer.Store(&peer{preVotes: true, onPreVote: func() {
			b.peer.Store(&peer{})
			must(t, setTimeouts(b.Raft, voteTime))
			time.Sleep(noticeTime)
			close(won)
		}})
		<-won
		rounds := b.preVotes.Load()
		time.Sleep(suspendTime)
		must(t, setTimeouts(b.Raft, electionTimeout))
		if time.Sleep(3*b.disk.delay - suspendTime + electionTimeout); b.CurrentTerm() != 2 || b.preVotes.Load() != rounds {
			t.Error("the timer ran while it was writing")
		}
		if time.Sleep(electionTimeout + noticeTime); b.preVotes.Load() == rounds {
			t.Error("the timer did not start again")
		}
	})
}

// Term.HandOver: TimeoutNow starts an election at once, with no pre-vote. A reply
// with a later term deposes a leader, who does not adopt that term.
func TestRaftTakesOverAndStepsDown(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		b.peer.Store(&peer{votes: true, entries: acknowledge})
		b.ask(&raft.TimeoutNowRequest{RPCHeader: newestHeader})
		if synctest.Wait(); b.State() != raft.Leader {
			t.Fatalf("it is a %v", b.State())
		}
		b.peer.Store(&peer{entries: func(*raft.AppendEntriesRequest) raft.AppendEntriesResponse {
			return raft.AppendEntriesResponse{Term: 9}
		}})
		if time.Sleep(electionTimeout / 4); b.State() != raft.Follower || b.CurrentTerm() != 2 {
			t.Errorf("it is a %v in term %d", b.State(), b.CurrentTerm())
		}
	})
}

// store.StoreLogs, transport.AppendEntries: a leader commits only the entries that
// are left in a request when the transport returns, and sends the rest next.
func TestRaftCommitsWhatTheTransportHasDelivered(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		b.lead()
		deliver := make(chan bool)
		b.peer.Store(&peer{entries: func(request *raft.AppendEntriesRequest) raft.AppendEntriesResponse {
			if len(request.Entries) > 0 {
				<-deliver
				request.Entries = request.Entries[:1]
			}
			return acknowledge(request)
		}})
		start := b.CommitIndex()
		for range 3 {
			b.Apply(nil, 0)
		}
		for want := start; want < start+3; want++ {
			if synctest.Wait(); b.CommitIndex() != want {
				t.Errorf("it has committed %d, want %d", b.CommitIndex(), want)
			}
			deliver <- true
		}
	})
}

// Term.change, Log.logged, lease.follow: a change from an older set is refused,
// GetConfiguration has a set before it is committed, and the state machine after.
func TestRaftChangesTheSetInOrder(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		b.lead()
		if b.AddNonvoter("c", "c", 99, 0).Error() == nil {
			t.Error("it changed a set that it does not have")
		}
		deliver := make(chan bool)
		b.peer.Store(&peer{entries: func(request *raft.AppendEntriesRequest) raft.AppendEntriesResponse {
			if len(request.Entries) > 0 {
				<-deliver
			}
			return acknowledge(request)
		}})
		change := b.AddNonvoter("c", "c", 1, 0)
		if synctest.Wait(); len(b.GetConfiguration().Configuration().Servers) != 3 || b.committed.Load().has("c") {
			t.Error("before the commit, the new set is not in the log alone")
		}
		close(deliver)
		if must(t, change.Error()); !b.committed.Load().has("c") {
			t.Error("the state machine did not hear of the set")
		}
	})
}

// Log.watchLeadership: an observer hears when a master begins and ceases to lead.
func TestRaftTellsOfEachChangeOfState(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		states := make(chan raft.Observation, 9)
		b.RegisterObserver(raft.NewObserver(states, false, func(o *raft.Observation) bool { _, ok := o.Data.(raft.RaftState); return ok }))
		b.lead()
		b.peer.Store(&peer{})
		for _, want := range []raft.RaftState{raft.Candidate, raft.Leader, raft.Follower} {
			if got := (<-states).Data; got != want {
				t.Errorf("it tells of %v, want %v", got, want)
			}
		}
	})
}

// transport.receiveEntries: with no entry to match, Raft skips what it has and
// appends the rest. It applies no more than the commit index. store.IsMonotonic,
// store.first: a leader's checkpoint replaces the whole log.
func TestRaftMergesEntriesAndDropsThemForACheckpoint(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		b.ask(&raft.AppendEntriesRequest{RPCHeader: from("b"), Term: 1, PrevLogEntry: 1, PrevLogTerm: 1, Entries: noops(1, 2, 3)})
		b.ask(&raft.AppendEntriesRequest{RPCHeader: from("b"), Term: 1, Entries: noops(1, 3, 5), LeaderCommitIndex: 4})
		if b.LastIndex() != 5 || b.AppliedIndex() != 4 {
			t.Errorf("the log ends at %d, and %d is applied", b.LastIndex(), b.AppliedIndex())
		}
		b.ask(&raft.InstallSnapshotRequest{
			RPCHeader: from("b"), SnapshotVersion: raft.SnapshotVersionMax, Term: 1, LastLogTerm: 1, LastLogIndex: 9,
			Configuration: raft.EncodeConfiguration(configuration([]string{"a", "b"})), ConfigurationIndex: 1,
		})
		if first, _ := b.disk.FirstIndex(); first != 0 || b.LastIndex() != 9 {
			t.Errorf("after a checkpoint the log has %d to %d", first, b.LastIndex())
		}
	})
}

// Log.startRaft: with its limits at their highest, Raft neither takes a checkpoint
// by itself nor deletes entries after ours.
func TestRaftLeavesCheckpointsToUs(t *testing.T) {
	withBare(t, "a", func(t *testing.T, b *bare) {
		b.lead()
		must(t, b.Apply(nil, 0).Error())
		time.Sleep(3 * raft.DefaultConfig().SnapshotInterval)
		if taken, _ := b.snapshots.List(); len(taken) > 0 {
			t.Error("it took a checkpoint")
		}
		must(t, b.Snapshot().Error())
		if first, _ := b.disk.FirstIndex(); first != 1 {
			t.Errorf("it cut the log at %d", first)
		}
	})
}

// checkpoints.onDisk, checkpoints.discard, sink.Close: the names of a checkpoint's files.
func TestRaftNamesCheckpoints(t *testing.T) {
	dir := t.TempDir()
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, hclog.NewNullLogger())
	must(t, err)
	sink, err := files.Create(raft.SnapshotVersionMax, 7, 3, configuration([]string{"a"}), 1, new(raft.NetworkTransport))
	must(t, err)
	if !strings.HasPrefix(sink.ID(), "3-7-") {
		t.Errorf("its id is %s", sink.ID())
	}
	_, err = os.Stat(filepath.Join(dir, "snapshots", sink.ID()+unfinished, "state.bin"))
	must(t, errors.Join(err, sink.Close()))
	_, err = os.Stat(filepath.Join(dir, "snapshots", sink.ID(), "state.bin"))
	must(t, err)
}

// raftSink: the texts of the errors that are routine.
func TestRaftLogsTheseErrors(t *testing.T) {
	file, _ := runtime.FuncForPC(reflect.ValueOf(raft.NewRaft).Pointer()).FileLine(reflect.ValueOf(raft.NewRaft).Pointer())
	paths, _ := filepath.Glob(filepath.Join(filepath.Dir(file), "*.go"))
	var source []byte
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		source = append(source, text...)
	}
	for message := range routine {
		if !bytes.Contains(source, []byte(`Error("`+message+`"`)) {
			t.Errorf("nothing in %s logs %q", filepath.Dir(file), message)
		}
	}
}

// pacer.hold: a follower's entries wait for the empty message that is on its way to it, and follow at once.
// Its heartbeats do not wait.
func TestRaftSendsAFollowerOneMessageAtATimeBesideHeartbeats(t *testing.T) {
	withBare(t, "a,b", func(t *testing.T, b *bare) {
		b.lead()
		release := make(chan struct{})
		b.peer.Store(&peer{entries: func(request *raft.AppendEntriesRequest) raft.AppendEntriesResponse {
			if !isHeartbeat(request) && len(request.Entries) == 0 {
				<-release
			}
			return acknowledge(request)
		}})
		time.Sleep(electionTimeout)
		b.Apply(nil, 0)
		if time.Sleep(4 * electionTimeout); b.State() != raft.Leader || b.CommitIndex() == b.LastIndex() {
			t.Error("heartbeats have waited, or the entry has not")
		}
		close(release)
		if synctest.Wait(); b.CommitIndex() != b.LastIndex() {
			t.Error("the entry does not follow at once")
		}
	})
}
