package namespace

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// scheduled has a schedule h that copies /src into /snaps each hour, and keeps two.
func scheduled(t *testing.T) *fixture {
	f := newFixture(t)
	source, dir := f.make("/src", directory|0o755, 0, 0), f.make("/snaps", directory|0o755, 0, 0)
	f.make("/src/f", regular, 0, 0)
	f.must(root, &wire.AddSchedule{Name: "h", Source: source, Directory: dir, Every: int64(time.Hour), Keep: 2})
	return f
}

func (f *fixture) startRun(at time.Duration) *Applied {
	return f.Apply(&wire.Command{Time: int64(at), Ops: []*wire.Op{op(&wire.RunSchedule{Name: "h"})}})
}

func (f *fixture) runAt(times ...time.Duration) {
	for _, at := range times {
		for f.startRun(at); f.Copying(); {
			f.own(&wire.ContinueSnapshot{})
		}
	}
}

func (f *fixture) holds(dir, want string) {
	f.t.Helper()
	var names []string
	for e := range f.children(f.ino(dir), "") {
		names = append(names, strings.Replace(e.name, "19700101T", "", 1))
	}
	if got := strings.Join(names, " "); got != want {
		f.t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func TestAScheduleRunsOnceInAnInterval(t *testing.T) {
	for _, budget := range []int{1, 64} {
		setBudgets(t, budget, 64)
		f := scheduled(t)
		f.runAt(61*time.Minute, 61*time.Minute)
		var err error // A new leader, with a slow clock at first.
		if f.Machine, err = Restore(bytes.NewReader(saved(t, f.Machine))); err != nil {
			t.Fatal(err)
		}
		f.runAt(59*time.Minute, 119*time.Minute)
		f.holds("/snaps", "h-010100Z")
		f.runAt(5*time.Hour, 5*time.Hour+time.Second) // Missed intervals are not made up for.
		f.holds("/snaps", "h-010100Z h-050000Z")
		f.expect(wire.Kind_READ_ONLY, root, f.removal("/snaps/h-19700101T050000Z/f", wire.Remove_FILE))
	}
}

func TestAScheduleOutlivesAClockThatWasFarAhead(t *testing.T) {
	f := scheduled(t)
	f.runAt(48*time.Hour, time.Hour)
	f.holds("/snaps", "h-010000Z h-19700103T000000Z")
}

func TestRetentionRemovesOnlyWhatTheScheduleMade(t *testing.T) {
	f := scheduled(t)
	f.runAt(time.Hour, 2*time.Hour)
	const first = "/snaps/h-19700101T010000Z"
	f.must(root, f.removal(first, wire.Remove_SNAPSHOT))
	imitation := f.snapshotOf("/src", first)
	imitation.ReadOnly = true
	f.must(root, imitation)
	f.runAt(3*time.Hour, 4*time.Hour)
	f.holds("/snaps", "h-010000Z h-030000Z h-040000Z")

	f.must(root, &wire.Rename{Parent: wire.RootIno, Name: []byte("snaps"), NewParent: wire.RootIno, NewName: []byte("kept")})
	f.make("/snaps", directory|0o755, 0, 0)
	f.runAt(5*time.Hour, 6*time.Hour, 7*time.Hour)
	f.holds("/kept", "h-010000Z h-030000Z h-040000Z")
	f.holds("/snaps", "h-060000Z h-070000Z")

	f.must(root, &wire.RemoveSchedule{Name: "h"})
	f.runAt(8 * time.Hour)
	f.holds("/snaps", "h-060000Z h-070000Z")
}

func TestAFailedRunRemovesNothingAndSaysWhy(t *testing.T) {
	f := scheduled(t)
	f.runAt(time.Hour, 2*time.Hour)
	f.must(root, f.removal("/src", wire.Remove_TREE))
	f.runAt(3 * time.Hour)
	f.holds("/snaps", "h-010000Z h-020000Z")
	if got := string(f.schedules[0].Failure); got != `there is no directory "/src"` || len(f.Due(int64(3*time.Hour))) > 0 {
		t.Errorf("the failure is %q, and %v are due", got, f.Due(int64(3*time.Hour)))
	}
	f.make("/src", directory|0o755, 0, 0)
	f.runAt(4 * time.Hour)
	if f.holds("/snaps", "h-020000Z h-040000Z"); len(f.schedules[0].Failure) > 0 {
		t.Errorf("the failure is still %q", f.schedules[0].Failure)
	}
}

func TestALeaseDelaysARunAndDoesNotUseItUp(t *testing.T) {
	f := scheduled(t)
	f.must(root, &wire.Lease{Ino: f.ino("/snaps")})
	if got := kindOf(f.startRun(time.Hour)); got != wire.Kind_LEASED {
		t.Errorf("the run gives %s", got.String())
	}
	f.must(root, &wire.Lease{Ino: f.ino("/snaps"), Release: true})
	f.runAt(time.Hour)
	f.holds("/snaps", "h-010000Z")
}

func TestBadSchedulesAreRefused(t *testing.T) {
	f := scheduled(t)
	src, snaps, second := f.ino("/src"), f.ino("/snaps"), int64(time.Second)
	for _, bad := range []*wire.AddSchedule{
		{Name: "a/b", Source: src, Directory: snaps, Every: second, Keep: 1},
		{Name: "a", Source: src, Directory: snaps, Keep: 1},
		{Name: "a", Source: src, Directory: snaps, Every: second},
		{Name: "a", Source: wire.RootIno, Directory: snaps, Every: second, Keep: 1},
	} {
		f.expect(wire.Kind_INVALID, root, bad)
	}
	f.expect(wire.Kind_EXIST, root, &wire.AddSchedule{Name: "h", Source: src, Directory: snaps, Every: second, Keep: 1})
	f.expect(wire.Kind_NOT_PERMITTED, alice, &wire.AddSchedule{Name: "a", Source: src, Directory: snaps, Every: second, Keep: 1})
	f.expect(wire.Kind_NOT_PERMITTED, alice, &wire.RemoveSchedule{Name: "h"})
	f.expect(wire.Kind_UNSUPPORTED, root, &wire.RunSchedule{Name: "h"})
}
