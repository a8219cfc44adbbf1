package namespace

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

// The model knows of neither scopes nor quotas that bind. Instead a command is also run on
// twins of the state that have one, and judged by what it does without.

// twins returns the judges, to be called once the command has run.
func (r *trial) twins(cmd *wire.Command) (judges []func(*Applied)) {
	if c := r.state.sessions[cmd.Session]; c == nil || len(cmd.Ops) != 1 || r.state.job != nil || c.outcomes[cmd.Sequence] != nil {
		return nil
	}
	var living []*file
	for _, ino := range r.inos() {
		if f := r.files[ino]; f.isDir() && r.state.within(ino, wire.RootIno) {
			living = append(living, f)
		}
	}
	// The trial's own random numbers are left alone.
	top := living[len(r.history)%len(living)]
	judges = append(judges, r.underQuota(cmd, top.ino))
	if top != r.root() {
		judges = append(judges, r.inSubtree(cmd, top))
	}
	return judges
}

func (r *trial) twin() *Machine {
	twin, err := Restore(bytes.NewReader(saved(r.t, r.state)))
	r.require(err == nil, "restore: %v", err)
	return twin
}

func kindOf(a *Applied) wire.Kind {
	if a.Err != nil {
		return wire.KindOf(a.Err)
	}
	return a.Outcome.Results[0].Failure.GetKind()
}

// underQuota checks that a command is refused exactly if it would go over.
func (r *trial) underQuota(cmd *wire.Command, dir uint64) func(*Applied) {
	twin, before := r.twin(), r.state.charge(r.state.below(dir))
	slack := int64(len(r.history) % 7)
	limit := quota{max(before.bytes+slack*3-3, 1), max(before.files+slack/3-1, 1)}
	twin.quotas.set(dir, limit)
	twin.sessions[cmd.Session].overdraft = margin
	got := kindOf(twin.Apply(proto.CloneOf(cmd)))
	return func(a *Applied) {
		after := r.state.charge(r.state.below(dir))
		switch over := after.bytes > max(limit.bytes, before.bytes) || after.files > max(limit.files, before.files); {
		case over:
			r.require(got == wire.Kind_QUOTA, "%v takes directory %d from %v to %v, past %v, and gives %s", cmd, dir, before, after, limit, got.String())
			r.tally["over-quota"]++
		case errors.Is(a.Err, ErrSaving):
		case got == wire.Kind_QUOTA:
			r.require(cmd.Ops[0].GetSnapshot() != nil && (a.Unfinished || a.Err != nil || cmd.Ops[0].GetSnapshot().Restore) || r.touchesDeleted(a),
				"%v takes directory %d from %v to %v, within %v, and is refused", cmd, dir, before, after, limit)
		case after != before:
			r.tally["within-quota"]++
		}
	}
}

// touchesDeleted reports whether a command changed what lies in no living directory.
func (r *trial) touchesDeleted(a *Applied) bool {
	return slices.ContainsFunc(a.Outcome.Results[0].Changes, func(c *wire.Change) bool {
		for dir := range r.state.homes(c.Ino, c.Attr.Parent) {
			if !r.state.within(dir, wire.RootIno) {
				return true
			}
		}
		return c.Attr.Nlink == 0
	})
}

// inside returns, by the model, the inodes that have a name in top or in a
// directory deleted from there, and those with no name that had their last there.
func (r *trial) inside(top *file) map[uint64]bool {
	in, counts := map[uint64]bool{}, r.nameCounts()
	for ino, f := range r.files {
		switch {
		case f.isDir() && slices.Contains(r.above(f), top):
			in[ino] = true
			for _, kid := range f.kids {
				in[kid.ino] = true
			}
		case !f.isDir() && counts[f] == 0 && slices.Contains(r.above(r.files[r.seen[ino].attr.parent]), top):
			in[ino] = true
		}
	}
	return in
}

// inSubtree checks what a confined session reaches, and that its command changes
// nothing else.
func (r *trial) inSubtree(cmd *wire.Command, top *file) func(*Applied) {
	twin, inside, first := r.twin(), r.inside(top), r.state.nextIno
	c := twin.sessions[cmd.Session]
	c.principal, c.root = &wire.Holder{Subtree: twin.pathOf(top.ino, "")}, top.ino
	for ino := range first + 1 {
		if _, exists := r.files[ino]; exists || ino%64 == 0 {
			err := twin.CallerOf(cmd.Session, nil).Reach(ino)
			r.require(inside[ino] && err == nil || !inside[ino] && err == wire.Kind_STALE, "from directory %d, inode %d gives %v", top.ino, ino, err)
		}
	}
	locks, delegations := maps.Clone(twin.locks), maps.Clone(twin.delegations)
	confined := twin.Apply(proto.CloneOf(cmd))
	for ino := range r.files {
		was, _ := r.state.inodes.get(ino)
		is, _ := twin.inodes.get(ino)
		gained := twin.delegations[ino] != 0 && delegations[ino] == 0 || len(locks[ino]) == 0 && len(twin.locks[ino]) > 0
		r.require(inside[ino] || was == is && !gained, "confined to directory %d, %v changes inode %d", top.ino, cmd, ino)
	}
	return func(a *Applied) {
		if kindOf(confined) == wire.Kind_STALE && kindOf(a) == wire.Kind_OK {
			r.tally["out-of-scope"]++
		} else if kindOf(confined) == wire.Kind_OK && len(confined.Outcome.Results[0].Changes) > 0 {
			r.require(kindOf(a) == wire.Kind_OK, "confined to directory %d, %v is allowed, and else gives %s", top.ino, cmd, kindOf(a).String())
			r.tally["in-scope"]++
		}
	}
}
