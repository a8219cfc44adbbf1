package masterd

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/activity"
	"github.com/gfs/gfs/masterd/internal/dashboard"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	// judgeEvery is how often the verdict is renewed, for the metrics and the
	// dashboard's lists. Those must not wait for other masters.
	judgeEvery = 5 * time.Second
	// listedLocks bounds the locks in a reply, and lockSearch the directory entries
	// that are read to name their files.
	listedLocks, lockSearch = 1000, 1_000_000
	// leaderPatience is how long the dashboard waits for the leader.
	leaderPatience = 1500 * time.Millisecond
)

// observer implements wire.ObserveServer.
type observer struct {
	wire.UnimplementedObserveServer
	*master
}

// serveOperators adds the dashboard, and the service behind gfsctl top and clients.
func (m *master) serveOperators(port *transport.Port) *dashboard.Dashboard {
	o := observer{master: m}
	wire.RegisterObserveServer(port.GRPC, o)
	port.Allow(wire.Observe_Activity_FullMethodName, keys.Admin, keys.Master)
	port.Allow(wire.Observe_Evict_FullMethodName, keys.Admin)
	pages := &dashboard.Dashboard{
		Address: m.config.Listen, Keys: m.network.Keys, Status: m.judge, Activity: o.leadersActivity,
		Masters: m.knownMasters, OwnState: m.ownState, Catalog: m.store, Replicas: m.replicas, Census: m.recentCensus,
		Freeze: func() *namespace.View { return m.store.freeze().View },
	}
	pages.Register(port.HTTP)
	return pages
}

// watch keeps the rates and the verdict up to date, until ctx ends.
func (m *master) watch(ctx context.Context) error {
	repeat := func(period time.Duration, task func()) {
		for task(); host.Pace(ctx, period); {
			task()
		}
	}
	var judging sync.WaitGroup
	judging.Go(func() {
		repeat(judgeEvery, func() {
			if m.metrics.verdicts.due() {
				m.judge(ctx)
			}
		})
	})
	repeat(activity.Period, func() { m.metrics.meter.Sample(time.Now(), query(m.store, (*namespace.State).Sessions)) })
	judging.Wait()
	return nil
}

// observe counts a call that has been answered.
func (t *talk) observe(call *wire.Call, began time.Time) {
	took := time.Since(began)
	switch c := call.Call.(type) {
	case *wire.Call_Renew:
		if from, ok := peer.FromContext(t.stream.Context()); ok {
			t.metrics.meter.Seen(t.session, from.Addr.String())
		}
	case *wire.Call_Settle: // Not work that a user asked for.
	case *wire.Call_Command:
		var written uint64
		for _, op := range c.Command.Ops {
			for _, e := range op.AnyWrite().GetExtents() {
				written += uint64(e.Length)
			}
		}
		t.metrics.commands.Observe(took.Seconds())
		t.metrics.meter.Command(t.session, took, written)
	default:
		if !call.GetTestLock().GetWait() && !call.GetCheckChunk().GetDeep() { // These are meant to take long.
			t.metrics.reads.Observe(took.Seconds())
			t.metrics.meter.Read(t.session, took)
		}
	}
}

// Activity implements wire.ObserveServer.
func (o observer) Activity(_ context.Context, request *wire.ActivityRequest) (*wire.ActivityReply, error) {
	l := o.leader.Load()
	reply := &wire.ActivityReply{Leading: l != nil, Clients: query(o.store, (*namespace.State).Clients)}
	if l != nil {
		for _, c := range reply.Clients {
			c.State = l.caches.standing(c.Session)
		}
	}
	o.metrics.meter.Fill(reply, request.History)
	if request.Locks {
		reply.Locks = o.locks()
	}
	return reply, nil
}

func (o observer) locks() []*wire.ActivityReply_HeldLock {
	locks := query(o.store, func(s *namespace.State) []*wire.ActivityReply_HeldLock { return s.SomeLocks(listedLocks) })
	inos := make([]uint64, len(locks))
	for i, held := range locks {
		inos[i] = held.Ino
	}
	paths := o.store.freeze().PathsOf(inos, lockSearch)
	for _, held := range locks {
		held.Path = paths[held.Ino]
	}
	slices.SortFunc(locks, func(a, b *wire.ActivityReply_HeldLock) int {
		return cmp.Or(bytes.Compare(a.Path, b.Path), cmp.Compare(a.Ino, b.Ino), cmp.Compare(a.Lock.Start, b.Lock.Start), cmp.Compare(a.Lock.Session, b.Lock.Session))
	})
	return locks
}

// leadersActivity falls back on this master's own if the leader does not answer.
func (o observer) leadersActivity(ctx context.Context, request *wire.ActivityRequest) *wire.ActivityReply {
	if address := o.log.Leader(); address != "" && o.leader.Load() == nil {
		if conn, err := o.network.DialGRPC(address, keys.Master); err == nil {
			defer conn.Close()
			ctx, cancel := context.WithTimeout(ctx, leaderPatience)
			defer cancel()
			if reply, err := wire.NewObserveClient(conn).Activity(ctx, request); err == nil {
				return reply
			}
		}
	}
	reply, _ := o.Activity(ctx, request)
	return reply
}
