package cache

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

const dir, file = 1, 2

// fixture is a Cache whose nodes are pinned by setting Local.
type fixture struct {
	*Cache[bool]
	lapsed bool // The lease has run out.
}

func newFixture() *fixture {
	f := &fixture{}
	f.Cache = New(func() bool { return !f.lapsed }, func(n *Node[bool]) bool { return n.Local })
	return f
}

func entry(ino uint64) *wire.Entry { return &wire.Entry{Attr: &wire.Attr{Ino: ino, Nlink: 1}} }

// page is the master's listing of dir, in which each name means file.
func page(more bool, names ...string) *wire.Reply {
	reply := &wire.Reply{Dir: entry(dir).Attr, More: more}
	for _, name := range names {
		reply.Entries = append(reply.Entries, &wire.Entry{Name: []byte(name), Attr: entry(file).Attr})
	}
	return reply
}

func naming(name string, ino uint64) *wire.Change {
	return &wire.Change{Ino: dir, Attr: entry(dir).Attr, Names: []*wire.Change_Name{{Name: []byte(name), Ino: ino}}}
}

func (f *fixture) expect(t *testing.T, name string, want uint64, wantKnown bool) {
	t.Helper()
	if ino, known := f.Lookup(f.Node(dir), name); known != wantKnown || known && ino != want {
		t.Errorf("%q means %d (known: %v), want %d (known: %v)", name, ino, known, want, wantKnown)
	}
}

func TestAnOvertakenReplyIsNotCached(t *testing.T) {
	for name, overtake := range map[string]func(*fixture){
		"an event":                 func(f *fixture) { f.Apply(&wire.Change{Ino: file}) },
		"an event and an eviction": func(f *fixture) { f.Apply(&wire.Change{Ino: file}); f.Evict() },
		"a new link":               func(f *fixture) { f.DropAll() },
		"its own command":          func(f *fixture) { f.Learn([]*wire.Result{{Changes: []*wire.Change{{Ino: file}}}}, f.Stamp) },
	} {
		f := newFixture()
		began := f.Stamp
		if overtake(f); f.Fill(entry(file), began) {
			t.Errorf("a reply from before %s is cached", name)
		} else if !f.Fill(entry(file), f.Stamp) {
			t.Errorf("a reply from after %s is not cached", name)
		}
	}
}

func TestAListingKnowsAbsentNamesOnlyAsFarAsItGoes(t *testing.T) {
	f := newFixture()
	f.FillPage("", page(true, "b", "d"), f.Stamp)
	f.expect(t, "b", file, true)
	f.expect(t, "c", 0, true)
	f.expect(t, "e", 0, false)
	f.FillPage("x", page(false, "y"), f.Stamp) // This leaves a gap.
	f.expect(t, "z", 0, false)
	f.FillPage("d", page(false, "y"), f.Stamp)
	f.expect(t, "z", 0, true)
	if names, more, ok := f.Page(f.Node(dir), "b", func(n *Node[bool]) *wire.Attr { return n.Attr }); !ok || more || len(names) != 2 {
		t.Errorf("the page after b is %v (more: %v, cached: %v)", names, more, ok)
	}
}

func TestNamesAreNotUsedWithoutALeaseOrDuringACommand(t *testing.T) {
	f := newFixture()
	f.FillPage("", page(false, "a"), f.Stamp)
	f.lapsed = true
	f.expect(t, "a", file, false)
	f.lapsed, f.Node(dir).Busy = false, 1
	f.expect(t, "a", file, false)
}

func TestEventsKeepOnlyABusyDirectoryUpToDate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture()
		f.FillPage("", page(false, "a"), f.Stamp)
		if !f.Apply(naming("a", 0)) {
			t.Error("a directory in use is dropped")
		}
		f.expect(t, "a", 0, true)
		if time.Sleep(recently + 1); f.Apply(naming("b", file)) {
			t.Error("an idle directory is kept")
		}
		f.expect(t, "a", 0, false)
	})
}

func TestACommandThatRacedWithAnEventTeachesNothing(t *testing.T) {
	f := newFixture()
	f.Learn([]*wire.Result{{Changes: []*wire.Change{naming("a", file)}}, {Changes: []*wire.Change{naming("b", file)}}}, f.Stamp)
	f.expect(t, "b", file, true)
	began := f.Stamp
	f.Apply(naming("c", 0))
	f.Learn([]*wire.Result{{Changes: []*wire.Change{naming("c", file)}}}, began)
	f.expect(t, "c", 0, false)
}

func TestEvictionKeepsTheBoundAndPinnedNodes(t *testing.T) {
	f := newFixture()
	pinned := f.Node(file)
	pinned.Local = true
	for ino := range uint64(maxWeight/nodeWeight + 1) {
		f.Node(ino)
	}
	if f.Evict(); f.weight > maxWeight || f.weight != nodeWeight*len(f.Nodes) {
		t.Errorf("%d nodes weigh %d", len(f.Nodes), f.weight)
	}
	if f.DropAll(); len(f.Nodes) != 1 || f.Nodes[file] != pinned {
		t.Errorf("%d nodes are left, want only the pinned one", len(f.Nodes))
	}
}
