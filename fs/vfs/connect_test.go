package vfs

import (
	"testing"
	"time"

	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/wire"
)

func TestCacheIsNotUsedAfterASuspension(t *testing.T) {
	now := leaseclock.Now()
	c := &Client{leaseClock: func() leaseclock.Time { return now }}
	c.leaseEnd = now.Add(wire.SessionLease)
	if !c.coherent() {
		t.Error("the cache is not used within the lease")
	}
	now.Boot += time.Hour // No timer and no other clock has moved.
	if c.coherent() {
		t.Error("the cache is used an hour later")
	}
}
