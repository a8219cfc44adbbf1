package raftlog

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

// withPacer gives a test the pacer of a leader in term 1, whose log has just reached entry 5.
func withPacer(t *testing.T, test func(*testing.T, *pacer)) {
	synctest.Test(t, func(t *testing.T) {
		l := &Log{ctx: t.Context(), store: &store{}}
		l.store.advance(position{1, 5})
		test(t, &pacer{log: l, followers: map[raft.ServerID]pace{}})
	})
}

// pass returns how long a message is held, and whether it is then sent. If so, it is acknowledged.
func (p *pacer) pass(request *raft.AppendEntriesRequest) (held time.Duration, sent bool) {
	began := time.Now()
	if sent = p.hold("b", request); sent {
		p.note("b", request, time.Now(), true)
	}
	return time.Since(began), sent
}

func TestOnlyAnIdleLeaderSpacesItsHeartbeatsAndItKeepsItsLease(t *testing.T) {
	withPacer(t, func(t *testing.T, p *pacer) {
		const pause = electionTimeout / 10 // Raft's own.
		for began := time.Now(); time.Since(began) < 3*idleAfter; time.Sleep(pause) {
			idle := time.Since(began) > idleAfter+idleBeat
			if held, sent := p.pass(&raft.AppendEntriesRequest{Term: 1}); !sent || pause+held > leaseTime*2/3 || idle && held == 0 || time.Since(began) < idleAfter && held > 0 {
				t.Fatalf("after %v a heartbeat is held for %v", time.Since(began), held)
			}
		}
	})
}

func TestARepeatedCommitIndexWaitsButHoldsNothingUp(t *testing.T) {
	withPacer(t, func(t *testing.T, p *pacer) {
		message := &raft.AppendEntriesRequest{Term: 1, PrevLogEntry: 5, PrevLogTerm: 1, LeaderCommitIndex: 4}
		expect := func(what string, wantHeld time.Duration, wantSent bool) {
			if held, sent := p.pass(message); held != wantHeld || sent != wantSent {
				t.Errorf("%s is held for %v, and sent: %v", what, held, sent)
			}
		}
		expect("the first", 0, true)
		expect("one while the last entry may yet be committed", 0, true)
		message.LeaderCommitIndex++
		expect("the news of that", 0, true)
		expect("a repetition", repeatEvery, true)
		time.AfterFunc(time.Millisecond, func() { p.note("b", &raft.AppendEntriesRequest{Term: 1}, time.Now(), false) })
		expect("one for a follower that misses a heartbeat", time.Millisecond, true)
		time.AfterFunc(time.Millisecond, func() { p.log.store.advance(position{1, 6}) })
		expect("one that a new entry overtakes", time.Millisecond, false)
	})
}
