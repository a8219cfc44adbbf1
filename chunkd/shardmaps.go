package chunkd

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs/wire"
)

const (
	// maxShardMaps are kept, at about 1 KiB each. They cover 4 TiB of data.
	maxShardMaps = 1 << 16
	// A map that has led to a missing shard is asked for again, at most this often.
	shardMapRest    = time.Second
	shardMapTimeout = time.Second
)

// shardMaps asks the masters how coded chunks are stored, and keeps the answers. A stripe
// never changes, and where its shards are is only a hint, so any master will do.
type shardMaps struct {
	mu      sync.Mutex                   // Guards the fields below.
	masters map[string]wire.MasterClient // Those that take this server's heartbeats, by address.
	known   map[uint64]*shardMap
}

type shardMap struct {
	*wire.ShardMap
	asked  atomic.Int64 // When it was last asked for, in Unix nanoseconds.
	failed atomic.Bool  // A shard was not to be had where it says.
}

// hear notes whether a master answers. The client is nil if it does not.
func (m *shardMaps) hear(address string, master wire.MasterClient) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if master == nil {
		delete(m.masters, address)
	} else {
		m.masters[address] = master
	}
}

func (m *shardMaps) cached(handle uint64) *shardMap {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.known[handle]
}

// ask returns nil unless some master knows the handle as a coded chunk's. It fails if none answers.
func (m *shardMaps) ask(ctx context.Context, cluster string, handle uint64) (*shardMap, error) {
	m.mu.Lock()
	masters := slices.Collect(maps.Values(m.masters))
	m.mu.Unlock()
	err := wire.Errorf(wire.Kind_UNAVAILABLE, "chunk %016x is not here, and no master says whether it is coded", handle)
	for _, i := range rand.Perm(len(masters)) {
		call, cancel := context.WithTimeout(ctx, shardMapTimeout)
		reply, failure := masters[i].FindShards(call, &wire.FindShardsRequest{Cluster: cluster, Handle: handle})
		cancel()
		if failure == nil && reply.Stripe.Check() == nil {
			return m.keep(reply), nil
		} else if failure == nil || status.Code(failure) == codes.Unimplemented {
			err = nil
		}
	}
	return nil, err
}

func (m *shardMaps) keep(reply *wire.ShardMap) *shardMap {
	found := &shardMap{ShardMap: reply}
	found.asked.Store(time.Now().UnixNano())
	found.failed.Store(slices.ContainsFunc(reply.Shards, (*wire.ShardMap_Shard).GetDoubtful))
	m.mu.Lock()
	defer m.mu.Unlock()
	for handle := range m.known { // Any one makes room.
		if len(m.known) < maxShardMaps {
			break
		}
		delete(m.known, handle)
	}
	m.known[reply.Stripe.Handle] = found
	return found
}

// refresh returns a newer map, if the old one has failed and a master has one.
func (m *shardMaps) refresh(ctx context.Context, cluster string, old *shardMap) *shardMap {
	asked, now := old.asked.Load(), time.Now().UnixNano()
	if old.failed.Load() && time.Duration(now-asked).Abs() > shardMapRest && old.asked.CompareAndSwap(asked, now) {
		if fresh, _ := m.ask(ctx, cluster, old.Stripe.Handle); fresh != nil {
			return fresh
		}
	}
	return old
}
