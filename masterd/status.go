package masterd

import (
	"context"
	"fmt"
	"time"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// Status implements wire.MasterServer.
func (m *master) Status(ctx context.Context, _ *wire.StatusRequest) (*wire.MasterStatus, error) {
	counts := m.store.counts()
	status := &wire.MasterStatus{
		Cluster: m.dir.Cluster(), Leader: m.log.Leader(), Peers: m.log.Peers(), Alarms: m.log.Alarms(), Release: wire.Release(),
		Applied: counts.Applied, Inodes: counts.Inodes, Trash: counts.Trash, Sessions: counts.Sessions,
		Replicas: m.replicas.Status(), Copies: uint32(query(m.store, (*namespace.State).RootCopies)),
		Level: m.store.level(), NewestLevel: wire.NewestLevel, Address: m.config.Listen,
		Memory: m.memory(), MemoryLimit: m.config.stateLimit(), Coding: m.codingStatus(), Inline: m.inlineBytes(),
	}
	if m.network.Keys != nil {
		status.Serial = m.network.Keys.Principal().Serial
	}
	if claim := m.claim.Load(); claim != nil && time.Now().Before(claim.until) {
		status.Alarms = append(status.Alarms, claim.alarm)
	}
	if a := m.store.audit.Load(); a != nil {
		status.Audited, status.Hash = a.applied, a.hash
	}
	if l := m.leader.Load(); l != nil {
		status.CompactionBacklog = l.compactor.backlog.Load()
		status.Leading = l.term.Confirm(ctx) == nil
		status.Alarms = append(status.Alarms, m.replicas.Refusals()...)
		if alarm := l.diverged.Load(); alarm != nil {
			status.Alarms = append(status.Alarms, *alarm)
		}
	}
	return status, nil
}

// audit compares the hashes of the last audit, and starts the next.
func (l *leader) audit() error {
	var alarm *string
	if own := l.store.audit.Load(); own != nil {
		for _, peer := range l.log.Peers() {
			// One that cannot be asked shows in every status as down.
			if other, err := health.AskOne(l.ctx, l.network, peer); err == nil && other.Audited == own.applied && other.Hash != own.hash {
				alarm = new(fmt.Sprintf("the state of master %s differs from the leader's; empty the directory of the odd one out, and restart it", peer))
				l.config.Logger.Error(*alarm, "applied", own.applied)
			}
		}
	}
	l.diverged.Store(alarm)
	_, err := l.own(&wire.Op{Op: &wire.Op_Audit{Audit: &wire.Audit{}}})
	return err
}
