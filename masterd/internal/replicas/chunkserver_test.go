package replicas

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// stored is a replica on a fake disk.
type stored struct {
	length  uint32
	rot     int  // If not zero, which block is bad.
	noticed bool // The server knows of the rot.
	writing bool
	digest  uint64
}

// fake is a chunkserver. cluster.mu guards it.
type fake struct {
	id, address, rack string
	host              string
	mountPoint        string // Of its one directory.
	confirmed         bool
	capacity          uint64
	load, level       uint32
	disk              map[uint64]stored
	term              uint64
	verified          map[uint64]time.Time

	down, mute, broken bool // Mute sends no heartbeats, and broken fails builds.
	page               int  // The most replicas in a heartbeat.
	run, sequence      uint64
	told               map[uint64]stored

	building, mostBuilding int
}

func (f *fake) used() (n uint64) {
	for _, r := range f.disk {
		n += uint64(r.length)
	}
	return n
}

func (f *fake) restart() {
	f.down, f.run, f.sequence, f.told = false, rand.Uint64(), 0, map[uint64]stored{}
}

func (f *fake) heartbeat() *wire.HeartbeatRequest {
	f.sequence++
	beat := &wire.HeartbeatRequest{
		Server: f.id, Address: f.address, Rack: f.rack, Host: f.host, Load: f.load,
		Capacity: f.capacity, Used: f.used(), Free: f.capacity - min(f.used(), f.capacity),
		NewestLevel: f.level, Run: f.run, Sequence: f.sequence, Complete: true,
		Disks: []*wire.Disk{{Path: "/disk/gfs", MountPoint: f.mountPoint, Confirmed: f.confirmed}},
	}
	for handle := range f.told {
		if _, ok := f.disk[handle]; !ok {
			beat.Replicas = append(beat.Replicas, &wire.Replica{Handle: handle, State: wire.Replica_GONE})
			delete(f.told, handle)
		}
	}
	for handle, r := range f.disk {
		if told, ok := f.told[handle]; ok && told == r {
			continue
		}
		if len(beat.Replicas) >= f.page {
			beat.Complete = false
			break
		}
		report := &wire.Replica{Handle: handle, Length: r.length}
		if r.noticed {
			report.State = wire.Replica_DAMAGED
		} else if r.writing {
			report.State = wire.Replica_WRITING
		}
		beat.Replicas, f.told[handle] = append(beat.Replicas, report), r
	}
	return beat
}

// order is one that a fake carried out or refused.
type order struct {
	kind, address string
	handles       []uint64
	source        string
	rate          uint64
}

// line is a connection to whatever server has the address.
type line struct {
	*cluster
	address string
}

