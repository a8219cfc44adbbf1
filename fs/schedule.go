package fs

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// Schedule has the masters make a read-only snapshot of the directory Source in
// every interval, and move the oldest of those to the trash.
type Schedule struct {
	// Name starts the name of each snapshot, and the time ends it.
	Name      string
	Source    string
	Directory string        // Where the snapshots go. With Source/.snapshot they are directory snapshots, which skip the trash.
	Every     time.Duration // Whole seconds.
	Keep      int           // From 1 to 1000.
}

// ScheduleInfo is a Schedule with its progress.
type ScheduleInfo struct {
	Schedule
	LastRun time.Time // Zero before the first.
	Failure string    // Why the last run made no snapshot.
	Kept    int       // Its snapshots, as of the last that it made.
}

// AddSchedule starts a schedule. Its first snapshot follows at once.
func (c *Client) AddSchedule(ctx context.Context, s Schedule) error {
	source, err := c.findDir(ctx, s.Source)
	if err != nil {
		return pathError("schedule", s.Source, err)
	}
	dir, err := c.placeForSnapshots(ctx, source.Ino, s.Directory)
	if err != nil {
		return pathError("schedule", s.Directory, err)
	}
	op := &wire.AddSchedule{
		Name: strings.ToValidUTF8(s.Name, "?"), Source: source.Ino, Directory: dir, Every: int64(s.Every), Keep: uint32(min(max(s.Keep, 0), math.MaxInt32)),
	}
	_, err = c.vfs.Change(ctx, &wire.Op{Cred: c.cred, Op: &wire.Op_AddSchedule{AddSchedule: op}}, source.Ino, dir)
	return linkError("schedule", s.Source, s.Directory, err)
}

// RemoveSchedule ends a schedule. Its snapshots stay.
func (c *Client) RemoveSchedule(ctx context.Context, name string) error {
	op := &wire.RemoveSchedule{Name: strings.ToValidUTF8(name, "?")}
	_, err := c.vfs.Change(ctx, &wire.Op{Cred: c.cred, Op: &wire.Op_RemoveSchedule{RemoveSchedule: op}})
	return err
}

// Schedules returns the schedules, by name. A path outside the Client's root is empty.
func (c *Client) Schedules(ctx context.Context) ([]ScheduleInfo, error) {
	local, err := c.localize(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := c.vfs.Ask(ctx, &wire.Call{Cred: c.cred, Call: &wire.Call_ListSchedules{ListSchedules: &wire.ListSchedules{}}})
	var found []ScheduleInfo
	for _, s := range reply.GetSchedules() {
		info := ScheduleInfo{
			Schedule: Schedule{s.Name, local(s.Source), local(s.Directory), time.Duration(s.Every), int(s.Keep)},
			Failure:  string(s.Failure), Kept: len(s.Made),
		}
		if s.Last != 0 {
			info.LastRun = time.Unix(0, s.Last)
		}
		found = append(found, info)
	}
	return found, err
}
