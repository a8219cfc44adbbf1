// Package monitor is the lock that the parts of a client share, with their ways to
// wait, to retry and to start goroutines. Every wait lets go of the lock.
package monitor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
)

// These errors end a wait that has lasted for the Timeout, or outlasted the client.
var (
	ErrTimedOut = wire.Errorf(wire.Kind_UNAVAILABLE, "the cluster did not answer in time; see gfsctl status")
	ErrClosed   = wire.Errorf(wire.Kind_BAD_HANDLE, "the client is closed")
)

// Monitor is one client's lock and lifetime. The caller of a method holds the lock.
type Monitor struct {
	Life    context.Context // It ends with Stop.
	Stop    func()
	Timeout time.Duration
	Log     *slog.Logger

	sync.Mutex               // It guards the fields below, and the state of the parts.
	changed    chan struct{} // Announce closes it. It is nil if nobody waits.
	tasks      int
}

// New returns an unlocked Monitor.
func New(timeout time.Duration, log *slog.Logger) *Monitor {
	life, end := context.WithCancelCause(context.Background())
	return &Monitor{Life: life, Timeout: timeout, Log: log, Stop: func() { end(ErrClosed) }}
}

// Enter takes the lock, for use as in "defer m.Enter().Unlock()". Only its caller does not hold the lock.
func (m *Monitor) Enter() *Monitor {
	m.Lock()
	return m
}

// Go runs task in a goroutine that holds the lock. The task must end when Life does.
func (m *Monitor) Go(task func()) {
	m.tasks++
	go func() {
		defer m.Enter().Unlock()
		task()
		if m.tasks--; m.tasks == 0 {
			m.Announce()
		}
	}()
}

// Close ends Life, and waits for all tasks.
func (m *Monitor) Close() {
	for m.Stop(); m.tasks > 0; {
		changed := m.NextAnnouncement()
		m.Unlocked(func() { <-changed })
	}
}

// Unlocked lets go of the lock while work runs.
func (m *Monitor) Unlocked(work func()) {
	m.Unlock()
	defer m.Lock()
	work()
}

// Bound limits a wait to the Timeout.
func (m *Monitor) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, m.Timeout, ErrTimedOut)
}

// Announce has every call of Until test its condition again.
func (m *Monitor) Announce() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// NextAnnouncement returns a channel that Announce closes.
func (m *Monitor) NextAnnouncement() <-chan struct{} {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

// Until waits for a condition, for the Timeout at most.
func (m *Monitor) Until(ctx context.Context, condition func() bool) error {
	if condition() {
		return nil
	}
	ctx, cancel := m.Bound(ctx)
	defer cancel()
	for {
		if err := m.Receive(ctx, m.NextAnnouncement()); err != nil || condition() {
			return err
		}
	}
}

// Receive waits until it can receive from done, or ctx or Life ends.
func (m *Monitor) Receive(ctx context.Context, done <-chan struct{}) error {
	m.Unlock()
	defer m.Lock()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-m.Life.Done():
		return ErrClosed
	}
}

// Sleep waits for d, or until ctx ends. It reports whether ctx is still live.
func (m *Monitor) Sleep(ctx context.Context, d time.Duration) bool {
	m.Unlock()
	defer m.Lock()
	return host.Sleep(ctx, d)
}

// Closed reports whether done is closed.
func Closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Backoff is the last pause before a retry.
type Backoff time.Duration

// Next returns a longer pause each time, up to half a second.
func (b *Backoff) Next() time.Duration {
	*b = min(*b+*b/4+Backoff(10*time.Millisecond), Backoff(500*time.Millisecond))
	return time.Duration(*b)
}

// RefusesToken reports whether a chunkserver failed a read or a write over its token.
func RefusesToken(err error) bool { return errors.Is(err, wire.Kind_ACCESS) }

// Outage keeps chunkservers that go on refusing new tokens from looking like a lack of permission.
func Outage(err error) error {
	if RefusesToken(err) {
		return wire.Errorf(wire.Kind_UNAVAILABLE, "%v", err)
	}
	return err
}
