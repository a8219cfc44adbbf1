package vfs

import (
	"slices"
	"testing"

	"github.com/gfs/gfs/fs/vfs/internal/cache"
	"github.com/gfs/gfs/fs/vfs/internal/queue"
	"github.com/gfs/gfs/fs/wire"
)

func TestMakingAnUnnamedFileKeepsOnlyTheOrphansThatCouldBeIt(t *testing.T) {
	c := &Client{cache: cache.New[queue.Inode](nil, nil), nameless: []uint64{10, 20}}
	c.handle(&wire.Event{Purging: []uint64{5, 10, 11, 21}})
	if want := []uint64{5, 10}; !slices.Equal(c.purging, want) {
		t.Errorf("the client lets %v be purged, want %v", c.purging, want)
	}
}
