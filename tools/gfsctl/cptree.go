package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/transfer"
)

// copier is one run of cp. It lists all the sources first, so it knows how much
// there is to do, and never meets its own output.
type copier struct {
	*workers
	client  *fs.Client
	archive bool
	files   *transfer.Copier

	mu     sync.Mutex             // Guards the rest.
	total  int64                  // Bytes.
	dirs   []*transfer.Dir        // Each after the one that holds it.
	linked map[transfer.ID][]leaf // The files with several names, which are copied last.
}

// node is a file or a tree that is to be copied.
type node struct {
	os.FileInfo
	children []node
}

// leaf is one name of a file or a symbolic link that is to be copied.
type leaf struct {
	from, to    transfer.Place
	info, there os.FileInfo // there is nil if to is vacant.
}

func (c *copier) run(sources []target, dst target) error {
	tops, places := make([]node, len(sources)), make([]target, len(sources))
	taken := map[string]string{}
	for i, from := range sources {
		info, err := c.store(from).Stat(c.ctx, from.path)
		if err != nil {
			return err
		}
		if places[i], err = c.destination(from, info, dst, len(sources) > 1); err != nil {
			return err
		} else if other, ok := taken[places[i].path]; ok {
			return fmt.Errorf("both %s and %s would become %s", other, from.arg, places[i].arg)
		}
		tops[i].FileInfo, taken[places[i].path] = info, from.arg
	}
	for i, from := range sources {
		c.scan(c.site(from), &tops[i])
	}
	_ = c.wait() // After a failure, the workers start no more tasks.
	progress, end := showProgress(c.cmd, c.total)
	defer end()
	var err error
	if c.files, err = transfer.New(transfer.Options{Archive: c.archive, Progress: progress, Lost: c.record}); err != nil {
		return err
	}
	c.linked = map[transfer.ID][]leaf{}
	for i, from := range sources {
		c.do(func() error { return c.copy(c.site(from), &tops[i], c.site(places[i]), false) })
	}
	_ = c.wait()
	for _, names := range c.linked {
		c.do(func() error { return c.copyLeaf(names...) })
	}
	_ = c.wait()
	c.finishDirs()
	return c.finish()
}

func (c *copier) scan(t site, n *node) {
	if n.Mode().IsRegular() {
		c.mu.Lock()
		c.total += min(n.Size(), math.MaxInt64-c.total)
		c.mu.Unlock()
	} else if n.IsDir() {
		c.do(func() error {
			dir, err := t.enter(c.ctx)
			if err != nil {
				return t.explain(err)
			}
			infos, err := t.store.ReadDir(c.ctx, t.path)
			n.children = make([]node, len(infos))
			for i, info := range infos {
				n.children[i].FileInfo = info
				c.scan(dir.below(info.Name()), &n.children[i])
			}
			return t.explain(err)
		})
	}
}

// copy copies a node. vacant says that nothing can be at to, as its directory is new.
func (c *copier) copy(from site, n *node, to site, vacant bool) (err error) {
	defer func() { err = from.explain(err) }()
	var there os.FileInfo
	if !vacant {
		if there, err = to.store.Lstat(c.ctx, to.path); errors.Is(err, os.ErrNotExist) {
			there, vacant = nil, true
		} else if err != nil {
			return err
		}
	}
	switch {
	case !vacant && (n.IsDir() != there.IsDir() || there.Mode().Type()&^(os.ModeDir|os.ModeSymlink) != 0):
		return fmt.Errorf("cannot replace the %s %s with the %s %s", typeName(there.Mode()), to.arg, typeName(n.Mode()), from.arg)
	case n.Mode().IsRegular(), n.Mode().Type() == os.ModeSymlink:
		id, names := transfer.Identify(n.FileInfo)
		if !c.archive || names == 1 {
			return c.copyLeaf(leaf{from.place(), to.place(), n.FileInfo, there})
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.linked[id] = append(c.linked[id], leaf{from.whole(), to.whole(), n.FileInfo, there}) // A link needs both paths from one root.
		return nil
	case !n.IsDir():
		return fmt.Errorf("%s is a %s, and is not copied", from.arg, typeName(n.Mode()))
	}
	dir, err := c.files.Dir(c.ctx, from.place(), to.place(), there)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.dirs = append(c.dirs, dir)
	c.mu.Unlock()
	source, errFrom := from.enter(c.ctx)
	copied, errTo := to.enter(c.ctx)
	if err := cmp.Or(errFrom, errTo); err != nil {
		return err
	}
	copied.parent = dir.ID()
	for i, child := range n.children {
		c.do(func() error {
			return c.copy(source.below(child.Name()), &n.children[i], copied.below(child.Name()), vacant)
		})
	}
	return nil
}

// copyLeaf copies a file under one of its names, unless one has its copy already,
// and links the others to that.
func (c *copier) copyLeaf(names ...leaf) error {
	first := slices.IndexFunc(names, func(l leaf) bool { return c.archive && c.files.Keep(c.ctx, l.from, l.info, l.to, l.there) })
	if first >= 0 {
		c.passOver(names[first])
	} else {
		l, copyOne := names[0], c.files.File
		if !l.info.Mode().IsRegular() {
			copyOne = c.files.Symlink
		}
		if err := copyOne(c.ctx, l.from, l.to, l.there); err != nil {
			for _, other := range names[1:] {
				c.record(fmt.Errorf("%s is not copied, as it is another name of %s", other.from.Path, l.from.Path))
			}
			return err
		}
		first = 0
	}
	for i, l := range names {
		if i != first {
			c.record(transfer.Link(c.ctx, names[first].to, l.to, l.there))
			c.passOver(l)
		}
	}
	return nil
}

// passOver counts as done the bytes of a file that needed no copying.
func (c *copier) passOver(l leaf) {
	if l.info.Mode().IsRegular() {
		c.files.Progress(l.info.Size())
	}
}

// finishDirs gives the directories their attributes, now that they are full.
func (c *copier) finishDirs() {
	for _, dir := range slices.Backward(c.dirs) {
		if dir.ShutsOutOwner() {
			_ = c.wait() // For those below it.
		}
		c.do(func() error { return dir.Finish(c.ctx) })
	}
	_ = c.wait()
}
