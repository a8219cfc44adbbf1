package raftlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

// MaxCommand is the size in bytes of the largest command. One of several MiB also
// slows the next few commits, as bolt writes it again with each.
const MaxCommand = 16 << 20

var (
	// ErrNotLeader means that the Term is over. A command that was being
	// proposed may have been committed, or may yet be.
	ErrNotLeader = errors.New("this master does not lead")
	// ErrNoSpace means that the command was not logged, for lack of disk space.
	ErrNoSpace = errors.New("the masters' disks are full; free some space")
	// ErrRemoved means that the Log stopped because its master is no member now.
	ErrRemoved = errors.New("this master has been removed from its cluster")
	// ErrClosed means that the Log was closed.
	ErrClosed = errors.New("the log is closed")
)

const (
	// electionTimeout is the silence after which a follower may campaign, and a
	// leader steps down. Raft notices within three times as long.
	electionTimeout = 500 * time.Millisecond
	// retryPause separates attempts at something that may work soon.
	retryPause = 50 * time.Millisecond
	never      = 50 * 365 * 24 * time.Hour
)

// Machine is the replicated state. It must be deterministic.
type Machine interface {
	// Apply is called in log order, and must not retain command's memory.
	Apply(command []byte) any
	// Checkpoint quickly returns a view of the state, which is written out while
	// Apply goes on, or false to be asked again soon.
	Checkpoint() (io.WriterTo, bool)
	// Restore replaces the whole state with a checkpoint's.
	Restore(io.Reader) error
}

// Identity durably records the cluster that a directory belongs to.
type Identity interface {
	// Cluster returns the cluster's id, or "" if there is none yet.
	Cluster() string
	// Join records the id, and refuses if another is recorded.
	Join(cluster string) error
}

// Config describes one master. Only Peers, Join, Logger and Host may be left out.
type Config struct {
	// Dir gets the files log.db and log.tail, and the folder snapshots.
	Dir string
	// Self is this master's address, spelled as in Peers.
	Self string
	// Peers lists the founders of a new cluster, Self included, in any order.
	// Join instead lists masters of a cluster that exists. With neither, this
	// master founds one alone. Both matter only while Dir has no log.
	Peers, Join []string
	// Listener yields the connections that peers make with Dial. Log.Close
	// closes it; an Open that fails does not.
	Listener net.Listener
	Dial     func(ctx context.Context, address string) (net.Conn, error)
	Identity Identity
	Machine  Machine
	Logger   *slog.Logger
	// Host is for the simulator. It defaults to this machine.
	Host *host.Host
}

// Log is one master's part in the replicated log.
type Log struct {
	config Config // With Peers sorted, and empty only if Join is not.
	newest uint32 // The last level that the Machine knows.
	// ctx ends when the log is closed or fails. Nothing is sent after that.
	ctx     context.Context
	stop    context.CancelCauseFunc
	failed  chan error
	workers sync.WaitGroup
	close   func() error

	alarms      *alarms
	raftLogger  hclog.Logger
	store       *store
	checkpoints *checkpoints
	applier     *applier
	streams     *streams
	lease       *lease
	transport   *transport // Set before raft.

	member    atomic.Pointer[membership]
	raft      atomic.Pointer[raft.Raft] // Nil until this master is in a cluster.
	withRoom  atomic.Int32              // How many peers last reported disk space,
	lackRoom  atomic.Int32              // and how many the lack of it.
	resigned  atomic.Uint64             // The last term that this master gave up.
	unsettled atomic.Bool               // A caller's greeting has given cause for a survey.
	required  atomic.Uint32             // The level that it has asked for as a leader.

	// These serve a master that has no log.
	hints        sync.Map     // Addresses of masters that it has heard of.
	claimedUntil atomic.Int64 // Until when it founds nothing, on the lease's clock.

	mu      sync.Mutex // Guards term.
	term    *Term      // The latest that served.
	newTerm signal
}

// Open restores the Machine from the latest checkpoint and starts to take part
// in the cluster. It does not wait for peers. The commands after the checkpoint
// are applied once there is a leader.
func Open(config Config) (*Log, error) {
	config.Peers = slices.Sorted(slices.Values(config.Peers))
	if len(config.Join) == 0 {
		if len(config.Peers) == 0 {
			config.Peers = []string{config.Self}
		}
		if err := checkPeers(config.Self, config.Peers); err != nil {
			return nil, err
		}
	} else if len(config.Peers) > 0 {
		return nil, errors.New("--peers founds a cluster, and --join enters one that exists; give only one of them")
	}
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	l := newLog(config)
	if err := l.load(); err != nil {
		_ = l.shutDown()
		return nil, err
	}
	// Closing the listener ends this goroutine.
	go l.streams.serve(config.Listener)
	l.workers.Go(l.watchPeers)
	return l, nil
}

func newLog(config Config) *Log {
	config.Host = cmp.Or(config.Host, host.Local)
	l := &Log{config: config, failed: make(chan error, 1), lease: newLease(config.Self, config.Host.LeaseClock)}
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	l.close = sync.OnceValue(l.shutDown)
	l.alarms = &alarms{logger: config.Logger, raised: map[string]string{}}
	l.raftLogger = newRaftLogger(l.ctx, config.Logger)
	_, l.newest = levelsOf(config.Machine)
	l.applier = &applier{machine: config.Machine, newest: l.newest, ctx: l.ctx, fail: l.fail, committed: l.lease.follow}
	l.streams = newStreams(l.ctx, config.Dial, l.greeting, l.calledBy)
	return l
}

