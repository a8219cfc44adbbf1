package replicas

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
)

type liveness int

const (
	up liveness = iota
	silent
	dead
)

func (l liveness) String() string { return [...]string{"up", "silent", "dead"}[l] }

// minFree is the room below which a server is full: a frame must still fit.
const minFree = 2 * wire.FrameSize

// server is a chunkserver. Times are readings of Table.clock.
type server struct {
	reporting sync.Mutex // Held for a whole heartbeat, so that they apply in order.

	id, address, rack, host string
	release                 string
	newestLevel             uint32 // It must get no kind of work that a later level brought.
	capacity, used, free    uint64
	reserve                 uint64 // Room besides free that only the compactor may use.
	load                    uint32
	disks                   []*wire.Disk
	failedDisks             []string

	run, sequence uint64
	runs          []*run // The last is current. The others count until it is complete.
	complete      bool

	state     liveness
	heardAt   time.Duration
	upAt      time.Duration
	movedAt   time.Duration // When it took its address.
	listed    bool          // It has been in the roster,
	listedAt  time.Duration // and was last seen there then.
	givenUp   bool          // It is dead, and not just because this master hears nobody.
	draining  bool
	chainedAt time.Duration // When it may last have been in an open chunk's chain.
	taking    bool          // Whether it could take a copy at the last tick.

	link      *link
	jobs      int
	scrubbing bool
	incoming  uint64  // Bytes that jobs are copying to it.
	trouble   backoff // After orders that it failed.
}

// reported is false for a server that this master knows only from the roster.
func (s *server) reported() bool { return len(s.runs) > 0 }

// takes reports whether the server may be given so many more bytes.
func (s *server) takes(bytes uint32) bool {
	return s.state == up && !s.draining && s.free >= s.incoming+uint64(bytes)+minFree
}

// codes reports whether the server's program can make shards, and serve coded chunks.
func (s *server) codes() bool { return s.newestLevel >= wire.CodingLevel }

// fill is the share of its room that the server would use with extra more bytes.
// The room is not its capacity, since others may write to the same disk.
func (s *server) fill(extra int64) float64 {
	return (float64(s.used) + float64(extra)) / float64(max(s.used+s.free, 1))
}

func (s *server) replicas() (n int) {
	for _, r := range s.runs {
		n += r.records
	}
	return n
}

// watchServers keeps the clock, and notices silence, draining and the roster.
func (t *Table) watchServers() {
	for last := time.Now(); host.Pace(t.ctx, tick); {
		t.mu.Lock()
		// While this master stalls it hears nobody, which is not their silence.
		now := time.Now()
		t.clock += min(now.Sub(last), heartbeatEvery)
		last = now
		t.mu.Unlock()
		t.Review()
	}
}

// Review takes in what the Catalog says of servers, which otherwise takes a tick.
func (t *Table) Review() {
	t.reviewing.Lock()
	defer t.reviewing.Unlock()
	draining, roster := t.cfg.Catalog.Draining(), t.cfg.Catalog.Roster()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.followRoster(roster)
	t.reviewServers(draining)
	t.expireRefusals()
}

func (t *Table) reviewServers(draining []string) {
	racks := map[string]int{}
	anyUp := false
	for _, s := range t.servers {
		switch quiet := t.clock - s.heardAt; {
		case quiet > t.cfg.DeadAfter:
			t.setState(s, dead)
			s.givenUp = s.givenUp || t.warm
		case quiet > silentAfter:
			t.setState(s, silent)
		default:
			anyUp = anyUp || s.state == up
		}
		if s.draining != slices.Contains(draining, s.address) {
			s.draining, s.chainedAt = !s.draining, t.clock
			t.touch(s)
		}
		taking := s.complete && s.takes(0)
		if taking && !s.taking {
			t.epoch++
		}
		if s.taking = taking; s.state == up && !s.draining {
			racks[s.rack]++
		}
	}
	for rack, servers := range racks {
		if newRack := t.racks[rack] == 0 && len(racks) > max(len(t.racks), 1); newRack && len(t.racks) < wire.MaxShards ||
			len(racks) > 1 && servers > t.racks[rack] && servers <= wire.MaxDataShards && t.shards.count > 0 {
			t.recheck = true // Any chunk might now be spread wider.
		}
	}
	t.racks = racks
	if !anyUp {
		// This master may be the one cut off, so it starts over as if new.
		t.noneUpAt, t.warm = t.clock, false
	}
}

func (t *Table) setState(s *server, state liveness) {
	if s.state == state {
		return
	}
	t.cfg.Logger.Info("chunkserver is "+state.String(), "address", s.address)
	s.state, s.upAt = state, t.clock
	s.hangUp()
	t.touch(s)
}

// touch has every chunk of the server assessed again.
func (t *Table) touch(s *server) {
	t.epoch++
	for _, r := range s.runs {
		if r.records > 0 {
			t.unswept = append(t.unswept, r.slot)
		}
	}
}

// link is the way to a server for as long as it is up at one address.
type link struct {
	client wire.ChunkServerClient
	ctx    context.Context
	cancel context.CancelFunc
}

// hangUp fails the orders in flight, which a frozen server would hold up.
func (s *server) hangUp() {
	if s.link != nil {
		s.link.cancel()
		s.link = nil
	}
}

func (t *Table) connect(s *server) (*link, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.state != up {
		return nil, wire.Errorf(wire.Kind_UNAVAILABLE, "it is %s", s.state)
	}
	if s.link != nil {
		return s.link, nil
	}
	l := new(link)
	l.ctx, l.cancel = context.WithCancel(t.ctx)
	var err error
	if l.client, err = t.dial(l.ctx, s.address); err != nil {
		l.cancel()
		return nil, err
	}
	s.link = l
	return l, nil
}

func (t *Table) dial(ctx context.Context, address string) (wire.ChunkServerClient, error) {
	if t.cfg.Dial != nil {
		return t.cfg.Dial(address)
	}
	conn, err := t.cfg.Network.DialGRPC(address, keys.Chunkserver)
	if err != nil {
		return nil, err
	}
	t.workers.Go(func() {
		<-ctx.Done()
		_ = conn.Close()
	})
	return wire.NewChunkServerClient(conn), nil
}
