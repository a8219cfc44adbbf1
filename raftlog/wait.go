package raftlog

import (
	"sync"
)

// signal wakes any number of waiters. A waiter takes next, then checks its
// condition, then waits.
type signal struct {
	mu sync.Mutex // Guards ch.
	ch chan struct{}
}

func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}
