package vfs

import (
	"testing"
	"time"
)

func TestOnlyARecentCloseIsWaitedFor(t *testing.T) {
	in, recent := &openInode{locks: map[Owner]ownerState{}}, Owner{ID: 2}
	for id, state := range []closing{{}, {closedAt: time.Now().Add(-time.Second)}, {closedAt: time.Now().Add(time.Hour)}} {
		in.locks[Owner{ID: uint64(id)}] = ownerState{through: &File{openInode: in, closing: state}}
	}
	if got := (&File{openInode: in}).closingOwners(); len(got) != 1 || got[recent] == nil {
		t.Errorf("it waits for %v", got)
	}
}
