package namespace

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func (f *fixture) upgrade() { f.own(&wire.RaiseLevel{Level: wire.NewestLevel}) }

func (f *fixture) limit(dir string, files uint64) {
	f.must(root, &wire.Quota{Ino: f.ino(dir), Files: files})
}

// finish drives a snapshot to its end. It takes what the last command gave.
func (f *fixture) finish(last *Applied) error {
	for f.Copying() {
		last = f.own(&wire.ContinueSnapshot{})
	}
	return last.Outcome.Results[0].Failure.Err()
}

func (f *fixture) copy(user *wire.Cred, m *wire.Snapshot) {
	f.t.Helper()
	if err := f.finish(f.send(by(user, m))); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) hasQuotas(want string) {
	f.t.Helper()
	var got []string
	listed, _ := Caller{State: f.State}.Quotas(0)
	for _, u := range listed {
		got = append(got, fmt.Sprintf("%s=%d", u.Path, u.Quota.Files))
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		f.t.Errorf("the quotas are %q, want %q", got, want)
	}
}

// homes has alice's /home, with a directory for each name. Each has two files and a
// quota of 5. Each command copies one inode.
func homes(t *testing.T, names ...string) *fixture {
	setBudgets(t, 1, 64)
	f := newFixture(t)
	f.make("/home", directory|0o755, alice.Uid, team)
	for _, name := range names {
		f.make("/home/"+name, directory|0o755, alice.Uid, team)
		f.make("/home/"+name+"/1", regular, alice.Uid, team)
		f.make("/home/"+name+"/2", regular, alice.Uid, team)
		f.limit("/home/"+name, 5)
	}
	return f
}

func TestARestoreLeavesQuotasAsTheyAreNow(t *testing.T) {
	f := homes(t, "same", "changed", "cleared", "deleted", "renamed", "set")
	f.upgrade()
	f.limit("/home/set", 0)
	f.limit("/home", 100)
	f.copy(alice, f.snapshotOf("/home", "/first"))
	f.copy(alice, f.snapshotOf("/first", "/saved"))
	f.hasQuotas("/home/changed=5 /home/cleared=5 /home/deleted=5 /home/renamed=5 /home/same=5 /home=100")
	for i := range 6 { // A snapshot is not bound by what it saves.
		f.make(fmt.Sprint("/first/same/more", i), regular, 0, 0)
	}

	f.limit("/home", 0)
	f.limit("/home/changed", 2)
	f.limit("/home/cleared", 0)
	f.limit("/home/set", 7)
	f.must(alice, f.removal("/home/deleted", wire.Remove_TREE))
	f.must(alice, &wire.Rename{Parent: f.ino("/home"), Name: []byte("renamed"), NewParent: f.ino("/home"), NewName: []byte("other")})
	var err error
	if f.Machine, err = Restore(bytes.NewReader(saved(t, f.Machine))); err != nil {
		t.Fatal(err)
	}
	f.copy(alice, f.restoring("/saved", "/home"))
	f.hasQuotas("/home/changed=2 /home/deleted=5 /home/renamed=5 /home/same=5 /home/set=7")
	f.expect(wire.Kind_QUOTA, alice, f.creation("/home/changed/3", regular))

	f.must(alice, f.removal("/home", wire.Remove_TREE))
	f.copy(alice, f.restoring("/saved", "/home"))
	f.hasQuotas("/home/changed=5 /home/cleared=5 /home/deleted=5 /home/renamed=5 /home/same=5 /home=100")
}

func TestARestoreMustFitInTheQuotasInside(t *testing.T) {
	f := homes(t, "a")
	f.upgrade()
	f.copy(alice, f.snapshotOf("/home", "/saved"))
	f.limit("/home/a", 1)
	f.copy(alice, f.restoring("/saved", "/home")) // It is over the quota, and no more than before.
	f.make("/saved/a/3", regular, alice.Uid, team)
	old := f.ino("/home")
	err := f.finish(f.send(by(alice, f.restoring("/saved", "/home"))))
	if wire.KindOf(err) != wire.Kind_QUOTA || !strings.Contains(err.Error(), "quota of /home/a;") || f.ino("/home") != old {
		t.Errorf("the restore gives %v", err)
	}
	f.must(root, &wire.SetAttr{Ino: f.ino("/home/a"), Uid: &bob.Uid, Mode: new(uint32(0o700))})
	err = f.finish(f.send(by(alice, f.restoring("/saved", "/home"))))
	if wire.KindOf(err) != wire.Kind_QUOTA || strings.Contains(err.Error(), "/home") {
		t.Errorf("for a directory that its user cannot enter, the restore gives %v", err)
	}
	f.hasQuotas("/home/a=1")
}

func TestQuotasThatChangeDuringARestoreHold(t *testing.T) {
	for commands, copying := 0, true; copying; commands++ {
		f := homes(t, "a", "b", "c")
		f.upgrade()
		f.copy(root, f.snapshotOf("/home", "/saved"))
		f.must(root, f.removal("/home/c/2", wire.Remove_FILE))
		f.limit("/home/c", 1)
		f.send(op(f.restoring("/saved", "/home")))
		for range commands {
			f.own(&wire.ContinueSnapshot{})
		}
		if copying = f.Copying(); copying {
			f.hasQuotas("/home/a=5 /home/b=5 /home/c=1")
			f.limit("/home/a", 9)
			f.limit("/home/b", 0)
			f.limit("/home/c", 2)
			if err := f.finish(nil); err != nil || f.ino("/home/c/2") == 0 {
				t.Fatalf("after %d commands: %v", commands, err)
			}
			f.hasQuotas("/home/a=9 /home/c=2")
		} else if commands < 6 {
			t.Errorf("the copy takes only %d commands", commands)
		}
	}
}

func TestRestoresAcrossLevels(t *testing.T) {
	f := homes(t, "a", "b")
	f.copy(root, f.snapshotOf("/home", "/saved"))
	f.send(op(f.restoring("/saved", "/home")))
	f.upgrade()
	if err := f.finish(nil); err != nil {
		t.Fatal(err)
	}
	f.hasQuotas("") // It began at level 1.

	f.limit("/home/a", 3)
	f.must(root, f.removal("/home/b", wire.Remove_TREE))
	f.copy(root, f.restoring("/saved", "/home"))
	f.hasQuotas("/home/a=3")
}
