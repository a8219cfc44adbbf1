package masterd

import (
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// trash makes a file and deletes it.
func (c *testClient) trash(name string) uint64 {
	ino := c.make(wire.RootIno, name, regular)
	c.do(&wire.Remove{Parent: wire.RootIno, Name: []byte(name)})
	return ino
}

func (c *testClient) wantTrash(want string) {
	var got string
	for _, entry := range c.do(&wire.ListTrash{}).Trash {
		got += string(entry.Path)
	}
	if c.Helper(); got != want {
		c.Errorf("the trash has %q, want %q", got, want)
	}
}

func TestTheTrashKeepsAFileForItsTimeAndTheNewestUpToItsLimit(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c := f.connect()
		c.answerEvents()
		c.trash("a")
		c.trash("b")
		time.Sleep(30 * time.Second)
		c.trash("c")
		time.Sleep(29 * time.Second)
		c.wantTrash("/b/c")
		time.Sleep(2 * time.Second)
		c.wantTrash("/c")
	}, func(c *Config) { c.TrashTime, c.TrashLimit = time.Minute, 2 })
}

func TestADeletedFileIsPurgedOnlyOnceNoClientCanHaveItOpen(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c, opener := f.connect(), f.connect()
		c.answerEvents()
		look := &wire.Lookup{Ino: c.trash("f")}
		closeFile := opener.answerEvents(look.Ino)
		time.Sleep(time.Minute)
		c.do(look)

		closeFile()
		opener.silence() // For all that the master knows, it has the file open still.
		time.Sleep(f.config.SessionTimeout - 2*time.Second)
		c.do(look)
		time.Sleep(5 * time.Second)
		c.wantFailure(look, wire.Kind_STALE)
	}, func(c *Config) { c.TrashTime = 0 })
}

func TestASnapshotWaitsForEveryClientToFlush(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c, writer := f.connect(), f.connect()
		c.answerEvents()
		dir := c.make(wire.RootIno, "d", directory)
		made := c.send(&wire.Snapshot{Source: dir, Parent: wire.RootIno, Name: []byte("copy")})
		event := writer.nextEvent()
		if !event.Flush || answeredWithin(moment, made) {
			f.Fatalf("the writer hears %v, or the snapshot does not wait", event)
		}
		writer.make(dir, "flushed", regular)
		if writer.acknowledge(event); !answeredWithin(moment, made) {
			f.Fatal("the snapshot is not made")
		}
		copied := c.do(&wire.Lookup{Ino: wire.RootIno, Name: []byte("copy")}).Entries[0].Attr.Ino
		if len(c.do(&wire.List{Ino: copied}).Entries) != 1 {
			f.Error("the snapshot lacks what was flushed")
		}
	})
}

func TestAScheduleRunsOnceInEachIntervalAndKeepsItsNewestSnapshots(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c := f.connect()
		c.answerEvents()
		c.do(&wire.AddSchedule{
			Name: "s", Source: c.make(wire.RootIno, "d", directory), Directory: c.make(wire.RootIno, "kept", directory), Every: int64(time.Minute), Keep: 2,
		})
		time.Sleep(4 * time.Minute)
		kept, now := c.do(&wire.ListSnapshots{}).Snapshots, time.Now().Truncate(time.Minute)
		if len(kept) != 2 {
			f.Fatalf("it keeps %v", kept)
		}
		for i, snapshot := range kept {
			if due := now.Add(time.Duration(i-1) * time.Minute); !time.Unix(0, snapshot.Time).Truncate(time.Second).Equal(due) {
				f.Errorf("%v was due at %v", snapshot, due)
			}
		}
	})
}
