package namespace

import (
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// maxRoster is as many chunkservers as a master can take reports from.
const maxRoster = 1 << 16

// Roster returns the chunkservers that have reported and are not forgotten, no two
// with the same id or address. It is empty at level 1. The slice never changes.
func (s *State) Roster() []*wire.RosterEntry { return s.roster }

func (t *tx) updateRoster(entries []*wire.RosterEntry) error {
	// From the newest back, so that an entry displaces the older ones.
	ids, addresses := map[string]bool{}, map[string]bool{}
	var roster []*wire.RosterEntry
	for _, e := range slices.Backward(slices.Concat(t.roster, entries)) {
		if !ids[e.Id] && !addresses[e.Address] {
			ids[e.Id], addresses[e.Address] = true, true
			roster = append(roster, e)
		}
	}
	if len(roster) > maxRoster {
		return wire.Errorf(wire.Kind_TOO_BIG, "a cluster can have %d chunkservers; run gfsctl forget for those that are gone", maxRoster)
	}
	slices.Reverse(roster)
	t.roster = roster
	return nil
}

func (t *tx) forgetChunkserver(op *wire.ForgetChunkserver) {
	t.roster = slices.DeleteFunc(slices.Clone(t.roster), func(e *wire.RosterEntry) bool { return e.Id == op.Id || e.Address == op.Address })
	t.stopDraining(op.Address)
}

func (t *tx) stopDraining(address string) {
	t.draining = slices.DeleteFunc(slices.Clone(t.draining), func(a string) bool { return a == address })
}

func (t *tx) drain(op *wire.Drain) error {
	if err := t.Operator("drain a chunkserver"); err != nil {
		return err
	}
	t.stopDraining(op.Address)
	if !op.Cancel {
		t.draining = append(t.draining, op.Address)
	}
	return nil
}

// Draining returns the chunkservers that are to be emptied.
func (s *State) Draining() []string { return s.draining }
