package namespace

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

const (
	maxSchedules = 1024
	maxKept      = 1000
	// scheduleText bounds the paths and failures in a listing. The rest of a message
	// holds the inode numbers of all the snapshots that schedules can keep.
	scheduleText = wire.MaxMessage / 4
	// runStamp ends the names of a schedule's snapshots, which so sort by age.
	runStamp = "-20060102T150405Z"
)

var scheduleName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func (s *State) findSchedule(name string) (int, bool) {
	return slices.BinarySearchFunc(s.schedules, name, func(s *wire.Schedule, name string) int { return strings.Compare(s.Name, name) })
}

// editSchedule returns a schedule that no checkpoint or reply shares, or nil.
func (m *Machine) editSchedule(name string) *wire.Schedule {
	i, ok := m.findSchedule(name)
	if !ok {
		return nil
	}
	m.schedules = slices.Clone(m.schedules)
	m.schedules[i] = proto.CloneOf(m.schedules[i])
	return m.schedules[i]
}

func (t *tx) addSchedule(op *wire.AddSchedule) error {
	if err := t.Operator("schedule snapshots"); err != nil {
		return err
	}
	i, exists := t.findSchedule(op.Name)
	switch {
	case !scheduleName.MatchString(op.Name):
		return wire.Errorf(wire.Kind_INVALID, "a schedule's name has up to 64 letters, digits and ._-, and starts with a letter or digit")
	case exists:
		return wire.Errorf(wire.Kind_EXIST, "there is a schedule named %s; remove it, or choose another name", op.Name)
	case op.Every < int64(time.Second) || op.Every%int64(time.Second) != 0:
		return wire.Errorf(wire.Kind_INVALID, "a schedule's interval is a whole number of seconds")
	case op.Keep < 1 || op.Keep > maxKept:
		return wire.Errorf(wire.Kind_INVALID, "a schedule keeps from 1 to %d snapshots", maxKept)
	case len(t.schedules) >= maxSchedules:
		return wire.Errorf(wire.Kind_TOO_BIG, "a cluster may have %d schedules; remove one", maxSchedules)
	}
	directory, err := t.scheduleDirectory(op)
	if err != nil {
		return err
	}
	added := &wire.Schedule{Name: op.Name, Source: t.pathOf(op.Source, ""), Directory: directory, Every: op.Every, Keep: op.Keep, Cred: t.Cred}
	if t.level >= 2 && max(len(added.Source), len(added.Directory)) > maxPath { // A checkpoint has each schedule in one block.
		return errLongPath
	}
	t.schedules = slices.Concat(t.schedules[:i], []*wire.Schedule{added}, t.schedules[i:])
	return nil
}

// scheduleDirectory checks the two directories of a new schedule, and returns the path of the second.
func (t *tx) scheduleDirectory(op *wire.AddSchedule) ([]byte, error) {
	if _, err := t.dir(op.Source, posix.Read|posix.Search); err != nil {
		return nil, err
	} else if t.ownSnapshots(op.Source, op.Directory) {
		_, err := t.maySnapshot(op.Source)
		return t.pathOf(op.Source, wire.SnapshotDir), err
	}
	dir, err := t.dir(op.Directory, posix.Search)
	switch {
	case err != nil:
		return nil, err
	case !isLive(op.Source):
		return nil, errReadOnly
	case !t.within(op.Source, wire.RootIno) || !t.within(op.Directory, wire.RootIno):
		return nil, wire.Kind_NOT_EXIST
	case t.within(op.Directory, op.Source):
		return nil, errInsideSource
	}
	return t.pathOf(op.Directory, ""), t.mayChange(dir)
}

// makesCopies reports whether a schedule makes copies, and not directory snapshots.
func makesCopies(s *wire.Schedule) bool {
	return string(s.Directory) != path.Join(string(s.Source), wire.SnapshotDir)
}

func (t *tx) removeSchedule(name string) error {
	if err := t.Operator("schedule snapshots"); err != nil {
		return err
	}
	i, ok := t.findSchedule(name)
	if !ok {
		return wire.Errorf(wire.Kind_NOT_EXIST, "no schedule is named %q; see gfsctl snapshot schedule list", name)
	}
	t.schedules = slices.Concat(t.schedules[:i], t.schedules[i+1:])
	if t.job != nil && t.job.schedule == name { // A new one of that name must not take it for its own.
		t.job.schedule = ""
	}
	return nil
}

