package masterd

import (
	"context"
	"slices"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// Revoke implements wire.MasterServer.
func (m *master) Revoke(ctx context.Context, call *wire.Revocation) (*wire.RevokeReply, error) {
	l := m.leader.Load()
	if l == nil {
		return &wire.RevokeReply{Failure: wire.Fail(wire.Kind_NOT_LEADER)}, nil
	}
	if err := m.checkLockout(ctx, call.Serials); err != nil {
		return &wire.RevokeReply{Failure: wire.Fail(err)}, nil
	}
	if len(call.Serials) > 0 {
		if _, err := l.own(&wire.Op{Op: &wire.Op_Revoke{Revoke: call}}); err != nil {
			return &wire.RevokeReply{Failure: wire.Fail(err)}, nil
		}
		m.config.Logger.Warn("revoked", "serials", call.Serials, "by", transport.Caller(ctx).Name)
	}
	return &wire.RevokeReply{Serials: m.revokedSince(0)}, nil
}

// checkLockout refuses a revocation that would lock out its caller, or a master: masters
// that cannot talk could never take it back.
func (m *master) checkLockout(ctx context.Context, serials []uint64) error {
	if slices.Contains(serials, transport.Caller(ctx).Serial) {
		return wire.Errorf(wire.Kind_INVALID, "this command uses that certificate; issue a new admin's first")
	}
	if len(serials) == 0 {
		return nil
	}
	views, err := health.Ask(ctx, m.network, m.log.Peers())
	for address, view := range views {
		if view != nil && slices.Contains(serials, view.Serial) {
			return wire.Errorf(wire.Kind_INVALID, "master %s uses that certificate; give it a new one first, or run gfsctl master remove", address)
		}
	}
	return err
}

// revokedSince returns every revoked serial, unless the peer has that many.
func (m *master) revokedSince(known uint32) []uint64 {
	if all := query(m.store, (*namespace.State).Revoked); len(all) != int(known) {
		return all
	}
	return nil
}

// secrets returns what chunkservers need to check this master's tokens.
func (m *master) secrets() [][]byte {
	return m.tokens.Secrets(len(query(m.store, (*namespace.State).Revoked)))
}
