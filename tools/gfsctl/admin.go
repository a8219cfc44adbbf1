package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

const (
	// leaderWait is far longer than an election.
	leaderWait = 10 * time.Second
	// leaderTries bounds how often a call follows the lead to another master.
	leaderTries = 10
)

// adminClient reaches a cluster's leader, through elections and changes of masters.
type adminClient struct {
	network transport.Network
	masters []string
}

func openAdmin(cmd *cobra.Command) (*adminClient, error) {
	config, err := findCluster(cmd)
	if err != nil {
		return nil, err
	}
	return newAdminClient(config)
}

func newAdminClient(config fs.Config) (*adminClient, error) {
	network, err := vfs.Network(vfs.Config(config))
	return &adminClient{network, config.Masters}, err
}

// awaitLeader returns the status of a cluster that has a leader.
func (a *adminClient) awaitLeader(ctx context.Context) (health.ClusterStatus, error) {
	for end := time.Now().Add(leaderWait); ; time.Sleep(50 * time.Millisecond) {
		views, err := health.Ask(ctx, a.network, a.masters)
		if err != nil {
			return health.ClusterStatus{}, err
		}
		a.masters = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(a.masters), maps.Keys(views)))))
		if s := health.Judge(views); s.Leader != "" {
			return s, nil
		} else if time.Now().After(end) {
			return s, errors.New(s.Reasons[0])
		}
	}
}

func (a *adminClient) onLeader(ctx context.Context, work func(wire.AdminClient) error) error {
	return a.reach(ctx, func(conn *grpc.ClientConn) error { return work(wire.NewAdminClient(conn)) })
}

// reach runs work on the leader, and again whenever the lead moves while it runs.
func (a *adminClient) reach(ctx context.Context, work func(*grpc.ClientConn) error) error {
	for range leaderTries {
		cluster, err := a.awaitLeader(ctx)
		if err != nil {
			return err
		}
		conn, err := a.network.DialGRPC(cluster.Leader, keys.Master)
		if err != nil {
			return err
		}
		err = work(conn)
		_ = conn.Close()
		if refusal := transport.Refusal(err); refusal != nil {
			return refusal
		} else if err != nil && ctx.Err() != nil {
			return errors.New("interrupted; running the command again is safe")
		} else if !errors.Is(err, wire.Kind_NOT_LEADER) && status.Code(err) != codes.Unavailable {
			return err
		}
	}
	return fmt.Errorf("the lead keeps moving among %s; see gfsctl status, and try again", strings.Join(a.masters, ","))
}

type adminMethod func(wire.AdminClient, context.Context, *wire.AdminRequest, ...grpc.CallOption) (*wire.AdminReply, error)

func (a *adminClient) call(ctx context.Context, method adminMethod, addresses ...string) (reply *wire.AdminReply, err error) {
	err = a.onLeader(ctx, func(client wire.AdminClient) (err error) {
		if reply, err = method(client, ctx, &wire.AdminRequest{Addresses: addresses}); err != nil {
			return err
		}
		return reply.Failure.Err()
	})
	return reply, err
}

// matchAddresses returns the addresses, each once, as the cluster spells its daemons'.
// One that it does not know stays as it is.
func (a *adminClient) matchAddresses(ctx context.Context, given []string) (addresses []string, err error) {
	if len(given) == 0 {
		return nil, nil
	}
	cluster, err := a.awaitLeader(ctx)
	if err != nil {
		return nil, err
	}
	known := chunkserverAddresses(cluster)
	for _, m := range cluster.Masters {
		known = append(known, m.Address)
	}
	for _, address := range given {
		if address, err = transport.MatchAddress(ctx, address, known); err != nil {
			return nil, err
		} else if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}

func chunkserverAddresses(cluster health.ClusterStatus) (addresses []string) {
	for _, c := range cluster.Chunkservers {
		addresses = append(addresses, c.Address)
	}
	return addresses
}

// needChunkserver fails unless the cluster has a chunkserver at the address.
func needChunkserver(cluster health.ClusterStatus, address string) error {
	if !slices.Contains(chunkserverAddresses(cluster), address) {
		return fmt.Errorf("no chunkserver has the address %s; gfsctl status lists them", address)
	}
	return nil
}

// withAdmin returns a command's RunE, for arguments that are all addresses. The work
// gets them as the cluster spells them.
func withAdmin(work func(cmd *cobra.Command, admin *adminClient, addresses []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			var parsed cli.Addresses
			if err := parsed.Set(arg); err != nil || parsed[0] != arg {
				return cli.Usagef("%q is not HOST:PORT", arg)
			}
		}
		admin, err := openAdmin(cmd)
		if err != nil {
			return err
		}
		addresses, err := admin.matchAddresses(cmd.Context(), args)
		if err != nil {
			return err
		}
		return work(cmd, admin, addresses)
	}
}
