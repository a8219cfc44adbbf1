# Example alert rules for one gfs cluster, scraped as the job "gfs". docs/monitoring.md
# has the scrape configuration. Rules about chunks listen only to the leader, whose
# gfs_master_term is above zero.
groups:
  - name: gfs
    rules:
      - alert: GfsDown
        expr: absent(gfs_cluster_health{verdict!="down"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: gfs has no leader or no chunkserver. Run gfsctl doctor.

      - alert: GfsChunksMissing
        expr: gfs_master_chunks_missing > 0 and gfs_master_term > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} chunks have no good copy. Bring chunkservers back; gfsctl fsck names the files."

      - alert: GfsMasterAlarm
        expr: gfs_master_alarms > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Master {{ $labels.instance }} has trouble with its log. Run gfsctl status."

      - alert: GfsDegraded
        expr: max(gfs_cluster_health{verdict="degraded"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: gfs serves, but needs repair or an operator. Run gfsctl status.

      - alert: GfsProcessDown
        expr: up{job="gfs"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Start it."

      - alert: GfsRepairStalled
        expr: gfs_master_chunks_under_replicated > 0 and gfs_master_term > 0 and rate(gfs_master_copied_bytes_total[10m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} chunks lack copies, and none is being made. Add a chunkserver, or space."

      - alert: GfsLeaderKeepsChanging
        expr: sum(changes(gfs_master_term[15m])) > 6
        labels: {severity: warning}
        annotations:
          summary: The masters keep holding elections. Check their disks, load and network.

      - alert: GfsChangesSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(gfs_master_call_seconds_bucket{kind="command"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One change in a hundred takes over half a second. Check the masters' disks, and gfsctl top.

      - alert: GfsMasterDiskLow
        expr: gfs_master_disk_free_bytes < 2 ^ 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Master {{ $labels.instance }} has under 1 GiB free. A full disk stops all changes."

      - alert: GfsChunkserverNearlyFull
        expr: gfs_chunkserver_free_bytes < gfs_chunkserver_capacity_bytes / 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Chunkserver {{ $labels.instance }} has under 10% free. Add space, or run gfsctl trash empty; gfsctl df says what holds the bytes."

      - alert: GfsMasterMemoryLow
        expr: gfs_master_state_bytes / (gfs_master_state_limit_bytes > 0) >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The state of master {{ $labels.instance }} takes {{ $value | humanizePercentage }} of its limit. Delete files or snapshots, or raise --memory."

      - alert: GfsMasterMemoryFull
        expr: gfs_master_state_bytes / (gfs_master_state_limit_bytes > 0) > 1 and gfs_master_term > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The leader's memory is full, so files cannot be made or written. Delete files or snapshots, or raise --memory.

      - alert: GfsCompactionBehind
        expr: sum(min_over_time(gfs_master_compaction_backlog_bytes[1h])) > sum(gfs_chunkserver_capacity_bytes) / 4
        labels: {severity: warning}
        annotations:
          summary: For an hour, dead bytes that await compaction have taken a quarter of the space. See the leader's log, and gfsctl top for who overwrites.

      - alert: GfsDiskFailed
        expr: gfs_chunkserver_failed_disks > 0
        labels: {severity: warning}
        annotations:
          summary: "Chunkserver {{ $labels.instance }} has given up a disk. Replace it, and restart the chunkserver."

      - alert: GfsCertificateExpiring
        expr: gfs_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 30 days. Renew it with gfsctl keys issue."

      - alert: GfsMountCutOff
        expr: gfs_mount_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The mount at {{ $labels.instance }} reaches no leader. Run gfsctl doctor there."

      - alert: GfsMountErrors
        expr: increase(gfs_mount_io_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Programs got EIO from the mount at {{ $labels.instance }}. Its log says why."
