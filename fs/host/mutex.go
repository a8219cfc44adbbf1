package host

import "sync"

// Mutex is the lock to hold across I/O. The simulator's clock stands still while a
// goroutine waits for a sync.Mutex, so the I/O would never end. The zero value is
// unlocked.
type Mutex struct {
	made sync.Once
	held chan struct{}
}

// Lock waits until the caller holds m.
func (m *Mutex) Lock() {
	m.made.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

// Unlock releases m.
func (m *Mutex) Unlock() { <-m.held }
