package raftlog

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

// surveyPause separates looks at the peers and the disk, once in a cluster. While nothing
// happens and all is well, the peers are asked only every calmPause, since each question takes a connection.
const (
	surveyPause = 2 * host.Tick
	calmPause   = 10 * time.Second
)

// watchPeers brings this master into a cluster, and then keeps its alarms and
// its knowledge of the peers fresh.
func (l *Log) watchPeers() {
	silent := map[string]bool{}
	for {
		l.store.checkSpace(l.checkpoints.size.Load())
		answers := l.survey()
		if l.ctx.Err() != nil {
			return
		}
		l.countRoom(answers)
		l.logSilence(answers, silent)
		fellows, err := l.sortOut(answers)
		for _, g := range fellows {
			l.learnFrom(g)
		}
		if err == nil && l.raft.Load() == nil {
			err = l.join(fellows)
		}
		if err == nil {
			err = l.recordMembership(l.dueLevel(fellows))
		}
		if err != nil {
			l.fail(err)
			return
		}
		l.alarms.set("membership", l.membershipAlarm(fellows))
		if !l.awaitSurvey(len(fellows) == len(answers)) {
			return
		}
	}
}

// awaitSurvey returns when the next is due, or false if the log has stopped.
func (l *Log) awaitSurvey(allAnswered bool) bool {
	if !l.caughtUp() {
		return host.Sleep(l.ctx, retryPause)
	}
	for end := time.Now().Add(calmPause); host.Pace(l.ctx, surveyPause); {
		l.store.checkSpace(l.checkpoints.size.Load())
		if l.unsettled.Swap(false) || !allAnswered || !l.calm() || time.Now().After(end) {
			return true
		}
	}
	return false
}

// calm reports whether the log stands still, under a leader that is heard, and with no trouble or change of level.
func (l *Log) calm() bool {
	r := l.raft.Load()
	return r != nil && (r.State() == raft.Leader || l.lease.promised()) && l.store.idle() && len(l.Alarms()) == 0 && l.dueLevel(nil) == l.Level()
}

// answer is a peer's greeting, or why there is none.
type answer struct {
	greeting
	address string
	err     error
}

// calledBy hears from a master that this one may know nothing of: its command
// line, or its log, can be older than every other member.
func (l *Log) calledBy(g greeting) {
	if own := l.greeting(); g.Oldest != own.Oldest || g.Full || own.mismatch(g) != nil {
		l.unsettled.Store(true)
	}
	if g.Members.has(l.config.Self) && l.greeting().mismatch(g) == nil {
		l.claimedUntil.Store(int64(l.lease.now() + claimTime))
		l.learnFrom(g)
	}
}

// learnFrom takes a fellow's word for who the members are. That is how a master
// hears of its removal, since the leader sends it nothing more.
func (l *Log) learnFrom(g greeting) {
	if r := l.raft.Load(); r == nil {
		for _, address := range slices.Concat(g.Members.all(), g.Logged.Voters) {
			l.hints.Store(address, true)
		}
	} else if r.State() != raft.Leader && g.Origin == l.Origin() { // A leader's lease must go by its own log.
		l.lease.follow(g.Members)
	}
}

// others returns the masters to ask: the members, or else all that may know them.
func (l *Log) others() []string {
	addresses := l.Peers()
	if l.raft.Load() == nil {
		addresses = slices.Concat(l.config.Peers, l.config.Join)
		for address := range l.hints.Range {
			addresses = append(addresses, address.(string))
		}
		slices.Sort(addresses)
	}
	return without(slices.Compact(addresses), l.config.Self)
}

func (l *Log) survey() []answer {
	others := l.others()
	answers := make([]answer, len(others))
	var calls sync.WaitGroup
	for i, address := range others {
		calls.Go(func() {
			g, err := l.streams.ask(address)
			answers[i] = answer{greeting: g, address: address, err: err}
		})
	}
	calls.Wait()
	return answers
}

// logSilence logs once when a peer falls silent, and once when it is back.
func (l *Log) logSilence(answers []answer, silent map[string]bool) {
	for _, a := range answers {
		if a.err == nil && silent[a.address] {
			l.config.Logger.Info("a master answers", "master", a.address)
		} else if a.err != nil && !silent[a.address] {
			l.config.Logger.Warn("a master does not answer", "master", a.address, "error", a.err)
		}
		silent[a.address] = a.err != nil
	}
}

// sortOut returns the peers that match this master, and raises alarms for the
// rest. It fails if this master is the stranger.
func (l *Log) sortOut(answers []answer) (fellows []greeting, err error) {
	own := l.greeting()
	strangers := map[string]int{}
	var mismatches []string
	for _, a := range answers {
		if a.err != nil {
			continue
		}
		g := a.greeting
		mismatch := own.mismatch(g)
		if mismatch == nil {
			fellows = append(fellows, g)
			continue
		}
		mismatches = append(mismatches, fmt.Sprintf("master %s %v", g.Self, mismatch))
		if own.Cluster == g.Cluster {
			if err := l.Notice(g.FirstTerm()); err != nil {
				return nil, err
			}
		} else if own.Cluster != "" && g.Cluster != "" {
			if strangers[g.Cluster]++; 2*strangers[g.Cluster] > len(answers)+1 {
				return nil, fmt.Errorf("%s belongs to cluster %q, but most of its peers belong to cluster %q; check --dir, or choose an empty one to join them",
					l.config.Dir, own.Cluster, g.Cluster)
			}
		}
	}
	l.alarms.set("strangers", strings.Join(mismatches, "; "))
	return fellows, nil
}

func (l *Log) membershipAlarm(fellows []greeting) string {
	var members Members
	all := append([]greeting{l.greeting()}, fellows...)
	for _, g := range all {
		if members.Version < g.Members.Version {
			members = g.Members
		}
	}
	wiped := 0
	for _, g := range all {
		// A founder that has yet to hear of its cluster has lost nothing.
		if members.votes(g.Self) && !g.Intact && !slices.ContainsFunc(all, func(f greeting) bool { return founded(f.Cluster, g.Name) }) {
			wiped++
		}
	}
	self := l.config.Self
	switch {
	case members.Version == 0 && len(l.config.Join) > 0:
		return "waiting for a master of --join to answer"
	case members.Version == 0:
		return "waiting for the other masters: a new cluster forms once all of --peers have started"
	case !members.has(self):
		return "this master is not a member of the cluster; run gfsctl master add " + self
	case len(members.Voters)-wiped < members.quorum() && l.Leader() == "":
		return "too many masters have lost their logs to elect a leader; bring their directories back, or accept that the last changes may be lost: see gfsctl restore --help"
	case l.raft.Load() == nil:
		return "this master has no log, and waits for a majority of intact masters to refill it"
	case !members.votes(self):
		return "this master is joining, and does not vote until gfsctl master add " + self + " has finished"
	case !l.caughtUp():
		return "this master is catching up after losing its log, and does not vote yet"
	case l.foundsAlone() && len(members.all()) > 1:
		return "this master would found a second cluster if it lost its directory; restart it with --join " + strings.Join(members.Voters, ",")
	}
	return ""
}
