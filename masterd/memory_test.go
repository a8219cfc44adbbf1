package masterd

import (
	"fmt"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

func TestAMasterAtItsMemoryLimitRefusesGrowthUntilFilesAreDeleted(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c := f.connect()
		c.answerEvents()
		dir, kept := c.make(wire.RootIno, "dir", directory), c.make(wire.RootIno, "kept", directory)
		for i := range 100 {
			c.do(&wire.SetXattr{Ino: c.make(dir, fmt.Sprint(i), regular), Name: []byte("user.big"), Value: make([]byte, 32<<10)})
		}
		snapshot := func(i int) *wire.Snapshot {
			return &wire.Snapshot{Source: dir, Parent: wire.RootIno, Name: fmt.Append(nil, i)}
		}
		snapshots := 0
		for ; c.call(snapshot(snapshots)).Failure == nil && snapshots < 100; snapshots++ {
		}
		c.wantFailure(snapshot(snapshots), wire.Kind_NO_SPACE)

		create := func(i int) *wire.Create {
			return &wire.Create{Parent: dir, Name: fmt.Append(nil, "more", i), Mode: regular}
		}
		for i := 0; i < 200; i++ {
			if reply := c.call(create(i)); reply.Failure == nil {
				c.call(&wire.SetXattr{Ino: reply.Outcome.Results[0].Attr.Ino, Name: []byte("user.big"), Value: make([]byte, 32<<10)})
			}
		}
		time.Sleep(moment)
		c.wantFailure(create(-1), wire.Kind_NO_SPACE)
		c.do(&wire.AddSchedule{Name: "s", Source: dir, Directory: kept, Every: int64(time.Minute), Keep: 2})
		time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
		for range 50 { // A run of a schedule that is refused does not lift the limit.
			c.wantFailure(create(-1), wire.Kind_NO_SPACE)
			time.Sleep(10 * time.Millisecond)
		}
		c.do(&wire.Lookup{Ino: dir, Name: []byte("0")})
		c.do(&wire.Remove{Parent: wire.RootIno, Name: []byte("0"), What: wire.Remove_SNAPSHOT})
		c.do(&wire.Remove{Parent: wire.RootIno, Name: []byte("1"), What: wire.Remove_SNAPSHOT})
		time.Sleep(5 * time.Second) // The trash gives way.
		c.do(create(-1))
	}, func(c *Config) { c.Memory = MinMemory })
}
