package raftlog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestConcurrentCommandsShareEntriesAndGetTheirOwnResults(t *testing.T) {
	t.Parallel()
	const callers, each = 64, 10
	c := startCluster(t, 3)
	leader, term := c.leader()
	items := make([]string, callers*each)
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := range each {
				item := fmt.Sprint(caller, "/", i)
				at, err := term.Propose(t.Context(), []byte(item))
				if err != nil {
					t.Error(err)
					return
				}
				items[at.(int)] = item
			}
		})
	}
	group.Wait()
	c.expect(items...)
	if entries := leader.store.end().Index; entries > callers*each/2 {
		t.Errorf("%d commands took %d entries", callers*each, entries)
	}
}

// This runs alone: under the race detector, large copies stall the whole process.
func TestCommandSizes(t *testing.T) {
	c := startCluster(t, 1)
	c.add("", 0)
	c.add("largest", MaxCommand)
	_, term := c.leader()
	_, err := term.Propose(t.Context(), make([]byte, MaxCommand+1))
	wantError(t, err, "over the limit")
	c.expect("", "largest")
}

func TestFailoverAndCatchingUp(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.add("a", 0)
	old, oldTerm := c.leader()
	old.stop()
	leader, term := c.leader()
	if got := leader.machine.all(); len(got) != 1 || term.Number <= oldTerm.Number {
		t.Fatalf("term %d after %d began with %q applied", term.Number, oldTerm.Number, got)
	}
	c.add("b", 0)
	old.start()
	c.expect("a", "b")
	eventually(t, "the follower names the leader", func() bool { return old.Leader() == leader.name })
	if text := leader.output.String(); strings.Count(text, "\n") > 20 || strings.Contains(text, "raft: ") {
		t.Errorf("a peer that was down filled the log:\n%s", text)
	}
}

func TestIsolatedLeaderNeitherReadsNorCommits(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.add("a", 0)
	old, oldTerm := c.leader()
	must(t, oldTerm.Confirm(t.Context()))
	old.isolated.Store(true)
	lost := make(chan error, 1)
	go func() {
		_, err := oldTerm.Propose(t.Context(), []byte("lost"))
		lost <- err
	}()

	// The lease must be safe by itself: Raft may be slow to step down.
	eventually(t, "another master is elected", func() bool {
		for _, m := range c.others(old) {
			if m.leads(m.raft.Load().CurrentTerm()) {
				return true
			}
		}
		return false
	})
	if old.lease.held(oldTerm.Number) {
		t.Error("the old leader still holds its lease")
	}
	if err := oldTerm.Confirm(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Errorf("Confirm: %v", err)
	}
	if err := <-lost; !errors.Is(err, ErrNotLeader) {
		t.Errorf("Propose: %v", err)
	}
	<-oldTerm.Context().Done()
	c.add("b", 0)
	old.isolated.Store(false)
	c.expect("a", "b")
}

// The leader and one follower are a majority only once both have the entry.
func TestNothingIsAppliedBeforeTheLeadersOwnWrite(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	c.add("first", 0)
	c.expect("first")
	leader, term := c.leader()
	follower := c.others(leader)[0]
	func() {
		leader.store.writing.Lock()
		defer leader.store.writing.Unlock()
		before := follower.store.end()
		go func() { _, _ = term.Propose(t.Context(), []byte("second")) }()
		eventually(t, "the follower has the entry", func() bool { return before.before(follower.store.end()) })
		// Some heartbeats leave the follower's reply time to arrive.
		for range 4 {
			select {
			case <-leader.lease.renewed.next():
			case <-term.Context().Done():
			}
		}
		if len(leader.machine.all()) > 1 || len(follower.machine.all()) > 1 {
			t.Fatal("a command was applied with one copy on disk")
		}
	}()
	c.expect("first", "second")
}

func TestLeaderWithAHungDiskGivesWay(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.add("a", 0)
	old, term := c.leader()
	write := &pendingWrite{entries: []*raft.Log{{Index: old.store.end().Index + 1}}, began: time.Now().Add(-hangTime), done: make(chan struct{})}
	old.store.pending.Store(write)
	func() {
		defer close(write.done)
		defer old.store.pending.Store(nil)
		eventually(t, "it steps down", func() bool { return term.Context().Err() != nil })
		c.add("b", 0)
	}()
	c.expect("a", "b")
}

func TestProposalThatSlipsIntoALaterTermIsVoid(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	leader, term := c.leader()
	must(t, leader.raft.Load().Apply(encodeEntry(firstLevel, term.Number-1, [][]byte{[]byte("stale")}), 0).Error())
	c.add("fresh", 0)
	c.expect("fresh")
}

func TestCloseEndsEveryWait(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, term := c.leader()
	log := leader.Log
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			var err error
			for err == nil {
				_, err = term.Propose(context.Background(), []byte("x"))
			}
			if !errors.Is(err, ErrNotLeader) {
				t.Errorf("Propose: %v", err)
			}
		})
	}
	eventually(t, "commands flow", func() bool { return len(leader.machine.all()) > 100 })
	leader.stop()
	callers.Wait()
	if _, err := log.Lead(context.Background()); !errors.Is(err, ErrClosed) {
		t.Errorf("Lead: %v", err)
	}
	if len(log.Failed()) > 0 {
		t.Errorf("closing is reported as a failure: %v", <-log.Failed())
	}
}
