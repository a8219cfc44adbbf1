package simhost

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"syscall"

	"github.com/gfs/gfs/fs/host"
)

// Hook runs before each operation on a disk, with no lock held. It may take time,
// and its error fails the operation. The operations are open, create, mkdir,
// remove, rename, syncdir, list, stat, lock, transact, read, write, size, truncate,
// allocate, sync and close.
type Hook func(op, path string) error

// ErrPretend, from a Hook, makes an operation succeed and do nothing.
var ErrPretend = errors.New("the disk only pretends")

// Open returns the disk as a program uses it.
func (d *Disk) Open(hook Hook) host.Disk { return files{d, hook} }

type files struct {
	disk *Disk
	hook Hook
}

// step runs the hook, and then do with the disk locked.
func (f files) step(op, name string, do func() error) error {
	err := f.hook(op, name)
	if err == nil {
		f.disk.mu.Lock()
		err = do()
		f.disk.mu.Unlock()
	}
	if err == nil || errors.Is(err, ErrPretend) {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// on is step for an operation on a node that must exist.
func (f files) on(op, name string, do func(*node) error) error {
	return f.step(op, name, func() error {
		if n := f.disk.find(name); n != nil {
			return do(n)
		}
		return syscall.ENOENT
	})
}

// in is step for an operation on a name in a directory that must exist.
func (f files) in(op, name string, do func(dir *node, base string) error) error {
	return f.step(op, name, func() error {
		if dir := f.disk.find(path.Dir(name)); dir != nil && dir.names != nil {
			return do(dir, path.Base(name))
		}
		return syscall.ENOENT
	})
}

func (f files) OpenFile(name string, flags int) (host.File, error) {
	op, opened := "open", &file{files: f, name: name}
	if flags&os.O_CREATE != 0 {
		op = "create"
	}
	err := f.in(op, name, func(dir *node, base string) error {
		switch n := dir.names[base]; {
		case n == nil && op == "open":
			return syscall.ENOENT
		case n == nil:
			dir.names[base] = new(node)
		case flags&os.O_EXCL != 0:
			return syscall.EEXIST
		case flags&os.O_TRUNC != 0:
			n.data.resize(0)
			f.disk.release(n, 0)
		}
		opened.node = dir.names[base]
		return nil
	})
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (f files) ReadFile(name string) (data []byte, err error) {
	err = f.on("read", name, func(n *node) error {
		if n.badTo > 0 {
			return syscall.EIO
		}
		data = make([]byte, n.data.size)
		n.data.read(data, 0)
		return nil
	})
	return data, err
}

func (f files) MkdirAll(name string) error {
	return f.step("mkdir", name, func() error {
		dir := f.disk.root
		for _, base := range split(name) {
			if dir.names[base] == nil {
				dir.names[base] = newDir()
			}
			if dir = dir.names[base]; dir.names == nil {
				return syscall.ENOTDIR
			}
		}
		return nil
	})
}

func (f files) unlink(dir *node, base string) {
	if n := dir.names[base]; n != nil {
		n.unlinked = true
		f.disk.release(n, 0)
		delete(dir.names, base)
	}
}

func (f files) Remove(name string) error {
	return f.in("remove", name, func(dir *node, base string) error {
		if dir.names[base] == nil {
			return syscall.ENOENT
		}
		f.unlink(dir, base)
		return nil
	})
}

func (f files) Rename(from, to string) error {
	return f.in("rename", from, func(dir *node, base string) error {
		n, target := dir.names[base], f.disk.find(path.Dir(to))
		if n == nil || target == nil {
			return syscall.ENOENT
		}
		delete(dir.names, base)
		f.unlink(target, path.Base(to))
		target.names[path.Base(to)] = n
		return nil
	})
}

// sync makes durable what a node had when the call began, and no more.
func (f files) sync(op, name string, n *node) error {
	f.disk.mu.Lock()
	n.syncs++
	number, names, data := n.syncs, maps.Clone(n.names), n.writable()
	f.disk.mu.Unlock()
	return f.step(op, name, func() error {
		if number > n.lastSync {
			n.lastSync, n.syncedNames, n.syncedData = number, names, data
		}
		return nil
	})
}

func (f files) SyncDir(name string) error {
	var dir *node
	if err := f.disk.on(name, func(n *node) error { dir = n; return nil }); err != nil {
		return &fs.PathError{Op: "syncdir", Path: name, Err: err}
	}
	return f.sync("syncdir", name, dir)
}

func (f files) List(dir string) (map[string]int64, error) {
	sizes := map[string]int64{}
	return sizes, f.on("list", dir, func(n *node) error {
		for base, child := range n.names {
			if child.names == nil {
				sizes[base] = child.data.size
			}
		}
		return nil
	})
}

func (f files) Stat(name string) (space host.Filesystem, err error) {
	err = f.on("stat", name, func(*node) error { space = f.disk.space; return nil })
	return space, err
}

type lock struct {
	disk *Disk
	dir  *node
}

func (l lock) Close() error {
	l.disk.mu.Lock()
	defer l.disk.mu.Unlock()
	l.dir.locked = false
	return nil
}

func (f files) Lock(dir string) (held io.Closer, err error) {
	err = f.on("lock", dir, func(n *node) error {
		if n.locked {
			return syscall.EWOULDBLOCK
		}
		n.locked, held = true, lock{f.disk, n}
		return nil
	})
	return held, err
}

// Transact leaves the bytes to the library, which keeps them in a real file. A file
// of zeros with the same name stands for it here, and takes up the space.
func (f files) Transact(name string, growth int, write func() error) error {
	err := f.in("transact", name, func(dir *node, base string) error {
		if dir.names[base] == nil {
			dir.names[base] = new(node)
		}
		n := dir.names[base]
		if err := f.disk.allocate(n, n.data.size+int64(growth)); err != nil {
			return err
		}
		n.data.size += int64(growth)
		n.syncedData, dir.syncedNames[base] = n.data, n
		return nil
	})
	if err != nil {
		return err
	}
	return write()
}

type file struct {
	files files
	name  string
	node  *node
}

func (f *file) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.files.step("read", f.name, func() error {
		if at < f.node.badTo && at+int64(len(p)) > f.node.badFrom {
			n = f.node.data.read(p[:max(0, f.node.badFrom-at)], at)
			return syscall.EIO
		}
		n = f.node.data.read(p, at)
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, at int64) (int, error) {
	err := f.files.step("write", f.name, func() error {
		if err := f.files.disk.allocate(f.node, at+int64(len(p))); err != nil {
			return err
		}
		f.node.data.write(p, at)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *file) Size() (size int64, err error) {
	err = f.files.step("size", f.name, func() error {
		if f.node.unlinked {
			return syscall.ENOENT
		}
		size = f.node.data.size
		return nil
	})
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.files.step("truncate", f.name, func() error {
		f.node.data.resize(size)
		f.files.disk.release(f.node, size)
		return nil
	})
}

func (f *file) Allocate(offset, n int64) error {
	return f.files.step("allocate", f.name, func() error { return f.files.disk.allocate(f.node, offset+n) })
}

func (f *file) Sync() error {
	err := f.files.sync("sync", f.name, f.node)
	if errors.Is(err, syscall.EIO) {
		f.files.disk.mu.Lock()
		defer f.files.disk.mu.Unlock()
		f.node.dropped = map[*page]bool{}
		for i, p := range f.node.data.pages {
			f.node.dropped[p] = p != f.node.syncedData.page(int64(i))
		}
	}
	return err
}

func (f *file) Close() error {
	return f.files.step("close", f.name, func() error { return nil })
}

func (f *file) StartSync(int64, int64) error     { return nil }
func (f *file) Evict(int64, int64)               {}
func (f *file) SendTo(io.Writer, int64, int) int { return 0 }
