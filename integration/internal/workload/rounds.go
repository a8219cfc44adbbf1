package workload

import (
	"math"
	"sync"
)

// never is the time at which a call with an unknown outcome returns.
const never = math.MaxInt64

// rounds cuts the history of a shared workload into pieces of a fixed number of
// steps. Each round works on names of its own.
type rounds[T any] struct {
	size  int
	check func(round int, history []T) error

	mu      sync.Mutex // Guards what follows.
	started int
	open    map[int][]T
}

// step runs one step, whose id is unique. The last one of a round to end checks it.
func (r *rounds[T]) step(do func(round, id int) (T, error)) error {
	r.mu.Lock()
	id := r.started
	r.started++
	r.mu.Unlock()
	round := id / r.size
	event, err := do(round, id)
	if err != nil {
		return err
	}
	r.mu.Lock()
	history := append(r.open[round], event)
	if r.open[round] = history; len(history) < r.size {
		r.mu.Unlock()
		return nil
	}
	delete(r.open, round)
	r.mu.Unlock()
	return r.check(round, history)
}

func newRounds[T any](size int, check func(int, []T) error) *rounds[T] {
	return &rounds[T]{size: size, check: check, open: map[int][]T{}}
}
