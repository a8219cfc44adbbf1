package namespace

import (
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func lower[T any](t *testing.T, limit *T, to T) {
	old := *limit
	t.Cleanup(func() { *limit = old })
	*limit = to
}

func TestUnacknowledgedResultsAreBounded(t *testing.T) {
	lower(t, &maxResults, 3)
	f := newFixture(t)
	send := func(sequence, acknowledged uint64) wire.Kind {
		return kindOf(f.Apply(&wire.Command{Session: 1, Sequence: sequence, Acknowledged: acknowledged, Ops: []*wire.Op{op(&wire.Seal{})}}))
	}
	for _, c := range []struct {
		sequence, acknowledged uint64
		want                   wire.Kind
	}{
		{2, 1, wire.Kind_OK}, {3, 1, wire.Kind_OK}, {4, 1, wire.Kind_OK}, {5, 1, wire.Kind_UNAVAILABLE},
		{4, 1, wire.Kind_OK}, // A retry is still answered.
		{1, 1, wire.Kind_OK}, // So is the command that holds up the acknowledgement.
		{5, 5, wire.Kind_OK},
	} {
		if got := send(c.sequence, c.acknowledged); got != c.want {
			t.Errorf("%+v gives %s", c, got.String())
		}
	}
}

func TestOpenChunksAreBounded(t *testing.T) {
	lower(t, &maxOpenChunks, 1)
	f := newFixture(t)
	handle := f.must(root, allocation).Value
	if got := kindOf(f.send(op(allocation))); got != wire.Kind_UNAVAILABLE {
		t.Errorf("one chunk too many gives %s", got.String())
	}
	f.must(root, &wire.Seal{Handle: handle})
	f.must(root, allocation)
}

func TestLeasesAreBounded(t *testing.T) {
	lower(t, &maxDelegations, 1)
	f := newFixture(t)
	dir := f.make("/d", directory|0o777, 0, 0)
	f.must(root, &wire.Lease{Ino: wire.RootIno})
	f.expect(wire.Kind_LOCKED, root, &wire.Lease{Ino: dir})
	f.expect(wire.Kind_LOCKED, root, &wire.Create{Parent: dir, Name: []byte("e"), Mode: directory, Lease: true})
	f.must(root, &wire.Lease{Ino: wire.RootIno, Release: true})
	f.must(root, &wire.Lease{Ino: dir})
}

func TestSessionsOfAPrincipalAreBounded(t *testing.T) {
	lower(t, &maxSessions, 2)
	f := newFixture(t)
	start := func(session uint64, name string, want wire.Kind) {
		t.Helper()
		if got := kindOf(f.own(&wire.StartSession{Session: session, Holder: &wire.Holder{Name: name}})); got != want {
			t.Errorf("session %d of %s gives %s", session, name, got.String())
		}
	}
	start(2, "a", wire.Kind_OK)
	start(3, "a", wire.Kind_OK)
	start(3, "a", wire.Kind_OK) // A retry.
	start(4, "a", wire.Kind_ACCESS)
	start(5, "b", wire.Kind_OK)
	f.own(&wire.EndSession{Session: 2})
	start(4, "a", wire.Kind_OK)
}
