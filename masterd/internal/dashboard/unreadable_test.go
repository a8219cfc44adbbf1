package dashboard

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowSearchHoldsUpNoPageAndRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const took = 10 * time.Second
		var s search
		var walks uint64
		expect := func(when string, want uint64) {
			t.Helper()
			began := time.Now()
			got := s.result(t.Context(), func() *unreadable {
				time.Sleep(took)
				walks++
				return &unreadable{Live: walks}
			})
			if waited := time.Since(began); got.Live != want || waited > searchPatience {
				t.Errorf("%s: a page has the result of walk %d after %v, want that of walk %d", when, got.Live, waited, want)
			}
		}
		expect("at first", 0)
		expect("during the walk", 0)
		time.Sleep(took)
		expect("after it", 1)
		time.Sleep(2 * took)
		expect("during the rest", 1)
		time.Sleep(searchRest * took)
		expect("during the second walk", 1)
		time.Sleep(took)
		expect("after that", 2)
		time.Sleep(time.Hour)
		expect("much later", 0)
		time.Sleep(took)
	})
}
