package host

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Mutex is the lock to hold across I/O. The simulator's clock stands still while a
// goroutine waits for a sync.Mutex, so the I/O would never end. The zero value is
// unlocked.
type Mutex struct {
	users atomic.Int32 // The holder, and those that wait.
	made  sync.Once
	turns chan struct{}
}

func (m *Mutex) turn() chan struct{} {
	m.made.Do(func() { m.turns = make(chan struct{}, 1) })
	return m.turns
}

// Lock waits until the caller holds m.
func (m *Mutex) Lock() {
	if m.users.Add(1) > 1 {
		<-m.turn()
	}
}

// Unlock releases m.
func (m *Mutex) Unlock() {
	if m.users.Add(-1) > 0 {
		m.turn() <- struct{}{}
	}
}

// Tick is the grain of upkeep. Waking an idle process costs more than most checks that it then makes,
// so its periodic jobs all wake at multiples of this.
const Tick = 200 * time.Millisecond

// UntilNext returns the time from an instant to the next multiple of a period.
func UntilNext(period time.Duration, from time.Time) time.Duration {
	return period - from.Sub(from.Truncate(period))
}

// Pace is Sleep until the next multiple of a period.
func Pace(ctx context.Context, period time.Duration) bool {
	return Sleep(ctx, UntilNext(period, time.Now()))
}

// Sleep waits for d, or until ctx ends. It reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	// A select runs a timer that is already due by itself. On a fake clock all goroutines do that in
	// one context of the race detector, which crashes if two do so at once.
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
