package fuse

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"sync"
)

// A position in a directory is a hash of the name that it follows. So it means the
// same on any descriptor and any mount, whatever names come and go.
//
// A name has a narrow position, which a 32-bit program can hold, and a wide one,
// which no other name has. Either finds it.
const (
	afterDot      = 1
	afterDotDot   = 2
	firstNarrow   = 3
	lastNarrow    = math.MaxInt32 - 1 // Some programs take the largest number for the end.
	firstWide     = 1 << 61
	keptPositions = 1 << 16
)

func positionsOf(name string) (narrow, wide uint64) {
	sum := sha256.Sum256([]byte(name))
	hash := binary.LittleEndian.Uint64(sum[:])
	return firstNarrow + hash%(lastNarrow-firstNarrow+1), firstWide + hash%firstWide
}

// positions has the names of at least the last keptPositions that the kernel was
// given. A name that has been removed since can be found nowhere else.
type positions struct {
	mu            sync.Mutex // Guards the fields below.
	recent, older map[dirPosition]string
}

type dirPosition struct{ dir, position uint64 }

func (p *positions) keep(at dirPosition, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recent == nil || len(p.recent) == keptPositions {
		p.recent, p.older = map[dirPosition]string{}, p.recent
	}
	p.recent[at] = name
}

func (p *positions) name(at dirPosition) (string, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name, ok := p.recent[at]
	if !ok {
		name, ok = p.older[at]
	}
	return name, ok
}
