package fuse

import (
	"maps"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

func TestALookupWaitsBrieflyForAMovedDirectorysOldNameToGo(t *testing.T) {
	for dropping, want := range map[time.Duration]time.Duration{slack / 2: slack / 2, time.Minute: slack} {
		synctest.Test(t, func(t *testing.T) {
			m, dir := newMoves(), &wire.Attr{Ino: 5, Mode: syscall.S_IFDIR}
			dropped := make(chan place, 3)
			drop := func(old place) { time.Sleep(dropping); dropped <- old }
			m.found(place{1, "a"}, dir, drop)
			m.found(place{1, "b"}, dir, drop)
			same(t, "the wait after a move within a directory", takes(m.await), 0)
			m.found(place{2, "b"}, dir, drop)
			same(t, "the wait after a move to another", takes(m.await), want)
			same(t, "the name dropped", <-dropped, place{1, "b"})
		})
	}
}

func TestMovesFollowTheMountsOwnRenames(t *testing.T) {
	m, a, b := newMoves(), place{1, "a"}, place{2, "b"}
	holds := func(when string, want map[uint64]place) {
		t.Helper()
		if !maps.Equal(m.places, want) || len(m.dirs) != len(want) {
			t.Errorf("after %s: got %v and %v, want %v", when, m.places, m.dirs, want)
		}
	}
	m.put(a, 5)
	m.put(b, 6)
	m.renamed(a, b, true)
	holds("an exchange", map[uint64]place{5: b, 6: a})
	m.renamed(a, b, false)
	holds("a rename over the other", map[uint64]place{6: b})
	m.forget(6)
	holds("forgetting", nil)
}
