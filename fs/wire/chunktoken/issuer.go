package chunktoken

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/leaseclock"
)

// Issuer makes a master's tokens.
type Issuer struct {
	period  time.Duration
	clock   leaseclock.Clock
	current atomic.Pointer[secret]

	mu sync.Mutex // Guards the fields below, and changes of current.
	// next is handed out a period before its use, so that no token outruns it.
	previous, next *secret
	since          leaseclock.Time
	revocations    int
}

// NewIssuer returns an Issuer whose tokens last from half of lifetime to all of it.
func NewIssuer(lifetime time.Duration, clock leaseclock.Clock) *Issuer {
	i := &Issuer{period: lifetime / 2, clock: clock}
	i.startAfresh()
	return i
}

func randomSecret() *secret {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	return newSecret(key)
}

func (i *Issuer) startAfresh() {
	i.previous, i.next, i.since = nil, randomSecret(), i.clock()
	i.current.Store(randomSecret())
}

// Secrets returns what a chunkserver is to accept from now on, the secret in use
// first. Every token so far expires if the number of revoked keys has changed.
func (i *Issuer) Secrets(revocations int) [][]byte {
	if i == nil {
		return nil
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	switch age := -i.since.Left(i.clock()); {
	case revocations != i.revocations || age >= 2*i.period:
		i.revocations = revocations
		i.startAfresh() // A revoked chunkserver knows the next secret too.
	case age >= i.period:
		i.previous, i.next, i.since = i.current.Swap(i.next), randomSecret(), i.since.Add(i.period)
	}
	keys := [][]byte{i.current.Load().key, i.next.key}
	if i.previous != nil {
		keys = append(keys, i.previous.key)
	}
	return keys
}

// Read returns a token for the bytes of a chunk from start up to end.
func (i *Issuer) Read(handle uint64, start, end uint32) Token {
	return i.current.Load().sign(unsigned(start, end), reading, handle, nil)
}

// Write returns a token that has the first server of a chain make a new chunk,
// once, and pass it on to just the others.
func (i *Issuer) Write(handle uint64, chain []string) Token {
	return i.current.Load().sign(Token{}, writing, handle, chain)
}
