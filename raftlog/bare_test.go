package raftlog

import (
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// bare is the library by itself, as master "a" in term 1, on a fake clock. The test
// plays its peers.
type bare struct {
	*raft.Raft
	disk      *memoryDisk
	snapshots raft.SnapshotStore
	incoming  chan raft.RPC
	peer      atomic.Pointer[peer]
	preVotes  atomic.Int32 // That it has asked for.
	committed atomic.Pointer[Members]
}

// peer says how the others answer. The zero value refuses everything.
type peer struct {
	preVotes, votes bool
	onPreVote       func()
	entries         func(*raft.AppendEntriesRequest) raft.AppendEntriesResponse
}

func acknowledge(request *raft.AppendEntriesRequest) raft.AppendEntriesResponse {
	return raft.AppendEntriesResponse{Term: request.Term, Success: true}
}

func withBare(t *testing.T, voters string, test func(*testing.T, *bare)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bare{disk: &memoryDisk{InmemStore: raft.NewInmemStore()}, snapshots: raft.NewInmemSnapshotStore(), incoming: make(chan raft.RPC)}
		b.peer.Store(&peer{})
		b.committed.Store(&Members{})
		must(t, b.disk.StoreLog(configurationEntry(position{Term: 1, Index: 1}, strings.Split(voters, ","))))
		must(t, b.disk.SetUint64(termKey, 1))
		_, network := raft.NewInmemTransport("a")
		var err error
		b.Raft, err = raft.NewRaft(raftConfig("a", hclog.NewNullLogger()), bareMachine{b}, b.disk, b.disk, b.snapshots, bareNetwork{network, b})
		must(t, err)
		defer func() { must(t, b.Shutdown().Error()) }()
		test(t, b)
	})
}

// give returns once the main loop has taken a message.
func (b *bare) give(request any) chan raft.RPCResponse {
	replies := make(chan raft.RPCResponse, 1)
	b.incoming <- raft.RPC{Command: request, RespChan: replies, Reader: strings.NewReader("")}
	return replies
}

func (b *bare) ask(request any) any { return (<-b.give(request)).Response }

func (b *bare) lead() {
	b.peer.Store(&peer{preVotes: true, votes: true, entries: acknowledge})
	<-b.LeaderCh()
	synctest.Wait()
}

func from(name string) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(name), Addr: []byte(name)}
}

func noops(term, first, last uint64) (entries []*raft.Log) {
	for index := first; index <= last; index++ {
		entries = append(entries, &raft.Log{Index: index, Term: term, Type: raft.LogNoop})
	}
	return entries
}

// memoryDisk takes a while for each write.
type memoryDisk struct {
	*raft.InmemStore
	delay time.Duration
}

func (d *memoryDisk) IsMonotonic() bool { return true }

func (d *memoryDisk) Set(key, value []byte) error {
	time.Sleep(d.delay)
	return d.InmemStore.Set(key, value)
}

func (d *memoryDisk) SetUint64(key []byte, value uint64) error {
	time.Sleep(d.delay)
	return d.InmemStore.SetUint64(key, value)
}

func (d *memoryDisk) StoreLogs(entries []*raft.Log) error {
	time.Sleep(d.delay)
	return d.InmemStore.StoreLogs(entries)
}

type bareNetwork struct {
	*raft.InmemTransport
	b *bare
}

func (n bareNetwork) Consumer() <-chan raft.RPC { return n.b.incoming }

func (n bareNetwork) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (n bareNetwork) AppendEntries(_ raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	answer := n.b.peer.Load().entries
	if answer == nil {
		return errUnreachable
	}
	*reply = answer(request)
	return nil
}

func (n bareNetwork) RequestPreVote(_ raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, reply *raft.RequestPreVoteResponse) error {
	n.b.preVotes.Add(1)
	p := n.b.peer.Load()
	if p.onPreVote != nil {
		p.onPreVote()
	}
	reply.Term, reply.Granted = request.Term, p.preVotes
	return nil
}

func (n bareNetwork) RequestVote(_ raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, reply *raft.RequestVoteResponse) error {
	reply.Term, reply.Granted = request.Term, n.b.peer.Load().votes
	return nil
}

// bareMachine has no state but the set of masters.
type bareMachine struct{ b *bare }

func (bareMachine) Apply(*raft.Log) any                 { return nil }
func (bareMachine) Restore(io.ReadCloser) error         { return nil }
func (bareMachine) Snapshot() (raft.FSMSnapshot, error) { return view{strings.NewReader("")}, nil }

func (m bareMachine) StoreConfiguration(index uint64, c raft.Configuration) {
	m.b.committed.Store(new(membersOf(index, c)))
}
