// Package health asks the masters how a cluster is, and gives the verdict that
// gfsctl status and the dashboard show. Package fs offers its types to users, so
// none of their fields may change or go.
package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gfs/gfs/fs/wire"
)

// The values of ClusterStatus.Health.
const (
	HealthOK       = "ok"
	HealthDegraded = "degraded" // It serves, but something needs repair or an operator.
	HealthDown     = "down"     // It has no leader, or no chunkserver.
)

// ClusterStatus is a verdict on a cluster, and what that rests on.
type ClusterStatus struct {
	Health       string              `json:"health"`
	Reasons      []string            `json:"reasons"` // Why it is not ok, gravest first.
	Cluster      string              `json:"cluster"`
	Leader       string              `json:"leader"` // Empty while there is none.
	Masters      []MasterStatus      `json:"masters"`
	Chunkservers []ChunkserverStatus `json:"chunkservers"`
	Chunks       ChunkCounts         `json:"chunks"`
	Inodes       uint64              `json:"inodes"`
	Trash        uint64              `json:"trash"`
	Clients      uint64              `json:"clients"`
	Level        uint32              `json:"level"` // Zero, like Upgrade, while there is no leader.
	Upgrade      Upgrade             `json:"upgrade"`
	// CompactionBacklog is the dead bytes, with copies, that the leader means to free.
	CompactionBacklog uint64       `json:"compaction_backlog"`
	Coding            CodingStatus `json:"coding"`
}

// CodingStatus says how much is erasure coded, and how much is still to be. Its sizes are in bytes.
type CodingStatus struct {
	Chunks  uint64 `json:"chunks"`
	Bytes   uint64 `json:"bytes"`   // In those chunks, before compression.
	Stored  uint64 `json:"stored"`  // In their shards.
	Saved   uint64 `json:"saved"`   // Against as many copies as the root directory has.
	Backlog uint64 `json:"backlog"` // Due to be coded, or to be stored in another way than now.
	Widest  int    `json:"widest"`  // The most shards that a chunk has.
}

// MasterStatus describes a master.
type MasterStatus struct {
	Address string `json:"address"`
	State   string `json:"state"`   // leader, follower or down.
	Applied uint64 `json:"applied"` // Commands of the log.
	Release string `json:"release"`
	// Memory is the bytes that its state is reckoned to take. Above MemoryLimit a leader
	// refuses growth. Each is zero if it is not known, and the limit also if there is none.
	Memory      uint64 `json:"memory"`
	MemoryLimit uint64 `json:"memory_limit"`
}

// ChunkserverStatus describes a chunkserver. Its sizes are in bytes.
type ChunkserverStatus struct {
	Address     string   `json:"address"`
	State       string   `json:"state"` // up, draining, drained, silent or dead.
	Rack        string   `json:"rack"`
	Host        string   `json:"host"`
	Capacity    uint64   `json:"capacity"`
	Used        uint64   `json:"used"`
	Free        uint64   `json:"free"`
	Chunks      uint64   `json:"chunks"`
	FailedDisks []string `json:"failed_disks"`
	Release     string   `json:"release"`
}

// ChunkCounts says how the chunks are, and how far repair has got.
type ChunkCounts struct {
	Total           uint64 `json:"total"`
	UnderReplicated uint64 `json:"under_replicated"`
	Missing         uint64 `json:"missing"`
	Unknown         uint64 `json:"unknown"` // Replicas with data that is newer than the masters' state.
	Copying         uint64 `json:"copying"`
	CopiedBytes     uint64 `json:"copied_bytes"`
	Collecting      bool   `json:"collecting"` // Reports are still coming in, so these may change.
}

// Judge gives the verdict on what Ask returned.
func Judge(views map[string]*wire.MasterStatus) ClusterStatus {
	s := ClusterStatus{Reasons: []string{}, Chunkservers: []ChunkserverStatus{}, Upgrade: Upgrade{WaitingFor: []string{}}}
	addresses := slices.Sorted(maps.Keys(views))
	var best *wire.MasterStatus // The leader's view, or else the newest.
	for _, address := range addresses {
		view, state := views[address], "follower"
		switch {
		case view == nil:
			state = "down"
		case view.Leading:
			best, s.Leader, state = view, address, "leader"
		case s.Leader == "" && view.Applied >= best.GetApplied():
			best = view
		}
		s.Masters = append(s.Masters, MasterStatus{address, state, view.GetApplied(), view.GetRelease(), view.GetMemory(), view.GetMemoryLimit()})
	}
	if best == nil {
		s.blame(HealthDown, "no master answers at %s; check the addresses, and start the masters", strings.Join(addresses, ","))
		return s
	}
	s.fill(best)
	if s.Leader != "" { // Any other may have yet to replay the log.
		s.Upgrade = judgeUpgrade(views, best)
		s.Level = s.Upgrade.Level
	}
	if s.Leader == "" && s.Cluster == "" {
		s.blame(HealthDown, "the masters have not formed a cluster yet; that takes all %d of them", len(views))
	} else if s.Leader == "" {
		s.blame(HealthDown, "there is no leader; it takes %d of the %d masters, in touch with each other", len(views)/2+1, len(views))
	}
	s.judgeChunks(int(best.Copies))
	for _, reason := range best.Coding.GetBlocked() {
		s.blame(HealthDegraded, "%s", reason)
	}
	for _, address := range addresses {
		view := views[address]
		if view == nil {
			s.blame(HealthDegraded, "master %s is down", address)
		} else if view.Cluster != "" && s.Cluster != "" && view.Cluster != s.Cluster {
			s.blame(HealthDegraded, "master %s belongs to another cluster; check the addresses", address)
		} else if s.Leader != "" && view.Leader == "" {
			s.blame(HealthDegraded, "master %s is out of touch with the leader", address)
		}
		for _, alarm := range view.GetAlarms() {
			s.blame(HealthDegraded, "master %s: %s", address, alarm)
		}
	}
	for _, w := range MemoryWarnings(s.Masters) {
		s.blame(HealthDegraded, "%s; %s", w.Detail, w.Remedy)
	}
	s.judgeChunkservers(best.Replicas.GetServers())
	s.Health = cmp.Or(s.Health, HealthOK)
	return s
}

