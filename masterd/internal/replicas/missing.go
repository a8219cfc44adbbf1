package replicas

import "maps"

// Missing returns a test for the chunks that have no good replica in reach now, and
// their number. Later changes do not reach the test, so it takes no lock.
func (t *Table) Missing() (has func(handle uint64) bool, count uint64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	set := handleSet{pages: maps.Clone(t.missing.pages)}
	return set.has, uint64(t.missing.count)
}

// TakeUnrepairable returns at most so many chunks that could not be repaired, as some block is
// damaged in every replica, or too many shards are lost. Each is returned once for each such failure.
func (t *Table) TakeUnrepairable(most int) []uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	handles := t.unrepairable.sample(most)
	for _, handle := range handles {
		t.unrepairable.remove(handle)
	}
	return handles
}
