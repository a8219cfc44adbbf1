package masterd

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/activity"
)

type metrics struct {
	reads, commands prometheus.Observer
	meter           activity.Meter
	verdicts        verdicts
}

func (m *master) observeHeartbeat(beat *wire.HeartbeatRequest) {
	m.metrics.meter.Heartbeat(beat.Address, beat.BytesRead, beat.BytesWritten)
}

func (m *master) serveMetrics(port *transport.Port, disk host.Disk) {
	set := measure.New(m.network.Keys)
	calls := set.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gfs_master_call_seconds", Help: "Time to answer clients' calls.", Buckets: measure.Latencies,
	}, []string{"kind"})
	m.metrics = &metrics{reads: calls.WithLabelValues("read"), commands: calls.WithLabelValues("command")}
	set.Gauges("gfs_cluster_health", "1 for the verdict of gfsctl status, as this master last found it.",
		"verdict", []string{health.HealthOK, health.HealthDegraded, health.HealthDown}, func(v string) uint64 { return measure.Bit(m.metrics.verdicts.latest().Health == v) })
	m.measureLog(set, disk)
	m.measureChunks(set)
	m.measureSpace(set)
	m.measureCoding(set)
	measure.Route(port.HTTP, set, nil)
}

func (m *master) measureLog(set measure.Set, disk host.Disk) {
	set.Gauge("gfs_master_inodes", "Files and directories, those in the trash too.", func() uint64 { return m.store.counts().Inodes })
	set.Gauge("gfs_master_trash_entries", "Names in the trash.", func() uint64 { return m.store.counts().Trash })
	set.Gauge("gfs_master_sessions", "Client sessions.", func() uint64 { return m.store.counts().Sessions })
	set.Gauge("gfs_master_applied_commands", "Commands of the log that this master has applied.", func() uint64 { return m.store.counts().Applied })
	set.Gauge("gfs_master_term", "The term in which this master leads, or 0.", func() uint64 {
		if l := m.leader.Load(); l != nil {
			return l.term.Number
		}
		return 0
	})
	set.Gauge("gfs_master_alarms", "Troubles of this master's log, which gfsctl status spells out.", func() uint64 {
		l := m.leader.Load()
		return uint64(len(m.log.Alarms())) + measure.Bit(l != nil && l.diverged.Load() != nil)
	})
	set.Gauge(measure.MasterDiskFree, "Space left on the disk of this master's directory.", func() uint64 {
		space, _ := disk.Stat(m.config.Dir) // A disk that cannot be asked has no space.
		return space.Free
	})
}

func (m *master) measureChunks(set measure.Set) {
	status := m.replicas.Status
	set.Gauge("gfs_master_chunks", "Chunks.", func() uint64 { return m.store.counts().Chunks })
	set.Gauge("gfs_master_chunks_under_replicated", "Chunks with fewer copies than wanted.", func() uint64 { return status().UnderReplicated })
	set.Gauge("gfs_master_chunks_missing", "Chunks with no good copy.", func() uint64 { return status().Missing })
	set.Gauge("gfs_master_chunks_copying", "Copies that are being made.", func() uint64 { return status().Copying })
	set.Counter("gfs_master_copied_bytes_total", "Chunk data copied on this master's orders.", func() uint64 { return status().CopiedBytes })
	set.Gauges("gfs_master_chunkservers", "Chunkservers in the roster, or that have reported to this master.",
		"state", []string{"up", "draining", "drained", "silent", "dead"}, func(state string) (n uint64) {
			for _, s := range status().Servers {
				n += measure.Bit(s.State == state)
			}
			return n
		})
}

func (m *master) measureSpace(set measure.Set) {
	set.Gauge("gfs_master_state_bytes", "The memory that this master's state is reckoned to take.", m.memory)
	set.Gauge("gfs_master_state_limit_bytes", "The size of the state above which this master, as leader, refuses growth, or 0.", m.config.stateLimit)
	set.Gauge("gfs_master_inline_bytes", "Small writes that this master holds until they are moved to chunkservers.", m.inlineBytes)
	set.Gauge("gfs_master_compaction_backlog_bytes", "Dead bytes, with copies, that this master means to free as leader.", func() uint64 {
		if l := m.leader.Load(); l != nil {
			return l.compactor.backlog.Load()
		}
		return 0
	})
	set.KnownGauges("gfs_master_stored_bytes", "What holds the bytes on the chunkservers, as the leader last counted.", "class", func() map[string]uint64 {
		sizes := map[string]uint64{}
		if census := m.recentCensus(); census != nil {
			for _, class := range health.Classes(census) {
				sizes[class.Name] = class.Bytes
			}
		}
		return sizes
	})
}

func (m *master) measureCoding(set measure.Set) {
	set.Gauge("gfs_master_chunks_coded", "Chunks that are stored as shards.", func() uint64 { return m.codingStatus().Chunks })
	set.Gauge("gfs_master_coded_bytes", "The data in coded chunks, before compression.", func() uint64 { return m.codingStatus().Bytes })
	set.Gauge("gfs_master_coded_stored_bytes", "What the shards of that data take.", func() uint64 { return m.codingStatus().Stored })
	set.Gauge("gfs_master_coding_backlog_bytes", "Data that this master means, as leader, to store as its coding policy says.", func() uint64 { return m.codingStatus().Backlog })
}
