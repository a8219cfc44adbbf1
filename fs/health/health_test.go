package health

import (
	"encoding/json"
	"net"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

func TestStatusVerdicts(t *testing.T) {
	type views = map[string]*wire.MasterStatus
	for _, c := range []struct {
		health, reason string
		change         func(views, *wire.ReplicaStatus)
	}{
		{HealthOK, "", func(views, *wire.ReplicaStatus) {}},
		{HealthOK, "", func(v views, r *wire.ReplicaStatus) { v["a"].Copies, r.Servers[0].State = 1, "drained" }},
		{HealthDegraded, "master b is down", func(v views, _ *wire.ReplicaStatus) { v["b"] = nil }},
		{HealthDegraded, "master b: full", func(v views, _ *wire.ReplicaStatus) { v["b"].Alarms = []string{"full"} }},
		{HealthDegraded, "out of touch", func(v views, _ *wire.ReplicaStatus) { v["b"].Leader = "" }},
		{HealthDegraded, "another cluster", func(v views, _ *wire.ReplicaStatus) { v["b"].Cluster = "other" }},
		{HealthDegraded, "x is silent", func(_ views, r *wire.ReplicaStatus) { r.Servers[0].State = "silent" }},
		{HealthDegraded, "wants 2 copies", func(_ views, r *wire.ReplicaStatus) { r.Servers = r.Servers[:1] }},
		{HealthDegraded, "failed disks: /d", func(_ views, r *wire.ReplicaStatus) { r.Servers[0].FailedDisks = []string{"/d"} }},
		{HealthDegraded, "nearly full", func(_ views, r *wire.ReplicaStatus) { r.Servers[0].Capacity = 100 }},
		{HealthDegraded, "too few replicas: 4", func(_ views, r *wire.ReplicaStatus) { r.UnderReplicated = 4 }},
		{HealthDegraded, "no good replica", func(_ views, r *wire.ReplicaStatus) { r.Missing = 1 }},
		{HealthDegraded, "delete-unknown", func(_ views, r *wire.ReplicaStatus) { r.Unknown = 1 }},
		{HealthDown, "no chunkserver", func(_ views, r *wire.ReplicaStatus) { r.Servers = nil }},
		{HealthDown, "no leader", func(v views, r *wire.ReplicaStatus) { v["a"].Leading, v["b"], r.Unknown = false, nil, 1 }},
	} {
		replicas := &wire.ReplicaStatus{Servers: []*wire.ReplicaStatus_Server{{Address: "x", State: "up"}, {Address: "y", State: "up"}}}
		v := views{
			"a": {Cluster: "id", Leader: "a", Leading: true, Copies: 2, Replicas: replicas},
			"b": {Cluster: "id", Leader: "a"},
		}
		c.change(v, replicas)
		if s := Judge(v); s.Health != c.health || !strings.Contains(strings.Join(s.Reasons, "\n"), c.reason) {
			t.Errorf("got %s, %q; want %s, %q", s.Health, s.Reasons, c.health, c.reason)
		} else if s.Leader == "" && strings.Contains(strings.Join(s.Reasons, "\n"), "delete-unknown") {
			t.Errorf("with no leader it advises deleting: %q", s.Reasons)
		}
	}
}

func TestStatusOfAMasterThatNeverAnswers(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	s, err := Status(t.Context(), transport.Network{}, []string{silent.Addr().String()})
	text, _ := json.Marshal(s)
	for _, want := range []string{`"health":"down"`, `"leader":""`, `"chunkservers":[]`, `"chunks":{"total":0,"under_replicated":0,"missing":0`} {
		if err != nil || !strings.Contains(string(text), want) {
			t.Errorf("got %s, %v; want %s", text, err, want)
		}
	}
}
