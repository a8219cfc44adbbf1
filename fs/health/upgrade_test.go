package health

import (
	"slices"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestAnUpgradeWaitsForOldAndSilentDaemons(t *testing.T) {
	type server = wire.ReplicaStatus_Server
	const newest = wire.NewestLevel
	view := func(level, knows uint32, servers ...*server) *wire.MasterStatus {
		return &wire.MasterStatus{Leading: servers != nil, Leader: "m1", Level: level, NewestLevel: knows, Replicas: &wire.ReplicaStatus{Servers: servers}}
	}
	ready := &server{Address: "ready", State: "up", NewestLevel: newest}
	for name, c := range map[string]struct {
		views   map[string]*wire.MasterStatus
		waiting []string
	}{
		"all are new": {map[string]*wire.MasterStatus{"m1": view(1, newest, ready), "m2": view(1, newest)}, nil},
		"masters":     {map[string]*wire.MasterStatus{"m1": view(1, newest, ready), "old": view(0, 0), "down": nil}, []string{"down", "old"}},
		"chunkservers": {map[string]*wire.MasterStatus{"m1": view(1, newest, ready,
			&server{Address: "old", State: "up"}, &server{Address: "silent", State: "silent"},
			&server{Address: "dead", State: "dead", Dead: true}, &server{Address: "switched off", State: "drained", Dead: true},
		)}, []string{"old", "silent"}},
		"an old leader": {map[string]*wire.MasterStatus{"m1": view(0, 0,
			&server{Address: "new", State: "up", Release: wire.UnknownRelease}, &server{Address: "old", State: "up", Release: wire.UnknownRelease}, &server{Address: "dead", State: "dead"},
		), "m2": {NewestLevel: newest, Replicas: &wire.ReplicaStatus{Servers: []*server{{Address: "new", NewestLevel: newest}, {Address: "old"}}}}}, []string{"m1", "old"}},
	} {
		s := Judge(c.views)
		u := s.Upgrade
		if s.Level != 1 || !u.Unfinished() || !slices.Equal(u.WaitingFor, c.waiting) {
			t.Errorf("%s: got %+v, want level 1 and %q", name, u, c.waiting)
		}
		if err := u.Ready(); (err != nil) != (c.waiting != nil) || err != nil && !strings.Contains(err.Error(), strings.Join(c.waiting, ", ")) {
			t.Errorf("%s: Ready gives %v", name, err)
		}
	}
	if s := Judge(map[string]*wire.MasterStatus{"m1": view(1, newest, ready)}); s.Health != HealthOK {
		t.Errorf("an unfinished upgrade makes the cluster %s: %q", s.Health, s.Reasons)
	}
	if s := Judge(map[string]*wire.MasterStatus{"restarted": view(1, newest)}); s.Level != 0 || s.Upgrade.Unfinished() {
		t.Errorf("a master that has yet to replay its log gives %+v", s.Upgrade)
	}
	old := &server{Address: "old", State: "up"}
	if u := Judge(map[string]*wire.MasterStatus{"m1": view(newest, newest, old)}).Upgrade; u.Unfinished() || len(u.WaitingFor) > 0 {
		t.Errorf("an old chunkserver that came back after the upgrade gives %+v", u)
	}
}
