package webhdfs

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/gateway"
)

const maxSources = 1000

// concat shares the sources' chunks with the target, and removes the sources.
func (r *request) concat() error {
	r.require("sources")
	sources := strings.Split(r.text("sources"), ",")
	if len(sources) > maxSources {
		r.refuse("CONCAT takes at most %d sources, not %d", maxSources, len(sources))
	}
	for i := range sources {
		sources[i] = r.clean("each source", sources[i])
	}
	if r.invalid != nil {
		return r.invalid
	}
	err := r.whileLocked(func(target *fs.File, _ int64) error { return target.Concat(sources...) })
	if errors.Is(err, fs.ErrTooBig) || errors.Is(err, errors.ErrUnsupported) {
		return r.concatInSteps(sources)
	}
	return err
}

// concatInSteps is for more extents than one step may take, and for a cluster whose upgrade
// is not finished. It removes the sources only when all of them have been added.
func (r *request) concatInSteps(sources []string) error {
	if err := r.mayConcat(sources); err != nil {
		return err
	}
	added := make([]fs.Info, len(sources))
	err := r.whileLocked(func(target *fs.File, size int64) (err error) {
		end := size
		for i, source := range sources {
			if added[i], err = r.cloneTo(target, end, source); err != nil {
				return errors.Join(err, target.Truncate(size))
			}
			end += added[i].Size()
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, source := range sources {
		if err := r.removeUnchanged(source, added[i]); err != nil {
			return ioException.errorf("all sources were added to %s, but those from %s on were not removed: %v", r.path, source, err)
		}
	}
	return nil
}

func (r *request) removeUnchanged(name string, added fs.Info) error {
	ctx := context.WithoutCancel(r.ctx)
	info, err := r.client.Stat(ctx, name)
	if err != nil {
		return err
	}
	if info.Version() != added.Version() {
		return errors.New("it has changed since it was added")
	}
	return r.client.Remove(ctx, name)
}

func (r *request) mayConcat(sources []string) error {
	seen, writable := map[uint64]bool{}, map[string]bool{}
	for i, name := range append([]string{r.path}, sources...) {
		info, err := r.client.Stat(r.ctx, name)
		if err != nil {
			return err
		}
		if seen[info.Ino()] {
			return illegalArgument.errorf("%s is named twice among the target and the sources", name)
		}
		seen[info.Ino()] = true
		if dir := path.Dir(name); i > 0 && !writable[dir] {
			if err := gateway.MayWriteIn(r.ctx, r.client, dir); err != nil {
				return err
			}
			writable[dir] = true
		}
	}
	return nil
}

// cloneTo returns what it has added.
func (r *request) cloneTo(target *fs.File, offset int64, name string) (added fs.Info, err error) {
	source, err := r.client.Open(r.ctx, name)
	if err != nil {
		return added, err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return added, err
	}
	added = info.(fs.Info)
	n, err := target.CloneFrom(offset, source, 0, added.Size())
	if err == nil && n < added.Size() {
		err = ioException.errorf("%s shrank while it was added", name)
	}
	return added, err
}
