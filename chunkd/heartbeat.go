package chunkd

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

const (
	heartbeatEvery   = 500 * time.Millisecond
	idleHeartbeat    = 2 * heartbeatEvery    // Masters of every release wait five times heartbeatEvery for one.
	heartbeatGap     = 10 * time.Millisecond // Lets a burst of changes share a heartbeat.
	heartbeatTimeout = 3 * time.Second
	heartbeatPage    = 10_000 // Replicas.
)

// reporter sends heartbeats to one master.
type reporter struct {
	*masters
	address  string
	master   wire.MasterClient
	sequence uint64        // Of the last heartbeat of this run.
	revoked  uint32        // How many serials the master last sent in this run.
	moved    uint64        // The bytes read and written, as of the last heartbeat.
	idle     bool          // That one had no news.
	retry    time.Duration // The pause before the next run.
	down     bool          // The last heartbeat failed, and that is logged.
	refusal  string        // Why the master last refused one, which is logged too.
	fatal    error
}

// report runs until ctx ends, or the master turns out to be another cluster's.
func (m *masters) report(ctx context.Context, address string) error {
	conn, err := m.network.DialGRPC(address, keys.Master)
	if err != nil {
		return fmt.Errorf("bad master address %q: %w", address, err)
	}
	defer conn.Close()
	defer m.shardMaps.hear(address, nil)
	r := &reporter{masters: m, address: address, master: wire.NewMasterClient(conn)}
	for {
		r.run(ctx)
		// Quick retries let a cluster that starts all at once come up at once.
		r.retry = min(max(r.retry*3/2, heartbeatGap), heartbeatEvery)
		if r.fatal != nil || !pause(ctx, r.retry, nil) {
			return r.fatal
		}
	}
}

// fence shuts out the masters from before a restore, whose idea of garbage is wrong.
func (m *masters) fence(term uint64) {
	if term > m.store.Term() {
		_ = m.store.Obey(term, func() error { return nil }) // It may have no disk to record the term on.
	}
}

// pause waits for d or for a signal on early, and reports whether ctx lives.
func pause(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	case <-early:
	}
	return ctx.Err() == nil
}

// run sends one run of heartbeats, which ends at the first that fails.
func (r *reporter) run(ctx context.Context) {
	id := rand.Uint64() | 1
	r.sequence, r.revoked = 0, 0
	// The first is empty, so a master that is down costs nothing for each replica.
	if !r.beat(ctx, id, nil, false) {
		return
	}
	feed := r.store.Watch()
	defer feed.Close()
	for complete := false; ; {
		page, more := feed.Next(heartbeatPage)
		complete = complete || !more
		if !r.beat(ctx, id, page, complete) {
			return
		}
		if more {
			continue
		}
		r.retry = 0
		period := heartbeatEvery
		if r.idle {
			period = idleHeartbeat
		}
		if len(page) > 0 && !pause(ctx, heartbeatGap, nil) || !pause(ctx, host.UntilNext(period, time.Now().Add(r.phase)), feed.Changed) {
			return
		}
	}
}

// beat sends one heartbeat, and reports whether the run goes on.
func (r *reporter) beat(ctx context.Context, run uint64, page []*wire.Replica, complete bool) bool {
	usage := r.usage()
	for i, path := range usage.FailedDisks {
		usage.FailedDisks[i] = strings.ToValidUTF8(path, "?")
	}
	r.sequence++
	call, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	beat := &wire.HeartbeatRequest{
		Protocol: wire.Protocol, OldestProtocol: wire.OldestProtocol, Release: wire.Release(), NewestLevel: wire.NewestLevel,
		Revoked: r.revoked, Term: r.store.Term(),
		Cluster: r.identity.cluster(), Server: r.identity.server(),
		Address: r.server.address, Rack: r.config.Rack, Host: r.host,
		Capacity: usage.Capacity, Used: usage.Used, Free: usage.Free, Reserve: usage.Reserve,
		Load: uint32(r.load.Load()), FailedDisks: usage.FailedDisks, Disks: r.identity.disks,
		Run: run, Sequence: r.sequence, Complete: complete, Replicas: page,
	}
	if r.sequence == 1 {
		beat.Attestations = r.attestations()
	}
	r.metrics.fill(beat)
	moved := beat.BytesRead + beat.BytesWritten
	r.idle, r.moved = len(page) == 0 && beat.Load == 0 && moved == r.moved, moved
	reply, err := r.master.Heartbeat(call, beat)
	if err = cmp.Or(transport.Refusal(err), err); err == nil {
		err = reply.Failure.Err()
	}
	if err == nil { // Before the join, which lets writers in.
		r.tokens.Learn(r.address, reply.Secrets)
	}
	if cluster := reply.GetCluster(); cluster != "" && (err == nil || r.identity.cluster() != "") {
		if r.fatal = r.identity.join(cluster); r.fatal != nil && r.identity.cluster() != "" {
			r.fatal = fmt.Errorf("master %s: %w; but if the masters have lost their directories, keep this one, and see gfsctl restore --help", r.address, r.fatal)
		}
	}
	if r.fatal == nil && wire.KindOf(err) == wire.Kind_INCOMPATIBLE {
		r.fatal = fmt.Errorf("master %s refuses this chunkserver: %w", r.address, err)
	}
	if r.fatal != nil || ctx.Err() != nil {
		return false
	}
	if failure := reply.GetFailure(); failure != nil {
		if err.Error() != r.refusal {
			r.log.Warn("a master does not take this chunkserver's reports", "master", r.address, "cause", err)
		}
		r.refusal = err.Error()
	} else if err != nil && !r.down {
		r.log.Warn("cannot report to a master; start it, or check --masters", "master", r.address, "cause", err)
	} else if err == nil && r.down {
		r.refusal = ""
		r.log.Info("reporting to a master", "master", r.address)
	}
	if r.down = err != nil; r.down {
		r.shardMaps.hear(r.address, nil)
	} else {
		r.shardMaps.hear(r.address, r.master)
		r.revoked = cmp.Or(uint32(len(reply.Revoked)), r.revoked)
		r.learn(reply)
		r.fence(reply.LowestTerm)
		if reply.DisksAccepted {
			r.identity.disksAccepted(r.log)
		}
	}
	return err == nil && !reply.Restart
}