// Schedules returns every schedule, by name. They go in one reply, so if their paths
// are too long for that, each is shortened to an equal share.
func (c Caller) Schedules() ([]*wire.Schedule, error) {
	if err := c.Operator("list schedules"); err != nil {
		return nil, err
	}
	length, share := 0, maxPath
	for _, s := range c.schedules {
		length += len(s.Source) + len(s.Directory) + len(s.Failure)
	}
	if length > scheduleText {
		share = scheduleText / (3 * len(c.schedules))
	}
	var listed []*wire.Schedule
	for _, s := range c.schedules {
		listed = append(listed, &wire.Schedule{
			Name: s.Name, Source: shorten(s.Source, share), Directory: shorten(s.Directory, share), Failure: shorten(s.Failure, share),
			Every: s.Every, Keep: s.Keep, Last: s.Last, Made: s.Made,
		})
	}
	return listed, nil
}

// due reports whether a schedule has yet to run in the interval that now lies in.
// Intervals count from 1970, so every leader agrees on them. One whose clock is
// behind waits, unless the last run is so far ahead that it was the one to be wrong.
func due(s *wire.Schedule, now int64) bool {
	return now/s.Every > s.Last/s.Every || s.Last-now > int64(24*time.Hour)
}

// Due returns the schedules that RunSchedule would run, the longest waiting first.
func (s *State) Due(now int64) (names []string) {
	waiting := slices.DeleteFunc(slices.Clone(s.schedules), func(s *wire.Schedule) bool { return !due(s, now) })
	slices.SortStableFunc(waiting, func(a, b *wire.Schedule) int { return cmp.Compare(a.Last, b.Last) })
	for _, s := range waiting {
		names = append(names, s.Name)
	}
	return names
}

// SourceOf returns the inode that a schedule would copy now, or zero.
func (s *State) SourceOf(name string) uint64 {
	if i, ok := s.findSchedule(name); ok && makesCopies(s.schedules[i]) {
		return s.Find(string(s.schedules[i].Source))
	}
	return 0
}

// runSchedule starts a snapshot and uses up the interval in one step, so that no
// retry and no other leader runs it again.
func (t *tx) runSchedule(name string) error {
	i, ok := t.findSchedule(name)
	if !ok || !due(t.schedules[i], t.logged) {
		return nil
	}
	s := t.schedules[i]
	t.Cred, t.now = s.Cred, t.logged
	op := &wire.Snapshot{
		Source: t.Find(string(s.Source)), Parent: t.Find(string(s.Directory)), ReadOnly: true, SourcePath: s.Source,
		Name: []byte(name + time.Unix(0, t.logged).UTC().Format(runStamp)),
	}
	if !makesCopies(s) {
		op.Parent = wire.OwnSnapshots
	}
	var err error
	switch source, _ := t.inodes.get(op.Source); {
	case !source.isDir():
		err = wire.Errorf(wire.Kind_NOT_EXIST, "there is no directory %q", s.Source)
	case op.Parent == 0:
		err = wire.Errorf(wire.Kind_NOT_EXIST, "there is no directory %q", s.Directory)
	default:
		err = t.snapshot(op, name)
	}
	if kind := wire.KindOf(err); kind != wire.Kind_LEASED && kind != wire.Kind_UNAVAILABLE {
		t.editSchedule(name).Last = t.logged
		t.recordRun(name, err)
	}
	return err
}

// recordRun notes why a schedule, if there is one, made no snapshot.
func (m *Machine) recordRun(name string, err error) {
	if schedule := m.editSchedule(name); schedule != nil {
		schedule.Failure = wire.Fail(err).GetDetail()
	}
}

// retain notes a schedule's new snapshot in dir, and moves its oldest to the trash.
// It goes by inode numbers, which are never reused, and forgets those that are no
// longer in dir. So it never removes what it did not make.
func (t *tx) retain(name string, dir *node, top uint64) {
	s := t.editSchedule(name)
	if s == nil {
		return
	}
	s.Made = slices.DeleteFunc(append(s.Made, top), func(ino uint64) bool {
		in, _ := t.inodes.get(ino)
		return in.nlink == 0 || in.parent != dir.Ino
	})
	for ; len(s.Made) > int(s.Keep); s.Made = s.Made[1:] {
		oldest, _ := t.node(s.Made[0])
		t.moveToTrash(&slot{dir, oldest.name, oldest})
	}
}

// retainOwn is retain for directory snapshots, which skip the trash.
func (t *tx) retainOwn(name string, top uint64) {
	s := t.editSchedule(name)
	if s == nil {
		return
	}
	s.Made = slices.DeleteFunc(append(s.Made, top), func(id uint64) bool {
		_, ok := t.decode(id)
		return !ok
	})
	for ; len(s.Made) > int(s.Keep); s.Made = s.Made[1:] {
		oldest, _ := t.decode(s.Made[0])
		t.hide(oldest.dirSnapshot)
	}
}
