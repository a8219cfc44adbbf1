package queue

import (
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestASmallWriteSharesTheCommitOfItsFile(t *testing.T) {
	for _, writeback := range []bool{false, true} {
		run(t, writeback, func(f *fixture) {
			f.credit = 4
			for _, name := range []string{"a", "b"} { // The second has the credit back.
				n := f.create(name)
				f.write(n, "data", 0)
				f.must(f.SyncFile(f.t.Context(), n))
			}
			f.expect(0, "delegate", "reserve", "create a, writeinline", "create b, writeinline")
		})
	}
}

func TestAWriteGoesToChunkserversPastTheCreditOrTheLimit(t *testing.T) {
	for size, credit := range map[int]uint64{4: 7, wire.MaxInline + 1: 1 << 20} {
		run(t, false, func(f *fixture) {
			f.credit = credit
			a, b := f.create("a"), f.create("b")
			first := f.write(a, "data", 0)
			f.CloseFile(a)
			second := f.write(b, strings.Repeat("x", size), 0)
			f.must(f.Await(f.t.Context(), f.All()...))
			if first.Err() != nil || wire.KindOf(second.Err()) != wire.Kind_NO_SPACE { // The fixture has no chunkservers.
				f.t.Errorf("the writes end with %v and %v", first.Err(), second.Err())
			}
		})
	}
}
