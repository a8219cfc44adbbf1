package fuse

import (
	"context"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A remount replaces the program at a moment when it has answered every request that it has read, but for lock waits,
// and when no thread is inside a notification. Such a thread may be waiting for a request that is yet to be
// read, and execve would wait for the thread. The kernel keeps the requests that come meanwhile.

// pausing is how far a device is on its way to that moment. The device's lock guards it.
type pausing struct {
	muted     bool // Notifications that may block are held back.
	notifying int  // So many of those are inside the kernel.
	paused    bool // No reader is started.
	round     *round
}

// round is the time from one resume to the next.
type round struct {
	reading context.Context // It ends when the last reader has stopped.
	stop    context.CancelFunc
	parked  map[uint64][]byte // These lock waits have been set aside, by the requests' numbers.
	over    chan struct{}
}

func (p *pausing) beginRound() {
	p.muted, p.paused, p.round = false, false, &round{parked: map[uint64][]byte{}, over: make(chan struct{})}
	p.round.reading, p.round.stop = context.WithCancel(context.Background())
}

func (v *device) notifyUnlessMuted(code int32, body []byte) error {
	v.mu.Lock()
	for v.muted {
		over := v.round.over
		v.mu.Unlock()
		<-over
		v.mu.Lock()
	}
	v.notifying++
	v.mu.Unlock()
	err := v.notify(code, body)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.notifying--
	return err
}

// poll waits for a condition.
func poll(ctx context.Context, condition func() bool) error {
	for !condition() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

// await polls a condition, which it tests under the lock.
func (v *device) await(ctx context.Context, condition func() bool) error {
	return poll(ctx, func() bool {
		v.mu.Lock()
		defer v.mu.Unlock()
		return condition()
	})
}

// pause is called on behalf of a request. It returns once that and the lock waits, which it
// returns, are the only ones unanswered. resume must follow, also if it fails.
func (v *device) pause(ctx context.Context) (waits [][]byte, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	if err := v.await(ctx, func() bool {
		v.muted, v.paused = true, v.notifying == 0
		return v.paused
	}); err != nil {
		return nil, err
	}
	if err := unix.Dup3(int(null.Fd()), v.input, unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	if err := v.await(ctx, func() bool {
		restartSystemCalls()
		return v.readers == 0
	}); err != nil {
		return nil, err
	}
	// Only now can no interrupt be read, which a lock wait that is set aside would not pass on.
	err = v.await(ctx, func() bool {
		v.round.stop()
		waits = slices.Collect(maps.Values(v.round.parked))
		return v.busy == len(waits)+1
	})
	return waits, err
}

// restartSystemCalls has every thread that is blocked in a read begin it again, and so look its descriptor up again.
// Go's runtime sends itself this signal all the time.
func restartSystemCalls() {
	threads, _ := os.ReadDir("/proc/self/task") // Without it, the pause fails in time.
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = unix.Tgkill(os.Getpid(), id, unix.SIGURG) // The thread may have ended.
		}
	}
}

func (v *device) resume() {
	v.mu.Lock()
	defer v.mu.Unlock()
	_ = unix.Dup3(int(v.file.Fd()), v.input, unix.O_CLOEXEC) // Both are open.
	close(v.round.over)
	v.beginRound()
	v.addReader()
}

func (v *device) currentRound() *round {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.round
}

// park sets a request aside for the next program. It returns if this one is to go on with it.
func (v *device) park(in *round, unique uint64, message []byte) {
	v.mu.Lock()
	in.parked[unique] = message
	v.mu.Unlock()
	<-in.over
}
