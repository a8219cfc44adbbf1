package raftlog

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gfs/gfs/fs/host"
)

const (
	firstLevel = 1
	// recordTime is how long the members may take to record a level.
	recordTime = 20 * time.Second
)

// Leveled is a Machine whose behaviour has versions, called levels and numbered
// from 1 to 255. Any other Machine has level 1 alone.
type Leveled interface {
	Machine
	// Levels returns the level of the state, and the newest that the program knows.
	// Unlike the Machine's methods, it may be called at any time.
	Levels() (current, newest uint32)
}

func levelsOf(machine Machine) (current, newest uint32) {
	if m, ok := machine.(Leveled); ok {
		return m.Levels()
	}
	return firstLevel, firstLevel
}

// Level returns the level that this master has recorded. A program that does not
// know that level can neither open its directory nor talk to it.
func (l *Log) Level() uint32 { return l.member.Load().Format }

// dueLevel returns the level that this master is to record: the highest that its
// leadership, its state or a peer calls for.
func (l *Log) dueLevel(peers []greeting) uint32 {
	current, _ := levelsOf(l.config.Machine)
	level := max(l.Level(), l.required.Load(), current)
	for _, g := range peers {
		if g.Running && l.raft.Load() != nil { // See decide for a master without a log.
			level = max(level, g.Oldest)
		}
	}
	return level
}

// RequireLevel returns once every member has recorded a level. It does nothing
// unless all answer and know the level. After that there is no way back, even if
// it fails: the members pass the level on to each other.
func (t *Term) RequireLevel(ctx context.Context, level uint32) error {
	l := t.log
	if old := l.lacking(func(g greeting) bool { return g.Protocol >= level }); len(old) > 0 {
		return fmt.Errorf("these masters do not know level %d, or do not answer: %s", level, strings.Join(old, ", "))
	}
	l.required.Store(level)
	for end := time.Now().Add(recordTime); ; {
		late := l.lacking(func(g greeting) bool { return g.Oldest >= level })
		switch {
		case len(late) == 0:
			return nil
		case t.ctx.Err() != nil:
			return ErrNotLeader
		case time.Now().After(end):
			return fmt.Errorf("these masters have not recorded level %d: %s; check that they run and have disk space, and try again", level, strings.Join(late, ", "))
		case !host.Sleep(ctx, retryPause):
			return ctx.Err()
		}
	}
}

// lacking returns the members that are silent, or whose greetings fail a test.
func (l *Log) lacking(test func(greeting) bool) (addresses []string) {
	for _, a := range append(l.survey(), answer{greeting: l.greeting(), address: l.config.Self}) {
		if a.err != nil || !test(a.greeting) {
			addresses = append(addresses, a.address)
		}
	}
	return addresses
}
