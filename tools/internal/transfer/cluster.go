package transfer

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"time"

	gfs "github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/inode"
)

// Cluster is a cluster's files.
type Cluster struct{ *gfs.Client }

// Stat implements Store.
func (c Cluster) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	return c.Client.Stat(ctx, name)
}

// Lstat implements Store.
func (c Cluster) Lstat(ctx context.Context, name string) (fs.FileInfo, error) {
	return c.Client.Lstat(ctx, name)
}

// ReadDir implements Store.
func (c Cluster) ReadDir(ctx context.Context, name string) (infos []fs.FileInfo, _ error) {
	for info, err := range c.List(ctx, name, "") {
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

func (c Cluster) open(ctx context.Context, name string) (*source, error) {
	file, err := c.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	s := &source{file: file, data: whole}
	if s.info, err = file.Stat(); err == nil && s.info.(gfs.Info).Stored() < s.info.Size() {
		s.data, err = c.dataOf(ctx, name, s.info.(gfs.Info).Ino())
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return s, nil
}

func (c Cluster) dataOf(ctx context.Context, name string, ino uint64) (data []span, _ error) {
	for e, err := range c.Extents(ctx, name, 0) {
		if err != nil {
			return nil, err
		} else if last := len(data) - 1; last >= 0 && data[last].end == e.Offset {
			data[last].end += e.Length
		} else {
			data = append(data, span{e.Offset, e.Offset + e.Length})
		}
	}
	if now, err := c.Client.Stat(ctx, name); err != nil || now.Ino() != ino {
		return whole, nil // Those were the extents of a file that has taken its name.
	}
	return data, nil
}

func (c Cluster) put(ctx context.Context, from *source, name string, mode fs.FileMode, replace bool, finish func(inode.Inode) error) error {
	shared, inCluster := from.file.(*gfs.File)
	if !inCluster && !replace && from.info.Size() <= bufferSize {
		return c.putSmall(ctx, from, name, mode, finish)
	}
	dir, _ := path.Split(name)
	file, err := c.CreateUnnamed(ctx, dir, mode)
	if err != nil {
		return err
	}
	if inCluster {
		var done int64
		done, err = file.CloneFrom(0, shared, 0, from.info.Size())
		from.progress(done)
	} else {
		err = from.copyTo(ctx, file)
	}
	if err == nil {
		err = finish(file)
	}
	if err == nil && replace {
		err = swapIn(ctx, c, name, file.Link)
	} else if err == nil {
		err = file.Link(name)
	}
	err = cmp.Or(err, file.Close())
	if failure, ok := err.(*fs.PathError); ok && failure.Path == dir { // A file with no name goes by its directory's.
		failure.Op, failure.Path = "write", name
	}
	return err
}

// putSmall makes a new file under its own name, which takes one commit and not four.
func (c Cluster) putSmall(ctx context.Context, from *source, name string, mode fs.FileMode, finish func(inode.Inode) error) error {
	ctx = context.WithoutCancel(ctx) // It is quicker to finish than to undo.
	file, err := c.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = from.copyTo(ctx, file); err == nil {
		err = finish(file)
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = c.Remove(ctx, name)
	}
	return err
}

func (c Cluster) with(ctx context.Context, name string, kind fs.FileMode, use func(inode.Inode) error) error {
	switch kind {
	case fs.ModeSymlink:
		return use(symlink{inode.At(ctx, c.Client, name), ctx, c.Client, name})
	case fs.ModeDir:
		dir, err := c.Sub(ctx, name)
		if err != nil {
			return err
		}
		return rewritePaths(use(inode.At(ctx, dir, subRoot)), subRoot, name)
	}
	file, err := c.Open(ctx, name)
	if err != nil {
		return err
	}
	return cmp.Or(use(file), file.Close())
}

// subRoot is the root of a Client from Sub, spelled so that rewritePaths can tell it from other paths.
const subRoot = "///"

func (c Cluster) hold(ctx context.Context, dir string, use func(Store, string) error) error {
	sub, err := c.Sub(ctx, cmp.Or(dir, "."))
	if err != nil {
		return err
	}
	return use(Cluster{sub}, subRoot)
}

// symlink is a symbolic link itself, for the calls that copying one takes.
type symlink struct {
	inode.Path
	ctx    context.Context
	client *gfs.Client
	name   string
}

func (l symlink) Stat() (fs.FileInfo, error) { return l.client.Lstat(l.ctx, l.name) }
func (l symlink) Chown(uid, gid int) error   { return l.client.Lchown(l.ctx, l.name, uid, gid) }

func (l symlink) Chtimes(atime, mtime time.Time) error {
	return l.client.Lchtimes(l.ctx, l.name, atime, mtime)
}
