package gateway

import (
	"fmt"
	"sync"
)

// MaxRequests is how many a gateway serves at once. It bounds the memory of their buffers.
const MaxRequests = 512

// Slots bounds the things in progress. A user whom a token names gets half at
// most, and so cannot shut the others out.
type Slots struct {
	what  string
	limit int

	mu     sync.Mutex // Guards used and byUser.
	used   int
	byUser map[string]int
}

// NewSlots takes the plural of what it bounds, for its errors.
func NewSlots(what string, limit int) *Slots {
	return &Slots{what: what, limit: limit, byUser: map[string]int{}}
}

// Take takes a slot, or refuses at once. The user is empty if no token names one.
func (s *Slots) Take(user string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.used == s.limit:
		return fmt.Errorf("this gateway is serving %d %s, its limit: try again, or run more gateways", s.limit, s.what)
	case user != "" && s.byUser[user] == s.limit/2:
		return fmt.Errorf("this gateway is serving %d %s of %q, its limit for one user: try again, or run more gateways", s.limit/2, s.what, user)
	}
	s.used++
	s.byUser[user]++
	return nil
}

// Free gives back what Take has taken.
func (s *Slots) Free(user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used--
	if s.byUser[user]--; s.byUser[user] == 0 {
		delete(s.byUser, user)
	}
}
