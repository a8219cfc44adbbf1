package raftlog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// The work of replaying an entry or a command, beyond its size, counted in bytes.
const (
	entryCost   = 512
	commandCost = 128
)

// Costly may be implemented by the results of Machine.Apply. A checkpoint is due by the
// cost of replaying the log, which is otherwise taken to be its size.
type Costly interface {
	// Cost returns as how many bytes of ordinary commands the command counts.
	Cost() int
}

var errNotNow = errors.New("the state cannot be checkpointed just now")

// applier is the Machine as Raft sees it.
type applier struct {
	machine Machine
	newest  uint32 // The last level that it knows.
	ctx     context.Context
	fail    func(error)
	// committed is told of each set of masters, in log order.
	committed func(Members)

	inFlight atomic.Pointer[batch] // What this master last proposed.
	backlog  atomic.Int64          // The cost of what was applied since the last checkpoint.
	declined atomic.Bool           // Whether the Machine last said "not now". Raft flattens errors.
	advanced signal                // Raised by each entry after that.
}

func (a *applier) Apply(entry *raft.Log) any {
	if a.ctx.Err() != nil {
		return nil // A failure may have left out an earlier entry.
	}
	term, commands, err := decodeEntry(entry.Data)
	if err != nil {
		a.fail(fmt.Errorf("log entry %d has a %w; %s", entry.Index, err, refill))
		return nil
	}
	if level := uint32(entry.Data[entryLevel]); level > a.newest {
		a.fail(fmt.Errorf("log entry %d has level %d, and this program knows up to %d; upgrade gfs", entry.Index, level, a.newest))
		return nil
	}
	a.backlog.Add(int64(len(entry.Data) + entryCost + commandCost*len(commands)))
	// Raft takes a proposal in whichever term it then leads. One that was
	// decided in an earlier term rests on a stale view, and is void everywhere.
	if term != entry.Term {
		return nil
	}
	results := make([]any, len(commands))
	for i, command := range commands {
		results[i] = a.machine.Apply(command)
		if costly, ok := results[i].(Costly); ok {
			a.backlog.Add(int64(max(costly.Cost()-len(command), 0)))
		}
	}
	if a.declined.Load() {
		a.advanced.raise()
	}
	// A term has one batch in flight at a time, so the term identifies it.
	if b := a.inFlight.Load(); b != nil && b.term == term && a.inFlight.CompareAndSwap(b, nil) {
		b.results <- results
	}
	return nil
}

// StoreConfiguration implements raft.ConfigurationStore.
func (a *applier) StoreConfiguration(index uint64, c raft.Configuration) {
	a.committed(membersOf(index, c))
}

func (a *applier) Snapshot() (raft.FSMSnapshot, error) {
	if err := a.ctx.Err(); err != nil {
		return nil, err
	}
	state, ok := a.machine.Checkpoint()
	a.declined.Store(!ok)
	if !ok {
		return nil, errNotNow
	}
	return view{state}, nil
}

func (a *applier) Restore(from io.ReadCloser) error {
	if err := a.machine.Restore(from); err != nil {
		err = fmt.Errorf("cannot load the leader's checkpoint: %w; run the same version of gfs on all masters", err)
		a.fail(err)
		return err
	}
	a.backlog.Store(0)
	return nil
}

// view is a checkpoint that is yet to be written.
type view struct{ state io.WriterTo }

func (v view) Persist(sink raft.SnapshotSink) error {
	buffer := bufio.NewWriterSize(sink, 256<<10)
	if _, err := v.state.WriteTo(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

func (view) Release() {}
