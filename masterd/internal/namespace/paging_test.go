package namespace

import (
	"fmt"
	"slices"
	"testing"
)

func TestNamesBeforeStaysInItsDirectory(t *testing.T) {
	f := newFixture(t)
	var names []string
	for _, dir := range []string{"/a/", "/b/", "/c/"} {
		f.make(dir[:2], directory|0o755, 0, 0)
		names = nil
		for i := range 3 * leafSlots {
			names = append(names, fmt.Sprintf("%03d", i))
			f.make(dir+names[i], regular|0o644, 0, 0)
		}
	}
	const limit = leafSlots + 5
	for i, name := range names {
		for from, end := range map[string]int{name: i, name + "x": i + 1} {
			want := slices.Clone(names[max(end-limit, 0):end])
			slices.Reverse(want)
			if got := f.NamesBefore(f.ino("/b"), from, limit); !slices.Equal(got, want) {
				t.Fatalf("before %q: got %q, want %q", from, got, want)
			}
		}
	}
}

func TestOffsetsBeforeLeavesOutTheExtentAtTheOffset(t *testing.T) {
	f := newFixture(t)
	f.fill(f.make("/other", regular|0o644, 0, 0), 0, 10)
	ino := f.make("/file", regular|0o644, 0, 0)
	for _, offset := range []uint64{0, 20, 40} {
		f.fill(ino, offset, 10)
	}
	for offset, want := range map[uint64][]uint64{0: nil, 5: nil, 10: {0}, 25: {0}, 40: {20, 0}, 99: {40, 20}} {
		if got := f.OffsetsBefore(ino, offset, 2); !slices.Equal(got, want) {
			t.Errorf("before %d: got %v, want %v", offset, got, want)
		}
	}
}
