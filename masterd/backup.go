package masterd

import (
	"bufio"
	"context"
	"io"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	backupPiece = 512 << 10
	maxKeep     = 10 * 365 * 24 * time.Hour
)

func (l *leader) logBackups(op *wire.Backups) error {
	_, err := l.own(&wire.Op{Op: &wire.Op_Backups{Backups: op}})
	return err
}

// pieces sends what is written to it.
type pieces struct{ wire.Admin_BackupServer }

func (p pieces) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, backupPiece) {
		if err := p.Send(&wire.BackupPiece{Data: slices.Clone(piece)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (a admin) Backup(call *wire.BackupRequest, stream wire.Admin_BackupServer) error {
	var info BackupInfo
	var checkpoint io.WriterTo
	failure := a.asLeader(stream.Context(), func(ctx context.Context, l *leader) (err error) {
		info, checkpoint, err = l.freezeForBackup(ctx, time.Duration(call.Keep))
		return err
	})
	if failure != nil {
		return stream.Send(&wire.BackupPiece{Failure: failure})
	}
	a.config.Logger.Info("sending a backup", "kept_until", info.KeptUntil, "by", transport.Caller(stream.Context()).Name)
	out := bufio.NewWriterSize(pieces{stream}, backupPiece)
	if err := writeBackup(out, info, checkpoint); err != nil {
		return err
	}
	return out.Flush()
}

// freezeForBackup returns a state whose chunks are all held. The hold is logged
// first, so that the backup has it too, and a restored cluster honours it.
func (l *leader) freezeForBackup(ctx context.Context, keep time.Duration) (BackupInfo, io.WriterTo, error) {
	if keep < 0 || keep > maxKeep {
		return BackupInfo{}, nil, wire.Errorf(wire.Kind_INVALID, "data can be kept for 0 to %.0f hours", maxKeep.Hours())
	}
	until := time.Now().Add(keep)
	// Chunks are allocated meanwhile, so a busy cluster needs some slack.
	for slack := uint64(0); ; {
		below := l.store.NextHandle() + slack
		if err := l.logBackups(&wire.Backups{KeepUntil: until.UnixNano(), KeepBelow: below}); err != nil {
			return BackupInfo{}, nil, err
		}
		checkpoint, counts, ok := l.store.checkpoint()
		if counts.NextHandle > below {
			slack = 2*slack + counts.NextHandle - below
		} else if ok {
			return describeBackup(l.log.Origin(), counts, time.Now(), until), checkpoint, nil
		} else if err := l.await(ctx, time.Minute, func(s *namespace.State) bool { return !s.Copying() }); err != nil {
			return BackupInfo{}, nil, err
		}
	}
}

func (a admin) ReleaseBackups(ctx context.Context, _ *wire.AdminRequest) (*wire.AdminReply, error) {
	return &wire.AdminReply{Failure: a.asLeader(ctx, func(ctx context.Context, l *leader) error {
		l.config.Logger.Warn("releasing the data of all backups", "by", transport.Caller(ctx).Name)
		return l.logBackups(&wire.Backups{Release: true})
	})}, nil
}

func (a admin) DeleteUnknown(ctx context.Context, _ *wire.AdminRequest) (*wire.AdminReply, error) {
	reply := &wire.AdminReply{Replicas: a.replicas.Spared()}
	reply.Failure = a.asLeader(ctx, func(ctx context.Context, l *leader) error {
		l.config.Logger.Warn("deleting what the restore spared", "replicas", reply.Replicas, "by", transport.Caller(ctx).Name)
		return l.logBackups(&wire.Backups{ForgetUnknown: true})
	})
	return reply, nil
}

// endHolds lets go of each backup's chunks when their time is over.
func (l *leader) endHolds() error {
	for query(l.store, func(s *namespace.State) bool { return s.HoldEnded(time.Now().UnixNano()) }) {
		l.noteFreed(wire.ChunkSize) // Only so that writers wait for it.
		if err := l.logBackups(&wire.Backups{}); err != nil {
			return err
		}
	}
	return nil
}
