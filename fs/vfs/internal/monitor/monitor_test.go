package monitor

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func locked(t *testing.T, test func(*testing.T, *Monitor)) {
	synctest.Test(t, func(t *testing.T) {
		m := New(time.Minute, nil)
		defer m.Enter().Unlock()
		defer m.Close()
		test(t, m)
	})
}

func TestUntilLetsGoOfTheLock(t *testing.T) {
	locked(t, func(t *testing.T, m *Monitor) {
		ready := false
		m.Go(func() {
			ready = true
			m.Announce()
		})
		if err := m.Until(t.Context(), func() bool { return ready }); err != nil {
			t.Error(err)
		}
	})
}

func TestUntilGivesUpAtTheTimeout(t *testing.T) {
	locked(t, func(t *testing.T, m *Monitor) {
		began := time.Now()
		if err := m.Until(t.Context(), func() bool { return false }); err != ErrTimedOut || time.Since(began) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestCloseEndsWaitsAndOutlastsTasks(t *testing.T) {
	locked(t, func(t *testing.T, m *Monitor) {
		var ended error
		m.Go(func() {
			err := m.Receive(context.Background(), nil)
			m.Sleep(context.Background(), time.Second)
			ended = err
		})
		if m.Close(); ended != ErrClosed {
			t.Errorf("the task's wait gave %v", ended)
		}
	})
}
