package workload

import (
	"errors"
	"iter"
	"math/rand/v2"
	"os"

	"github.com/gfs/gfs/fs/host"
)

// Damage is the chunks that have had a replica spoilt. The zero value is none.
type Damage struct {
	mu     host.Mutex // Guards chunks, and is held from checking a chunk to spoiling it.
	chunks map[uint64]bool
}

// Spoil calls spoil for some of the chunks, if they have three good replicas or all their shards, and
// reports whether it ever succeeded.
func (d *Damage) Spoil(l *Load, random *rand.Rand, chunks []uint64, spoil func(chunk uint64) error) (done bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.chunks == nil {
		d.chunks = map[uint64]bool{}
	}
	for _, i := range random.Perm(len(chunks))[:min(len(chunks), 10)] {
		if health, err := l.Admin.CheckChunk(background, wholeOf(l, chunks[i]), true); err != nil || len(health.Good) < max(health.Wanted, 3) {
			continue
		}
		d.chunks[chunks[i]] = true
		if spoil(chunks[i]) == nil { // It may have been collected.
			l.Count("replicas damaged", 1)
			done = true
		}
	}
	return done
}

// wholeOf returns the coded chunk that a shard is of, or any other chunk itself. Shards want one copy, and follow their chunk.
func wholeOf(l *Load, chunk uint64) uint64 {
	for ; ; chunk-- {
		if health, err := l.Admin.CheckChunk(background, chunk, false); err != nil || health.Wanted > 1 {
			return chunk
		}
	}
}

// Check has the replicas of each chunk compared. Only those that a fault has
// damaged may be bad.
func (d *Damage) Check(l *Load, chunks iter.Seq[uint64]) {
	for chunk := range chunks {
		health, err := l.Admin.CheckChunk(background, chunk, true)
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		if l.Count("chunks compared", 1); err != nil {
			l.Failf("chunk %x cannot be checked: %v", chunk, err)
		} else if len(health.Bad) > 0 && !d.chunks[chunk] {
			l.Failf("chunk %x was never damaged, but has bad replicas: %+v", chunk, health)
		}
	}
}
