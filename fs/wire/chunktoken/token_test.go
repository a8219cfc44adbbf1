package chunktoken

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/wire"
)

const (
	lifetime = 10 * time.Minute
	block    = wire.BlockSize
)

func pair() (*Issuer, *Checker) {
	i, c := NewIssuer(lifetime, leaseclock.Now), &Checker{Clock: leaseclock.Now}
	c.Learn("master", i.Secrets(0))
	return i, c
}

func wantRead(t *testing.T, c *Checker, token Token, want error) {
	t.Helper()
	if _, _, err := c.Read(token, 1, 0, block); !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestEveryBitOfATokenCounts(t *testing.T) {
	i, c := pair()
	token := i.Read(1, 0, block)
	wantRead(t, c, token, nil)
	for bit := range Size * 8 {
		forged := token
		forged[bit/8] ^= 1 << (bit % 8)
		wantRead(t, c, forged, wire.Kind_ACCESS)
	}
	if text := fmt.Sprintf("%v %s", token, token); text != "(a chunk token) (a chunk token)" {
		t.Errorf("a token prints as %s", text)
	}
}

func TestAReadMayTouchOnlyTheBlocksOfItsRange(t *testing.T) {
	i, c := pair()
	token := i.Read(1, block+1, 3*block)
	for offset := uint32(0); offset < 4*block; offset += block {
		for end := offset + block; end <= 4*block; end += block {
			from, to, err := c.Read(token, 1, offset, end-offset)
			if inside := offset >= block && end <= 3*block; inside != (err == nil) || inside && (from != max(offset, block+1) || to != end) {
				t.Errorf("%d to %d shows %d to %d: %v", offset, end, from, to, err)
			}
		}
	}
}

func TestATokenLastsFromHalfItsLifetimeToAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i, c := pair()
		var tokens []Token // One for each minute.
		for now := range 30 {
			secrets := i.Secrets(0)
			tokens = append(tokens, i.Read(1, 0, block))
			wantRead(t, c, tokens[now], nil) // Before the news of a rotation.
			c.Learn("master", secrets)
			for made, token := range tokens {
				if age := time.Duration(now-made) * time.Minute; age <= lifetime/2 {
					wantRead(t, c, token, nil)
				} else if age >= lifetime {
					wantRead(t, c, token, errExpired)
				}
			}
			time.Sleep(time.Minute / 2)
			c.Learn("master", i.Secrets(0))
			time.Sleep(time.Minute / 2)
		}
	})
}

func TestTokensOfASilentMasterExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i, c := pair()
		token := i.Read(1, 0, block)
		time.Sleep(trustFor)
		wantRead(t, c, token, errExpired)
		if len(c.ForCopy(1)) > 0 {
			t.Error("its secret is still used for copies")
		}
		time.Sleep(lifetime)
		c.Learn("master", i.Secrets(0))
		wantRead(t, c, token, errExpired)
	})
}

func TestARevocationVoidsEverySecretOfThatMaster(t *testing.T) {
	i, c := pair()
	other := NewIssuer(lifetime, leaseclock.Now)
	c.Learn("other", other.Secrets(0))
	known := i.Secrets(0)
	c.Learn("master", i.Secrets(1))
	for _, key := range known {
		wantRead(t, c, newSecret(key).sign(unsigned(0, block), reading, 1, nil), errExpired)
	}
	wantRead(t, c, i.Read(1, 0, block), nil)
	wantRead(t, c, other.Read(1, 0, block), nil)
}

func BenchmarkRead(b *testing.B) {
	i, _ := pair()
	for b.Loop() {
		i.Read(1, 0, block)
	}
}
