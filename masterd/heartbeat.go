package masterd

import (
	"context"

	"github.com/gfs/gfs/fs/wire"
)

// Heartbeat implements wire.MasterServer.
func (m *master) Heartbeat(ctx context.Context, beat *wire.HeartbeatRequest) (*wire.HeartbeatReply, error) {
	reply := &wire.HeartbeatReply{Cluster: m.dir.Cluster()}
	switch err := wire.CheckProtocol(beat.OldestProtocol, beat.Protocol); {
	case err != nil:
		reply.Failure = wire.Fail(err)
	case reply.Cluster == "":
		reply.Failure = wire.Fail(wire.Errorf(wire.Kind_UNAVAILABLE, "the masters have not formed a cluster yet"))
	case beat.Cluster == "":
		reply.Secrets = m.secrets()
		reply.Restart = true // It counts once it has recorded whose data it holds.
	case beat.Cluster != reply.Cluster:
		reply.Failure = wire.Fail(wire.Errorf(wire.Kind_INCOMPATIBLE, "the masters are of cluster %s, not %s", reply.Cluster, beat.Cluster))
	case !m.admitEpoch(ctx, beat):
		reply.Failure = wire.Fail(wire.Errorf(wire.Kind_UNAVAILABLE, "this master is from before the cluster's last restore"))
	default:
		reply.LowestTerm = m.log.Origin().FirstTerm()
		if reply.Restart, err = m.replicas.Heartbeat(beat); err != nil {
			reply.Failure = wire.Fail(err)
			break
		}
		m.observeHeartbeat(beat)
		reply.Revoked, reply.Secrets = m.revokedSince(beat.Revoked), m.secrets()
		if beat.Sequence%attestEvery == 1 || reply.Revoked != nil {
			reply.Attestation = m.attest()
		}
		if l := m.leader.Load(); l != nil {
			reply.Masters, reply.Term = m.log.Peers(), l.term.Number
			reply.DisksAccepted = !reply.Restart && m.replicas.DisksLogged(beat)
		} else {
			reply.Leader = m.log.Leader()
		}
	}
	return reply, nil
}
