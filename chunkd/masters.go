package chunkd

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

const (
	mastersFile   = "masters.json"
	mastersFormat = 1
)

// memory is what the masters have said. It is kept on disk, so that the same
// command line restarts a chunkserver after they have all been replaced.
type memory struct {
	Format    int      `json:"format"`
	Cluster   string   `json:"cluster"`
	Addresses []string `json:"masters"`
	Revoked   []uint64 `json:"revoked"`
	// Attestations are handed back to every master. None covers another.
	Attestations []*wire.Attestation `json:"attestations,omitempty"`
}

// masters is the set that a chunkserver reports to.
type masters struct {
	*server
	changed chan struct{}
	// phase is shared by the heartbeats to all masters, so that an idle server wakes once for them, and not when all others do.
	phase time.Duration

	mu     host.Mutex // Guards the fields below.
	memory memory
	term   uint64 // Of the leader that named the set; zero until one has.
}

// readMemory does without a file that it cannot read: --masters may be enough.
func readMemory(disk host.Disk, dir string) (read memory) {
	text, _ := disk.ReadFile(filepath.Join(dir, mastersFile))
	if json.Unmarshal(text, &read) != nil || read.Format != mastersFormat {
		return memory{}
	}
	return read
}

func (s *server) recallMasters() *masters {
	m := &masters{server: s, changed: make(chan struct{}, 1), phase: rand.N(idleHeartbeat)}
	for _, dir := range s.identity.dirs {
		if m.memory = readMemory(s.identity.disk, dir.Path()); m.memory.Format != 0 {
			break
		}
	}
	s.network.Keys.Revoke(m.memory.Revoked)
	return m
}

// addresses always has those of the command line: restored masters may appear
// there, and a leader from before the restore must not hide them.
func (m *masters) addresses() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Concat(m.config.Masters, m.memory.Addresses)
}

// vital reports whether the operator named this master, and it has not left the set.
func (m *masters) vital(address string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.config.Masters, address) && (m.term == 0 || slices.Contains(m.memory.Addresses, address))
}

// learn takes in a master's reply.
func (m *masters) learn(reply *wire.HeartbeatReply) {
	m.network.Keys.Revoke(reply.Revoked)
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.memory
	m.memory.Cluster = reply.Cluster
	if len(reply.Revoked) > 0 {
		m.memory.Revoked = slices.Compact(slices.Sorted(slices.Values(slices.Concat(before.Revoked, reply.Revoked))))
	}
	if len(reply.Masters) > 0 && reply.Term >= m.term {
		m.memory.Addresses, m.term = reply.Masters, reply.Term
	} else if reply.Leader != "" && !slices.Contains(m.memory.Addresses, reply.Leader) {
		m.memory.Addresses = append(slices.Clip(m.memory.Addresses), reply.Leader) // It will name the set.
	}
	moved := !slices.Equal(m.memory.Addresses, before.Addresses)
	if moved {
		select {
		case m.changed <- struct{}{}:
		default:
		}
	}
	if m.keep(reply.Attestation) || m.memory.Cluster != before.Cluster || len(m.memory.Revoked) != len(before.Revoked) || moved {
		m.save()
	}
}

// keep adds an attestation, unless another says more. One that says the same is
// replaced, since its certificate may be about to expire.
func (m *masters) keep(fresh *wire.Attestation) (changed bool) {
	if fresh == nil {
		return false
	}
	kept := slices.DeleteFunc(slices.Clone(m.memory.Attestations), fresh.Covers)
	if slices.ContainsFunc(kept, func(a *wire.Attestation) bool { return a.Covers(fresh) }) {
		return false
	}
	m.memory.Attestations = append(kept[max(len(kept)+1-wire.MaxAttestations, 0):], fresh)
	return true
}

func (m *masters) attestations() []*wire.Attestation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.memory.Attestations
}

func (m *masters) save() {
	m.memory.Format = mastersFormat
	for _, dir := range m.identity.dirs {
		if err := dir.Save(mastersFile, m.memory); err != nil {
			m.log.Warn("cannot record the masters' addresses", "dir", dir.Path(), "cause", err)
		}
	}
}

// follow keeps a reporter running for each master, until ctx ends or a vital one
// turns out to be another cluster's.
func (m *masters) follow(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	reporters := map[string]context.CancelFunc{}
	for ctx.Err() == nil {
		wanted := m.addresses()
		for address, stop := range reporters {
			if !slices.Contains(wanted, address) {
				stop()
				delete(reporters, address)
			}
		}
		for _, address := range wanted {
			if reporters[address] != nil {
				continue
			}
			reporting, stop := context.WithCancel(ctx)
			reporters[address] = stop
			group.Go(func() error {
				err := m.report(reporting, address)
				if err != nil && !m.vital(address) {
					m.log.Error("giving up on a master", "master", address, "cause", err)
					return nil
				}
				return err
			})
		}
		select {
		case <-m.changed:
		case <-ctx.Done():
		}
	}
	return group.Wait()
}
