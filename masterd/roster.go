package masterd

import (
	"context"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

// keepRoster logs what the leader has learnt of the chunkservers.
func (l *leader) keepRoster() error {
	if l.store.level() < wire.RosterLevel {
		return nil
	}
	l.rostering <- struct{}{}
	defer func() { <-l.rostering }()
	changes := l.replicas.RosterChanges()
	if len(changes) == 0 {
		return nil
	}
	_, err := l.own(&wire.Op{Op: &wire.Op_UpdateRoster{UpdateRoster: &wire.UpdateRoster{Entries: changes}}})
	return err
}

func (a admin) Forget(ctx context.Context, call *wire.AdminRequest) (*wire.AdminReply, error) {
	return a.onAddress(ctx, call, (*leader).forget)
}

func (l *leader) forget(ctx context.Context, address string) error {
	if err := wire.NeedLevel(l.store.level(), wire.RosterLevel); err != nil {
		return err
	}
	id, err := l.replicas.AwaitStopped(ctx, address)
	if err != nil {
		return err
	} else if err := l.keepRoster(); err != nil { // A table drops only what has left the roster.
		return err
	}
	// An update that was worked out before this would bring the server back.
	l.rostering <- struct{}{}
	defer func() { <-l.rostering }()
	l.replicas.Review()
	if _, err := l.own(&wire.Op{Op: &wire.Op_ForgetChunkserver{ForgetChunkserver: &wire.ForgetChunkserver{Id: id, Address: address}}}); err != nil {
		return err
	}
	l.replicas.Review()
	l.config.Logger.Warn("forgot a chunkserver", "address", address, "by", transport.Caller(ctx).Name)
	return nil
}
