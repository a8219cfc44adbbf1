package replicas

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// refusal is an address whose heartbeats are being turned away. It lapses when
// they stop. Times are readings of Table.clock.
type refusal struct {
	id          string // Of the server that sends them.
	since, last time.Duration
	isCopy      bool   // The id was heard at another address meanwhile.
	reason      string // Empty while it may be a server that has just moved.
}

// admit decides whether a heartbeat counts. A refusal that needs an operator
// comes with an error.
func (t *Table) admit(beat *wire.HeartbeatRequest) (bool, error) {
	r := t.refusals[beat.Address]
	if r == nil || r.id != beat.Server {
		r = &refusal{id: beat.Server, since: t.clock}
	}
	reason, admitted := t.objection(beat, r)
	if admitted {
		delete(t.refusals, beat.Address)
		return true, nil
	}
	if former := t.byAddress[beat.Address]; former != nil && former.state == up {
		t.setState(former, silent) // Orders and writes for it would reach the newcomer.
	}
	if reason != r.reason && reason != "" {
		t.cfg.Logger.Warn(reason)
	}
	r.last, r.reason, t.refusals[beat.Address] = t.clock, reason, r
	if reason == "" {
		return false, nil
	}
	return false, wire.Errorf(wire.Kind_UNAVAILABLE, "%s", reason)
}

// objection tells a move from a copy by whether the server is still heard at its
// old address. A known copy must wait for the server's death, or it would take the
// server's place during a restart. Masters that chose differently follow the roster.
func (t *Table) objection(beat *wire.HeartbeatRequest, r *refusal) (reason string, admitted bool) {
	if disk := unmountedDisk(t.formerDisks(beat), beat.Disks); disk != nil {
		return fmt.Sprintf("chunkserver %s is refused, since the disk of %s is not mounted at %s; %s",
			beat.Address, disk.Path, disk.MountPoint, wire.UnmountedAdvice(disk.Path)), false
	}
	const copied = "chunkserver %[1]s is refused, since it and %[2]s run on copies of one disk; stop the copy, or delete identity.json from its directories and restart it, which makes it a server of its own"
	s, logged := t.byID[beat.Server], t.roster[beat.Server]
	switch {
	case s == nil || s.address == "" || s.address == beat.Address || s.state == dead || logged.GetAddress() == beat.Address:
		return "", true
	case slices.Contains(logged.GetCopies(), beat.Address):
		return fmt.Sprintf(copied+"; if it is to replace %[2]s, stop that and run gfsctl forget %[2]s", beat.Address, s.address), false
	case s.reported() && s.heardAt > r.since+reportsDue:
		r.isCopy = true
		return fmt.Sprintf(copied, beat.Address, s.address), false
	}
	return "", t.clock-s.heardAt > silentAfter
}

// formerDisks returns the disks that a server is known to have had. One that has
// lost its only disk has a new id, so it goes by the last server at its address.
func (t *Table) formerDisks(beat *wire.HeartbeatRequest) []*wire.Disk {
	if s := t.byID[beat.Server]; s != nil && s.address != "" {
		return s.disks
	} else if logged := t.roster[beat.Server]; logged != nil {
		return logged.Disks
	} else if former := t.byAddress[beat.Address]; former != nil {
		return former.disks
	}
	return nil
}

// unmountedDisk returns a disk that a server had, and whose directory is now on
// the filesystem beneath it. A server cannot notice that of its only disk.
func unmountedDisk(had, has []*wire.Disk) *wire.Disk {
	for _, was := range had {
		for _, now := range has {
			if now.Path == was.Path && !now.Confirmed && wire.Unmounted(was.MountPoint, now.MountPoint) {
				return was
			}
		}
	}
	return nil
}

// maxCopyAddresses is how many a roster entry keeps, beside those being refused.
const maxCopyAddresses = 64

// copiesOf returns the addresses at which copies of a server's disk have been refused,
// oldest first. They stay when a copy stops, since it may be the first to start again.
func (t *Table) copiesOf(s *server) []string {
	copies := slices.Clone(t.roster[s.id].GetCopies())
	for address, r := range t.refusals {
		if r.isCopy && r.id == s.id && !slices.Contains(copies, address) {
			copies = append(copies, address)
		}
	}
	old := copies[:max(len(copies)-maxCopyAddresses, 0)]
	copies = append(slices.DeleteFunc(slices.Clone(old), func(a string) bool { return !t.refused(a) }), copies[len(old):]...)
	return slices.DeleteFunc(copies, func(a string) bool { return a == s.address })
}

// refused reports whether what runs at the address is kept out until an operator acts.
func (t *Table) refused(address string) bool {
	r := t.refusals[address]
	return r != nil && r.reason != ""
}

func (t *Table) expireRefusals() {
	maps.DeleteFunc(t.refusals, func(_ string, r *refusal) bool { return t.clock-r.last > silentAfter })
}

// Refusals says which running servers are kept out, and what to do about each.
func (t *Table) Refusals() (reasons []string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, r := range t.refusals {
		if r.reason != "" {
			reasons = append(reasons, r.reason)
		}
	}
	slices.Sort(reasons)
	return reasons
}
