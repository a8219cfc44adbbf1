package raftlog

import (
	"testing"
)

// startKnowing starts masters whose programs know the given levels.
func startKnowing(t *testing.T, newest ...uint32) *cluster {
	c := newCluster(t, len(newest))
	for i, m := range c.masters {
		m.newest = newest[i]
	}
	c.start()
	return c
}

func (m *master) restartKnowing(newest uint32) {
	m.stop()
	m.newest = newest
	m.start()
}

func (c *cluster) expectLevel(level uint32) {
	c.t.Helper()
	for _, m := range c.masters {
		if got := m.Level(); got != level {
			c.t.Fatalf("%s has recorded level %d, want %d", m.name, got, level)
		}
	}
}

func TestNewClusterHasTheLevelThatAllFoundersKnow(t *testing.T) {
	t.Parallel()
	for want, newest := range map[uint32][]uint32{1: {2, 1, 3}, 2: {2, 3, 2}, 3: {3}} {
		c := startKnowing(t, newest...)
		c.add("a", 0)
		c.expect("a")
		c.expectLevel(want)
	}
}

func TestLevelIsRecordedEverywhereOrNowhere(t *testing.T) {
	t.Parallel()
	c := startKnowing(t, 2, 2, 1)
	c.add("a", 0)
	late := c.masters[2]
	late.stop()
	_, term := c.leader()
	wantError(t, term.RequireLevel(t.Context(), 2), "m2")
	late.start()
	c.expect("a")
	_, term = c.leader()
	wantError(t, term.RequireLevel(t.Context(), 2), "m2")
	_, err := term.ProposeAt(t.Context(), 2, []byte("early"))
	wantError(t, err, "have recorded 1")
	c.expectLevel(1)

	late.restartKnowing(2)
	eventually(t, "the level is required", func() bool { _, term = c.leader(); return term.RequireLevel(t.Context(), 2) == nil })
	c.expectLevel(2)
	_, err = term.ProposeAt(t.Context(), 2, []byte("b"))
	must(t, err)
	c.expect("a", "b")

	late.stop()
	late.newest = 1
	wantError(t, late.open(late.name, late.peers), "upgrade gfs")
	late.wipe()
	late.start()
	late.awaitAlarm("upgrade the older")
	if late.Origin().Cluster != "" {
		t.Fatal("an old master has joined")
	}
	late.restartKnowing(2)
	c.expect("a", "b")
	c.expectLevel(2)
}

func TestMastersPassOnALevelThatOneHasRecorded(t *testing.T) {
	t.Parallel()
	c := startKnowing(t, 2, 2, 1)
	c.add("a", 0)
	c.expect("a")
	c.masters[2].restartKnowing(2)
	c.masters[0].required.Store(2) // As when it led, and RequireLevel was cut short.
	eventually(t, "all have the level", func() bool { return c.masters[1].Level() == 2 && c.masters[2].Level() == 2 })
}

func TestMasterStopsAtAnEntryOfALaterLevel(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	m, term := c.leader()
	m.raft.Load().Apply(encodeEntry(2, term.Number, [][]byte{[]byte("later")}), 0)
	wantError(t, <-m.Failed(), "upgrade gfs")
	if applied := m.machine.all(); len(applied) > 0 {
		t.Errorf("it applied %q", applied)
	}
}