func checkPeers(self string, sorted []string) error {
	list := strings.Join(sorted, ",")
	if !slices.Contains(sorted, self) {
		return fmt.Errorf("this master, %q, is not in --peers %q; list every master, spelled as in its --listen", self, list)
	}
	if sorted[0] == "" || len(slices.Compact(slices.Clone(sorted))) < len(sorted) {
		return fmt.Errorf("--peers %q has an empty or repeated address; list each master once", list)
	}
	return nil
}

func (l *Log) openFiles() (err error) {
	overlap := func(term uint64) bool { return l.leads(term) && len(l.logged().Voters) > 1 }
	if l.store, err = openStore(l.ctx, l.config.Host.Disk, l.config.Dir, l.alarms, l.fail, overlap); err != nil {
		return err
	}
	if err := l.loadMembership(); err != nil {
		return err
	}
	l.checkpoints, err = openCheckpoints(l.config.Dir, l.store, l.raftLogger, l.lease.follow)
	return err
}

func (l *Log) load() error {
	if err := l.openFiles(); err != nil {
		return err
	}
	_, logged, err := l.restore()
	switch {
	case err != nil:
		return err
	case l.member.Load().Cluster != "":
		if err := l.settleIn(logged); err != nil {
			return err
		}
		return l.startRaft()
	case l.foundsAlone():
		return l.join(nil)
	}
	return nil
}

func raftConfig(self string, logger hclog.Logger) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID, c.Logger = raft.ServerID(self), logger
	c.ShutdownOnRemove = false
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = electionTimeout, electionTimeout, electionTimeout
	// Raft counts only entries, so restoring, checkpoints and compaction are ours.
	c.NoSnapshotRestoreOnStart = true
	c.SnapshotThreshold, c.TrailingLogs = math.MaxUint64, math.MaxUint64
	c.NoLegacyTelemetry = true
	return c
}

func (l *Log) startRaft() error {
	m := l.member.Load()
	// Advice to empty the directory would cost a lone master its only log.
	if named := l.config.Identity.Cluster(); named != "" && named != m.Cluster {
		return fmt.Errorf("the log in %s is of cluster %s, but identity.json there names %s; delete that file alone, and start the master as before", l.config.Dir, m.Cluster, named)
	}
	if err := l.config.Identity.Join(m.Cluster); err != nil {
		return err
	}
	l.lease.follow(m.Members)
	c := raftConfig(l.config.Self, l.raftLogger)
	caughtUp := l.caughtUp()
	if !caughtUp {
		// On its way the log may pass a set in which this address is the only
		// voter. Raft would then elect itself, without asking the transport.
		c.HeartbeatTimeout, c.ElectionTimeout = never, never
	} else if len(m.Members.Voters) == 1 {
		c.ElectionTimeout = voteTime // It has only its own disk to wait for.
		if l.foundsAlone() && len(l.Peers()) == 1 {
			// There is no leader to wait for, and Invite adds no follower.
			c.HeartbeatTimeout, c.LeaderLeaseTimeout = retryPause, retryPause
		}
	}
	t := newTransport(l)
	r, err := raft.NewRaft(c, l.applier, l.store, l.store, l.checkpoints, t)
	if err != nil {
		_ = t.Close()
		return fmt.Errorf("cannot start the log in %s: %w", l.config.Dir, err)
	}
	l.transport = t
	l.raft.Store(r)
	if !caughtUp {
		l.workers.Go(l.campaignOnceCaughtUp)
	}
	l.workers.Go(t.receive)
	l.workers.Go(func() { l.watchLeadership(r) })
	l.workers.Go(func() { l.keepCheckpoints(r) })
	l.workers.Go(func() {
		<-l.ctx.Done()
		_ = r.Shutdown().Error()
	})
	return nil
}

func (l *Log) campaignOnceCaughtUp() {
	for !l.caughtUp() {
		if !host.Sleep(l.ctx, retryPause) {
			return
		}
	}
	l.transport.timer.update()
}

// Close stops the log and closes the Listener. The Machine is not called after
// it returns.
func (l *Log) Close() error {
	err := l.close()
	_ = l.config.Listener.Close() // The port's owner may have closed it first.
	return err
}

func (l *Log) shutDown() error {
	l.stop(ErrClosed)
	l.workers.Wait()
	if l.store == nil {
		return nil
	}
	// Damage to the tail's last record looks like a torn write, so an orderly stop
	// leaves none. If this fails the tail still has the entries.
	if l.raft.Load() != nil && l.store.await(math.MaxUint64) == nil && errors.Is(l.store.stopped(), ErrClosed) {
		_ = l.store.emptyTail()
	}
	return l.store.close()
}

// Failed yields the error, if any, that stops the log for good, such as a
// broken disk or a directory of another cluster. Close must still be called.
func (l *Log) Failed() <-chan error { return l.failed }

func (l *Log) fail(err error) {
	l.stop(err)
	if errors.Is(context.Cause(l.ctx), err) {
		select {
		case l.failed <- err:
		default:
		}
	}
}

// Leader returns the address of the master that seems to lead, or "".
func (l *Log) Leader() string {
	r := l.raft.Load()
	// Until it has caught up, Raft has no timer by which to forget a leader.
	if r == nil || !l.caughtUp() && !l.lease.promised() {
		return ""
	}
	address, _ := r.LeaderWithID()
	return string(address)
}

// Alarms returns one line for each trouble that an operator should know of.
func (l *Log) Alarms() []string { return l.alarms.list() }
