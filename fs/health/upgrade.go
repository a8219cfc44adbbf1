package health

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gfs/gfs/fs/wire"
)

// Upgrade says how far a cluster is from the newest level. An unfinished upgrade
// is no fault, and leaves the cluster's health as it is.
type Upgrade struct {
	Level  uint32 `json:"level"`
	Newest uint32 `json:"newest"` // That this program or any master knows.
	// WaitingFor has the masters, and the chunkservers that are not dead, of which
	// it is not known that they run a program of the newest level.
	WaitingFor []string `json:"waiting_for"`
}

// Unfinished reports whether the cluster is below the newest level.
func (u Upgrade) Unfinished() bool { return u.Level < u.Newest }

// Advice says what is left to do of an unfinished upgrade.
func (u Upgrade) Advice() string {
	if len(u.WaitingFor) == 0 {
		return fmt.Sprintf("every daemon is ready for level %d; run gfsctl upgrade finish", u.Newest)
	}
	return fmt.Sprintf("too old for level %d, or down: %s; start the new program there, and run gfsctl upgrade finish", u.Newest, strings.Join(u.WaitingFor, ", "))
}

// Ready fails, naming the daemons, if any is in the way of finishing.
func (u Upgrade) Ready() error {
	if u.Unfinished() && len(u.WaitingFor) > 0 {
		return errors.New(u.Advice())
	}
	return nil
}

// judgeUpgrade goes by the leader's view for the level and the chunkservers.
func judgeUpgrade(views map[string]*wire.MasterStatus, leader *wire.MasterStatus) Upgrade {
	u := Upgrade{Level: max(leader.Level, wire.FirstLevel), Newest: wire.NewestLevel, WaitingFor: []string{}}
	for _, view := range views {
		u.Newest = max(u.Newest, view.GetNewestLevel())
	}
	if !u.Unfinished() {
		return u
	}
	for address, view := range views {
		if view.GetNewestLevel() < u.Newest {
			u.WaitingFor = append(u.WaitingFor, address)
		}
	}
	levels := chunkserverLevels(views, leader)
	for _, c := range leader.GetReplicas().GetServers() {
		if levels[c.Address] < u.Newest && !c.Dead && c.State != "dead" {
			u.WaitingFor = append(u.WaitingFor, c.Address)
		}
	}
	slices.Sort(u.WaitingFor)
	return u
}

// chunkserverLevels returns the newest level that each knows, by address. A leader
// of the first release passes on only their releases, so then the other masters count too.
func chunkserverLevels(views map[string]*wire.MasterStatus, leader *wire.MasterStatus) map[string]uint32 {
	levels := map[string]uint32{}
	for _, view := range views {
		if leader.NewestLevel > 0 && view != leader {
			continue
		}
		for _, c := range view.GetReplicas().GetServers() {
			levels[c.Address] = max(levels[c.Address], c.NewestLevel)
			if view.NewestLevel == 0 && c.Release == wire.Release() && c.Release != wire.UnknownRelease {
				levels[c.Address] = wire.NewestLevel
			}
		}
	}
	return levels
}
