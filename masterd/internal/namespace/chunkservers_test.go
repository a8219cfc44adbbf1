package namespace

import (
	"bytes"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestRosterHasEachIDAndAddressOnceAndIsCheckpointed(t *testing.T) {
	f := newFixture(t)
	list := func(id, address string) {
		f.own(&wire.UpdateRoster{Entries: []*wire.RosterEntry{{Id: id, Address: address}}})
	}
	expect := func(want string) {
		t.Helper()
		restored, err := Restore(bytes.NewReader(saved(t, f.Machine)))
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, e := range restored.Roster() {
			got += e.Id + "@" + e.Address + " "
		}
		if got != want || len(f.Roster()) != len(restored.Roster()) {
			t.Errorf("the roster is %v, and restored %q; want %q", f.Roster(), got, want)
		}
	}
	list("A", "a")
	expect("")
	f.own(&wire.RaiseLevel{Level: wire.RosterLevel})
	list("A", "a")
	list("B", "b")
	list("C", "c")
	list("A", "moved")
	list("Wiped", "b")
	expect("C@c A@moved Wiped@b ")

	f.must(root, &wire.Drain{Address: "c"})
	f.expect(wire.Kind_UNSUPPORTED, root, &wire.ForgetChunkserver{Id: "A", Address: "moved"})
	f.own(&wire.ForgetChunkserver{Id: "C", Address: "c"})
	expect("A@moved Wiped@b ")
	if len(f.Draining()) > 0 {
		t.Error("the next server at a forgotten address would be drained")
	}
}
