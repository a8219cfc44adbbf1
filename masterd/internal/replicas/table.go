// Package replicas knows where chunks are, and keeps enough copies of them:
// placement, repair, balancing, draining, scrubbing and collection.
//
// Where chunks are is not persisted. Every master keeps a Table from heartbeats,
// and assesses the chunks that a report, a log entry or a server's change of state
// touches. The log's roster says whose reports to expect. Only the leader gives
// orders.
//
// # Guarantees
//
//  1. A replica of a live chunk is deleted only after as many others as the
//     chunk wants have passed a full Verify in this term, which also fences the
//     orders of older leaders. A chunk has one job at a time.
//  2. A replica whose Delete went unanswered may yet vanish, so no deletion
//     rests on such replicas alone.
//  3. Only a heartbeat adds a replica to the table. An order's reply can only
//     remove or condemn one. A heartbeat older than the reply may undo that for
//     a moment, which rule 1 makes harmless.
//  4. A handle that the log has not allocated is never deleted. Nor is a
//     replica that the Catalog spares, if it has bytes that the log does not know.
//  5. A server has one address at a time. A copy of its disk that reports from
//     another while the server is heard is refused until the server is dead or
//     forgotten. Only the roster makes that outlast a restart of the copy or the
//     master. A copy that was never heard beside the server passes for a move.
//  6. A shard is a chunk that wants one copy, and is verified against the digest in the log.
//     No server is given a shard while it is known to have another of the stripe.
//
// # Concurrency
//
// Every method is safe for concurrent use. The lock order is server.reporting or
// Table.reviewing, the Catalog's own lock, Table.mu, Table.changedMu: the Catalog is
// never called under Table.mu. Long work takes Table.mu in short slices.
package replicas

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// Chunk is what the log says of a chunk.
type Chunk = namespace.Chunk

// Catalog is the replicated state. It must be safe for concurrent use.
type Catalog interface {
	Chunk(handle uint64) (Chunk, bool)
	// Chunks lists chunks in rising order, from the given handle on. Only Chunk finds shards.
	Chunks(from uint64, limit int) []Chunk
	ChunkCount() int
	// NextHandle is the first that is not allocated. A lower handle that Chunk
	// does not know is garbage, unless it is spared.
	NextHandle() uint64
	// Spared lists sorted ranges of handles, each its first and its end, that were
	// written after the backup which the state was restored from.
	Spared() [][2]uint64
	// Draining lists the addresses of the servers to be emptied.
	Draining() []string
	// Roster lists the servers that the log knows. Its entries never change in place.
	Roster() []*wire.RosterEntry
}

// Config sets up a Table. Only Catalog is required.
type Config struct {
	Catalog    Catalog
	DeadAfter  time.Duration // The silence after which a server's chunks are copied.
	RepairRate uint64        // Bytes a second for each server. Zero for no limit.
	MinCopies  int           // The fewest servers for a new chunk.
	ScrubEvery time.Duration // Zero for no scrubbing.
	Logger     *slog.Logger
	Network    transport.Network
	// Dial must not block. Nil means Network.DialGRPC.
	Dial func(address string) (wire.ChunkServerClient, error)
}

const (
	tick             = host.Tick
	heartbeatEvery   = 500 * time.Millisecond
	reportsDue       = 3 * heartbeatEvery // By when a server has told of a change.
	silentAfter      = 5 * heartbeatEvery
	defaultDeadAfter = 5 * time.Minute
	// slice is how many replicas or chunks are handled in one hold of Table.mu.
	slice = 256
)

// Table is one master's view of the chunkservers and their replicas.
type Table struct {
	cfg     Config
	ctx     context.Context // Ends at Close.
	stop    context.CancelFunc
	workers sync.WaitGroup

	reviewing sync.Mutex // Held by Review, so that rosters apply in order.

	changedMu sync.Mutex // Guards changed.
	changed   handleSet

	mu sync.RWMutex // Guards what follows, and every server.
	// clock is how long this master has run, less its stalls.
	clock     time.Duration
	servers   []*server
	byID      map[string]*server
	byAddress map[string]*server
	byHost    map[string]*server           // Any one server of each host.
	racks     map[string]int               // How many servers that take chunks each has, if any.
	noneUpAt  time.Duration                // When no server was last up.
	epoch     int                          // Rises when work that was impossible may be possible.
	roster    map[string]*wire.RosterEntry // By id, as of the last Review.
	refusals  map[string]*refusal          // By address.
	index     index
	assessment

	busy        map[uint64]chan struct{} // Chunks with a job; closed at its end.
	copying     uint64
	copiedBytes uint64
}

// New returns an empty Table, which works in the background until Close.
func New(cfg Config) *Table {
	cfg.DeadAfter = max(cmp.Or(cfg.DeadAfter, defaultDeadAfter), silentAfter)
	cfg.MinCopies = max(cfg.MinCopies, 1)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	t := &Table{
		cfg:       cfg,
		byID:      map[string]*server{},
		byAddress: map[string]*server{},
		byHost:    map[string]*server{},
		refusals:  map[string]*refusal{},
		index:     index{pages: map[uint64][]record{}},
		busy:      map[uint64]chan struct{}{},
	}
	t.unknown, t.sparedCounts = map[uint64]int{}, map[uint64]int{}
	t.collecting, t.recheck = true, true
	t.ctx, t.stop = context.WithCancel(context.Background())
	t.workers.Go(t.watchServers)
	t.workers.Go(t.watchChunks)
	return t
}

// Close stops the background work, and makes Lead return.
func (t *Table) Close() {
	t.stop()
	t.workers.Wait()
}

// Changed notes that chunks were sealed or forgotten, or want another number
// of copies. It may be called under the Catalog's lock.
func (t *Table) Changed(handles ...uint64) {
	t.changedMu.Lock()
	defer t.changedMu.Unlock()
	for _, handle := range handles {
		t.changed.add(handle)
	}
}

// Recheck has every chunk assessed again, in the background. Call it when the
// Catalog is replaced from a checkpoint.
func (t *Table) Recheck() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recheck = true
}
