package replicas

import (
	"context"
	"slices"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// The roster is the log's list of servers, which outlasts the masters' restarts.
// The leader logs what its table knows, and every table follows the log.

// followRoster drops the servers that have left the roster, and makes entries for
// those of it that have not reported.
func (t *Table) followRoster(roster []*wire.RosterEntry) {
	before := t.roster
	t.roster = make(map[string]*wire.RosterEntry, len(roster))
	for _, e := range roster {
		t.roster[e.Id] = e
	}
	for _, e := range roster {
		if e != before[e.Id] {
			t.noteEntry(e)
		}
	}
	for _, s := range slices.Clone(t.servers) {
		// A master that was behind may have missed all of a server's time in the roster.
		if t.roster[s.id] != nil {
			s.listed, s.listedAt = true, t.clock
		} else if s.state != up && s.listed || s.state == dead && len(roster) > 0 {
			t.forget(s)
		}
	}
	for _, e := range roster {
		if t.byID[e.Id] == nil && t.byAddress[e.Address] == nil {
			t.expect(e)
		}
	}
}

// noteEntry acts on an entry that is new, or has changed.
func (t *Table) noteEntry(e *wire.RosterEntry) {
	if s := t.byID[e.Id]; s != nil && s.address != "" && !s.reported() {
		t.forget(s) // It is made again, from the new entry.
	} else if s != nil && !e.Dead && slices.Contains(e.Copies, s.address) {
		t.forget(s) // A copy reported before the log was replayed.
	}
	switch s := t.byAddress[e.Address]; {
	case s == nil || s.id != e.Id && t.roster[s.id] != nil: // It has an entry of its own.
	case s.state != up:
		s.disks = e.Disks
	case unmountedDisk(e.Disks, s.disks) != nil:
		t.forget(s) // It reported before the log was replayed, and is refused from now on.
	}
}

// expect makes the entry of a server that has yet to report.
func (t *Table) expect(e *wire.RosterEntry) {
	s := t.add(e.Id)
	s.address, s.disks, s.listed, t.byAddress[e.Address] = e.Address, e.Disks, true, s
	if e.Dead {
		s.state, s.givenUp, s.heardAt = dead, true, t.clock-t.cfg.DeadAfter-tick
	} else {
		t.warm = false
	}
}

// rosterReported reports whether there is a roster, and no server of it is awaited.
func (t *Table) rosterReported() bool {
	return len(t.roster) > 0 && !slices.ContainsFunc(t.servers, func(s *server) bool {
		return (!s.complete || s.state == dead) && !s.givenUp && !t.drained(s)
	})
}

// RosterChanges returns the entries that the leader should log.
func (t *Table) RosterChanges() (changes []*wire.RosterEntry) {
	t.Review()
	t.mu.RLock()
	defer t.mu.RUnlock()
	taken := map[string]bool{}
	for _, e := range t.roster {
		taken[e.Address] = true
	}
	for _, s := range t.servers {
		logged := t.roster[s.id]
		e := &wire.RosterEntry{Id: s.id, Address: s.address, Disks: s.disks, Dead: s.givenUp, Drained: t.drained(s), Copies: t.copiesOf(s)}
		switch {
		case s.address == "":
		case logged == nil && s.listed && s.heardAt <= s.listedAt: // It was forgotten, and its silence has yet to show here.
		case s.address != logged.GetAddress():
			// Of a server that is not up, the log may know more. One that seems to have
			// moved may be a copy that reported first, so the original gets time to.
			if logged == nil && (s.state == up || !taken[s.address]) || s.state == up && t.clock-s.movedAt > silentAfter {
				changes = append(changes, e)
			}
		case e.Dead != logged.Dead || e.Drained != logged.Drained || !slices.EqualFunc(e.Disks, logged.Disks, sameDisk) || !slices.Equal(e.Copies, logged.Copies):
			changes = append(changes, e)
		}
	}
	return changes
}

// DisksLogged reports whether the roster, if there is one, has a heartbeat's disks.
func (t *Table) DisksLogged(beat *wire.HeartbeatRequest) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.roster) == 0 || slices.EqualFunc(t.roster[beat.Server].GetDisks(), beat.Disks, sameDisk)
}

func sameDisk(a, b *wire.Disk) bool {
	return a.Path == b.Path && a.MountPoint == b.MountPoint && a.Confirmed == b.Confirmed
}

// AwaitStopped returns the id of the server at the address, if there is one, once
// it is known to have stopped. It fails if the address is still heard, even if it is
// refused: the server's entry may be all that keeps it out.
func (t *Table) AwaitStopped(ctx context.Context, address string) (id string, err error) {
	t.mu.RLock()
	began := t.clock
	t.mu.RUnlock()
	for {
		running, heard, reason := false, false, ""
		t.mu.RLock()
		if s := t.byAddress[address]; s != nil {
			// Its last heartbeat may have been on its way.
			id, running, heard = s.id, s.state == up, s.heardAt > began+heartbeatEvery
		}
		if r := t.refusals[address]; r != nil {
			running = true
			if r.last > began+heartbeatEvery {
				reason = r.reason
			}
		}
		running = running || t.clock < reportsDue // A new master has yet to hear it.
		t.mu.RUnlock()
		if !running {
			return id, nil
		} else if reason != "" {
			return "", wire.Errorf(wire.Kind_INVALID, "%s", reason)
		} else if heard {
			return "", wire.Errorf(wire.Kind_INVALID, "chunkserver %s is running; run gfsctl drain, and stop it once it is drained", address)
		} else if !host.Sleep(ctx, tick) {
			return "", ctx.Err()
		}
	}
}
