package simhost

import (
	"math/rand/v2"
	"slices"
)

const (
	pageSize   = 4 << 10
	sectorSize = 512 // What a disk writes whole or not at all.
)

// page never changes once a content has it, so contents share pages freely.
type page [pageSize]byte

// content is one version of a file's bytes. A page that is missing or nil is zeros,
// and so are the bytes past size.
type content struct {
	size  int64
	pages []*page
}

func (c content) clone() content { return content{c.size, slices.Clone(c.pages)} }

func (c content) page(i int64) *page {
	if i < int64(len(c.pages)) {
		return c.pages[i]
	}
	return nil
}

func (c *content) setPage(i int64, p *page) {
	c.pages = append(c.pages, make([]*page, max(0, i+1-int64(len(c.pages))))...)
	c.pages[i] = p
}

// read returns how many bytes there were at the offset to put in p.
func (c content) read(p []byte, at int64) int {
	p = p[:max(0, min(int64(len(p)), c.size-at))]
	for rest := p; len(rest) > 0; {
		n := min(len(rest), int(pageSize-at%pageSize))
		if from := c.page(at / pageSize); from != nil {
			copy(rest, from[at%pageSize:])
		} else {
			clear(rest[:n])
		}
		rest, at = rest[n:], at+int64(n)
	}
	return len(p)
}

func (c *content) write(p []byte, at int64) {
	c.size = max(c.size, at+int64(len(p)))
	for len(p) > 0 {
		fresh := new(page)
		if old := c.page(at / pageSize); old != nil {
			*fresh = *old
		}
		n := copy(fresh[at%pageSize:], p)
		c.setPage(at/pageSize, fresh)
		p, at = p[n:], at+int64(n)
	}
}

func (c *content) resize(size int64) {
	if size < c.size {
		c.write(make([]byte, -size&(pageSize-1)), size)
		c.pages = c.pages[:min(int64(len(c.pages)), (size+pageSize-1)/pageSize)]
	}
	c.size = size
}

func (c *content) flip(at int64) {
	var b [1]byte
	if c.read(b[:], at) == 1 {
		c.write([]byte{b[0] ^ 1}, at)
	}
}

// tear returns what a loss of power leaves of a file that was on its way from
// synced to cached. The size and each sector have made it with the given chance. A
// sector past the synced size that has not made it may hold anything.
func tear(synced, cached content, chance float64, rng *rand.Rand) content {
	torn := synced.clone()
	if rng.Float64() < chance {
		torn.resize(cached.size)
	} else if cached.size > synced.size {
		torn.resize(synced.size + rng.Int64N(cached.size-synced.size))
	}
	sector, end := make([]byte, sectorSize), min(torn.size, cached.size)
	for at := int64(0); at < end; at += sectorSize {
		switch {
		case synced.page(at/pageSize) == cached.page(at/pageSize):
		case rng.Float64() < chance:
			torn.write(sector[:cached.read(sector[:min(sectorSize, end-at)], at)], at)
		case at >= synced.size && rng.IntN(4) == 0:
			torn.write([]byte{byte(rng.Uint32())}, at)
		}
	}
	return torn
}
