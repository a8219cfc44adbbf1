package fs

import (
	"context"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/vfs"
)

// The values of ClusterStatus.Health.
const (
	HealthOK       = health.HealthOK
	HealthDegraded = health.HealthDegraded // It serves, but something needs repair or an operator.
	HealthDown     = health.HealthDown     // It has no leader, or no chunkserver.
)

type (
	// ClusterStatus is a verdict on a cluster, and what that rests on.
	ClusterStatus = health.ClusterStatus
	// MasterStatus describes a master.
	MasterStatus = health.MasterStatus
	// ChunkserverStatus describes a chunkserver.
	ChunkserverStatus = health.ChunkserverStatus
	// ChunkCounts says how the chunks are, and how far repair has got.
	ChunkCounts = health.ChunkCounts
	// CodingStatus says how much is erasure coded, and how much is still to be.
	CodingStatus = health.CodingStatus
	// Upgrade says how far a cluster is from the newest level.
	Upgrade = health.Upgrade
)

// Status asks the given masters, and all that they know of, side by side. It needs
// no leader, and gives a master a second and a half to answer. A cluster that cannot
// be reached is no error: it is down. One that refuses the keys is an error.
func Status(ctx context.Context, config Config) (ClusterStatus, error) {
	network, err := vfs.Network(vfs.Config(config))
	if err != nil {
		return ClusterStatus{}, err
	}
	network.Net = host.From(ctx).Net
	return health.Status(ctx, network, config.Masters)
}

// Level returns the cluster's level, which says what its masters can do. The client
// learns it whenever it reaches a leader, and within a second of an upgrade.
func (c *Client) Level() uint32 { return c.vfs.Level() }
