package masterd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/raftlog"
)

const (
	adminPause = 100 * time.Millisecond
	// joinSilence is how long a joining master may fail to answer.
	joinSilence = 10 * time.Second
	// reportTime is how long chunkservers may take to report to another master.
	reportTime = time.Minute
)

// admin implements wire.AdminServer.
type admin struct {
	wire.UnimplementedAdminServer
	*master
}

func (m *master) serveAdmin(port *transport.Port) {
	wire.RegisterAdminServer(port.GRPC, admin{master: m})
	port.Allow(wire.Admin_ServiceDesc.ServiceName, keys.Admin)
	port.Allow(wire.Admin_Heard_FullMethodName, keys.Admin, keys.Master)
}

// asLeader runs work if this master leads, with a context that ends with the term.
func (m *master) asLeader(ctx context.Context, work func(context.Context, *leader) error) *wire.Failure {
	l := m.leader.Load()
	if l == nil || l.term.Confirm(ctx) != nil {
		return wire.Fail(wire.Kind_NOT_LEADER)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	err := work(ctx, l)
	if err != nil && (errors.Is(err, raftlog.ErrNotLeader) || l.term.Context().Err() != nil) {
		err = wire.Kind_NOT_LEADER
	}
	return wire.Fail(err)
}

// onAddress answers a call that is about one daemon.
func (a admin) onAddress(ctx context.Context, call *wire.AdminRequest, work func(*leader, context.Context, string) error) (*wire.AdminReply, error) {
	return &wire.AdminReply{Failure: a.asLeader(ctx, func(ctx context.Context, l *leader) error {
		if len(call.Addresses) != 1 {
			return wire.Errorf(wire.Kind_INVALID, "give one address")
		}
		return work(l, ctx, call.Addresses[0])
	})}, nil
}

func (a admin) AddMaster(ctx context.Context, call *wire.AdminRequest) (*wire.AdminReply, error) {
	return a.onAddress(ctx, call, (*leader).addMaster)
}

func (a admin) RemoveMaster(ctx context.Context, call *wire.AdminRequest) (*wire.AdminReply, error) {
	return a.onAddress(ctx, call, (*leader).removeMaster)
}

func (a admin) TransferLead(ctx context.Context, call *wire.AdminRequest) (*wire.AdminReply, error) {
	return a.onAddress(ctx, call, (*leader).handOver)
}

func (a admin) Heard(context.Context, *wire.AdminRequest) (*wire.AdminReply, error) {
	return &wire.AdminReply{Addresses: a.replicas.Heard()}, nil
}

func (a admin) ListMasters(ctx context.Context, _ *wire.AdminRequest) (*wire.AdminReply, error) {
	reply := &wire.AdminReply{}
	reply.Failure = a.asLeader(ctx, func(ctx context.Context, l *leader) error {
		members, fitness := l.log.Members(), l.term.Fitness(ctx)
		for _, address := range l.log.Peers() {
			m := &wire.AdminReply_Master{Address: address, Role: "joining"}
			if address == l.config.Listen {
				m.Role = "leader"
			} else if slices.Contains(members.Voters, address) {
				m.Role = "voter"
			}
			if trouble := fitness[address]; trouble != nil {
				m.Trouble = trouble.Error()
			}
			reply.Masters = append(reply.Masters, m)
		}
		return nil
	})
	return reply, nil
}

func (a admin) CheckStop(ctx context.Context, call *wire.AdminRequest) (*wire.AdminReply, error) {
	reply := &wire.AdminReply{}
	reply.Failure = a.asLeader(ctx, func(ctx context.Context, l *leader) error {
		peers := l.log.Peers()
		chunkservers := slices.DeleteFunc(slices.Clone(call.Addresses), func(address string) bool { return slices.Contains(peers, address) })
		if len(chunkservers) < len(call.Addresses) {
			if err := l.term.CanSpare(ctx, call.Addresses); err != nil {
				reply.Reasons = append(reply.Reasons, err.Error())
			}
		}
		if len(chunkservers) > 0 {
			reply.Reasons = append(reply.Reasons, l.replicas.Needed(ctx, chunkservers)...)
		}
		return ctx.Err()
	})
	return reply, nil
}

func (l *leader) addMaster(ctx context.Context, address string) error {
	if slices.Contains(l.log.Members().Voters, address) {
		return nil
	} else if err := l.term.Invite(address); err != nil {
		return err
	}
	again := fmt.Sprintf("it has no vote yet: run this again, or gfsctl master remove %s", address)
	// Catching up takes as long as the state is large, so only silence has a limit.
	for heard := time.Now(); ; {
		trouble := l.term.Fitness(ctx)[address]
		if trouble == nil {
			break
		} else if errors.Is(trouble, raftlog.ErrBehind) {
			heard = time.Now()
		}
		if time.Since(heard) > joinSilence || !host.Sleep(ctx, adminPause) {
			return fmt.Errorf("master %s %w; %s", address, trouble, again)
		}
	}
	if err := l.awaitReports(ctx, address); err != nil {
		return fmt.Errorf("%w; %s", err, again)
	} else if err := l.term.Promote(ctx, address); err != nil {
		return fmt.Errorf("%w; %s", err, again)
	}
	l.config.Logger.Info("added a master", "master", address, "by", transport.Caller(ctx).Name)
	return nil
}

// awaitReports waits until another master knows where the chunks are, as it
// could serve no data if it led before.
func (l *leader) awaitReports(ctx context.Context, address string) error {
	conn, err := l.network.DialGRPC(address, keys.Master)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, reportTime)
	defer cancel()
	var unheard []string
	for {
		reply, err := wire.NewAdminClient(conn).Heard(ctx, &wire.AdminRequest{})
		if err == nil {
			unheard = slices.DeleteFunc(l.replicas.Heard(), func(server string) bool { return slices.Contains(reply.Addresses, server) })
		} else if ctx.Err() == nil || unheard == nil {
			return fmt.Errorf("master %s %w", address, raftlog.ErrSilent)
		}
		if len(unheard) == 0 {
			return nil
		} else if !host.Sleep(ctx, adminPause) {
			return fmt.Errorf("chunkservers %s have not reported to master %s in %v; check that they can reach it", strings.Join(unheard, ","), address, reportTime)
		}
	}
}

func (l *leader) removeMaster(ctx context.Context, address string) error {
	if address != l.config.Listen {
		err := l.term.Remove(ctx, address)
		if err == nil {
			l.config.Logger.Info("removed a master", "master", address, "by", transport.Caller(ctx).Name)
		}
		return err
	}
	err := l.term.CanRemove(ctx, address)
	if err != nil {
		return err
	}
	fitness := l.term.Fitness(ctx)
	for _, successor := range l.log.Members().Voters {
		if successor != address && fitness[successor] == nil {
			return l.handOver(ctx, successor)
		}
	}
	return wire.Kind_NOT_LEADER // They were fit a moment ago, so the caller tries again.
}

// handOver gives NOT_LEADER if it works, and nil if the successor leads already.
func (l *leader) handOver(ctx context.Context, successor string) error {
	if successor == l.config.Listen {
		return nil
	}
	if slices.Contains(l.log.Members().Voters, successor) {
		if err := l.awaitReports(ctx, successor); err != nil {
			return err
		}
	}
	if err := l.term.HandOver(ctx, successor); err != nil {
		return err
	}
	l.config.Logger.Info("handed over", "to", successor, "by", transport.Caller(ctx).Name)
	return wire.Kind_NOT_LEADER
}
