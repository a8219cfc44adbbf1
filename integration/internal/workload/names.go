package workload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
)

// addNameWorkers has clients fight over a few names. The values are the targets
// of symbolic links, which are made, and read, in one call.
func (l *Load) addNameWorkers() {
	all := newRounds(100, l.endNameRound)
	for _, c := range []*Client{l.Library, l.Steady, l.Victim} {
		random := l.NewRandom()
		l.addWorker("names", c, func() error {
			return all.step(func(round, id int) ([]nameOp, error) { return l.doName(c, round, l.chooseName(c, random, id)) })
		})
	}
}

func (l *Load) chooseName(c *Client, random *rand.Rand, id int) nameOp {
	kinds := []nameKind{create, create, remove, move, read, read}
	if c == l.Library {
		// Linux does nothing, and reports success, if it finds one inode under both
		// names. It can, when another client's rename falls between its two lookups.
		kinds = append(kinds, replace)
	}
	names := random.Perm(nameCount)
	return nameOp{kind: kinds[random.IntN(len(kinds))], name: names[0], to: names[1], value: fmt.Sprint(id)}
}

func namePath(round, name int) string { return fmt.Sprintf("names/%d-%d", round, name) }

// doName returns what the call adds to the history: one operation, or none.
func (l *Load) doName(c *Client, round int, op nameOp) ([]nameOp, error) {
	excused := c.watch()
	name, to := namePath(round, op.name), namePath(round, op.to)
	op.client, op.call = c.Name, l.now()
	var err error
	switch op.kind {
	case create:
		err = c.Symlink(op.value, name)
	case remove:
		err = c.Remove(name)
	case move:
		err = c.RenameNoReplace(name, to)
	case replace:
		err = c.Files.(library).rename(name, to)
	case read:
		op.value, err = c.Readlink(name)
	}
	op.end = l.now()
	switch {
	case err == nil:
	case excused() && op.kind == read:
		return nil, nil
	case excused():
		op.end = never
	case errors.Is(err, os.ErrNotExist) && op.kind != create:
		op.kind, op.value = read, absent
	case errors.Is(err, os.ErrExist) && op.kind == create:
		op.kind, op.value = read, anything
	case errors.Is(err, os.ErrExist) && op.kind == move:
		op.kind, op.name, op.value = read, op.to, anything
	default:
		return nil, fmt.Errorf("%s %s: %w", op.kind, name, err)
	}
	return []nameOp{op}, nil
}

func (l *Load) endNameRound(round int, steps [][]nameOp) error {
	history := slices.Concat(steps...)
	for _, kind := range []nameKind{read, remove} {
		for name := range nameCount {
			last, err := l.doName(l.Library, round, nameOp{kind: kind, name: name})
			if err != nil {
				return err
			}
			history = append(history, last...)
		}
	}
	l.Count("name operations checked", len(history))
	return checkNames(history)
}
