package waste

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// dead returns a chunk of which so many hundredths are dead.
func dead(handle, percent uint64) namespace.Use {
	return namespace.Use{Handle: handle, Stored: 100, Needed: 100 - percent, Sealed: true}
}

func want(t *testing.T, q *Queue, least int, short bool, handles ...uint64) {
	t.Helper()
	var got []uint64
	for u := range q.Worst(least, short) {
		got = append(got, u.Handle)
	}
	if !slices.Equal(got, handles) {
		t.Errorf("the worst are %v, want %v", got, handles)
	}
}

func TestTheEmptiestComeFirst(t *testing.T) {
	q := NewQueue()
	for handle, percent := range []uint64{0, 10, 90, 34} {
		q.Examined(dead(uint64(handle), percent))
	}
	want(t, q, AtRest, false, 2, 3)
	want(t, q, 1, true, 2, 3, 1)
	if q.Forget(2); q.Backlog() != 34 {
		t.Errorf("the backlog is %d", q.Backlog())
	}
}

func TestAChunkThatIsEmptyingIsLeftToDoSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, examined := NewQueue(), 0
		for range longestWait/time.Second + 2 {
			q.Changed(dead(1, 50), false)
			q.Changed(dead(2, 80), false)
			examined += len(maps.Collect(q.Due(false)))
			time.Sleep(time.Second)
		}
		if time.Sleep(Quiet - 2*time.Second); examined != 2 {
			t.Errorf("there were %d examinations, want one for each", examined)
		}
		want(t, q, AtRest, false, 2)
		want(t, q, AtRest, true, 2, 1)
		if time.Sleep(Quiet); len(maps.Collect(q.Due(false))) != 2 || len(maps.Collect(q.Due(true))) > 0 {
			t.Error("chunks at rest are not examined just once")
		}
		want(t, q, AtRest, false, 2, 1)
	})
}

func TestAChunkWhoseRewriteFailedRestsEvenWhenSpaceIsShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue()
		q.Postpone(1, 1)
		q.Changed(dead(1, 90), false)
		if want(t, q, 1, true); len(maps.Collect(q.Due(true))) > 0 {
			t.Error("it is examined at once")
		}
		if time.Sleep(longestWait); len(maps.Collect(q.Due(false))) != 1 {
			t.Error("it is never examined again")
		}
	})
}

func TestAFileIsGatheredOnceItsOverwritesStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		regions, generation := Regions{}, uint64(1)
		regions.Add(namespace.Region{Ino: 7}, generation)
		for _, due := range []int{0, 0, 1, 0} {
			if time.Sleep(Quiet); generation < 3 {
				generation++
			}
			if got := slices.Collect(regions.Due(func(uint64) uint64 { return generation })); len(got) != due {
				t.Errorf("%v are due, want %d", got, due)
			}
		}
	})
}

func TestAnUnreadableChunkEndsUpInAGroupOfItsOwn(t *testing.T) {
	const chunks, unreadable = 100, 7
	q, left := NewQueue(), map[uint64]namespace.Use{}
	for handle := range uint64(chunks) {
		left[handle] = namespace.Use{Handle: handle, Stored: 10_000, Needed: 1000, Live: 1000, Copies: 1, Wanted: 1, Sealed: true}
	}
	for range 8 {
		for _, group := range q.Groups(maps.Values(left), func(namespace.Form) uint64 { return 1 << 20 }, 0, chunks) {
			for _, handle := range group {
				if slices.Contains(group, unreadable) {
					q.Postpone(handle, len(group))
				} else {
					delete(left, handle)
				}
			}
		}
	}
	if len(left) != 1 {
		t.Errorf("%d chunks are not rewritten", len(left))
	}
}

func TestRecodingWaitsForItsTimeAndThenBrieflyForCompany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, change := NewQueue(), Change{From: namespace.Form{Copies: 3}, To: namespace.Form{Code: wire.Code{Data: 6, Parity: 3}}}
		due := time.Now().Add(time.Hour)
		examine := func(handle uint64) {
			u := dead(handle, 0)
			u.Recodings = []namespace.Recoding{{From: change.From, To: change.To, Bytes: 100, Due: due.UnixNano()}}
			q.Examined(u)
		}
		for handle := range uint64(4) {
			examine(handle)
		}
		q.Forget(2)
		if len(maps.Collect(q.Due(true)))+len(maps.Collect(q.Changes())) > 0 {
			t.Fatal("something is due too early")
		}
		time.Sleep(time.Hour)
		for handle := range q.Due(false) {
			examine(handle)
		}
		early, _ := q.Batch(change, 0, 1000)
		if backlog := maps.Collect(q.Changes())[change]; backlog != 300 || early != nil {
			t.Fatalf("the backlog is %d, or a small batch does not wait", backlog)
		}
		time.Sleep(Quiet)
		all, allFit := q.Batch(change, 0, 1000)
		if some, fits := q.Batch(change, 1, 50); !allFit || fits || !slices.Equal(all, []uint64{0, 1, 3}) || !slices.Equal(some, []uint64{1}) {
			t.Errorf("the batches are %v and %v", all, some)
		}
	})
}
