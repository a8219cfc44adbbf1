package observe

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// awaitCensus returns once the leader's metrics have the classes of bytes.
func awaitCensus(t *testing.T, leader *cluster.Process) {
	t.Helper()
	eventually(t, "the leader to count the stored bytes", func() bool {
		_, text := get(t, "http://"+leader.Address+"/metrics")
		return strings.Contains(text, "gfs_master_stored_bytes{")
	})
}

func TestDfMetricsAndDashboardSayWhatHoldsTheBytes(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Options{NoInline: true}), t.Context()
	client := c.Client()
	for i, name := range []string{"live", "snapshots", "trash"} {
		must(t, client.WriteFile(ctx, name, cluster.Bytes(1, (i+1)<<20), 0o644))
	}
	must(t, client.Snapshot(ctx, "snapshots", "before", true))
	must(t, client.Truncate(ctx, "snapshots", 0))
	must(t, client.Remove(ctx, "trash"))
	must(t, client.Close())

	leader := c.Leader()
	awaitCensus(t, leader)
	for class, size := range map[string]uint64{"live": 3 << 20, "snapshots": 6 << 20, "trash": 9 << 20, "backups": 0} {
		eventually(t, "df and the metrics to count "+class, func() bool {
			return ctlJSON[map[string]uint64](t, c, "df")[class] == size && leader.Metric(fmt.Sprintf("gfs_master_stored_bytes{class=%q}", class)) == float64(size)
		})
	}
	if df := ctlJSON[map[string]uint64](t, c, "df"); len(df) != 6 || df["used"] != 18<<20+df["reclaimable"] {
		t.Errorf("the classes do not add up: %v", df)
	}
	cluster.Contains(t, strings.Join(strings.Fields(c.Ctl("df")), " "), "live 3.0 MiB", "trash 9.0 MiB", "compaction backlog", "MEMORY")
	_, page := get(t, "http://"+leader.Address, "Authorization", "Bearer "+token(c, "dashboard"))
	cluster.Contains(t, page, "<td>snapshots", "6.0 MiB")
	if _, text := get(t, "http://"+c.Followers()[0].Address+"/metrics"); strings.Contains(text, "gfs_master_stored_bytes") {
		t.Error("a follower counts the stored bytes too")
	}
}

func TestStatusAndDoctorWarnOfMemoryBeforeAnythingIsRefused(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Options{NoInline: true, Masters: 1, MasterFlags: []string{"--memory", "128MiB"}}), t.Context()
	client, master := c.Client(), c.Masters[0]
	cluster.Contains(t, c.Ctl("status"), "health: ok", " of 53 MiB")

	// Each snapshot of the directory adds a megabyte of attributes to the state.
	must(t, client.Mkdir(ctx, "d", 0o755))
	for i := range 32 {
		name := fmt.Sprint("d/", i)
		must(t, client.WriteFile(ctx, name, nil, 0o644))
		must(t, client.SetXattr(ctx, name, "user.big", make([]byte, 32<<10)))
	}
	for i := 0; master.Metric("gfs_master_state_bytes") < 0.8*master.Metric("gfs_master_state_limit_bytes"); i++ {
		must(t, client.Snapshot(ctx, "d", fmt.Sprint("s", i), true))
	}
	warning := "master " + master.Address + " is short of memory"
	cluster.Contains(t, c.Ctl("status"), "health: degraded", warning, "--memory")
	cluster.Contains(t, strings.Join(strings.Fields(c.TryCtl("doctor").Stdout), " "), "warning memory "+warning)
	if m := ctlJSON[fs.ClusterStatus](t, c, "status").Masters[0]; m.Memory < m.MemoryLimit/2 || m.Memory >= m.MemoryLimit {
		t.Errorf("status gives %+v", m)
	}
	must(t, client.WriteFile(ctx, "more", []byte("there is still room"), 0o644))
}
