package fuse

import "testing"

// An NFS client brings a position back to a mount that may be of another release.
func TestANamesPositionsNeverChange(t *testing.T) {
	narrow, wide := positionsOf("name")
	same(t, "the narrow position", narrow, 1976206117)
	same(t, "the wide position", wide, 4525796501528748930)
}

func TestTheLatestPositionsAreKeptInBoundedMemory(t *testing.T) {
	var p positions
	const given = 2*keptPositions + 1
	for i := range uint64(given) {
		p.keep(dirPosition{1, i}, "name")
	}
	for at, want := range map[dirPosition]bool{{1, 0}: false, {1, given - keptPositions}: true, {1, given - 1}: true, {2, given - 1}: false} {
		if _, kept := p.name(at); kept != want {
			t.Errorf("%v is kept: got %v, want %v", at, kept, want)
		}
	}
}
