package chunktoken

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/wire"
)

// trustFor is how long the secrets of a master that has gone silent are accepted.
const trustFor = time.Minute

// The refusals, which all have the kind ACCESS.
var (
	errNone    = wire.Errorf(wire.Kind_ACCESS, "the request has no chunk token; give --keys")
	errExpired = wire.Errorf(wire.Kind_ACCESS, "the chunk token has expired, or is from a master that this chunkserver does not hear")
	errWrong   = wire.Errorf(wire.Kind_ACCESS, "the chunk token is forged, or is for another request")
	errRange   = wire.Errorf(wire.Kind_ACCESS, "the chunk token is for another part of the chunk")
	errUsed    = wire.Errorf(wire.Kind_ACCESS, "the chunk token has been used already")
)

// Checker is a chunkserver's knowledge of the masters' secrets. A new one
// knows none, and so refuses everything.
type Checker struct {
	Clock leaseclock.Clock

	mu      sync.RWMutex // Guards secrets, and all that they point to.
	secrets map[uint64]*trusted
}

type trusted struct {
	*secret
	master  string
	inUse   bool // Its master signs with it.
	heard   leaseclock.Time
	written map[uint64]bool // The chunks whose write tokens are spent.
}

func (c *Checker) live(t *trusted) bool { return t != nil && t.heard.Add(trustFor).Left(c.Clock()) > 0 }

// Learn takes what Issuer.Secrets returned, in place of all from that master before.
func (c *Checker) Learn(master string, keys [][]byte) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.secrets == nil {
		c.secrets = map[uint64]*trusted{}
	}
	// A silent master's are kept, lest a spent token be good again when it is back.
	maps.DeleteFunc(c.secrets, func(_ uint64, t *trusted) bool {
		return t.master == master && !slices.ContainsFunc(keys, func(key []byte) bool { return bytes.Equal(key, t.key) })
	})
	for i, key := range keys {
		s := newSecret(key)
		if c.secrets[s.id] == nil {
			c.secrets[s.id] = &trusted{secret: s, written: map[uint64]bool{}}
		}
		t := c.secrets[s.id]
		t.master, t.inUse, t.heard = master, i == 0, c.Clock()
	}
}

func (c *Checker) check(t Token, m mode, handle uint64, chain []string) (*trusted, error) {
	c.mu.RLock()
	s := c.secrets[t.secretID()]
	live := c.live(s)
	c.mu.RUnlock()
	switch {
	case t == Token{}:
		return nil, errNone
	case !live:
		return nil, errExpired
	case !s.signed(t, m, handle, chain):
		return nil, errWrong
	}
	return s, nil
}

// Read checks a request for whole blocks, and returns the range that its sender
// may see. That may leave out a part of the first block and of the last.
func (c *Checker) Read(t Token, handle uint64, offset, length uint32) (start, end uint32, err error) {
	if c == nil {
		return offset, offset + length, nil
	}
	if _, err := c.check(t, reading, handle, nil); err != nil {
		return 0, 0, err
	}
	start, end = max(offset, t.start()), min(offset+length, t.end())
	if start >= end || start-offset >= wire.BlockSize || offset+length-end >= wire.BlockSize {
		return 0, 0, errRange
	}
	return start, end, nil
}

// Write checks and spends the token of a new chunk, whose chain starts with this
// server. It returns the token for the next. A client never has that one, so it
// cannot give the replicas different bytes.
func (c *Checker) Write(t Token, handle uint64, chain []string) (next Token, err error) {
	next = unsigned(t.start()+1, 0)
	if c == nil {
		return next, nil
	}
	s, err := c.check(t, writing, handle, chain)
	if err != nil {
		return Token{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.written[handle] {
		return Token{}, errUsed
	}
	s.written[handle] = true
	return s.sign(next, writing, handle, chain[1:]), nil
}

// ForCopy returns tokens for a chunk that the leader has ordered this server to
// read: one in the name of each master, the last heard first, since the source
// may not hear them all. A throttled copy would outlast a token sent with the order.
func (c *Checker) ForCopy(handle uint64) []Token {
	if c == nil {
		return []Token{{}}
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	var tokens []Token
	for _, s := range slices.SortedFunc(maps.Values(c.secrets), func(a, b *trusted) int { return b.heard.Compare(a.heard) }) {
		if s.inUse && c.live(s) {
			tokens = append(tokens, s.sign(unsigned(0, wire.ChunkSize), reading, handle, nil))
		}
	}
	return tokens
}
