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
