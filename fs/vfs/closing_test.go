package vfs

import (
	"testing"
	"time"
)

func TestOnlyARecentCloseIsWaitedFor(t *testing.T) {
	c, n := &Client{}, &node{locks: map[Owner]holder{}}
	recent := Owner{ID: 2}
	for id, state := range []closing{{}, {closedAt: time.Now().Add(-time.Second)}, {closedAt: time.Now().Add(time.Hour)}} {
		n.locks[Owner{ID: uint64(id)}] = holder{through: &File{c: c, n: n, closing: state}}
	}
	if got := (&File{c: c, n: n}).closingHolders(); len(got) != 1 || got[recent] == nil {
		t.Errorf("it waits for %v", got)
	}
}
