package masterd

import (
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

const (
	// MinMemory is the least that Config.Memory may be, if it is not zero.
	MinMemory = 128 << 20
	// baseMemory is what a master takes with an empty state.
	baseMemory = 48 << 20
)

// stateLimit returns how much of Config.Memory the state may take, or zero for no limit.
// The rest is for the garbage collector, the pages that change while a checkpoint is
// written, and the clients' sessions.
func (c *Config) stateLimit() uint64 { return (c.Memory - min(c.Memory, baseMemory)) / 3 * 2 }

func (m *master) memory() uint64 { return query(m.store, (*namespace.State).Memory) }

func setMemoryFull(full bool) *wire.Op {
	return &wire.Op{Op: &wire.Op_SetMemoryFull{SetMemoryFull: &wire.SetMemoryFull{Full: full}}}
}

// watchMemory has the state refuse growth while it is over its limit.
func (l *leader) watchMemory() error {
	limit := l.config.stateLimit()
	full := limit > 0 && l.memory() > limit
	if full == query(l.store, (*namespace.State).MemoryFull) || l.store.level() < namespace.BoundedLevel {
		return nil
	}
	if full {
		l.config.Logger.Warn(namespace.ErrMemoryFull.Error())
	}
	_, err := l.own(setMemoryFull(full))
	return err
}

// copyFits reports whether there is the memory for a snapshot of an inode. One command
// begins it, and nothing can stop it afterwards.
func (l *leader) copyFits(ino uint64) bool {
	limit, used := l.config.stateLimit(), l.memory()
	return limit == 0 || 2*used <= limit || l.store.freeze().CopyFits(ino, limit-min(used, limit))
}
