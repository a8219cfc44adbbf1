package input

import (
	"fmt"
	"maps"
	"slices"
)

// A Split is one map task's input: the lines or records that start in
// [Start, End) of a file.
type Split struct {
	File
	Format     Format
	Start, End int64
	Hosts      []string // those that hold much of it
}

func (s Split) String() string {
	return fmt.Sprintf("%q bytes %d-%d", s.Name, s.Start, s.End)
}

// Splits cuts a file where its chunks meet, into splits of at most limit
// bytes. A file that can be read only from its start is one split, and an
// empty file is none.
func Splits(file File, format Format, limit int64) ([]Split, error) {
	extents, err := locate(file)
	if err == nil && format == Auto {
		format, err = detect(file)
	}
	if err != nil {
		return nil, fmt.Errorf("input %q: %w", file.Name, err)
	}
	var splits []Split
	var start, end int64
	held := map[string]int64{} // bytes of [start, end) by host
	cut := func() {
		if end > start {
			splits = append(splits, Split{file, format, start, end, mainHosts(held)})
		}
		start = end
		clear(held)
	}
	for _, e := range extents {
		hosts := slices.Compact(slices.Sorted(slices.Values(e.hosts)))
		for end < e.end {
			length := min(e.end-end, limit)
			// A change of hosts is worth a new task, unless the pieces are
			// small, as they are in a file that many clients append to.
			moves := end-start >= limit/8 && !slices.Equal(hosts, mainHosts(held))
			if format.splittable() && (end-start+length > limit || moves) {
				cut()
			}
			for _, host := range hosts {
				held[host] += length
			}
			end += length
		}
	}
	cut()
	return splits, nil
}

// mainHosts returns, sorted, the hosts that hold over half of what the best does.
func mainHosts(held map[string]int64) []string {
	var most int64
	for _, n := range held {
		most = max(most, n)
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(held)), func(host string) bool { return held[host] <= most/2 })
}
