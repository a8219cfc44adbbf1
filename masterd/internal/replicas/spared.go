package replicas

import (
	"slices"
	"sort"

	"github.com/gfs/gfs/fs/wire"
)

// ranges is sorted ranges of handles, each its first and its end.
type ranges [][2]uint64

func (r ranges) has(handle uint64) bool {
	i := sort.Search(len(r), func(i int) bool { return r[i][1] > handle })
	return i < len(r) && r[i][0] <= handle
}

// spare takes note of what the catalog spares now.
func (t *Table) spare(spared ranges) {
	if !slices.Equal(t.spared, spared) {
		t.spared, t.recheck = spared, true
		t.epoch++
	}
}

// sparedReplicas counts the replicas of a spared handle that have bytes which the catalog
// knows nothing of. The chunk is zero if the catalog does not have it.
func (t *Table) sparedReplicas(handle uint64, c Chunk) (n int) {
	if !t.spared.has(handle) {
		return 0
	}
	for _, r := range t.index.records(handle) {
		if t.index.server(r) != nil && (c.Handle == 0 || r.length > c.Length || r.state == uint8(wire.Replica_WRITING)) {
			n++
		}
	}
	return n
}

// Spared counts the replicas that are kept whole only because of a restore.
func (t *Table) Spared() uint64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.sparedTotal
}

func (t *Table) countSpared(handle uint64, c Chunk) {
	n := t.sparedReplicas(handle, c)
	t.sparedTotal += uint64(n - t.sparedCounts[handle])
	if t.sparedCounts[handle] = n; n == 0 {
		delete(t.sparedCounts, handle)
	}
}
