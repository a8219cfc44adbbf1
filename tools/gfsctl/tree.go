package main

import (
	"context"
	"errors"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/gfs/gfs/fs"
)

// treeFile is a file of any type in a tree in the cluster. It is reached from its own
// directory, and its whole path is spelled out only to be printed. So a walk takes
// the same time and memory for each file, however deep that lies.
type treeFile struct {
	fs.Info
	client *fs.Client
	path   string    // From the client's root. Below the top, that is the file's directory.
	dir    *treeFile // Nil for the top.
	top    *target
}

func topOf(client *fs.Client, t target, info fs.Info) *treeFile {
	return &treeFile{Info: info, client: client, path: t.path, top: &t}
}

// children yields what a directory holds, in the order of the names. An error ends it.
func (f *treeFile) children(ctx context.Context) iter.Seq2[*treeFile, error] {
	return func(yield func(*treeFile, error) bool) {
		inside, err := f.client.Sub(ctx, f.path)
		if err != nil {
			yield(nil, f.explain(err))
			return
		}
		for info, err := range inside.List(ctx, "/", "") {
			if err != nil {
				yield(nil, f.explain(err))
				return
			} else if !yield(&treeFile{info, inside, info.Name(), f, f.top}, nil) {
				return
			}
		}
	}
}

// collect returns all that a sequence yields, or its first error.
func collect[T any](seq iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range seq {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// relative returns the path from the top, whose own is ".".
func (f *treeFile) relative() string {
	if f.dir == nil {
		return "."
	}
	var names []string
	for ; f.dir != nil; f = f.dir {
		names = append(names, f.path)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

func (f *treeFile) target() target {
	if f.dir == nil {
		return *f.top
	}
	return f.top.below(f.relative())
}

// explain puts the whole path into the error of a call on the file.
func (f *treeFile) explain(err error) error {
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return &os.PathError{Op: failed.Op, Path: f.target().path, Err: failed.Err}
	}
	return err
}

// visitTree visits a file or a tree, each directory before what it holds. It follows
// no links below the top, and passes over what vanishes meanwhile.
func (w *workers) visitTree(f *treeFile, visit func(*treeFile) error) {
	w.do(func() error {
		if err := visit(f); errors.Is(err, os.ErrNotExist) {
			return nil
		} else if w.record(err); !f.IsDir() {
			return nil
		}
		for child, err := range f.children(w.ctx) {
			if errors.Is(err, os.ErrNotExist) {
				break
			} else if err != nil {
				return err
			}
			w.visitTree(child, visit)
		}
		return nil
	})
}

// findTops returns the tops of the targets' trees. It reports those that cannot be found.
func (w *workers) findTops(client *fs.Client, targets []target) (tops []*treeFile) {
	for _, t := range targets {
		info, err := client.Stat(w.ctx, t.path)
		if w.record(err); err == nil {
			tops = append(tops, topOf(client, t, info))
		}
	}
	return tops
}
