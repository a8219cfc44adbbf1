package raftlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

// lagTime is how long a fit master may take to get what the leader has now.
const lagTime = time.Second

var (
	// ErrSilent means that a master does not answer.
	ErrSilent = errors.New("does not answer")

	// ErrBehind means that a master lacks some of the log.
	ErrBehind = errors.New("is catching up")
)

// Fitness asks every member, and returns for each nil, or why the cluster cannot
// count on it. The reasons read on from the master's address.
func (t *Term) Fitness(ctx context.Context) map[string]error {
	addresses := t.log.Peers()
	reasons := make([]error, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() { reasons[i] = t.log.unfit(ctx, address) })
	}
	calls.Wait()
	fitness := map[string]error{}
	for i, address := range addresses {
		fitness[address] = reasons[i]
	}
	return fitness
}

func (l *Log) unfit(ctx context.Context, address string) error {
	own := l.greeting()
	for end := time.Now().Add(lagTime); ; {
		g, err := own, error(nil)
		if address != own.Self {
			g, err = l.streams.ask(address)
		}
		switch {
		case err != nil:
			return ErrSilent
		case own.mismatch(g) != nil:
			return own.mismatch(g)
		case g.Full:
			return errors.New("has a full disk")
		case g.Intact && !g.End.before(own.End):
			return nil
		case time.Now().After(end) || !host.Sleep(ctx, retryPause/5):
			return ErrBehind
		}
	}
}

// CanSpare returns nil if a majority of the voters is fit without these masters.
func (t *Term) CanSpare(ctx context.Context, addresses []string) error {
	fitness := t.Fitness(ctx)
	for _, address := range addresses {
		fitness[address] = errors.New("would be stopped")
	}
	return checkMajority(t.log.Members().Voters, fitness)
}

func checkMajority(voters []string, fitness map[string]error) error {
	var reasons []string
	for _, address := range voters {
		if reason, asked := fitness[address]; !asked {
			reasons = append(reasons, address+" is new")
		} else if reason != nil {
			reasons = append(reasons, fmt.Sprint(address, " ", reason))
		}
	}
	if left, needed := len(voters)-len(reasons), len(voters)/2+1; left < needed {
		return fmt.Errorf("%d of %d masters would be left, and a majority is %d: %s", left, len(voters), needed, strings.Join(reasons, ", "))
	}
	return nil
}

// Invite makes a master that has no log a joining member, unless it is a member.
func (t *Term) Invite(address string) error {
	l := t.log
	members := l.Members()
	if members.has(address) {
		return nil
	}
	if l.foundsAlone() {
		return fmt.Errorf("master %s runs with neither --peers nor --join, so it would found a second cluster if it lost its directory; restart it with --join %s, and try again", l.config.Self, address)
	}
	g, err := l.streams.ask(address)
	if err != nil {
		return fmt.Errorf("no master answers at %s (%w); start one there with --join %s", address, err, strings.Join(members.Voters, ","))
	}
	if g.Running {
		return fmt.Errorf("master %s has a log already; empty its directory, and start it with --join %s", address, strings.Join(members.Voters, ","))
	} else if err := l.greeting().mismatch(g); err != nil {
		return fmt.Errorf("master %s %w", address, err)
	}
	return t.change(members, address, func(r *raft.Raft) raft.Future {
		return r.AddNonvoter(raft.ServerID(address), raft.ServerAddress(address), members.Version, 0)
	})
}

// Promote gives a joining member its vote, if it and enough others are fit.
func (t *Term) Promote(ctx context.Context, address string) error {
	members := t.log.Members()
	if members.votes(address) {
		return nil
	} else if !members.has(address) {
		return errNoMember(address)
	}
	fitness := t.Fitness(ctx)
	if fitness[address] != nil {
		return fmt.Errorf("master %s %w", address, fitness[address])
	}
	if err := checkMajority(append(slices.Clone(members.Voters), address), fitness); err != nil {
		return fmt.Errorf("%w; bring those back, or remove them first", err)
	}
	return t.change(members, address, func(r *raft.Raft) raft.Future {
		return r.AddVoter(raft.ServerID(address), raft.ServerAddress(address), members.Version, 0)
	})
}

// CanRemove returns nil if a majority of the voters that would remain is fit.
func (t *Term) CanRemove(ctx context.Context, address string) error {
	members := t.log.Members()
	rest := without(members.Voters, address)
	if !members.has(address) {
		return errNoMember(address)
	} else if len(rest) == 0 {
		return fmt.Errorf("%s is the only master that votes; add another first", address)
	}
	if err := checkMajority(rest, t.Fitness(ctx)); err != nil {
		return fmt.Errorf("%w; bring those back, or remove them first", err)
	}
	return nil
}

// Remove takes out a member other than the leader, if CanRemove allows it.
func (t *Term) Remove(ctx context.Context, address string) error {
	members := t.log.Members()
	if err := t.CanRemove(ctx, address); err != nil {
		return err
	} else if address == t.log.config.Self {
		return fmt.Errorf("%s leads; hand over first", address)
	}
	return t.change(members, address, func(r *raft.Raft) raft.Future {
		return r.RemoveServer(raft.ServerID(address), members.Version, 0)
	})
}

func errNoMember(address string) error {
	return fmt.Errorf("%s is not a master of this cluster; gfsctl master list names them", address)
}

// change waits for a change that Raft makes only if the set is still from. So
// checks of that set hold, and the lease is never more than one change behind.
func (t *Term) change(from Members, address string, start func(*raft.Raft) raft.Future) error {
	l := t.log
	if t.ctx.Err() != nil {
		return ErrNotLeader
	}
	done := make(chan error, 1)
	go func() { done <- start(l.raft.Load()).Error() }() // A future can hang at shutdown.
	select {
	case err := <-done:
		if err == nil {
			return nil
		} else if l.leads(t.Number) && !errors.Is(err, raft.ErrLeadershipLost) {
			return fmt.Errorf("the masters changed from %s while %s was dealt with; make one change at a time", strings.Join(from.all(), ","), address)
		}
	case <-t.ctx.Done():
	}
	return ErrNotLeader
}

// HandOver ends the Term and gives another voter a head start in the election,
// which it nearly always wins unless its disk is slow. Raft's own transfer would
// have followers break their promise to the lease, so this one lets that run out.
func (t *Term) HandOver(ctx context.Context, heir string) error {
	l := t.log
	switch members := l.Members(); {
	case heir == l.config.Self:
		return nil
	case !members.has(heir):
		return errNoMember(heir)
	case !members.votes(heir):
		return fmt.Errorf("master %s does not vote yet; finish with gfsctl master add %[1]s", heir)
	}
	if err := l.unfit(ctx, heir); err != nil {
		return fmt.Errorf("master %s %w", heir, err)
	} else if t.ctx.Err() != nil {
		return ErrNotLeader
	}
	t.end()
	_ = l.unfit(l.ctx, heir) // It gets the last entries, or another master wins.
	l.resigned.Store(t.Number)
	host.Sleep(l.ctx, promiseTime)
	request := &raft.TimeoutNowRequest{RPCHeader: newestHeader}
	for end := time.Now().Add(electionTimeout); time.Now().Before(end) && host.Sleep(l.ctx, retryPause/5); {
		if l.transport.TimeoutNow(raft.ServerID(heir), raft.ServerAddress(heir), request, new(raft.TimeoutNowResponse)) == nil {
			break
		}
	}
	return nil
}