// send delivers an order after a delay, even if its sender has given up.
func (l line) send(ctx context.Context, a *wire.Authority, o order, do func(*fake) (uint64, error)) (*wire.OrderReply, error) {
	l.mu.Lock()
	f := l.at(l.address)
	delay, lost := l.network(o.kind)
	if f == nil {
		l.mu.Unlock()
		return nil, errors.New("connection refused")
	}
	if o.kind == "build" {
		f.building++
		f.mostBuilding = max(f.mostBuilding, f.building)
	}
	l.mu.Unlock()
	replied := make(chan *wire.OrderReply, 1)
	l.background.Go(func() {
		host.Sleep(l.ctx, delay)
		l.mu.Lock()
		defer l.mu.Unlock()
		if o.kind == "build" {
			f.building--
		}
		if f.down || a.Term < f.term || l.ctx.Err() != nil {
			replied <- &wire.OrderReply{Failure: wire.Fail(wire.Kind_NOT_LEADER)}
			return
		}
		f.term, o.address = a.Term, l.address
		l.orders = append(l.orders, o)
		digest, err := do(f)
		replied <- &wire.OrderReply{Failure: wire.Fail(err), Digest: digest}
	})
	if lost {
		return nil, errors.New("connection reset")
	}
	select {
	case reply := <-replied:
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l line) Build(ctx context.Context, req *wire.BuildRequest, _ ...grpc.CallOption) (*wire.OrderReply, error) {
	o := order{kind: "build", handles: []uint64{req.Handle}, source: req.Sources[0].Replicas[0], rate: req.BytesPerSecond}
	return l.send(ctx, req.Authority, o, func(f *fake) (uint64, error) {
		if f.broken {
			return 0, wire.Kind_IO
		}
		var length uint32
		for _, source := range req.Sources {
			if err := l.readable(source); err != nil {
				return 0, err
			}
			length += source.Length
		}
		f.disk[req.Handle] = stored{length: length}
		if _, ok := f.told[req.Handle]; ok {
			f.told[req.Handle] = stored{} // So that it is told again.
		}
		return 0, nil
	})
}

func (l line) Pack(context.Context, *wire.BuildRequest, ...grpc.CallOption) (*wire.OrderReply, error) {
	return nil, errors.ErrUnsupported
}

// BuildShard takes the shard itself if that is sound, and else the first others that are. A wrong one spoils the result.
func (l line) BuildShard(ctx context.Context, req *wire.ShardRequest, _ ...grpc.CallOption) (*wire.OrderReply, error) {
	o, of := order{kind: "build", handles: []uint64{req.Build.Handle}, rate: req.Build.BytesPerSecond}, req.Shards.Stripe
	return l.send(ctx, req.Build.Authority, o, func(f *fake) (uint64, error) {
		var sources []stored
		for i, shard := range req.Shards.Shards {
			for _, address := range shard.Replicas {
				if from := l.at(address); from != nil && from.disk[of.Shard(i)].length > 0 && from.disk[of.Shard(i)].rot == 0 {
					if sources = append(sources, from.disk[of.Shard(i)]); of.Shard(i) == req.Build.Handle {
						sources = append(slices.Repeat(sources[len(sources)-1:], int(of.Data)), sources...)
					}
					break
				}
			}
		}
		if len(sources) < int(of.Data) {
			return 0, wire.Kind_UNAVAILABLE
		} else if slices.ContainsFunc(sources[:of.Data], func(r stored) bool { return r.digest != 0 }) {
			return 0, wire.Kind_CORRUPT
		}
		f.disk[req.Build.Handle] = stored{length: of.ShardLength}
		if _, ok := f.told[req.Build.Handle]; ok {
			f.told[req.Build.Handle] = stored{}
		}
		return 0, nil
	})
}

// readable reports whether each block is sound on some replica.
func (l line) readable(source *wire.BuildRequest_Source) error {
	rots := map[int]bool{}
	for _, address := range source.Replicas {
		if f := l.at(address); f != nil {
			if r, ok := f.disk[source.Handle]; ok && r.length >= source.Offset+source.Length {
				rots[r.rot] = true
			}
		}
	}
	if len(rots) == 0 {
		return wire.Kind_UNAVAILABLE
	} else if len(rots) == 1 && !rots[0] {
		return wire.Kind_CORRUPT
	}
	return nil
}

func (l line) Verify(ctx context.Context, req *wire.VerifyRequest, _ ...grpc.CallOption) (*wire.OrderReply, error) {
	return l.send(ctx, req.Authority, order{kind: "verify", handles: []uint64{req.Handle}}, func(f *fake) (uint64, error) {
		f.verified[req.Handle] = time.Now()
		r, ok := f.disk[req.Handle]
		switch {
		case !ok || r.length < req.Length:
			return 0, wire.Kind_NO_CHUNK
		case r.rot != 0 && req.Length > 0:
			r.noticed = true
			f.disk[req.Handle] = r
			return 0, wire.Kind_CORRUPT
		}
		return r.digest, nil
	})
}

func (l line) Delete(ctx context.Context, req *wire.DeleteRequest, _ ...grpc.CallOption) (*wire.OrderReply, error) {
	return l.send(ctx, req.Authority, order{kind: "delete", handles: req.Handles}, func(f *fake) (uint64, error) {
		for _, handle := range req.Handles {
			if c, live := l.catalog.Chunk(handle); live && slices.Equal(l.sound(c), []*fake{f}) {
				l.t.Errorf("the last good replica of chunk %d is deleted from %s", handle, f.address)
			}
			delete(f.disk, handle)
		}
		return 0, nil
	})
}

func (f *fake) handles() []uint64 { return slices.Sorted(maps.Keys(f.disk)) }

// promptNetwork delivers everything, and a build takes longest.
func promptNetwork(kind string) (delay time.Duration, lost bool) {
	if kind == "build" {
		return 200 * time.Millisecond, false
	}
	return 10 * time.Millisecond, false
}
