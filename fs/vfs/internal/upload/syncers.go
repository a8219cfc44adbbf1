package upload

import (
	"context"
	"time"

	"github.com/gfs/gfs/fs/vfs/internal/monitor"
)

// Syncers counts the callers that wait for their files to be durable. Those that were waiting together
// tend to come back together with their next files, and a sync for all costs little more than one for each.
type Syncers struct {
	now  int
	peak int // The most that have waited at once since the last Gather.
}

// Add counts a caller that begins (+1) or ceases (-1) to wait.
func (s *Syncers) Add(mon *monitor.Monitor, delta int) {
	if s.now += delta; delta > 0 && s.peak > 1 && s.now >= s.peak {
		mon.Announce()
	}
	s.peak = max(s.peak, s.now)
}

// Gather gives the callers a moment to come back, until as many are ready as were waiting.
func (s *Syncers) Gather(mon *monitor.Monitor, ready func() int) {
	const each, longest = 600 * time.Microsecond, 5 * time.Millisecond
	if s.peak > 1 && ready() > 0 {
		ctx, cancel := context.WithTimeout(mon.Life, min(time.Duration(s.peak-1)*each, longest))
		defer cancel()
		_ = mon.Until(ctx, func() bool { return ready() >= s.peak })
	}
	s.peak = s.now
}
