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
	since, last time.Duration
	reason      string // Empty while it may be a server that has just moved.
}

// admit decides whether a heartbeat counts. A refusal that needs an operator
// comes with an error.
func (t *Table) admit(beat *wire.HeartbeatRequest) (bool, error) {
	r := t.refusals[beat.Address]
	if r == nil {
		r = &refusal{since: t.clock}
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
	if former := t.byAddress[beat.Address]; former != nil {
		if disk := unmountedDisk(former.disks, beat.Disks); disk != nil {
			return fmt.Sprintf("chunkserver %s is refused, since the disk of %s is not mounted at %s; %s",
				beat.Address, disk.Path, disk.MountPoint, wire.UnmountedAdvice(disk.Path)), false
		}
	}
	s := t.byID[beat.Server]
	switch {
	case s == nil || s.address == "" || s.address == beat.Address || s.state == dead || t.roster[s.id].GetAddress() == beat.Address:
		return "", true
	case s.reported() && s.heardAt > r.since+reportsDue:
		return fmt.Sprintf("chunkserver %s is refused, since it and %s run on copies of one disk; stop the copy, or delete identity.json from its directories and restart it, which makes it a server of its own",
			beat.Address, s.address), false
	}
	return "", t.clock-s.heardAt > silentAfter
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
