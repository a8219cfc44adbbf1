package raftlog

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/leaseclock"
)

func TestLeaseRunsFromWhenAMajorityWasCalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLease("self", leaseclock.Now)
		l.follow(Members{Version: 1, Voters: []string{"a", "b", "c", "d", "self"}, Joining: []string{"e"}})
		expect := func(why string, term uint64, want bool) {
			t.Helper()
			if l.held(term) != want {
				t.Errorf("%s: held is %v", why, !want)
			}
		}
		first := l.clock()
		time.Sleep(leaseTime / 2)
		l.acknowledge(7, "a", l.clock())
		l.acknowledge(7, "a", l.clock())
		expect("one follower twice", 7, false)
		l.acknowledge(7, "e", l.clock())
		expect("one that is joining", 7, false)
		l.acknowledge(6, "b", l.clock())
		expect("a reply from an earlier term", 7, false)
		l.acknowledge(7, "b", first)
		expect("two followers", 7, true)
		expect("another term", 8, false)
		time.Sleep(leaseTime / 2)
		expect("a slow reply has run out", 7, false)
		l.acknowledge(8, "b", l.clock())
		expect("replies from two terms", 8, false)
		l.follow(Members{Version: 2, Voters: []string{"a", "b", "self"}})
		expect("a smaller set", 8, true)
		l.follow(Members{Version: 3, Voters: []string{"a", "self"}})
		expect("the follower is removed", 8, false)
		l.follow(Members{Version: 2, Voters: []string{"self"}})
		expect("an older set", 8, false)
	})
}

func TestLeaseEndsWhileTheMachineIsSuspended(t *testing.T) {
	l, now := newLease("self", leaseclock.Now), leaseclock.Now()
	l.clock = func() leaseclock.Time { return now }
	l.follow(Members{Version: 1, Voters: []string{"a", "b", "self"}})
	sent := l.clock()
	if l.acknowledge(1, "a", sent); !l.held(1) {
		t.Fatal("there is no lease")
	}
	now.Boot += leaseTime // No timer and no other clock has moved.
	if l.acknowledge(1, "b", sent); l.held(1) {
		t.Error("the lease outlasts the suspension")
	}
}

func TestLeaseIsSafeBesideReleasedMasters(t *testing.T) {
	const releasedPromise, releasedLease = 400 * time.Millisecond, 350 * time.Millisecond
	if promiseTime < releasedPromise || leaseTime > releasedLease {
		t.Errorf("a promise of %v and a lease of %v leave less margin beside a master of the first release", promiseTime, leaseTime)
	}
}

func TestPromiseOutlastsTheLeaseAndARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLease("self", leaseclock.Now)
		for range 2 {
			time.Sleep(leaseTime + leaseTime/10)
			if !l.promised() {
				t.Error("the promise ends within the lease")
			}
			time.Sleep(promiseTime - leaseTime)
			if l.promised() {
				t.Error("the promise does not end")
			}
			l.promise()
		}
	})
}

// Raft alone grants this vote, to a candidate that says it was told to take over.
func TestFollowerOfALiveLeaderDoesNotVote(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, term := c.leader()
	candidate, voter := c.others(leader)[0], c.others(leader)[1]
	eventually(t, "both follow", func() bool { return candidate.Leader() == leader.name && voter.Leader() == leader.name })
	network := raft.NewNetworkTransportWithLogger(dialOnly{candidate.streams}, 0, patience, candidate.raftLogger)
	defer network.Close()
	request := raft.RequestVoteRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(candidate.name), Addr: []byte(candidate.name)},
		Term:      term.Number + 1, LastLogTerm: term.Number, LastLogIndex: 1000, LeadershipTransfer: true,
	}
	var reply raft.RequestVoteResponse
	err := network.RequestVote("", raft.ServerAddress(voter.name), &request, &reply)
	if reply.Granted && leader.lease.held(term.Number) {
		t.Fatal("a follower voted during the lease")
	} else if !reply.Granted {
		wantError(t, err, errAbstaining.Error())
	}
}

func TestConfirmWaitsForALapsedLease(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, term := c.leader()
	// Holding the mutex holds up renewals, as a stalled network would.
	leader.lease.mu.Lock()
	leader.lease.grant.Store(&grant{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	err := term.Confirm(ctx)
	leader.lease.mu.Unlock()
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Confirm without a lease: %v", err)
	}
	must(t, term.Confirm(t.Context()))
}

// dialOnly borrows a master's way out, and leaves its incoming connections alone.
type dialOnly struct{ *streams }

func (dialOnly) Accept() (net.Conn, error) { return nil, net.ErrClosed }
