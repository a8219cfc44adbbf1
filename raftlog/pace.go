package raftlog

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

const (
	// idleAfter is how long the log must stand still before heartbeats are idleBeat apart. That is well within leaseTime.
	idleAfter = time.Second
	idleBeat  = host.Tick
	// repeatEvery is how often a follower that has everything is told so again.
	repeatEvery = 2 * time.Second
	// restTime is how long a follower gets no entries after a commit that did without it. It then gets all that
	// came meanwhile, and syncs once. If a commit comes to need it, that waits for so long at most.
	restTime = 4 * time.Millisecond
	// A follower that was sent so many entries at once is catching up, and gets no rest.
	manyEntries = 32
)

// pacer spares a leader and its followers the messages that can wait. The one that it drops is a repetition, which
// Raft then takes for acknowledged. That commits nothing, and the read lease counts only real acknowledgements.
type pacer struct {
	log  *Log
	news signal // It is raised when a message is not acknowledged.

	mu        sync.Mutex // Guards followers.
	followers map[raft.ServerID]pace
}

// pace is what a follower has acknowledged since its last failure.
type pace struct {
	beatAt    time.Time // When its last heartbeat was sent.
	committed position  // The term and the commit index of its last other message.
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0
}

func (p *pacer) of(follower raft.ServerID) pace {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.followers[follower]
}

// hold delays a message while the cluster is idle. It reports whether the message is still to be sent,
// which it is not if it only repeats the last, and stands in the way of new entries.
func (p *pacer) hold(follower raft.ServerID, request *raft.AppendEntriesRequest) (send bool) {
	if len(request.Entries) > 0 {
		return true
	}
	l := p.log
	grown, news := l.store.grown.next(), p.news.next()
	last := p.of(follower)
	if isHeartbeat(request) {
		if l.store.idle() {
			host.Sleep(l.ctx, host.UntilNext(idleBeat, last.beatAt)-time.Since(last.beatAt))
		}
		return true
	} else if end := l.store.end().Index; request.PrevLogEntry != end || last.committed != (position{request.Term, end}) {
		return true
	}
	select {
	case <-grown:
		return false
	case <-news:
	case <-time.After(host.UntilNext(repeatEvery, time.Now())):
	case <-l.ctx.Done():
	}
	return true
}

// note is told whether a message that was sent at some time has been acknowledged.
func (p *pacer) note(follower raft.ServerID, request *raft.AppendEntriesRequest, sent time.Time, acknowledged bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last, known := p.followers[follower]
	if !acknowledged { // It may have restarted, and lost what it was told.
		if delete(p.followers, follower); known {
			p.news.raise()
		}
		return
	} else if isHeartbeat(request) {
		last.beatAt = sent
	} else {
		last.committed = position{request.Term, min(request.LeaderCommitIndex, request.PrevLogEntry+uint64(len(request.Entries)))}
	}
	p.followers[follower] = last
}

// rest delays Raft's next message to a follower, if the entries that it has just acknowledged were committed without it.
func (p *pacer) rest(request *raft.AppendEntriesRequest) {
	n, r := len(request.Entries), p.log.raft.Load()
	if 0 < n && n < manyEntries && r != nil && r.CommitIndex() >= request.Entries[n-1].Index {
		host.Sleep(p.log.ctx, restTime)
	}
}
