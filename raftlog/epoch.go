package raftlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"
)

const (
	// termBits is how many bits of a term count elections. The epoch is above them.
	termBits = 32
	// anywhere stands for the address of a lone master that has yet to start.
	anywhere = "anywhere"
)

// Origin names a cluster, and which of its lives this is.
type Origin struct {
	Cluster string
	// Epoch is zero at first, and higher after each restore. It has 31 bits.
	Epoch uint64
}

// FirstTerm is above every term of earlier epochs, and below every Term of this one.
func (o Origin) FirstTerm() uint64 { return o.Epoch << termBits }

// Before reports whether a term is of a later epoch.
func (o Origin) Before(term uint64) bool { return o.Cluster != "" && term>>termBits > o.Epoch }

// Origin is zero until this master is in a cluster.
func (l *Log) Origin() Origin { return l.member.Load().Origin }

// Notice takes note of a term that was seen elsewhere in the cluster. If that is
// of a later epoch, the log fails, and Notice returns why.
func (l *Log) Notice(term uint64) error {
	if !l.Origin().Before(term) {
		return nil
	}
	err := fmt.Errorf("the cluster has been restored since the log in %s was begun, so this master is out of date; to use it again, empty the directory and start it with --join in place of any --peers", l.config.Dir)
	l.fail(err)
	return err
}

// offline returns a Log that is in no cluster, for work on its directory.
func offline(dir string, machine Machine) (*Log, error) {
	l := newLog(Config{Dir: dir, Machine: machine, Logger: slog.New(slog.DiscardHandler)})
	if err := l.openFiles(); err != nil {
		_ = l.close()
		return nil, err
	}
	return l, nil
}

// Seed makes a directory that has no log one of the first of a new epoch, with
// the given checkpoint. Any of the peers may start from it. With no peers it is
// a lone master's, at any address.
func Seed(dir string, origin Origin, peers []string, checkpoint io.WriterTo) (err error) {
	if peers = slices.Sorted(slices.Values(peers)); len(peers) == 0 {
		peers = []string{anywhere}
	} else if err := checkPeers(peers[0], peers); err != nil {
		return err
	}
	l, err := offline(dir, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	if l.member.Load().Cluster != "" {
		return fmt.Errorf("%s has a log already; choose an empty directory", dir)
	}
	at := position{Term: origin.FirstTerm(), Index: origin.FirstTerm()}
	// Raft wants a transport only to spell addresses.
	sink, err := l.checkpoints.Create(raft.SnapshotVersionMax, at.Index, at.Term, configuration(peers), at.Index, new(raft.NetworkTransport))
	if err != nil {
		return err
	}
	if err := (view{checkpoint}).Persist(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	} else if err := sink.Close(); err != nil {
		return err
	}
	// Raft mends a follower's log only from an entry that both have. These
	// writes go past the store, which would wait for space.
	if err := errors.Join(l.store.moveToBolt([]*raft.Log{configurationEntry(at, peers)}), l.store.BoltStore.SetUint64(termKey, at.Term)); err != nil {
		return err
	}
	m := membership{Format: firstLevel, Name: rand.Text()[:nameLength], Origin: origin, Founders: peers, Members: Members{Version: at.Index, Voters: peers}}
	if peers[0] == anywhere {
		m.Self = anywhere
	}
	return l.saveMembership(m)
}

// Replay gives the Machine all that the directory of a stopped master has. That
// may lack the cluster's last commands, and may end with some that were never
// committed, so only a new epoch can go on from it.
func Replay(dir string, machine Machine) (origin Origin, err error) {
	if _, err := os.Stat(filepath.Join(dir, logName)); err != nil {
		return origin, fmt.Errorf("%s is not a master's directory: %w", dir, err)
	}
	l, err := offline(dir, machine)
	if err != nil {
		return origin, err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	if origin = l.Origin(); origin.Cluster == "" {
		return origin, fmt.Errorf("the master of %s never joined a cluster; choose another's directory", dir)
	}
	base, _, err := l.restore()
	for index := base.Index + 1; err == nil && index <= l.store.end().Index; index++ {
		var entry raft.Log
		if err = l.store.GetLog(index, &entry); err == nil && entry.Type == raft.LogCommand {
			l.applier.Apply(&entry)
			err = context.Cause(l.ctx)
		}
	}
	return origin, err
}
