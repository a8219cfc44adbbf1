package raftlog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// listenTime is how long a master without a log waits before it helps to
	// found a cluster. A leader that counts it as a member calls well within that.
	listenTime = 250 * time.Millisecond
	// claimTime is how long such a call keeps it from founding.
	claimTime = 5 * time.Second
)

// admission is the terms on which a master without a log enters a cluster.
type admission struct {
	Origin
	founders []string
	members  Members
	term     uint64 // It may have voted in terms up to this one.
	goal     position
	level    uint32
}

// decide works out from the greetings of its fellows whether a master without a
// log may enter a cluster yet.
func decide(own greeting, fellows []greeting) (admission, bool) {
	intact := map[Origin][]greeting{}
	willing := map[string]greeting{}
	for _, g := range append([]greeting{own}, fellows...) {
		switch {
		case g.Willing:
			willing[g.Self] = g
		case g.Running && g.Epoch == 0 && founded(g.Cluster, own.Name):
			return admission{Origin: g.Origin, founders: g.Founders, members: g.Members, term: 1, level: g.Oldest}, true
		case g.Intact:
			intact[g.Origin] = append(intact[g.Origin], g)
		}
	}
	var parts []string
	level := own.Protocol // A new cluster has the newest that all its founders know.
	for _, address := range own.Founders {
		parts, level = append(parts, willing[address].Name), min(level, willing[address].Protocol)
	}
	if own.Willing && !slices.Contains(parts, "") {
		return admission{Origin: Origin{Cluster: strings.Join(parts, "-")}, founders: own.Founders, members: Members{Version: 1, Voters: own.Founders}, term: 1, level: level}, true
	}
	for _, witnesses := range intact {
		if a, ok := vouch(own.Self, witnesses); ok {
			return a, true
		}
	}
	return admission{}, false
}

// vouch admits a member if the witnesses know of all that it may have promised.
func vouch(self string, witnesses []greeting) (admission, bool) {
	a, newest := admission{Origin: witnesses[0].Origin, founders: witnesses[0].Founders}, witnesses[0]
	for _, g := range witnesses {
		a.term, a.level = max(a.term, g.Term), max(a.level, g.Oldest)
		if newest.End.before(g.End) {
			newest = g
		}
		if a.members.Version < g.Members.Version {
			a.members = g.Members
		}
	}
	a.goal = newest.End
	// A majority without this master overlaps every majority of the same set,
	// and of any set that is one change away. Of two masters, the other must do.
	set, count := newest.Logged, 0
	for _, g := range witnesses {
		if set.votes(g.Self) {
			count++
		}
	}
	return a, set.has(self) && a.members.has(self) && count >= max(min(set.quorum(), len(without(set.Voters, self))), 1)
}

// join enters a cluster and starts Raft, if the fellows' greetings allow it. The
// membership is written last, so a crash on the way leads here again.
func (l *Log) join(fellows []greeting) error {
	own := l.greeting()
	a, ok := decide(own, fellows)
	if !ok && l.foundsAlone() {
		return fmt.Errorf("the log of cluster %s is missing from %s; if the cluster has other masters, start this one with --join; if not, run gfsctl restore", own.Cluster, l.config.Dir)
	} else if !ok {
		return nil
	}
	// This is Raft's bootstrap, made repeatable. The vote for nobody stands for
	// any that was forgotten, and the term shuts out a deposed leader.
	err := errors.Join(
		l.store.StoreLog(configurationEntry(position{Term: 1, Index: 1}, a.founders)),
		l.store.SetUint64(termKey, a.term),
		l.store.SetUint64(voteTermKey, a.term),
		l.store.Set(candidateKey, []byte("nobody")),
	)
	if err != nil || l.ctx.Err() != nil {
		return l.store.stopped()
	}
	m := *l.member.Load()
	m.Format = max(m.Format, a.level)
	m.Origin, m.Self, m.Founders, m.Members, m.Goal = a.Origin, l.config.Self, a.founders, a.members, a.goal
	if err := l.saveMembership(m); err != nil {
		return err
	}
	l.config.Logger.Info("joined the cluster", "cluster", m.Cluster)
	return l.startRaft()
}

// foundsAlone reports whether this command line, given an empty directory,
// founds a cluster without asking anybody.
func (l *Log) foundsAlone() bool { return len(l.config.Peers) == 1 }

// willing reports whether this master would help to found a cluster now.
func (l *Log) willing() bool {
	return len(l.config.Peers) > 0 && l.config.Identity.Cluster() == "" && l.member.Load().Cluster == "" &&
		(l.foundsAlone() || l.lease.now() >= max(listenTime, time.Duration(l.claimedUntil.Load())))
}
