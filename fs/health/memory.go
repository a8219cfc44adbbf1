package health

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// memoryWarning is the percentage of its limit from which a master's state is warned of.
const memoryWarning = 80

// MemoryText gives the size of a master's state and its limit. It is empty for a master
// that is down, or of the first release.
func MemoryText(m MasterStatus) string {
	switch {
	case m.MemoryLimit > 0:
		return humanize.IBytes(m.Memory) + " of " + humanize.IBytes(m.MemoryLimit)
	case m.Memory > 0:
		return humanize.IBytes(m.Memory)
	}
	return ""
}

// Warning is something that an operator should see to.
type Warning struct{ Detail, Remedy string }

// MemoryWarnings names the masters whose state is near its limit. All hold the same state,
// so the leader stands for those whose limit is no lower than its own.
func MemoryWarnings(masters []MasterStatus) (warnings []Warning) {
	const free = "delete files or snapshots and run gfsctl trash empty, or restart each master with a larger --memory"
	var enforced uint64
	for _, m := range masters {
		if m.State == "leader" {
			enforced = m.MemoryLimit
		}
	}
	for _, m := range masters {
		if m.MemoryLimit == 0 || m.Memory < m.MemoryLimit/100*memoryWarning {
			continue
		}
		warn := func(is, effect, remedy string) {
			warnings = append(warnings, Warning{fmt.Sprintf("master %s is %s of memory, at %s, %s", m.Address, is, MemoryText(m), effect), remedy})
		}
		switch {
		case m.State == "leader" && m.Memory > m.MemoryLimit:
			warn("out", "so files cannot be made or written", free)
		case m.State == "leader" || enforced == 0:
			warn("short", "and at the limit files cannot be made or written", free)
		case m.MemoryLimit < enforced:
			warn("short", "and the leader lets the state grow to "+humanize.IBytes(enforced), "restart it with as much --memory as the leader has, or delete files or snapshots")
		}
	}
	return warnings
}
