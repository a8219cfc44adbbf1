package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/inode"
)

// parallelFiles is how many files are filled at a time.
const parallelFiles = 8

// parking returns the directory in which what has moved waits between the stages. It is there only
// in a run that has such changes.
func (r *run) parking() string { return ".gfs-mirror-" + r.state.ID }

// parked returns the name there of a change, which is the same in each try at one run.
func (r *run) parked(change int) string { return fmt.Sprint(r.parking(), "/", change) }

// inOrder returns the indexes of the changes that pass a test, each directory before what it holds.
func (r *run) inOrder(pathOf func(fs.Change) string, test func(fs.Change) bool) (chosen []int) {
	for i, c := range r.changes {
		if pathOf(c) != "" && test(c) {
			chosen = append(chosen, i)
		}
	}
	key := func(i int) string {
		if name := pathOf(r.changes[i]); name != "." {
			return name
		}
		return ""
	}
	slices.SortFunc(chosen, func(a, b int) int { return cmp.Compare(key(a), key(b)) })
	return chosen
}

func oldPath(c fs.Change) string { return c.OldPath }
func newPath(c fs.Change) string { return c.NewPath }

// clear takes away the old names, the deepest first. One that is absent has gone already.
func (r *run) clear() error {
	for _, i := range r.inOrder(oldPath, func(c fs.Change) bool { return c.Old.IsDir() }) {
		if err := r.top.openUp(r.changes[i].OldPath); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(r.changes, func(c fs.Change) bool { return c.Moved }) {
		if err := r.top.at("make", r.parking(), func(at string) error { return os.Mkdir(at, 0o700) }); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	for _, i := range slices.Backward(r.inOrder(oldPath, func(c fs.Change) bool { return c.Moved || c.NewPath == "" })) {
		err := context.Cause(r.ctx)
		if c := r.changes[i]; err == nil && c.Moved {
			err = r.top.between("move", c.OldPath, r.parked(i), os.Rename)
		} else if err == nil {
			err = r.top.at("remove", c.OldPath, os.RemoveAll)
		}
		if unlessAbsent(err) != nil {
			return err
		}
	}
	return nil
}

// fill puts in the directories, then all else, and last the directories' attributes.
func (r *run) fill() error {
	dirs := r.inOrder(newPath, func(c fs.Change) bool { return c.New.IsDir() })
	for _, i := range dirs {
		if err := cmp.Or(context.Cause(r.ctx), r.placeDir(i)); err != nil {
			return err
		}
	}
	if err := r.fillFiles(); err != nil {
		return err
	} else if err := r.top.at("remove", r.parking(), os.RemoveAll); err != nil {
		return err
	}
	for _, i := range slices.Backward(dirs) {
		if err := cmp.Or(context.Cause(r.ctx), r.copyAttrs(r.changes[i])); err != nil {
			return err
		}
	}
	return nil
}

// unpark gives what has moved its new name, unless it has that already.
func (r *run) unpark(change int) error {
	if !r.changes[change].Moved {
		return nil
	}
	return unlessAbsent(r.top.between("move", r.parked(change), r.changes[change].NewPath, os.Rename))
}

func (r *run) placeDir(change int) error {
	c := r.changes[change]
	if err := r.unpark(change); err != nil {
		return err
	}
	switch there, err := r.top.lstat(c.NewPath); {
	case err != nil:
		return err
	case there != nil && there.IsDir():
		return r.top.openUp(c.NewPath)
	case c.OldPath != "": // What has not changed in it is not known here.
		return fmt.Errorf("something else has taken the directory %q out of %s; to start again, empty that", c.NewPath, r.Destination)
	}
	return r.replace(c.NewPath, func(at string) error { return os.Mkdir(at, 0o700) })
}

// replace makes a name, in the place of whatever has it.
func (r *run) replace(name string, create func(at string) error) error {
	return r.top.at("make", name, func(at string) error {
		err := create(at)
		if errors.Is(err, os.ErrExist) {
			if err = os.RemoveAll(at); err == nil {
				err = create(at)
			}
		}
		return err
	})
}

func (r *run) fillFiles() error {
	var files [][]int // The changes of each, the first of which has an old name if any has.
	var total int64
	index := map[uint64]int{}
	for _, old := range []bool{true, false} {
		for i, c := range r.changes {
			if c.NewPath == "" || c.New.IsDir() || c.OldPath != "" != old {
				continue
			} else if at, ok := index[c.Origin]; ok {
				files[at] = append(files[at], i)
			} else {
				index[c.Origin], files, total = len(files), append(files, []int{i}), total+sizeOf(c)
			}
		}
	}
	var end func()
	r.progress, end = r.Progress(total)
	defer end()
	group, ctx := errgroup.WithContext(r.ctx)
	group.SetLimit(parallelFiles)
	for _, names := range files {
		if ctx.Err() == nil {
			group.Go(func() error { return r.fillFile(ctx, names) })
		}
	}
	return cmp.Or(group.Wait(), context.Cause(r.ctx))
}

// fillFile brings one file up to date, with all its names.
func (r *run) fillFile(ctx context.Context, names []int) error {
	for _, i := range names {
		if err := r.unpark(i); err != nil {
			return err
		}
	}
	first := r.changes[names[0]]
	if err := r.copyContents(ctx, first); errors.Is(err, errRefused) {
		r.Lost(err)
		return nil
	} else if err != nil {
		return err
	} else if err := r.copyAttrs(first); err != nil {
		return err
	}
	file, err := r.top.lstat(first.NewPath)
	for _, i := range names[1:] {
		name := r.changes[i].NewPath
		if there, _ := r.top.lstat(name); err == nil && (there == nil || !os.SameFile(there, file)) {
			err = r.top.at("link", first.NewPath, func(from string) error {
				return r.replace(name, func(at string) error { return os.Link(from, at) })
			})
		}
	}
	return err
}

func (r *run) copyAttrs(c fs.Change) error {
	file, err := r.top.open(c.NewPath)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Mode().Type() != c.New.Type() {
		return cmp.Or(err, fmt.Errorf("something else has replaced %s", file.As))
	}
	var to, from inode.Inode = file, described{inode.At(r.ctx, r.snapshot, c.NewPath), c.New}
	if c.NewPath == "." {
		to, from = stateless{to}, stateless{from}
	}
	return r.copier.Apply(file.As, to, from)
}

// described is a file of the snapshot, which may be a symbolic link.
type described struct {
	inode.Path
	info fs.Info
}

func (d described) Stat() (os.FileInfo, error) { return d.info, nil }

// stateless is a top without the state of a mirror. The source may be one itself.
type stateless struct{ inode.Inode }

func (s stateless) Xattrs() (map[string][]byte, error) {
	xattrs, err := s.Inode.Xattrs()
	delete(xattrs, stateXattr)
	return xattrs, err
}
