package raftlog

import (
	"bytes"
	"context"
	"fmt"

	"github.com/hashicorp/raft"
)

// batchBytes is the size at which a batch takes no more commands.
const batchBytes = 256 << 10

// Term is one unbroken period in which this master leads.
type Term struct {
	// Number is greater than that of every earlier Term, on any master.
	Number uint64

	log       *Log
	ctx       context.Context
	end       context.CancelFunc
	proposals chan proposal // Unbuffered: the waiting callers are the queue.
}

type proposal struct {
	level   uint32
	command []byte
	reply   chan outcome
}

type outcome struct {
	result any
	err    error
}

// batch lets the applier hand back what the commands of one entry returned.
// Raft's futures are not used: they can hang at shutdown.
type batch struct {
	term    uint64
	results chan []any
}

// Lead blocks until this master leads and has applied all earlier commands. By
// then its Identity has a cluster. It returns the same Term until that ends. It
// fails only if ctx ends, or the log is closed or has failed.
func (l *Log) Lead(ctx context.Context) (*Term, error) {
	for {
		next := l.newTerm.next()
		l.mu.Lock()
		t := l.term
		l.mu.Unlock()
		if t != nil && t.ctx.Err() == nil {
			return t, nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-l.ctx.Done():
			return nil, context.Cause(l.ctx)
		}
	}
}

// leads reports whether Raft is the leader of the given term.
func (l *Log) leads(term uint64) bool {
	r := l.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term && l.ctx.Err() == nil
}

// watchLeadership starts and ends Terms.
func (l *Log) watchLeadership(r *raft.Raft) {
	// Raft drops what does not fit, which is harmless: one wake-up is pending.
	changed := make(chan raft.Observation, 1)
	r.RegisterObserver(raft.NewObserver(changed, false, nil))
	var t *Term
	var leader string
	for {
		if t != nil && !l.leads(t.Number) {
			t.end()
			t = nil
		}
		number := r.CurrentTerm()
		if t == nil && l.leads(number) {
			t = &Term{Number: number, log: l, proposals: make(chan proposal)}
			t.ctx, t.end = context.WithCancel(l.ctx)
			l.workers.Go(t.run)
		}
		if now := l.Leader(); now != leader && l.ctx.Err() == nil {
			leader = now
			l.config.Logger.Info("the leader changed", "leader", leader, "term", number)
		}
		select {
		case <-changed:
		case <-l.ctx.Done():
			return
		}
	}
}

// run commits one batch at a time. What arrives meanwhile makes the next.
func (t *Term) run() {
	l := t.log
	// Once an entry of this term is applied, all earlier ones are.
	if _, err := t.commit(encodeEntry(firstLevel, t.Number, nil)); err != nil {
		return
	}
	l.mu.Lock()
	l.term = t
	l.mu.Unlock()
	l.newTerm.raise()
	for {
		level, commands, replies := t.gather()
		if len(commands) == 0 {
			return
		}
		entry := encodeEntry(level, t.Number, commands)
		var results []any
		err := t.admit(len(entry))
		if err == nil {
			results, err = t.commit(entry)
		}
		for i, reply := range replies {
			if err != nil {
				reply <- outcome{err: err}
			} else {
				reply <- outcome{result: results[i]}
			}
		}
	}
}

// gather waits for a proposal and adds those that are ready. It returns none if
// the term ends first.
func (t *Term) gather() (level uint32, commands [][]byte, replies []chan outcome) {
	var p proposal
	select {
	case p = <-t.proposals:
	case <-t.ctx.Done():
		return 0, nil, nil
	}
	for size := 0; ; {
		level, commands, replies = max(level, p.level), append(commands, p.command), append(replies, p.reply)
		if size += lengthSize + len(p.command); size >= batchBytes {
			return level, commands, replies
		}
		select {
		case p = <-t.proposals:
		default:
			return level, commands, replies
		}
	}
}

// commit logs an entry and waits until it is applied. Whatever makes Raft refuse
// or drop the entry also ends the term.
func (t *Term) commit(entry []byte) ([]any, error) {
	l := t.log
	b := &batch{term: t.Number, results: make(chan []any, 1)}
	for {
		// A goroutine of an old term must not displace a newer term's batch.
		old := l.applier.inFlight.Load()
		if !l.leads(t.Number) {
			return nil, ErrNotLeader
		}
		if l.applier.inFlight.CompareAndSwap(old, b) {
			break
		}
	}
	l.raft.Load().Apply(entry, 0)
	select {
	case results := <-b.results:
		return results, nil
	case <-t.ctx.Done():
		return nil, ErrNotLeader
	}
}

// Context ends when this master stops leading.
func (t *Term) Context() context.Context { return t.ctx }

// Propose logs a command and returns what this master's Machine made of it.
// Concurrent commands share one entry and its syncs. A command takes effect only
// as part of this Term: before any command of a later one, or never. After
// ErrNotLeader or ctx's error it is unknown which. Other errors mean never.
func (t *Term) Propose(ctx context.Context, command []byte) (any, error) {
	return t.ProposeAt(ctx, firstLevel, command)
}

// ProposeAt is Propose for a command that needs a level: a master whose program
// does not know that level stops there. The level must have been recorded, when
// the cluster was founded or by RequireLevel.
func (t *Term) ProposeAt(ctx context.Context, level uint32, command []byte) (any, error) {
	if level < firstLevel || level > t.log.Level() {
		return nil, fmt.Errorf("a command has level %d, and the masters have recorded %d", level, t.log.Level())
	}
	if len(command) > MaxCommand {
		return nil, fmt.Errorf("a command of %d bytes is over the limit of %d; split the change", len(command), MaxCommand)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// The copy lets a caller that gives up use its memory again.
	p := proposal{level: level, command: bytes.Clone(command), reply: make(chan outcome, 1)}
	select {
	case t.proposals <- p:
	case <-t.ctx.Done():
		return nil, ErrNotLeader
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case o := <-p.reply:
		return o.result, o.err
	case <-t.ctx.Done():
		return nil, ErrNotLeader
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Confirm returns nil only if no other master can have been elected by the time
// of the call. That takes no message and no lock, unless the lease has lapsed:
// it then waits for a renewal or for the end of the Term.
func (t *Term) Confirm(ctx context.Context) error {
	l := t.log
	var renewed <-chan struct{}
	for {
		held := l.lease.held(t.Number)
		if !l.leads(t.Number) {
			return ErrNotLeader
		} else if held {
			return nil
		}
		if renewed != nil {
			select {
			case <-renewed:
			case <-t.ctx.Done():
				return ErrNotLeader
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		renewed = l.lease.renewed.next()
	}
}
