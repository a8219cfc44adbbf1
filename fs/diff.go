package fs

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// parallelComparisons is how many calls a Diff has out at a time.
const parallelComparisons = 16

var errUnrelated = wire.Errorf(wire.Kind_UNSUPPORTED, "they are not the same directory in two snapshots")

// Change is one name as two snapshots have it. Where both have it, it is the same file.
type Change struct {
	// The paths start at the directories that are compared, which are ".". OldPath is empty for what
	// was added, and NewPath for what was removed. Old or New is then not to be used.
	OldPath, NewPath string
	Old, New         Info
	// Origin is the inode number that the file had when it was live.
	Origin uint64
	// Moved is set if it got another name or directory itself, and did not only go along with one.
	Moved bool
	// Ranges has, for a regular file in both, the bytes that were written or cut in between.
	Ranges []Range
}

// Range is the bytes of a file from Start up to End.
type Range struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Diff compares a directory as two of the directory snapshots of one directory have it, and reads
// no data. It costs by the changes, and the names in the directories that have any. If the two
// are not such a pair, it fails with errors.ErrUnsupported. If from is empty, all of to is added.
//
// The changes are sorted by path. They have each name in a tree that was added or removed, each
// directory above a change, and each name of a file that changed. A file that gained a name
// comes with one that it had. Some changes may turn out to have changed nothing.
func (c *Client) Diff(ctx context.Context, from, to string) ([]Change, error) {
	d := &diff{Client: c}
	d.tasks, d.ctx = errgroup.WithContext(ctx)
	d.tasks.SetLimit(parallelComparisons)
	d.tasks.Go(func() error { return d.begin(from, to) })
	err := d.tasks.Wait()
	if err == nil {
		err = d.finish(ctx)
	}
	if err != nil {
		return nil, linkError("compare", from, to, err)
	}
	return d.changes, nil
}

// diff is one call of Diff.
type diff struct {
	*Client
	ctx      context.Context
	tasks    *errgroup.Group
	old, new side // The tops. The first is zero if there is none.

	mu      sync.Mutex // Guards changes.
	changes []Change
}

// side is a name in one of the two snapshots.
type side struct {
	path   string
	attr   *wire.Attr
	origin uint64
}

func (s side) child(e *wire.Entry) side {
	return side{path.Join(s.path, string(e.Name)), e.Attr, e.Origin}
}
func (s side) info() Info { return Info{path.Base(s.path), s.attr} }

func (d *diff) top(dir string) (s side, err error) {
	if s.attr, err = d.findDir(d.ctx, dir); err != nil {
		return s, err
	} else if !wire.InSnapshot(s.attr.Ino) {
		return s, errUnrelated
	}
	s.path = "."
	s.origin, err = d.vfs.Origin(d.ctx, s.attr.Ino)
	return s, err
}

func (d *diff) begin(from, to string) (err error) {
	if d.new, err = d.top(to); err != nil {
		return err
	} else if from == "" {
		return d.oneSided(d.new, true)
	} else if d.old, err = d.top(from); err != nil {
		return err
	} else if d.old.origin != d.new.origin {
		return errUnrelated
	}
	return d.pair(d.old, d.new, false)
}

func (d *diff) add(before, after side, moved bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changes = append(d.changes, Change{OldPath: before.path, NewPath: after.path, Old: before.info(), New: after.info(), Origin: cmp.Or(before.origin, after.origin), Moved: moved})
}

// do runs a task beside the caller, or in its place if enough are running.
func (d *diff) do(task func() error) error {
	if d.tasks.TryGo(task) {
		return nil
	}
	return task()
}

// pair compares one inode in the two snapshots.
func (d *diff) pair(before, after side, moved bool) error {
	if d.add(before, after, moved); !posix.IsDir(before.attr) {
		return nil
	}
	return d.do(func() error {
		for call := (&wire.ListChanges{Ino: before.attr.Ino, Other: after.attr.Ino}); ; {
			reply, err := d.vfs.Ask(d.ctx, &wire.Call{Cred: d.cred, Call: &wire.Call_ListChanges{ListChanges: call}})
			if err != nil {
				return pathError("list", after.path, err)
			} else if err := d.page(before, after, reply); err != nil || !reply.More {
				return err
			}
			call.After = reply.Last
		}
	})
}

func (d *diff) page(before, after side, reply *wire.Reply) (err error) {
	added := map[string]*wire.Entry{}
	for _, e := range reply.Others {
		added[string(e.Name)] = e
	}
	for _, e := range reply.Entries {
		if name := string(e.Name); added[name].GetOrigin() == e.Origin {
			err = cmp.Or(err, d.pair(before.child(e), after.child(added[name]), false))
			delete(added, name)
		} else {
			err = cmp.Or(err, d.oneSided(before.child(e), false))
		}
	}
	for _, e := range added {
		err = cmp.Or(err, d.oneSided(after.child(e), true))
	}
	return err
}