func (s *ClusterStatus) blame(health, format string, args ...any) {
	if s.Health != HealthDown {
		s.Health = health
	}
	s.Reasons = append(s.Reasons, fmt.Sprintf(format, args...))
}

func (s *ClusterStatus) fill(view *wire.MasterStatus) {
	s.Cluster, s.Inodes, s.Trash, s.Clients = view.Cluster, view.Inodes, view.Trash, view.Sessions
	s.CompactionBacklog = view.CompactionBacklog
	c := view.Coding
	copies := c.GetBytes() * uint64(view.Copies)
	s.Coding = CodingStatus{c.GetChunks(), c.GetBytes(), c.GetStored(), copies - min(c.GetStored(), copies), c.GetBacklog(), int(c.GetWidest())}
	r := view.Replicas
	s.Chunks = ChunkCounts{r.GetTotal(), r.GetUnderReplicated(), r.GetMissing(), r.GetUnknown(), r.GetCopying(), r.GetCopiedBytes(), r.GetCollecting()}
	for _, c := range r.GetServers() {
		s.Chunkservers = append(s.Chunkservers, ChunkserverStatus{
			c.Address, c.State, c.Rack, c.Host, c.Capacity, c.Used, c.Free, c.Chunks, append([]string{}, c.FailedDisks...), c.Release,
		})
	}
}

func (s *ClusterStatus) count(state string) (n int) {
	for _, c := range s.Chunkservers {
		if c.State == state {
			n++
		}
	}
	return n
}

func (s *ClusterStatus) judgeChunks(copies int) {
	if up := s.count("up"); up+s.count("draining") == 0 {
		s.blame(HealthDown, "no chunkserver is up")
	} else if up < copies {
		s.blame(HealthDegraded, "new data wants %d copies, but the chunkservers that can take it number %d", copies, up)
	}
	if able := s.count("up") + s.count("silent"); able < s.Coding.Widest {
		s.blame(HealthDegraded, "coded chunks have up to %d shards, but the chunkservers that can hold one number %d; add some, or choose a narrower code", s.Coding.Widest, able)
	}
	if n := s.Chunks.Missing; n > 0 {
		s.blame(HealthDegraded, "chunks with no good replica in reach: %d; gfsctl fsck names the files", n)
	}
	if n := s.Chunks.UnderReplicated; n > 0 {
		s.blame(HealthDegraded, "chunks with too few replicas: %d", n)
	}
	if n := s.Chunks.Unknown; n > 0 && s.Leader != "" { // A follower may only be behind.
		s.blame(HealthDegraded, "replicas with data that is newer than the masters' state: %d; they are kept, and after a restore gfsctl delete-unknown frees them", n)
	}
}

func (s *ClusterStatus) judgeChunkservers(servers []*wire.ReplicaStatus_Server) {
	for _, c := range servers {
		switch {
		case c.State == "dead" && s.Level >= wire.RosterLevel && !c.Refused: // An alarm has the advice for that.
			s.blame(HealthDegraded, "chunkserver %s is dead; start it or, if it is gone for good, run gfsctl forget", c.Address)
		case c.State == "silent" || c.State == "dead":
			s.blame(HealthDegraded, "chunkserver %s is %s", c.Address, c.State)
		case c.State == "drained":
		case len(c.FailedDisks) > 0:
			s.blame(HealthDegraded, "chunkserver %s has failed disks: %s", c.Address, strings.Join(c.FailedDisks, ", "))
		case c.State == "up" && c.Free < c.Capacity/20:
			s.blame(HealthDegraded, "chunkserver %s is nearly full, with under 5%% free; add space, delete snapshots, or run gfsctl trash empty; gfsctl df says what holds the bytes", c.Address)
		}
	}
}
