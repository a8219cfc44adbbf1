package raftlog

import (
	"errors"
	"testing"

	"github.com/hashicorp/raft"
)

func (s *scripted) awaitCampaign() {
	eventually(s.t, "it campaigns", func() bool { return s.raft.Load().State() == raft.Candidate && s.transport.mayVote() })
}

func TestTornVoteDoesNotElectAShorterLog(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	s.send(s.end, 0, "acknowledged")
	// It once voted for m1, and crashed while it was voting for another.
	must(t, errors.Join(s.store.Set(candidateKey, []byte("m1")), s.store.SetUint64(voteTermKey, s.term+1)))
	s.awaitCampaign()
	var reply raft.RequestVoteResponse
	request := &raft.RequestVoteRequest{RPCHeader: s.header(), Term: s.term + 1, LastLogTerm: s.end.Term, LastLogIndex: s.end.Index}
	if must(t, s.network.RequestVote("", "m0", request, &reply)); reply.Granted {
		t.Error("a candidate that lacks an acknowledged entry got the vote")
	}
}

func TestOnlyItsOwnElectionKeepsAMasterFromGivingAPreVote(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	s.awaitCampaign()
	granted := func() bool {
		var reply raft.RequestPreVoteResponse
		must(t, s.network.RequestPreVote("", "m0", &raft.RequestPreVoteRequest{RPCHeader: s.header(), Term: s.term + 1, LastLogTerm: s.term}, &reply))
		return reply.Granted
	}
	_ = s.store.write(func() error {
		if !granted() {
			t.Error("it refuses while it compacts its log")
		}
		return nil
	})
	s.store.writeVote(func() error {
		if granted() {
			t.Error("it helps a rival while it writes its own vote")
		}
		return nil
	})
}