// oneSided takes a name that only one snapshot has. A directory that the other has elsewhere was moved.
func (d *diff) oneSided(s side, added bool) error {
	before, after, other := s, side{}, d.new
	if added {
		before, after, other = side{}, s, d.old
	}
	if !posix.IsDir(s.attr) {
		d.add(before, after, false)
		return nil
	}
	return d.do(func() error {
		switch twin, err := d.twin(s.attr, other); {
		case err != nil, twin.attr != nil && !added:
			return err
		case twin.attr != nil:
			return d.pair(twin, s, true)
		}
		d.add(before, after, false)
		return d.below(s, added)
	})
}

// below takes the names in a directory that only one snapshot has.
func (d *diff) below(dir side, added bool) error {
	for call := (&wire.List{Ino: dir.attr.Ino}); ; {
		reply, err := d.vfs.Ask(d.ctx, &wire.Call{Cred: d.cred, Call: &wire.Call_List{List: call}})
		if err != nil {
			return pathError("list", dir.path, err)
		}
		for _, e := range reply.Entries {
			call.After = e.Name
			if err := d.oneSided(dir.child(e), added); err != nil {
				return err
			}
		}
		if !reply.More {
			return nil
		}
	}
}

// twin finds a name of an inode below the top of the other snapshot.
func (d *diff) twin(attr *wire.Attr, top side) (side, error) {
	if top.attr == nil {
		return side{}, nil
	}
	reply, err := d.vfs.Ask(d.ctx, &wire.Call{Cred: d.cred, Call: &wire.Call_FindTwin{FindTwin: &wire.FindTwin{Ino: attr.Ino, Other: top.attr.Ino}}})
	if len(reply.GetEntries()) == 0 || len(reply.Steps) == 0 {
		return side{}, err
	}
	return side{string(bytes.Join(reply.Steps, []byte("/"))), reply.Entries[0].Attr, reply.Entries[0].Origin}, nil
}

func (d *diff) sort() {
	slices.SortFunc(d.changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.NewPath, a.OldPath), cmp.Or(b.NewPath, b.OldPath)), cmp.Compare(b.OldPath, a.OldPath))
	})
}

// finish finds the files that were moved, linked or written.
func (d *diff) finish(ctx context.Context) error {
	d.sort()
	d.joinMoves()
	d.ctx = ctx
	if err := d.addKeptLinks(); err != nil {
		return err
	}
	d.sort()
	d.tasks, d.ctx = errgroup.WithContext(ctx)
	d.tasks.SetLimit(parallelComparisons)
	for i, c := range d.changes {
		if a, b := c.Old.attr, c.New.attr; a != nil && b != nil && posix.IsRegular(a) && (a.Generation != b.Generation || a.Size != b.Size || a.Stored != b.Stored) {
			d.tasks.Go(func() error { return d.findRanges(&d.changes[i]) })
		}
	}
	return d.tasks.Wait()
}

// joinMoves makes one change of a name that a file has lost and one that it has gained.
func (d *diff) joinMoves() {
	lost := map[uint64][]*Change{}
	for i, c := range d.changes {
		if c.NewPath == "" && !c.Old.IsDir() {
			lost[c.Origin] = append(lost[c.Origin], &d.changes[i])
		}
	}
	for i := range d.changes {
		if c := &d.changes[i]; c.OldPath == "" && c.NewPath != "" && len(lost[c.Origin]) > 0 {
			was := lost[c.Origin][0]
			c.OldPath, c.Old, c.Moved, was.OldPath = was.OldPath, was.Old, true, ""
			lost[c.Origin] = lost[c.Origin][1:]
		}
	}
	d.changes = slices.DeleteFunc(d.changes, func(c Change) bool { return c.OldPath == "" && c.NewPath == "" })
}

// addKeptLinks looks for the old name of a file that has gained one without a change to itself, as
// when a directory with another link to it is moved in.
func (d *diff) addKeptLinks() error {
	known, dirs := map[uint64]bool{}, map[string]string{}
	for _, c := range d.changes {
		if c.OldPath != "" && c.NewPath != "" {
			if known[c.Origin] = true; c.New.IsDir() {
				dirs[c.OldPath] = c.NewPath
			}
		}
	}
	for _, c := range d.changes {
		if c.OldPath != "" || c.New.IsDir() || c.New.Links() < 2 || known[c.Origin] {
			continue
		}
		known[c.Origin] = true
		twin, err := d.twin(c.New.attr, d.old)
		if err != nil {
			return err
		} else if twin.attr != nil {
			dir := path.Dir(twin.path)
			for dirs[dir] == "" {
				dir = path.Dir(dir)
			}
			d.add(twin, side{path.Join(dirs[dir], strings.TrimPrefix(twin.path, dir+"/")), c.New.attr, c.Origin}, false)
		}
	}
	return nil
}

func (d *diff) findRanges(c *Change) error {
	for call := (&wire.ListRanges{Ino: c.Old.Ino(), Other: c.New.Ino()}); ; {
		reply, err := d.vfs.Ask(d.ctx, &wire.Call{Cred: d.cred, Call: &wire.Call_ListRanges{ListRanges: call}})
		for _, r := range reply.GetRanges() {
			c.Ranges, call.Offset = append(c.Ranges, Range{int64(r.Start), int64(r.End)}), r.End
		}
		if !reply.GetMore() {
			return pathError("read", c.NewPath, err)
		}
	}
}
