package replicas

import (
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// Heartbeat takes a report whose protocol and cluster have been checked. It
// asks for a restart if the report does not follow on from the last, and fails if
// an operator must act before the server can be used.
func (t *Table) Heartbeat(beat *wire.HeartbeatRequest) (restart bool, err error) {
	t.mu.Lock()
	admitted, err := t.admit(beat)
	s := t.byID[beat.Server]
	if admitted && s == nil && beat.Sequence == 1 {
		s = t.add(beat.Server)
	}
	t.mu.Unlock()
	return !admitted || s == nil || t.apply(s, beat), err
}

// add makes the entry of a server, which has no address yet.
func (t *Table) add(id string) *server {
	s := &server{id: id, state: silent, heardAt: t.clock}
	t.byID[id] = s
	t.servers = append(t.servers, s)
	return s
}

func (t *Table) apply(s *server, beat *wire.HeartbeatRequest) (restart bool) {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.follows(s, beat) {
		return true
	}
	t.describe(s, beat)
	for i, r := range beat.Replicas {
		if i%slice == slice-1 {
			t.mu.Unlock() // Lets waiting readers in.
			t.mu.Lock()
			if t.byID[s.id] != s {
				return true
			}
			s.heardAt = t.clock
		}
		t.note(r.Handle, s, r.State, r.Length)
	}
	if beat.Complete && !s.complete {
		s.complete = true
		t.retire(s, len(s.runs)-1)
	}
	return false
}

// follows moves the server on to this heartbeat, if it starts a run or is next.
func (t *Table) follows(s *server, beat *wire.HeartbeatRequest) bool {
	switch {
	case t.byID[s.id] != s:
		return false
	case beat.Sequence == 1 && (beat.Run != s.run || !s.reported()):
		r := t.index.begin(s)
		if r == nil {
			return false
		}
		for len(s.runs) > 0 && s.runs[len(s.runs)-1].records == 0 {
			s.runs[len(s.runs)-1].server = nil
			s.runs = s.runs[:len(s.runs)-1]
		}
		s.runs, s.run, s.complete = append(s.runs, r), beat.Run, false
	case beat.Run != s.run || beat.Sequence != s.sequence+1:
		return false
	case s.state == dead:
		return false // Its garbage was dropped from the index, and must be told again.
	}
	s.sequence = beat.Sequence
	return true
}

func (t *Table) describe(s *server, beat *wire.HeartbeatRequest) {
	if t.byAddress[beat.Address] != s {
		if old := t.byAddress[beat.Address]; old != nil {
			t.cfg.Logger.Info("chunkserver is replaced by one with other data", "address", old.address)
			t.forget(old)
		}
		if t.byAddress[s.address] == s {
			delete(t.byAddress, s.address)
		}
		s.address, s.movedAt, t.byAddress[beat.Address] = beat.Address, t.clock, s
		s.hangUp()
	}
	if s.rack != beat.Rack {
		t.touch(s)
	}
	if s.host != beat.Host && t.byHost[s.host] == s {
		delete(t.byHost, s.host)
	}
	t.byHost[beat.Host] = s
	s.release, s.newestLevel = beat.Release, beat.NewestLevel
	s.rack, s.host, s.load, s.failedDisks = beat.Rack, beat.Host, beat.Load, beat.FailedDisks
	s.capacity, s.used, s.free, s.reserve = beat.Capacity, beat.Used, beat.Free, beat.Reserve
	if !slices.EqualFunc(s.disks, beat.Disks, sameDisk) {
		s.disks = nil
		for _, d := range beat.Disks { // Without any field of a later release, as they get logged.
			s.disks = append(s.disks, &wire.Disk{Path: d.Path, MountPoint: d.MountPoint, Confirmed: d.Confirmed})
		}
	}
	s.heardAt, s.givenUp = t.clock, false
	t.setState(s, up)
}

// forget drops a server, and all that it has reported.
func (t *Table) forget(s *server) {
	s.state = dead
	s.hangUp()
	t.retire(s, len(s.runs))
	delete(t.byID, s.id)
	delete(t.byAddress, s.address)
	if t.byHost[s.host] == s {
		delete(t.byHost, s.host)
	}
	t.servers = slices.DeleteFunc(t.servers, func(other *server) bool { return other == s })
}

// retire voids what only the server's n oldest runs reported.
func (t *Table) retire(s *server, n int) {
	for _, r := range s.runs[:n] {
		if r.server = nil; r.records > 0 {
			t.unswept = append(t.unswept, r.slot)
		}
	}
	s.runs = slices.Delete(s.runs, 0, n)
}

// note records news of a replica.
func (t *Table) note(handle uint64, s *server, state wire.Replica_State, length uint32) {
	t.index.set(handle, s, state, length)
	t.dirty.add(handle)
}
