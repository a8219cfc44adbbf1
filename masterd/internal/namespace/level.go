package namespace

import "github.com/gfs/gfs/fs/wire"

// Every master must make the same of each command, whichever release it runs, and
// a log must replay as it first ran. So any change to what Apply does, to an error
// text, a budget or the checkpoint, holds only from a level that is not released:
// test State.level, and keep the old way for the levels below. TestReplay checks
// that against a log of each released level.

// Level returns the level of the state. A new state has the first, since old logs
// replay from it.
func (s *State) Level() uint32 { return s.level }

// atLevel returns the operation as a program of the state's level reads it. One of
// a later level is in the log only if a leader of the first release let it through.
func (s *State) atLevel(op *wire.Op) *wire.Op {
	if s.level == wire.NewestLevel || op.Level() <= s.level || op.GetRaiseLevel() != nil {
		return op
	}
	return &wire.Op{Cred: op.Cred, Time: op.Time}
}

func (t *tx) raiseLevel(level uint32) error {
	if level > wire.NewestLevel {
		return wire.Kind_UNSUPPORTED
	}
	t.level = max(t.level, level)
	return nil
}

// BoundedLevel is the first at which no command does unbounded work, and at which
// growth can be refused for want of memory.
const BoundedLevel = 2
