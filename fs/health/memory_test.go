package health

import (
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestMemoryVerdicts(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		state, leader, follower uint64 // The size of the state, and the two limits, in MiB.
		want                    []string
	}{
		"below the warning":        {79, 100, 100, nil},
		"no limits":                {500, 0, 0, nil},
		"equal limits":             {80, 100, 100, []string{"master a is short of memory, at 80 MiB of 100 MiB"}},
		"at the limit":             {100, 100, 200, []string{"master a is short"}},
		"over the limit":           {101, 100, 100, []string{"master a is out of memory"}},
		"a follower that has less": {80, 200, 100, []string{"master b is short of memory, at 80 MiB of 100 MiB, and the leader lets the state grow to 200 MiB"}},
		"both are near":            {90, 110, 100, []string{"master a is short", "master b is short"}},
		"a leader with no limit":   {80, 0, 100, []string{"master b is short"}},
	} {
		replicas := &wire.ReplicaStatus{Servers: []*wire.ReplicaStatus_Server{{Address: "x", State: "up"}}}
		s := Judge(map[string]*wire.MasterStatus{
			"a": {Leader: "a", Leading: true, Replicas: replicas, Memory: c.state * mib, MemoryLimit: c.leader * mib},
			"b": {Leader: "a", Memory: c.state * mib, MemoryLimit: c.follower * mib},
		})
		if len(s.Reasons) != len(c.want) || (s.Health == HealthDegraded) != (c.want != nil) {
			t.Errorf("%s: got %s, %q; want %q", name, s.Health, s.Reasons, c.want)
			continue
		}
		for i, reason := range s.Reasons {
			if !strings.HasPrefix(reason, c.want[i]) || !strings.Contains(reason, "--memory") {
				t.Errorf("%s: got %q; want %q, and advice", name, reason, c.want[i])
			}
		}
	}
}
