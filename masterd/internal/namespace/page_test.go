package namespace

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

// deepen makes a chain of directories from the bottom up, which takes linear time,
// and returns the lowest and its path. The state's invariants take longer to check.
func deepen(t *testing.T, levels int, name string) (f *fixture, dir uint64, path string) {
	f = &fixture{Machine: New(), t: t}
	f.own(&wire.StartSession{Session: 1})
	dir = f.make("/"+name, directory|0o755, 0, 0)
	for range levels - 1 {
		above := f.must(root, f.creation("/new", directory|0o755)).Attr.Ino
		f.must(root, &wire.Rename{Parent: wire.RootIno, Name: []byte(name), NewParent: above, NewName: []byte(name)})
		f.must(root, &wire.Rename{Parent: wire.RootIno, Name: []byte("new"), NewParent: wire.RootIno, NewName: []byte(name)})
	}
	return f, dir, strings.Repeat("/"+name, levels)
}

func fits(t *testing.T, reply proto.Message) {
	t.Helper()
	if size := proto.Size(reply); size > wire.MaxMessage {
		t.Fatalf("a reply has %d bytes", size)
	}
}

// allPages returns the paths in a listing of the trash, of snapshots and of quotas.
func allPages(t *testing.T, c Caller, trashOf uint64) (trash, snapshots, quotas []string) {
	t.Helper()
	for _, page := range []func(from uint64, r *wire.Reply){
		func(from uint64, r *wire.Reply) { r.Trash, r.Next = c.Trash(from, trashOf) },
		func(from uint64, r *wire.Reply) { r.Snapshots, r.Next = c.Snapshots(from) },
		func(from uint64, r *wire.Reply) { r.Usage, r.Next = c.Quotas(from) },
	} {
		for from, more := uint64(0), true; more; more = from != 0 {
			reply := &wire.Reply{}
			page(from, reply)
			fits(t, reply)
			for _, e := range reply.Trash {
				trash = append(trash, string(e.Path))
			}
			for _, s := range reply.Snapshots {
				snapshots = append(snapshots, string(s.Path))
			}
			for _, u := range reply.Usage {
				quotas = append(quotas, string(u.Path))
			}
			from = reply.Next
		}
	}
	return trash, snapshots, quotas
}

// fillListings puts so many snapshots with quotas, entries of the trash and schedules in dir.
func (f *fixture) fillListings(dir uint64, count int) (snapshots []uint64) {
	source := f.make("/source", directory|0o755, 0, 0)
	for i := range count {
		name := []byte(fmt.Sprint(i))
		f.must(root, &wire.Create{Parent: dir, Name: name, Mode: regular})
		f.must(root, &wire.Remove{Parent: dir, Name: name})
		snapshots = append(snapshots, f.must(root, &wire.Snapshot{Source: source, Parent: dir, Name: name}).Attr.Ino)
		f.must(root, &wire.AddSchedule{Name: string(name), Source: source, Directory: dir, Every: int64(time.Hour), Keep: 1})
	}
	for _, ino := range snapshots {
		f.must(root, &wire.Quota{Ino: ino, Files: 1})
	}
	return snapshots
}

func TestRepliesWithLongPathsFitInAMessage(t *testing.T) {
	f, dir, path := deepen(t, 70, strings.Repeat("d", wire.MaxName))
	inos, c := f.fillListings(dir, maxSchedules), Caller{State: f.State}
	for _, trashOf := range []uint64{0, dir} {
		trash, snapshots, quotas := allPages(t, c, trashOf)
		for _, listed := range [][]string{trash, snapshots, quotas} {
			for i := range inos {
				if len(listed) != len(inos) || listed[i] != fmt.Sprint(path, "/", i) {
					t.Fatalf("a listing has %d entries, or lacks number %d", len(listed), i)
				}
			}
		}
	}

	for _, s := range f.schedules {
		for len(s.Made) < maxKept {
			s.Made = append(s.Made, 1<<62)
		}
	}
	schedules, _ := c.Schedules()
	fits(t, &wire.Reply{Schedules: schedules})
	if len(schedules) != maxSchedules || string(schedules[0].Source) != "/source" || len(schedules[0].Made) != maxKept {
		t.Errorf("%d schedules are listed, and the first is of %q", len(schedules), schedules[0].Source)
	}

	locks := &wire.ActivityReply{}
	for _, path := range f.PathsOf(inos, 1) {
		locks.Locks = append(locks.Locks, &wire.ActivityReply_HeldLock{Path: path})
	}
	if fits(t, locks); len(locks.Locks) != len(inos) {
		t.Errorf("%d of %d inodes have paths", len(locks.Locks), len(inos))
	}
}

func TestAPathLongerThanAMessageIsShortened(t *testing.T) {
	f, dir, path := deepen(t, wire.MaxMessage/(wire.MaxName+1)+1, strings.Repeat("d", wire.MaxName))
	f.fillListings(dir, 2)
	c := Caller{State: f.State}
	trash, snapshots, quotas := allPages(t, c, 0)
	for _, listed := range [][]string{trash, snapshots, quotas} {
		if len(listed) != 2 || !strings.HasPrefix(listed[1], path[:1000]) || !strings.Contains(listed[1], omission) || !strings.HasSuffix(listed[1], "d/1") {
			t.Errorf("a listing has %d entries, or a wrong path", len(listed))
		}
	}
	if _, err := c.Path(dir); wire.KindOf(err) != wire.Kind_NAME_TOO_LONG {
		t.Errorf("asking for the path gives %v", err)
	}
	f.upgrade()
	f.expect(wire.Kind_NAME_TOO_LONG, root, &wire.AddSchedule{Name: "long", Source: f.ino("/source"), Directory: dir, Every: int64(time.Hour), Keep: 1})
	if _, err := Restore(bytes.NewReader(saved(t, f.Machine))); err != nil {
		t.Error(err)
	}
}

// The state is locked while a page is made, also one that shows nothing.
func TestAPageClimbsABoundedNumberOfDirectories(t *testing.T) {
	const levels = pageLevels / 8
	f, dir, _ := deepen(t, levels, "d")
	f.fillListings(dir, 10)
	if entries, next := f.Shadow(&wire.Holder{User: carol}, nil).Trash(0, 0); len(entries) != 0 || next != 9 {
		t.Errorf("the page has %d entries, and the next starts at %d", len(entries), next)
	}
}
