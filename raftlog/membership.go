package raftlog

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

const nameLength = 10 // 50 random bits.

var (
	membershipKey = []byte("Membership")
	// Raft's own keys.
	termKey      = []byte("CurrentTerm")
	voteTermKey  = []byte("LastVoteTerm")
	candidateKey = []byte("LastVoteCand")
)

// membership is this directory's place in a cluster. It is stored with the log,
// so that the two are lost together.
type membership struct {
	// Format is the level that a program must know to open the directory.
	Format uint32
	// Name is random. A cluster's id is its founders' names, joined by dashes:
	// so all founders arrive at the same id, and one that learns of the cluster
	// late can tell that it has forgotten nothing.
	Name string
	Origin
	// Self is the address that the directory serves. A seeded one has none yet.
	Self string
	// Founders is the set in the log's first entry.
	Founders []string
	// Members may lag behind Log.Members. If it lacks Self, the master is removed.
	Members Members
	// Goal is how far the log must reach before this master votes.
	Goal position
}

func founded(cluster, name string) bool { return slices.Contains(strings.Split(cluster, "-"), name) }

func (l *Log) loadMembership() error {
	dir := l.config.Dir
	text, err := l.store.Get(membershipKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return l.saveMembership(membership{Format: firstLevel, Name: rand.Text()[:nameLength]})
	}
	var m membership
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	if err != nil {
		return l.store.damaged(err)
	}
	if m.Format < firstLevel || m.Format > l.newest {
		return fmt.Errorf("the log in %s has format %d, and this program reads up to %d; upgrade gfs", dir, m.Format, l.newest)
	}
	l.member.Store(&m)
	return nil
}

// settleIn ties the directory to this master's address. logged is the last set
// in the log.
func (l *Log) settleIn(logged Members) error {
	m, self := *l.member.Load(), l.config.Self
	switch {
	case m.Self != "" && !m.Members.has(m.Self):
		return l.errRemoved()
	case m.Self == self:
		return nil
	case m.Self == "" && m.Members.has(self):
	case m.Self == "":
		return fmt.Errorf("the log in %s was restored for the masters %s; give one of those as --listen", l.config.Dir, strings.Join(m.Members.all(), ","))
	case len(m.Members.all()) > 1 || len(logged.all()) > 1 || !logged.has(m.Self) && !logged.has(self):
		return fmt.Errorf("the log in %s belongs to master %s; give that as --listen, or choose another --dir", l.config.Dir, m.Self)
	default: // The only master has nobody to agree with on its new address.
		at := l.store.end()
		at.Index++
		if err := l.store.StoreLog(configurationEntry(at, []string{self})); err != nil {
			return err
		}
		m.Members = Members{Version: at.Index, Voters: []string{self}}
	}
	m.Self = self
	return l.saveMembership(m)
}

// recordMembership stores a newer set or level, and fails if the set leaves this
// master out.
func (l *Log) recordMembership(level uint32) error {
	m, members := *l.member.Load(), l.Members()
	if m.Members.Version < members.Version || m.Format < level {
		m.Members, m.Format = members, level
		// On a full disk the next round tries again.
		if err := l.saveMembership(m); err == nil {
			l.config.Logger.Info("the masters changed", "voters", strings.Join(members.Voters, ","), "joining", strings.Join(members.Joining, ","), "level", level)
		} else if !isNoSpace(err) {
			return err
		}
	}
	if m.Cluster != "" && !members.has(l.config.Self) {
		return l.errRemoved()
	}
	return nil
}

func (l *Log) errRemoved() error {
	return fmt.Errorf("%w; to use it again, empty %s, start it with --join in place of any --peers, and run gfsctl master add", ErrRemoved, l.config.Dir)
}

func (l *Log) saveMembership(m membership) error {
	text, err := json.Marshal(m)
	if err == nil {
		err = l.store.bolt.Set(membershipKey, text)
	}
	if err != nil {
		return fmt.Errorf("cannot write the log in %s: %w", l.config.Dir, err)
	}
	l.member.Store(&m)
	return nil
}

// caughtUp reports whether this master has all that it may ever have acknowledged.
func (l *Log) caughtUp() bool {
	m := l.member.Load()
	return m.Cluster != "" && !l.store.end().before(m.Goal)
}

func (l *Log) greeting() greeting {
	m := l.member.Load()
	g := greeting{
		Protocol: l.newest, Oldest: m.Format, Self: l.config.Self, Origin: Origin{Cluster: l.config.Identity.Cluster()},
		Name: m.Name, Founders: l.config.Peers, Willing: l.willing(), End: l.store.end(), Full: !l.store.reserve(0), Writing: l.store.busy(),
		Exhausted: l.store.exhausted(),
	}
	if r := l.raft.Load(); r != nil {
		m = l.member.Load()
		g.Running, g.Intact, g.Term = true, l.caughtUp(), r.CurrentTerm()
		g.Origin, g.Founders, g.Members, g.Logged = m.Origin, m.Founders, l.Members(), l.logged()
	}
	return g
}
