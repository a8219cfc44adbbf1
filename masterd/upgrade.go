package masterd

import (
	"context"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

func (a admin) FinishUpgrade(ctx context.Context, _ *wire.AdminRequest) (*wire.AdminReply, error) {
	return &wire.AdminReply{Failure: a.asLeader(ctx, func(ctx context.Context, l *leader) error { return l.finishUpgrade(ctx) })}, nil
}

// finishUpgrade raises the level once every daemon knows the new one. Each step
// can be repeated, by any leader.
func (l *leader) finishUpgrade(ctx context.Context) error {
	if l.store.level() == wire.NewestLevel {
		return nil
	}
	for l.replicas.Status().Collecting { // A chunkserver that has yet to report may be old.
		if !host.Sleep(ctx, adminPause) {
			return ctx.Err()
		}
	}
	status, err := health.Status(ctx, l.network, l.log.Peers())
	if err != nil {
		return err
	} else if status.Leader != l.config.Listen {
		return wire.Kind_NOT_LEADER
	} else if err := status.Upgrade.Ready(); err != nil {
		return err
	} else if err := l.term.RequireLevel(ctx, wire.NewestLevel); err != nil {
		return err
	}
	l.config.Logger.Info("finishing the upgrade", "level", wire.NewestLevel, "by", transport.Caller(ctx).Name)
	return l.raiseLevel(wire.NewestLevel)
}

// raiseNewCluster starts a cluster at the newest level that all its founders knew,
// before it serves anybody.
func (l *leader) raiseNewCluster() error {
	if level := l.log.Level(); l.store.counts().Applied == 0 && level > wire.FirstLevel {
		return l.raiseLevel(level)
	}
	return nil
}

func (l *leader) raiseLevel(level uint32) error {
	_, err := l.own(&wire.Op{Op: &wire.Op_RaiseLevel{RaiseLevel: &wire.RaiseLevel{Level: level}}})
	return err
}
